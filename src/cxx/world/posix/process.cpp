#include "evloom/process.hpp"

#include <evx.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "evloom/detail/watcher.hpp"
#include "evloom/sync.hpp"
#include "io/requests.hpp"
#include "world/posix/posix_world.hpp"

namespace evloom {
namespace detail {

// Lives until the child is reaped and neither the process object nor a wait refers to it.
class child_state final : public resident {
 public:
  explicit child_state(bool leads_group) noexcept : leads_group_(leads_group) {
    watcher_.data = this;
    watcher_.cb = [](struct ev_loop* loop, ev_child* fired, int events) {
      auto& self = *static_cast<child_state*>(fired->data);
      if ((events & EV_ERROR) != 0) {
        self.unwatch();
        self.error_ = system_error_code(evx_last_errno(loop));
        self.changed_.set();
      } else {
        self.record(fired->rstatus);
      }
      if (self.references_ == 0) self.reap_and_delete();
    };
  }

  pid_t& id() noexcept { return watcher_.pid; }
  void retain() noexcept { ++references_; }

  void release() noexcept {
    if (--references_ != 0) return;
    // Otherwise the watcher does it, without blocking.
    if (host_ == nullptr || !is_unreaped()) reap_and_delete();
  }

  // The default loop reaps every child that nobody watches, so this is called as early as can be.
  void watch() noexcept {
    loop_parts* const current = loop_parts::current();
    if (ended_ || current == nullptr || current == host_) return;
    if (collect_pending()) return;
    unwatch();
    error_.clear();
    changed_.reset();
    host_ = current;
    host_->residents.push_back(*this);
    ev_child_start(host_->native, &watcher_);
  }

  auto changed() noexcept { return changed_.wait(); }
  bool was_reaped_elsewhere() noexcept { return !ended_ && !is_unreaped(); }

  result<exit_status> outcome() const noexcept {
    if (error_) return error_;
    return status_;
  }

  // The number of a child that has been reaped may be another process's by now. It is not given
  // out again while its group has members, so if a process has it, the group is gone.
  result<void> send(int signal) noexcept {
    const bool reaped = ended_ || !is_unreaped();
    if (reaped && (!leads_group_ || ::getpgid(id()) >= 0)) return {};
    if (::kill(leads_group_ ? -id() : id(), signal) != 0 && errno != ESRCH) {
      return system_error_code();
    }
    return {};
  }

 private:
  void on_loop_end(bool /*destroys_native*/) noexcept override {
    collect_pending();
    unwatch();
    if (references_ == 0) reap_and_delete();
  }

  bool is_unreaped() noexcept {
    siginfo_t ignored{};
    return ::waitid(P_PID, id(), &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
  }

  bool collect_pending() noexcept {
    if (host_ == nullptr || ev_clear_pending(host_->native, &watcher_) != EV_CHILD) return false;
    record(watcher_.rstatus);
    return true;
  }

  void unwatch() noexcept {
    if (host_ != nullptr) ev_child_stop(std::exchange(host_, nullptr)->native, &watcher_);
    unlink();
  }

  // Only after SIGKILL, so the wait is short.
  void reap_and_delete() noexcept {
    unwatch();
    while (!ended_ && ::waitpid(id(), nullptr, 0) < 0 && errno == EINTR) {
    }
    delete this;
  }

  void record(int status) noexcept {
    if (WIFEXITED(status)) status_.code = WEXITSTATUS(status);
    if (WIFSIGNALED(status)) status_.signal = WTERMSIG(status);
    unwatch();
    ended_ = true;
    changed_.set();
  }

  ev_child watcher_{};
  loop_parts* host_ = nullptr;
  event changed_;
  exit_status status_;
  std::error_code error_;
  unsigned references_ = 1;
  bool leads_group_;
  bool ended_ = false;
};

}  // namespace detail

namespace {

using detail::system_error_code;

class child_reference {
 public:
  explicit child_reference(detail::child_state* child) noexcept : child_(child) {
    child_->retain();
  }
  child_reference(const child_reference&) = delete;
  child_reference& operator=(const child_reference&) = delete;
  ~child_reference() { child_->release(); }
  detail::child_state* operator->() const noexcept { return child_; }

 private:
  detail::child_state* child_;
};

// A program can inherit SIGCHLD as ignored. The kernel then discards a child's status, so the loop
// must handle the signal from before the child exists until the child's own watcher has started.
class sigchld_handled {
 public:
  sigchld_handled() noexcept : host_(detail::loop_parts::current()) {
    watcher_.cb = [](struct ev_loop*, ev_signal*, int) {};
    watcher_.signum = SIGCHLD;
    if (host_ != nullptr) ev_signal_start(host_->native, &watcher_);
  }
  sigchld_handled(const sigchld_handled&) = delete;
  sigchld_handled& operator=(const sigchld_handled&) = delete;
  ~sigchld_handled() {
    if (host_ != nullptr) ev_signal_stop(host_->native, &watcher_);
  }

 private:
  detail::loop_parts* host_;
  ev_signal watcher_{};
};

// Null-terminated, or empty if a string holds a NUL.
std::vector<char*> as_c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& each : strings) {
    if (each.find('\0') != std::string::npos) return {};
    pointers.push_back(const_cast<char*>(each.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

// posix_spawn's two settings objects. The first error sticks, and `run` reports it.
class launcher {
 public:
  explicit launcher(const process_options& options) noexcept {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
    sigset_t signals;
    sigemptyset(&signals);
    note(posix_spawnattr_setsigmask(&attributes_, &signals));
    sigfillset(&signals);
    note(posix_spawnattr_setsigdefault(&attributes_, &signals));
    const int group = options.own_group ? POSIX_SPAWN_SETPGROUP : 0;
    note(posix_spawnattr_setflags(&attributes_,
                                  POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group));
    if (!options.directory.empty()) {
      note(posix_spawn_file_actions_addchdir_np(&actions_, options.directory.c_str()));
    }
  }
  launcher(const launcher&) = delete;
  launcher& operator=(const launcher&) = delete;

  ~launcher() {
    for (const int end : child_ends_) {
      if (end >= 0) ::close(end);
    }
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  // Returns the parent's end, if there is one.
  byte_stream route(int standard, stdio where) noexcept {
    const bool child_reads = standard == STDIN_FILENO;
    if (where == stdio::pipe) return add_pipe(standard, child_reads);
    if (where == stdio::null) {
      note(posix_spawn_file_actions_addopen(&actions_, standard, "/dev/null",
                                            child_reads ? O_RDONLY : O_WRONLY, 0));
    } else if (where == stdio::output) {
      note(standard == STDERR_FILENO
               ? posix_spawn_file_actions_adddup2(&actions_, STDOUT_FILENO, STDERR_FILENO)
               : EINVAL);
    }
    return {};
  }

  int run(pid_t& child, char* const* arguments, char* const* environment) noexcept {
    if (error_ != 0) return error_;
    return posix_spawnp(&child, arguments[0], &actions_, &attributes_, arguments, environment);
  }

 private:
  void note(int error) noexcept {
    if (error_ == 0) error_ = error;
  }

  byte_stream add_pipe(int standard, bool child_reads) noexcept {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
      note(errno);
      return {};
    }
    const int parent_end = ends[child_reads ? 1 : 0];
    int& child_end = child_ends_[standard] = ends[child_reads ? 0 : 1];
    // If the parent's standard descriptors are closed, an earlier action could overwrite this one.
    if (child_end <= STDERR_FILENO) {
      const int higher = ::fcntl(child_end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      if (higher < 0) note(errno);
      ::close(std::exchange(child_end, higher));
    }
    note(posix_spawn_file_actions_adddup2(&actions_, child_end, standard));
    // The child's end stays blocking, as programs expect.
    if (::fcntl(parent_end, F_SETFL, O_NONBLOCK) != 0) note(errno);
    result<byte_stream> stream =
        detail::own<byte_stream>(detail::own_number(parent_end, detail::medium::pipe));
    note(stream.error().value());
    return std::move(stream).value_or({});
  }

  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
  std::array<int, 3> child_ends_{-1, -1, -1};
  int error_ = 0;
};

}  // namespace

result<process> process::spawn(const std::vector<std::string>& arguments,
                               const process_options& options) {
  const std::vector<char*> words = as_c_strings(arguments);
  const std::vector<char*> variables =
      options.environment ? as_c_strings(*options.environment) : std::vector<char*>{nullptr};
  if (words.size() < 2 || variables.empty() || options.directory.find('\0') != std::string::npos) {
    return std::errc::invalid_argument;
  }
  auto child = std::make_unique<detail::child_state>(options.own_group);
  process made;
  launcher launch(options);
  made.input_ = launch.route(STDIN_FILENO, options.input);
  made.output_ = launch.route(STDOUT_FILENO, options.output);
  made.error_ = launch.route(STDERR_FILENO, options.error);
  const sigchld_handled keeps_status;
  const int error =
      launch.run(child->id(), words.data(), options.environment ? variables.data() : environ);
  if (error != 0) return system_error_code(error);
  made.child_ = child.release();
  made.child_->watch();
  return made;
}

process::process(process&& other) noexcept
    : child_(std::exchange(other.child_, nullptr)),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      error_(std::move(other.error_)) {}

process& process::operator=(process&& other) noexcept {
  process taken(std::move(other));
  std::swap(child_, taken.child_);
  std::swap(input_, taken.input_);
  std::swap(output_, taken.output_);
  std::swap(error_, taken.error_);
  return *this;
}

process::~process() {
  if (child_ == nullptr) return;
  // This fails only for a child that has changed its user, which is then waited for.
  (void)child_->send(SIGKILL);
  child_->release();
}

task<result<exit_status>> process::wait() {
  if (child_ == nullptr) co_return errc::closed;
  const child_reference child(child_);
  child->watch();
  // Another loop passes the status on at once. Code that calls waitpid by itself never does.
  if (child->was_reaped_elsewhere()) {
    const result<void> passed_on = co_await with_timeout(std::chrono::seconds(1), child->changed());
    if (!passed_on) co_return std::errc::no_child_process;
  }
  co_await child->changed();
  co_return child->outcome();
}

result<void> process::kill(int signal) noexcept {
  if (child_ == nullptr) return errc::closed;
  return child_->send(signal);
}

pid_t process::id() const noexcept { return child_ != nullptr ? child_->id() : -1; }

}  // namespace evloom
