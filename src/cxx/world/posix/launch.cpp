// The child runs in the parent's memory, beside its threads. So it allocates nothing, and makes
// bare system calls: the C library's wrappers may be interposed by code that takes locks.
#include "world/posix/launch.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "world/seam.hpp"

namespace evloom::detail {
namespace {

std::vector<const char*> as_c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(each.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> places_of(const std::string& program) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  const char* const setting = std::getenv("PATH");
  const std::string_view folders = setting != nullptr ? setting : "/bin:/usr/bin";
  std::vector<std::string> places;
  for (std::size_t begin = 0; begin <= folders.size();) {
    const std::string folder(folders.substr(begin, folders.find(':', begin) - begin));
    places.push_back((folder.empty() ? "." : folder) + '/' + program);
    begin += folder.size() + 1;
  }
  return places;
}

bool lets_search_go_on(int error) noexcept {
  return error == ENOENT || error == EACCES || error == ENOTDIR || error == ENAMETOOLONG ||
         error == ESTALE || error == ENODEV || error == ETIMEDOUT;
}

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

}  // namespace

launch::launch(const std::vector<std::string>& arguments, const process_options& options,
               const std::array<int, 3>& pipe_ends)
    : options_(options),
      pipe_ends_(pipe_ends),
      places_(places_of(arguments.front())),
      arguments_(as_c_strings(arguments)) {
  if (options.environment) variables_ = as_c_strings(*options.environment);
}

result<child_handle> launch::start(bool with_pidfd) noexcept {
  step_ = step::cloning;
  error_ = 0;
  result<child_handle> child =
      child_handle::start(run_in_child, this, SIGCHLD | (with_pidfd ? CLONE_PIDFD : 0));
  if (!child || error_ == 0) return child;
  (void)child->ask(0);
  if (step_ == step::entering_directory && error_ == ENOENT) return errc::missing_working_directory;
  return system_error_code(error_);
}

// A sanitizer would never learn that this frame has gone.
__attribute__((no_sanitize("address", "thread"))) int launch::run_in_child(void* self) noexcept {
  constexpr int could_not_run = 127;
  auto& plan = *static_cast<launch*>(self);
  if (!plan.prepare_child()) {
    plan.error_ = errno;
    return could_not_run;
  }
  const char* const* const variables = plan.variables_.empty() ? environ : plan.variables_.data();
  bool was_denied = false;
  for (const std::string& place : plan.places_) {
    ::syscall(SYS_execve, place.c_str(), plan.arguments_.data(), variables);
    was_denied = was_denied || errno == EACCES;
    if (!lets_search_go_on(errno)) break;
  }
  plan.error_ = was_denied && lets_search_go_on(errno) ? EACCES : errno;
  return could_not_run;
}

bool launch::prepare_child() noexcept {
  step_ = step::entering_directory;
  const std::string& directory = options_.directory;
  if (!directory.empty() && ::syscall(SYS_chdir, directory.c_str()) != 0) return false;
  step_ = step::executing;
  if (options_.own_group && ::syscall(SYS_setpgid, 0, 0) != 0) return false;
  if (!route(STDIN_FILENO, options_.input) || !route(STDOUT_FILENO, options_.output) ||
      !route(STDERR_FILENO, options_.error)) {
    return false;
  }
  reset_signals();
  return true;
}

bool launch::route(int standard, stdio where) const noexcept {
  switch (where) {
    case stdio::pipe: return copy_descriptor(pipe_ends_[standard], standard);
    case stdio::null: return open_null_as(standard);
    case stdio::output: return copy_descriptor(STDOUT_FILENO, standard);
    default: return true;
  }
}

}  // namespace evloom::detail
