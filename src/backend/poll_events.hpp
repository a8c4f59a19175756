// Translation to and from poll(2)'s bits, and the call itself with a fine timeout.
#pragma once

#include <poll.h>

#include "backend/poller.hpp"

namespace evloom::backend {

constexpr short to_poll_events(int wanted) {
  return static_cast<short>((wanted & EV_READ ? POLLIN : 0) | (wanted & EV_WRITE ? POLLOUT : 0));
}

// After a hang-up or an error neither a read nor a write blocks.
constexpr int from_poll_events(unsigned events) {
  return (events & (POLLIN | POLLHUP | POLLERR) ? EV_READ : 0) |
         (events & (POLLOUT | POLLHUP | POLLERR) ? EV_WRITE : 0);
}

// Turns a count of ready descriptors, or -1 and errno, into the result of poller::wait.
inline int wait_result(int count) { return count > 0 ? 0 : count == 0 ? ETIMEDOUT : errno; }

// Returns what poll(2) does.
int poll_for(pollfd* entries, unsigned count, double timeout);

}  // namespace evloom::backend
