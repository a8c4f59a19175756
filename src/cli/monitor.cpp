#include "cli/monitor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>

#include "cli/session_file.hpp"
#include "cli/stalls.hpp"
#include "cli/text.hpp"
#include "cli/trace_writer.hpp"

namespace evloom::cli {
namespace {

using namespace inspect;

constexpr std::uint64_t reporting_period_ns = 100 * millisecond_ns;
constexpr std::uint64_t sweep_period_ns = 500 * millisecond_ns;
constexpr std::uint64_t patience_for_a_loop_ns = 5 * second_ns;
// A process holds no lock between its exec and the loading of the observer.
constexpr useconds_t exec_gap_us = 250'000;

class monitor {
 public:
  explicit monitor(monitor_request& request)
      : request_(request), file_(session_file::create(request.options)), shared_(*file_.memory) {
    if (request.options.stall_ns != 0) stalls_.emplace(shared_, names_);
  }

  int session_fd() const { return file_.fd.get(); }

  void run(int first_process) {
    std::thread([this, first_process] { wait_for_the_end(first_process); }).detach();
    const bool reporting = stalls_ || request_.trace;
    for (bool last = false; !last;) {
      const std::uint32_t rings = shared_.monitor_bell.rings();
      const std::uint32_t flushes = shared_.flushes_requested;
      last = everyone_gone_;
      const bool flushing = last || flushes != shared_.flushes_done;
      if (shared_.program_started) {
        if (request_.trace)
          trace_.emplace(std::move(request_.trace), request_.trace_replaces_content, started_ns_,
                         names_);
        collect(shared_.sweep_wanted.exchange(false) || flushing, last);
      }
      check_for_use(last);
      if (flushing) report_losses();
      // Once there is nothing more to say, a reader of the program's stderr need not wait for us.
      if (!reporting && !request_.use_is_unknown && !silent_) fall_silent();
      if (flushes != shared_.flushes_done.exchange(flushes)) shared_.flushed_bell.ring();
      if (!last)
        shared_.monitor_bell.wait(rings, reporting ? reporting_period_ns : sweep_period_ns);
    }
    if (trace_) trace_->finish();
  }

 private:
  // Every observed process holds a shared lock on the session through its mapping.
  void wait_for_the_end(int first_process) {
    pollfd ending{first_process, POLLIN, 0};
    while (poll(&ending, 1, -1) < 0 && errno == EINTR) continue;
    shared_.program_exiting = true;
    shared_.sweep_wanted = true;
    shared_.monitor_bell.ring();
    do {
      flock(session_fd(), LOCK_EX);
      flock(session_fd(), LOCK_UN);
      if (shared_.forked || shared_.loops_created == 0) usleep(exec_gap_us);
    } while (flock(session_fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    flock(session_fd(), LOCK_UN);
    everyone_gone_ = true;
    shared_.monitor_bell.ring();
  }

  void collect(bool sweep_now, bool last) {
    const bool sweep = sweep_now || now_ns() > next_sweep_ns_;
    if (sweep) next_sweep_ns_ = now_ns() + sweep_period_ns;
    for (loop_slot& slot : shared_.used_slots()) {
      if (slot.state != slot_state::live && slot.state != slot_state::closed) continue;
      // A living process can free its slot for another loop at any moment; a dead one cannot.
      const std::uint32_t id = slot.loop.id;
      const bool died = last || (sweep && !is_running(slot.loop.pid)) || left_by_exec(slot.loop);
      const slot_state state = slot.state;
      if (slot.loop.id != id || (state != slot_state::live && state != slot_state::closed))
        continue;
      const bool over = died || state == slot_state::closed;
      if (stalls_) stalls_->collect(slot, over);
      if (trace_) trace_->collect(slot, shared_.trace_of(slot), over);
      if (over) slot.state = slot_state::free;
    }
    if (trace_) trace_->write_out(shared_.loops_without_slot);
  }

  // A callback that executes a program without the observer would seem to run for ever.
  bool left_by_exec(const loop_record& loop) const {
    const std::uint64_t since = loop.calling_since_ns.get();
    return stalls_ && since != 0 && now_ns() > since + request_.options.stall_ns &&
           has_no_session(loop.pid);
  }

  void check_for_use(bool last) {
    if (shared_.loop_attempted || shared_.failed_to_start) request_.use_is_unknown = false;
    if (!request_.use_is_unknown) return;
    const bool ended = last || (shared_.program_exiting && !shared_.forked);
    if (!ended && now_ns() - started_ns_ <= patience_for_a_loop_ns) return;
    // A program that the loader could not start has had its message.
    if (shared_.program_started || !ended) say(request_.program_name + why_no_loop(ended));
    request_.use_is_unknown = false;
  }

  std::string why_no_loop(bool ended) const {
    const pid_t first = shared_.program_pid;
    if (const std::string other = other_libev_of(first, request_.library_folder); !other.empty())
      return " is not observed: it has loaded " + other + " in a way that evloom cannot redirect";
    const std::string no_loop = ended ? "ended without creating a loop" : "has created no loop yet";
    if (shared_.library_linked) return " has loaded libev, but " + no_loop;
    // The observer's destructor keeps a process from ending until this is said.
    if (shared_.forked || !is_running(first) || has_no_session(first))
      return " " + no_loop +
             " in evloom's sight: it does not use libev, has its own copy, or runs a "
             "program that is static, setuid or given a new environment";
    return " does not use libev, or has its own copy built in: it " + no_loop;
  }

  void report_losses() {
    if (trace_) trace_->report_losses();
    const std::uint32_t missed = shared_.loops_without_slot;
    if (missed != missed_loops_reported_)
      say(format("%s went unobserved: there is room for %u at a time",
                 count_of(missed, "loop").c_str(), max_loops));
    missed_loops_reported_ = missed;
  }

  void fall_silent() {
    dup2(STDIN_FILENO, STDERR_FILENO);
    silent_ = true;
  }

  monitor_request& request_;
  session_file file_;
  session& shared_;
  symbols names_;
  std::optional<stall_reporter> stalls_;
  std::optional<trace_writer> trace_;
  std::atomic<bool> everyone_gone_ = false;
  std::uint64_t started_ns_ = now_ns();
  std::uint64_t next_sweep_ns_ = 0;
  std::uint32_t missed_loops_reported_ = 0;
  bool silent_ = false;
};

struct greeting {
  pid_t pid;
  int session_fd;
  int folder_fd;
};

// Lets go of everything inherited but stderr and two descriptors, which lie above the streams.
void let_go(int kept, int also_kept) {
  const int nothing = open("/dev/null", O_RDWR);
  if (nothing < 0) throw system_failure("cannot open /dev/null");
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) dup2(nothing, STDERR_FILENO);
  const int highest = std::max(kept, also_kept);
  for (int fd = STDERR_FILENO + 1; fd < highest; ++fd)
    if (fd != kept && fd != also_kept) close(fd);
  closefrom(highest + 1);
}

[[noreturn]] void become_monitor(monitor_request& request, pid_t first, descriptor to_command) {
  setsid();
  prctl(PR_SET_NAME, "evloom-monitor");
  // A signal meant for the whole service should end the program first, and the monitor after it.
  sigset_t all_signals;
  sigfillset(&all_signals);
  sigprocmask(SIG_SETMASK, &all_signals, nullptr);
  to_command = descriptor(fcntl(to_command.get(), F_DUPFD, STDERR_FILENO + 1));
  try {
    let_go(to_command.get(), request.trace.get());
    const descriptor first_process(static_cast<int>(syscall(SYS_pidfd_open, first, 0)));
    if (!first_process && errno == ESRCH) _exit(0);
    if (!first_process) throw system_failure("cannot watch the program: pidfd_open");
    const descriptor folder(open(request.library_folder.c_str(), O_PATH | O_DIRECTORY));
    if (!folder) throw system_failure("cannot open " + request.library_folder);
    if (chdir("/") != 0) throw system_failure("cannot leave the working directory");
    monitor self(request);
    const greeting hello{getpid(), self.session_fd(), folder.get()};
    if (write(to_command.get(), &hello, sizeof hello) < 0) _exit(1);
    to_command = descriptor();
    self.run(first_process.get());
    _exit(0);
  } catch (const std::exception& error) {
    say(error.what());
    _exit(1);
  }
}

}  // namespace

monitor_handle start_monitor(monitor_request request) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw system_failure("cannot start the monitor", setup_status);
  descriptor from_monitor(ends[0]);
  descriptor to_command(ends[1]);

  const pid_t first = getpid();
  const pid_t middle = fork();
  if (middle < 0) throw system_failure("cannot start the monitor", setup_status);
  if (middle == 0) {
    const pid_t child = fork();
    if (child == 0) become_monitor(request, first, std::move(to_command));
    if (child < 0) say(system_failure("fork").what());
    _exit(0);
  }
  to_command = descriptor();
  waitpid(middle, nullptr, 0);

  greeting hello{};
  if (read(from_monitor.get(), &hello, sizeof hello) != sizeof hello)
    throw failure("cannot start the monitor", setup_status);
  std::string path = public_path(hello.pid, hello.session_fd);
  session* memory = session_file::open(path).memory;
  return {memory, std::move(path), public_path(hello.pid, hello.folder_fd)};
}

}  // namespace evloom::cli
