#include "core/watchers/mount_watch.hpp"

#if EVLOOM_HAVE_EPOLL

#include <fcntl.h>
#include <sys/epoll.h>

namespace evloom::core {

bool mount_notifier::watch(loop& owner, hidden_handler handler) {
  if (edges_.is_open()) return edges_.is_usable(owner) && table_.is_usable(owner);
  if (kernel_state_is_stale(owner)) return false;
  // A thread can have a mount namespace of its own.
  const char* const path = "/proc/thread-self/mounts";
  epoll_event edge{EPOLLIN | EPOLLET, {}};
  // Being added counts as an edge, which is taken before any path is resolved.
  const bool works = table_.descriptor().adopt(open(path, O_RDONLY | O_CLOEXEC)) == 0 &&
                     table_.watch(owner, handler, EV_NONE) == 0 &&
                     edges_.open(owner, epoll_create1(EPOLL_CLOEXEC), handler) == 0 &&
                     epoll_ctl(edges_.get(), EPOLL_CTL_ADD, table_.get(), &edge) == 0 &&
                     epoll_wait(edges_.get(), &edge, 1, 0) == 1;
  if (!works) close(owner);
  return works;
}

bool mount_notifier::take_notice(loop& owner) {
  if (!edges_.is_usable(owner)) return false;
  epoll_event edge{};
  const int count = epoll_wait(edges_.get(), &edge, 1, 0);
  // A sandbox may refuse the call, and the set would then stay readable.
  if (count < 0) close(owner);
  return count != 0;
}

}  // namespace evloom::core

#else

namespace evloom::core {

bool mount_notifier::watch(loop& /*owner*/, hidden_handler /*handler*/) { return false; }
bool mount_notifier::take_notice(loop& /*owner*/) { return false; }

}  // namespace evloom::core

#endif
