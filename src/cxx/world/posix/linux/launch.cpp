// From clone to exec.
//
// posix_spawn will not do. Between its return and pidfd_open a quick child can be reaped by any
// thread's waitpid(-1), and its status is then gone; pidfd_spawn needs glibc 2.39.
//
// The child runs in the parent's memory, beside its threads. So it allocates nothing, and makes
// bare system calls: the C library's wrappers may be interposed by code that takes locks.
#include "world/posix/launch.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "world/posix/linux/clone.hpp"
#include "world/seam.hpp"

namespace evloom::detail {
namespace {

// Also the two that glibc keeps for itself, which its sigaction refuses to touch.
void reset_signals() noexcept {
  // All zeros are both the kernel's default action and its empty mask.
  const std::array<std::uint64_t, 8> zeros{};
  for (int number = 1; number < NSIG; ++number) {
    ::syscall(SYS_rt_sigaction, number, zeros.data(), nullptr, NSIG / 8);
  }
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros.data(), nullptr, NSIG / 8);
}

bool copy_descriptor(long from, int to) noexcept { return ::syscall(SYS_dup3, from, to, 0) >= 0; }

bool open_null_as(int standard) noexcept {
  // First, in case it is the only number left.
  ::syscall(SYS_close, standard);
  const int flags = standard == STDIN_FILENO ? O_RDONLY : O_WRONLY;
  const long null = ::syscall(SYS_openat, AT_FDCWD, "/dev/null", flags);
  if (null == standard) return true;
  return null >= 0 && copy_descriptor(null, standard) && ::syscall(SYS_close, null) == 0;
}

class cloner {
 public:
  explicit cloner(const launch_plan& plan) noexcept : plan_(plan) {}

  result<child_handle> start(bool with_pidfd) noexcept;
  // Whether the last `start` failed before there was a process.
  bool was_refused() const noexcept { return step_ == step::cloning; }

 private:
  enum class step : std::uint8_t { cloning, entering_directory, executing };

  static int run_in_child(void* self) noexcept;
  bool prepare_child() noexcept;
  bool route(int standard, stdio where) const noexcept;

  const launch_plan& plan_;
  // The child writes these two.
  step step_ = step::cloning;
  int error_ = 0;
};

result<child_handle> cloner::start(bool with_pidfd) noexcept {
  step_ = step::cloning;
  error_ = 0;
  result<child_handle> child =
      clone_child(run_in_child, this, SIGCHLD | (with_pidfd ? CLONE_PIDFD : 0));
  if (!child || error_ == 0) return child;
  (void)child->ask(0);
  if (step_ == step::entering_directory && error_ == ENOENT) return errc::missing_working_directory;
  return system_error_code(error_);
}

// A sanitizer would never learn that this frame has gone.
__attribute__((no_sanitize("address", "thread"))) int cloner::run_in_child(void* self) noexcept {
  constexpr int could_not_run = 127;
  auto& own = *static_cast<cloner*>(self);
  if (!own.prepare_child()) {
    own.error_ = errno;
    return could_not_run;
  }
  const launch_plan& plan = own.plan_;
  const char* const* const variables = plan.variables.empty() ? environ : plan.variables.data();
  bool was_denied = false;
  for (const std::string& place : plan.places) {
    ::syscall(SYS_execve, place.c_str(), plan.arguments.data(), variables);
    was_denied = was_denied || errno == EACCES;
    if (!lets_search_go_on(errno)) break;
  }
  own.error_ = was_denied && lets_search_go_on(errno) ? EACCES : errno;
  return could_not_run;
}

bool cloner::prepare_child() noexcept {
  step_ = step::entering_directory;
  const std::string& directory = plan_.options.directory;
  if (!directory.empty() && ::syscall(SYS_chdir, directory.c_str()) != 0) return false;
  step_ = step::executing;
  if (plan_.options.own_group && ::syscall(SYS_setpgid, 0, 0) != 0) return false;
  if (!route(STDIN_FILENO, plan_.options.input) || !route(STDOUT_FILENO, plan_.options.output) ||
      !route(STDERR_FILENO, plan_.options.error)) {
    return false;
  }
  reset_signals();
  return true;
}

bool cloner::route(int standard, stdio where) const noexcept {
  switch (where) {
    case stdio::pipe: return copy_descriptor(plan_.pipe_ends[standard], standard);
    case stdio::null: return open_null_as(standard);
    case stdio::output: return copy_descriptor(STDOUT_FILENO, standard);
    default: return true;
  }
}

}  // namespace

result<child_handle> launch(const launch_plan& plan, zombie_guard& guard) noexcept {
  if (zombie_guard::kernel_reaps() && !kernel_keeps_statuses()) guard.hold();
  cloner attempt(plan);
  result<child_handle> child = attempt.start(true);
  if (child || !attempt.was_refused()) return child;
  // There may be no descriptor to spare, or a sandbox may not know the flag.
  guard.hold();
  return attempt.start(false);
}

}  // namespace evloom::detail
