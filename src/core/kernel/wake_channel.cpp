#include "core/kernel/wake_channel.hpp"

#include "core/kernel/loop.hpp"

#if EVLOOM_HAVE_LINUX_CALLS
#include <sys/eventfd.h>
#endif

namespace evloom::core {

void wake_channel::on_wake_up(loop& owner, ev_watcher* /*watcher*/, int revents) {
  wake_channel& self = owner.wake;
  if (revents) self.tend_descriptor(owner, revents);
  const uint32_t reasons = self.word_.take_reasons();
  if (reasons & wake_word::flagged) owner.extensions.tell_all(&extension::collect_flags);
  if (reasons >= wake_word::more_tags && self.tag_reader_) self.tag_reader_(owner, reasons);
  owner.instruments.vary_order(owner.pending);
}

void wake_channel::tend_descriptor(loop& owner, int revents) {
  if (revents & EV_ERROR) return owner.chores.add(chore::attach_wake_fd);
  if (!read_end_.is_usable(owner)) return;
  uint64_t tokens[32];
  // Whatever is left keeps the descriptor readable, so it is read next time.
  [[maybe_unused]] const ssize_t count = read(read_end_.get(), tokens, sizeof tokens);
}

int wake_channel::open_descriptors() {
#if EVLOOM_HAVE_LINUX_CALLS
  if (read_end_.descriptor().adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) == 0) return 0;
#endif
  return sys::open_pipe(read_end_.descriptor(), write_end_);
}

int wake_channel::open(loop& owner) {
  if (read_end_.is_open()) return 0;
  int error = open_descriptors();
  if (!error) error = read_end_.watch(owner, on_wake_up, EV_NONE);
  if (error) {
    close(owner);
    return error;
  }
  is_wanted_ = true;
  opened_in_.renew();
  word_.set_write_fd(write_end_.is_open() ? write_end_.get() : read_end_.get());
  owner.chores.add(chore::attach_wake_fd);
  return 0;
}

bool wake_channel::attach(loop& owner) {
  if (!is_wanted_) return true;
  if (read_end_.descriptor().is_lost()) close(owner);
  if (open(owner) != 0) return false;
  // A pipe fills up unless it is read.
  const bool by_poller = !write_end_.is_open() && owner.poller.watch_wake_fd(read_end_.get());
  if (read_end_.watch(owner, on_wake_up, by_poller ? EV_NONE : EV_READ) == 0) return true;
  close(owner);
  return false;
}

// Without a real fork, other threads may be about to write to the descriptor, so it stays.
void wake_channel::close_if_stale(loop& owner) {
  if (!read_end_.is_open()) return;
  if (!opened_in_.is_current() || read_end_.descriptor().is_lost() || write_end_.is_lost())
    close(owner);
}

void wake_channel::close(loop& owner) {
  word_.set_write_fd(-1);
  read_end_.close(owner);
  write_end_.close();
}

}  // namespace evloom::core
