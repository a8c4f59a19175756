#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/monitor.hpp"
#include "cli/program.hpp"
#include "cli/text.hpp"
#include "cli/trace_file.hpp"
#include "cli/verdict.hpp"

namespace evloom::cli {
namespace {

constexpr char observer_name[] = "/libevloom-inspect.so";
constexpr char guide_name[] = "/libevloom-guide.so";
constexpr char clocks_name[] = "/libevloom-clocks.so";

void prepend(const char* variable, const std::string& entry) {
  const char* earlier = std::getenv(variable);
  setenv(variable, (earlier && *earlier ? entry + ':' + earlier : entry).c_str(), 1);
}

void direct_loader(const std::string& folder, const monitor_handle& monitor) {
  // The loader splits its lists at these characters, or expands them, and has no way to quote.
  const std::string& usable =
      folder.find_first_of(" :;$") == std::string::npos ? folder : monitor.folder_alias;
  setenv(inspect::session_variable, monitor.session_path.c_str(), 1);
  prepend("LD_LIBRARY_PATH", usable);
  if (monitor.memory->options.all_clocks) prepend("LD_PRELOAD", usable + clocks_name);
  prepend("LD_PRELOAD", usable + observer_name);
  prepend("LD_PRELOAD", usable + guide_name);
  // Any descendant may use AddressSanitizer, whose runtime insists on being first only so that
  // nothing else replaces malloc. We do not.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

[[noreturn]] void execute(const program& target, std::vector<std::string> command,
                          inspect::session* shared) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  if (shared) shared->program_pid = getpid();
  execvp(target.path.c_str(), arguments.data());

  const int error = errno;
  if (shared) shared->failed_to_start = true;
  const std::string start = "cannot run '" + command[0] + "': ";
  if (error != ENOENT) throw failure(start + std::strerror(error), not_executable_status);
  // The file itself was found.
  const bool named = !target.interpreter.empty() && access(target.interpreter.c_str(), F_OK) != 0;
  throw failure(start + (named ? "its interpreter '" + target.interpreter + "'" : "its loader") +
                    " does not exist",
                not_found_status);
}

bool take_notice_of_continuing(pid_t child) {
  siginfo_t notice{};
  return waitid(P_PID, child, &notice, WCONTINUED | WNOHANG) == 0 && notice.si_pid == child;
}

// A shell continues the whole job. A second SIGCONT would discard a SIGSTOP sent since, such as the
// one that LeakSanitizer waits for.
void continue_once(pid_t child) {
  if (take_notice_of_continuing(child)) return;
  kill(child, SIGCONT);
  take_notice_of_continuing(child);
}

// Returns the program's wait status.
int pass_on_signals(pid_t child, const sigset_t& signals) {
  for (;;) {
    siginfo_t info{};
    if (sigwaitinfo(&signals, &info) < 0) continue;
    int status = 0;
    if (waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
      if (!WIFSTOPPED(status)) return status;
      // The shell watches only this process. Whoever sends SIGSTOP would not continue it.
      if (WSTOPSIG(status) == SIGTSTP) std::raise(SIGTSTP);
    }
    // The terminal signals the whole process group, except that a hang-up goes to the leader.
    const bool from_a_process = info.si_code <= 0 && info.si_pid != child;
    if (info.si_signo == SIGCONT) {
      continue_once(child);
    } else if (from_a_process || (info.si_signo == SIGHUP && getsid(0) == getpid())) {
      kill(child, info.si_signo);
    }
  }
}

[[noreturn]] void end_like(int status) {
  if (WIFSIGNALED(status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    prctl(PR_SET_DUMPABLE, 0);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    std::signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    std::raise(WTERMSIG(status));
  }
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

// Stays as the program's parent, so that the trace is whole when the command ends, crash or not,
// and so that a stall can change the status.
[[noreturn]] void supervise(const program& target, const std::vector<std::string>& command,
                            inspect::session& shared, const trace_file& trace) {
  sigset_t signals;
  sigset_t original_mask;
  sigfillset(&signals);
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, stop);
  sigprocmask(SIG_BLOCK, &signals, &original_mask);
  const auto original_reaping = std::signal(SIGCHLD, SIG_DFL);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw system_failure("cannot start the program", setup_status);
  if (child == 0) {
    // SIGKILL is the one signal that cannot be passed on.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(setup_status);
    std::signal(SIGCHLD, original_reaping);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    execute(target, command, &shared);
  }

  // Whoever shares a pipe with the program should see it close when the program closes it.
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  closefrom(STDERR_FILENO + 1);
  const int status = pass_on_signals(child, signals);
  // A program that has not loaded the observer may have run, or lacked a library.
  const bool loader_gave_up =
      target.obstacle.empty() && WIFEXITED(status) && WEXITSTATUS(status) == not_found_status;
  if (loader_gave_up && !shared.program_started) shared.failed_to_start = true;
  if (!shared.failed_to_start) shared.program_started = true;
  shared.program_exiting = true;
  shared.flush();
  if (!shared.program_started) trace.remove_if_new();
  if (shared.options.fail_on_stall) {
    if (const std::optional<int> verdict = judge_stalls(shared, status)) _exit(*verdict);
  }
  end_like(status);
}

}  // namespace

std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? resolved : "";
}

std::string library_folder() {
  std::string own_folder = real_path("/proc/self/exe");
  own_folder.erase(own_folder.rfind('/') + 1);
  for (const char* relative : {EVLOOM_INSTALLED_OBSERVER_FOLDER, "../lib/evloom"}) {
    std::string folder = real_path(own_folder + relative);
    const auto has = [&](const char* name) { return access((folder + name).c_str(), R_OK) == 0; };
    if (!folder.empty() && has(observer_name) && has(guide_name) && has(clocks_name) &&
        has("/libev.so.4"))
      return folder;
  }
  throw failure("the installation is incomplete: " + own_folder + EVLOOM_INSTALLED_OBSERVER_FOLDER +
                    " should hold libevloom-inspect.so, libevloom-guide.so, libevloom-clocks.so "
                    "and libev.so.4",
                setup_status);
}

void launch(const launch_request& request) {
  const program target = examine_program(request.command[0]);
  const std::string folder = library_folder();
  if (!target.obstacle.empty()) say(target.obstacle);
  const bool stays_as_parent = request.options.trace || request.options.fail_on_stall;
  if (target.refuses_preloading && !stays_as_parent) execute(target, request.command, nullptr);

  const bool use_is_unknown = !target.links_libev && target.obstacle.empty();
  trace_file trace = request.options.trace ? trace_file::open(request.trace_path) : trace_file();
  try {
    const monitor_handle monitor =
        start_monitor({request.options, request.command[0], use_is_unknown, folder,
                       std::move(trace.fd), trace.replaces_content});
    if (!target.refuses_preloading) direct_loader(folder, monitor);
    // The C++ API's io_uring engine does its I/O past the loop, which would jump meanwhile.
    if (request.options.virtual_time) setenv("EVLOOM_ENGINE", "readiness", 1);
    if (stays_as_parent) supervise(target, request.command, *monitor.memory, trace);
    execute(target, request.command, monitor.memory);
  } catch (...) {
    trace.remove_if_new();
    throw;
  }
}

}  // namespace evloom::cli
