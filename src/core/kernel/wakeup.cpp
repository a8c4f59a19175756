#include "core/kernel/wakeup.hpp"

#include "core/loop/recovery.hpp"
#include "core/watchers/async.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/signal.hpp"

#if EVLOOM_HAVE_LINUX_CALLS
#include <sys/eventfd.h>
#endif

namespace evloom::core {
namespace {

void on_wake_up(loop& owner, ev_watcher* /*watcher*/, int revents) {
  if (revents & EV_ERROR) {
    add_chore(owner, chore::attach_wake_fd);
  } else if ((revents & EV_READ) && owner.wake_fd.is_usable(owner)) {
    uint64_t tokens[32];
    // Whatever is left keeps the descriptor readable, so it is read next time.
    [[maybe_unused]] const ssize_t count = read(owner.wake_fd.get(), tokens, sizeof tokens);
  }
  const uint32_t reasons = owner.wake.take_reasons();
  // The last queued runs first.
  if (reasons & wake_word::children) collect_child_mail(owner);
  if (reasons & wake_word::signals) collect_signals(owner);
  if (reasons >= wake_word::async_bitmap) collect_asyncs(owner, reasons);
  vary_order(owner);
}

int open_wake_descriptors(loop& owner) {
  sys::owned_fd& descriptor = owner.wake_fd.descriptor();
#if EVLOOM_HAVE_LINUX_CALLS
  if (descriptor.adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) == 0) return 0;
#endif
  return sys::open_pipe(descriptor, owner.wake_pipe);
}

}  // namespace

int open_wake_fd(loop& owner) {
  if (owner.wake_fd.is_open()) return 0;
  int error = open_wake_descriptors(owner);
  if (!error) error = owner.wake_fd.watch(owner, on_wake_up, EV_NONE);
  if (error) {
    close_wake_fd(owner);
    return error;
  }
  check_for_fork(owner);
  owner.wake_fd_epoch = owner.epoch;
  owner.wake.set_write_fd(owner.wake_pipe.is_open() ? owner.wake_pipe.get() : owner.wake_fd.get());
  add_chore(owner, chore::attach_wake_fd);
  return 0;
}

bool attach_wake_fd(loop& owner) {
  if (owner.wake_fd.descriptor().is_lost()) close_wake_fd(owner);
  if (open_wake_fd(owner) != 0) return false;
  // A pipe fills up unless it is read.
  const bool by_poller =
      !owner.wake_pipe.is_open() && owner.poller->watch_wake_fd(owner.wake_fd.get());
  if (owner.wake_fd.watch(owner, on_wake_up, by_poller ? EV_NONE : EV_READ) == 0) return true;
  close_wake_fd(owner);
  return false;
}

void close_wake_fd(loop& owner) {
  owner.wake.set_write_fd(-1);
  owner.wake_fd.close(owner);
  owner.wake_pipe.close();
}

void queue_wake_up(loop& owner) {
  ev_watcher* watcher = owner.wake_fd.watcher();
  if (!watcher->cb) [[unlikely]]
    init_hidden(watcher, on_wake_up);
  owner.pending.push(watcher, EV_NONE, kind::io);
}

}  // namespace evloom::core
