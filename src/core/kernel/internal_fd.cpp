#include "core/kernel/internal_fd.hpp"

#include "core/kernel/loop.hpp"

namespace evloom::core {

int internal_fd::open(loop& owner, int opened, hidden_handler handler) {
  const int error = descriptor_.adopt(opened);
  return error ? error : watch(owner, handler, EV_READ);
}

int internal_fd::watch(loop& owner, hidden_handler handler, int events) {
  const int fd = get();
  stop_hidden(owner, &watcher_);
  // The number was free, so any watcher that is still on it watches a closed descriptor.
  owner.io.evict(fd, EBADF);
  init_hidden(watcher(), handler);
  ev_io_set(&watcher_, fd, events);
  if (const int error = start_hidden(owner, &watcher_)) {
    descriptor_.close();
    return error;
  }
  owner.io.reserve_for(&watcher_);
  return 0;
}

void internal_fd::close(loop& owner) {
  owner.io.end_reservation(&watcher_);
  stop_hidden(owner, &watcher_);
  descriptor_.close();
}

bool internal_fd::is_usable(loop& owner) {
  if (descriptor_.is_lost()) owner.chores.add(chore::rebuild);
  return is_open() && !kernel_state_is_stale(owner);
}

}  // namespace evloom::core
