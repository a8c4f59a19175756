#include "world/posix/sigpipe.hpp"

namespace evloom::detail {

#ifdef F_SETNOSIGPIPE

// macOS and NetBSD send the signal to the process (dofilewrite), so another thread would take it.
// The flag is put back because other processes may share it.
sigpipe_held::sigpipe_held(int number) noexcept
    : number_(number), was_quiet_(::fcntl(number, F_GETNOSIGPIPE) > 0) {
  if (!was_quiet_) ::fcntl(number_, F_SETNOSIGPIPE, 1);
}

sigpipe_held::~sigpipe_held() {
  if (!was_quiet_) ::fcntl(number_, F_SETNOSIGPIPE, 0);
}

outcome sigpipe_held::after(outcome written, std::size_t) const noexcept { return written; }

#else

// The signal goes to the thread that writes, which holds it back and then takes it.
namespace {

bool is_pending() noexcept {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
}

}  // namespace

sigpipe_held::sigpipe_held(int /*number*/) noexcept {
  sigemptyset(&only_sigpipe_);
  sigaddset(&only_sigpipe_, SIGPIPE);
  sigset_t earlier;
  pthread_sigmask(SIG_BLOCK, &only_sigpipe_, &earlier);
  was_blocked_ = sigismember(&earlier, SIGPIPE) == 1;
  was_pending_ = was_blocked_ && is_pending();
}

sigpipe_held::~sigpipe_held() {
  if (!was_blocked_) pthread_sigmask(SIG_UNBLOCK, &only_sigpipe_, nullptr);
}

outcome sigpipe_held::after(outcome written, std::size_t offered) const noexcept {
  // A reader that leaves during a write raises the signal and leaves a short count.
  const bool cut_short = written >= 0 && static_cast<std::size_t>(written) < offered;
  if (written != -EPIPE && (!cut_short || was_pending_)) return written;
  const timespec no_wait{};
  sigtimedwait(&only_sigpipe_, nullptr, &no_wait);
  // Ours was merged with the program's own.
  if (was_pending_ && !is_pending()) raise(SIGPIPE);
  return written;
}

#endif

}  // namespace evloom::detail
