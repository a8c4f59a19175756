// posix_spawn, and a child that has no name but its number.
#include "world/posix/launch.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <unistd.h>

#include "world/seam.hpp"

// POSIX gives it no header.
extern "C" char** environ;

namespace evloom::detail {
namespace {

#ifdef __NetBSD__
constexpr auto add_change_of_directory = ::posix_spawn_file_actions_addchdir;
#else
constexpr auto add_change_of_directory = ::posix_spawn_file_actions_addchdir_np;
#endif

template <class Native, auto Init, auto Destroy>
class spawn_argument {
 public:
  spawn_argument() noexcept : error(Init(&native)) {}
  spawn_argument(const spawn_argument&) = delete;
  spawn_argument& operator=(const spawn_argument&) = delete;
  ~spawn_argument() {
    if (error == 0) Destroy(&native);
  }

  Native native{};
  const int error;
};

using spawn_actions = spawn_argument<posix_spawn_file_actions_t, ::posix_spawn_file_actions_init,
                                     ::posix_spawn_file_actions_destroy>;
using spawn_attributes =
    spawn_argument<posix_spawnattr_t, ::posix_spawnattr_init, ::posix_spawnattr_destroy>;

// These three give an errno.
int add_route(posix_spawn_file_actions_t& actions, int standard, stdio where,
              int pipe_end) noexcept {
  const int access = standard == STDIN_FILENO ? O_RDONLY : O_WRONLY;
  switch (where) {
    case stdio::pipe: return ::posix_spawn_file_actions_adddup2(&actions, pipe_end, standard);
    case stdio::null:
      return ::posix_spawn_file_actions_addopen(&actions, standard, "/dev/null", access, 0);
    case stdio::output:
      return ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, standard);
    default: return 0;
  }
}

int add_actions(posix_spawn_file_actions_t& actions, const launch_plan& plan) noexcept {
  const process_options& options = plan.options;
  const std::array routes{options.input, options.output, options.error};
  int error =
      options.directory.empty() ? 0 : add_change_of_directory(&actions, options.directory.c_str());
  for (int standard = STDIN_FILENO; error == 0 && standard <= STDERR_FILENO; ++standard) {
    error = add_route(actions, standard, routes[standard], plan.pipe_ends[standard]);
  }
  return error;
}

int set_attributes(posix_spawnattr_t& attributes, bool own_group) noexcept {
  sigset_t none;
  sigemptyset(&none);
  sigset_t all;
  sigfillset(&all);
  // FreeBSD gives up if it cannot reset one (process_spawnattr).
  sigdelset(&all, SIGKILL);
  sigdelset(&all, SIGSTOP);
  if (const int error = ::posix_spawnattr_setsigmask(&attributes, &none)) return error;
  if (const int error = ::posix_spawnattr_setsigdefault(&attributes, &all)) return error;
  int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  if (own_group) flags |= POSIX_SPAWN_SETPGROUP;
#ifdef POSIX_SPAWN_RETURNERROR
  // Otherwise NetBSD reports a failure of the actions as an exit with 127.
  flags |= POSIX_SPAWN_RETURNERROR;
#endif
  return ::posix_spawnattr_setflags(&attributes, static_cast<short>(flags));
}

// posix_spawn would not say whether it was the directory or the program that it missed.
result<void> check_directory(const std::string& directory) noexcept {
  struct stat found {};
  if (directory.empty()) return {};
  if (::stat(directory.c_str(), &found) != 0) {
    return errno == ENOENT ? errc::missing_working_directory : system_error_code();
  }
  return system_error_code(S_ISDIR(found.st_mode) ? 0 : ENOTDIR);
}

// Saves a process for each folder of PATH that lacks the program.
bool is_surely_missing(const std::string& place) noexcept {
  struct stat ignored {};
  return place.starts_with('/') && ::stat(place.c_str(), &ignored) != 0 && errno == ENOENT;
}

}  // namespace

// Not posix_spawnp, which may hand a file that is no program to a shell.
result<child_handle> launch(const launch_plan& plan, zombie_guard& guard) noexcept {
  if (const result<void> there = check_directory(plan.options.directory); !there) {
    return there.error();
  }
  spawn_actions actions;
  spawn_attributes attributes;
  int error = actions.error != 0 ? actions.error : attributes.error;
  if (error == 0) error = add_actions(actions.native, plan);
  if (error == 0) error = set_attributes(attributes.native, plan.options.own_group);
  if (error != 0) return system_error_code(error);

  guard.hold();
  const auto* const arguments = const_cast<char* const*>(plan.arguments.data());
  const auto* const variables =
      plan.variables.empty() ? environ : const_cast<char* const*>(plan.variables.data());
  bool was_denied = false;
  for (const std::string& place : plan.places) {
    pid_t id = -1;
    error = is_surely_missing(place) ? ENOENT
                                     : ::posix_spawn(&id, place.c_str(), &actions.native,
                                                     &attributes.native, arguments, variables);
    if (error == 0) return child_handle(id, {});
    if (!lets_search_go_on(error)) return system_error_code(error);
    was_denied = was_denied || error == EACCES;
  }
  return system_error_code(was_denied ? EACCES : error);
}

child_report child_handle::ask(int options) const noexcept {
  siginfo_t info{};
  while (::waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | options) != 0) {
    if (errno != EINTR) return {child_phase::lost};
  }
  return decode_wait_info(info, options);
}

int child_handle::send(int signal) const noexcept { return ::kill(id_, signal); }

}  // namespace evloom::detail
