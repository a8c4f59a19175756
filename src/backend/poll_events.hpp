// Translation to and from poll(2)'s bits, and the call itself with a fine timeout.
#pragma once

#include <poll.h>

#include <array>

#include "backend/poller.hpp"

namespace evloom::backend {

constexpr short to_poll_events(int wanted) {
  return static_cast<short>((wanted & EV_READ ? POLLIN : 0) | (wanted & EV_WRITE ? POLLOUT : 0) |
                            (wanted & EVX_URGENT ? POLLPRI : 0));
}

inline constexpr unsigned known_poll_events = POLLIN | POLLPRI | POLLOUT | POLLERR | POLLHUP;

// After a hang-up or an error neither a read nor a write blocks. The kernel reports those two
// unasked, so they must reach any interest, or the loop would spin.
inline constexpr auto readiness_by_poll_events = [] {
  std::array<uint8_t, known_poll_events + 1> table{};
  for (unsigned events = 0; events < table.size(); ++events) {
    table[events] = (events & (POLLIN | POLLHUP | POLLERR) ? EV_READ : 0) |
                    (events & (POLLOUT | POLLHUP | POLLERR) ? EV_WRITE : 0) |
                    (events & (POLLPRI | POLLHUP | POLLERR) ? EVX_URGENT : 0);
  }
  return table;
}();

constexpr int from_poll_events(unsigned events) {
  return readiness_by_poll_events[events & known_poll_events];
}

// Turns a count of ready descriptors, or -1 and errno, into the result of poller::wait.
inline int wait_result(int count) { return count > 0 ? 0 : count == 0 ? ETIMEDOUT : errno; }

// Returns what poll(2) does.
int poll_for(pollfd* entries, unsigned count, double timeout);

}  // namespace evloom::backend
