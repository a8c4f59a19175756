#pragma once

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
exit_status decode_wait_status(int status) noexcept;

// The kernel's names for a child: its number and, if one could be had, a pidfd.
class child_handle {
 public:
  child_handle() noexcept = default;

  // Runs body(argument) in a new process that shares this one's memory, with every signal blocked,
  // and waits until that has called exec or ended. `flags` are added to clone's.
  static result<child_handle> start(int (*body)(void*), void* argument, int flags) noexcept;
  // Whether a pidfd can be had that tells the status of a child which was reaped elsewhere.
  static bool kernel_keeps_statuses() noexcept;

  pid_t id() const noexcept { return id_; }
  // -1 if there is none.
  int pidfd() const noexcept { return pidfd_.number(); }
  void close_pidfd() noexcept { pidfd_ = {}; }

  // `options` are waitid's: WNOHANG not to wait, and WNOWAIT not to reap.
  child_report ask(int options) const noexcept;
  // Only while it has not been reaped. Gives 0, or -1 and errno.
  int send(int signal) const noexcept;

 private:
  child_report ask_pidfd() const noexcept;

  pid_t id_ = -1;
  private_fd pidfd_;
};

}  // namespace evloom::detail
