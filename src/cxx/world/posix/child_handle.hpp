#pragma once

#include <sys/wait.h>

#include "evloom/process.hpp"
#include "world/posix/private_fd.hpp"

namespace evloom::detail {

enum class child_phase : std::uint8_t {
  running,
  // Its status is known, and it has yet to be reaped.
  zombie,
  // Its status is known.
  reaped,
  // It is not ours to wait for, but still there: another thread is in the middle of reaping it.
  leaving,
  // It was reaped elsewhere, and the kernel has kept nothing.
  lost,
};

struct child_report {
  child_phase phase;
  exit_status status{};
};

// From what waitpid gives.
inline exit_status decode_wait_status(int status) noexcept {
  if (WIFEXITED(status)) return {.code = WEXITSTATUS(status)};
  return {.signal = WTERMSIG(status)};
}

// From what waitid has given for these options.
inline child_report decode_wait_info(const siginfo_t& info, int options) noexcept {
  if (info.si_pid == 0) return {child_phase::running};
  return {(options & WNOWAIT) != 0 ? child_phase::zombie : child_phase::reaped,
          info.si_code == CLD_EXITED ? exit_status{.code = info.si_status}
                                     : exit_status{.signal = info.si_status}};
}

// The kernel's names for a child: its number and, if one could be had, a pidfd.
class child_handle {
 public:
  child_handle() noexcept = default;
  child_handle(pid_t id, private_fd pidfd) noexcept : id_(id), pidfd_(std::move(pidfd)) {}

  pid_t id() const noexcept { return id_; }
  // -1 if there is none.
  int pidfd() const noexcept { return pidfd_.number(); }
  void close_pidfd() noexcept { pidfd_ = {}; }

  // `options` are waitid's: WNOHANG not to wait, and WNOWAIT not to reap.
  child_report ask(int options) const noexcept;
  // Only while it has not been reaped. Gives 0, or -1 and errno.
  int send(int signal) const noexcept;

 private:
  pid_t id_ = -1;
  private_fd pidfd_;
};

}  // namespace evloom::detail
