// The child writes records to one pipe, each a letter, a text and a NUL, and prints to another.
#include "sim/explore/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace evloom::detail::simulated {
namespace {

using real_clock = std::chrono::steady_clock;

enum record : char { fault = 'f', event_line = 'e', ending = 'c', failed = 'r', passed = 'p' };

constexpr std::size_t most_kept_events = 30;
constexpr std::size_t most_kept_output_bytes = 8 << 10;

[[noreturn]] void throw_refusal(const char* what) {
  throw std::system_error(errno, std::system_category(), std::string("evloom::sim: ") + what);
}

void send_record(int pipe, record kind, const std::string& text) {
  const std::string whole = static_cast<char>(kind) + text + '\0';
  for (std::size_t done = 0; done != whole.size();) {
    const ssize_t count = ::write(pipe, whole.data() + done, whole.size() - done);
    if (count < 0 && errno != EINTR) ::_exit(EXIT_FAILURE);
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
}

[[noreturn]] void work_in_child(const std::function<void()>& scenario, trial attempt, int pipe,
                                bool is_detailed) noexcept {
  attempt.on_fault = [pipe](unsigned number, const std::string& text) {
    send_record(pipe, fault, std::to_string(number) + ' ' + text);
  };
  if (is_detailed) {
    attempt.on_event = [pipe](const std::string& line, std::uint64_t) {
      send_record(pipe, event_line, line);
    };
    attempt.on_end = [pipe](const history&, const std::string& circumstances) {
      send_record(pipe, ending, circumstances);
    };
  }
  const std::optional<std::string> reason = attempt.run(scenario);
  std::fflush(nullptr);
  send_record(pipe, reason ? failed : passed, reason.value_or(""));
  ::_exit(EXIT_SUCCESS);
}

std::string describe_death(int status) {
  if (status < 0) return "the process ended early";
  if (!WIFSIGNALED(status)) {
    return "the process exited early, with status " + std::to_string(WEXITSTATUS(status));
  }
  return std::string("the process was killed by a signal: ") + ::strsignal(WTERMSIG(status));
}

}  // namespace

worker::worker(const std::function<void()>& scenario, const sim::explore_options& settings,
               replay wanted, bool is_detailed)
    : deadline_(real_clock::now() + std::chrono::nanoseconds(to_ticks(settings.real_time_limit))),
      verdict_{std::move(wanted)} {
  std::array<int, 4> ends{-1, -1, -1, -1};
  // Or the child would print again what is still in a buffer.
  std::fflush(nullptr);
  if (::pipe(ends.data()) == 0 && ::pipe(&ends[2]) == 0) {
    for (const int each : ends) ::fcntl(each, F_SETFD, FD_CLOEXEC);
    process_ = ::fork();
  }
  if (process_ == 0) {
    ::close(ends[0]);
    ::close(ends[2]);
    ::dup2(ends[3], STDOUT_FILENO);
    ::dup2(ends[3], STDERR_FILENO);
    // So that a seed which spins ends even if the explorer is killed.
    ::alarm(static_cast<unsigned>(std::min(settings.real_time_limit.count() * 2 + 5, 1e9)));
    work_in_child(scenario, {verdict_.wanted, settings}, ends[1], is_detailed);
  }
  const int error = errno;
  ::close(ends[1]);
  ::close(ends[3]);
  pipes_ = {ends[0], ends[2]};
  if (process_ > 0) return;
  for (const int each : pipes_) ::close(each);
  errno = error;
  throw_refusal("cannot start a process for a seed");
}

worker::~worker() {
  if (process_ > 0 && !has_ended()) ::kill(process_, SIGKILL);
  reap();
  for (const int each : pipes_) {
    if (each >= 0) ::close(each);
  }
}

// Gives -1 if the program has reaped it itself.
int worker::reap() noexcept {
  int status = -1;
  while (process_ > 0 && ::waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  process_ = -1;
  return status;
}

void worker::read_from(channel which) {
  std::array<char, 16 << 10> bytes;
  const ssize_t count = ::read(pipes_[which], bytes.data(), bytes.size());
  if (count < 0 && errno == EINTR) return;
  if (count <= 0) return static_cast<void>(::close(std::exchange(pipes_[which], -1)));
  std::string& text = which == records ? unread_ : verdict_.output;
  text.append(bytes.data(), static_cast<std::size_t>(count));
  if (which == records) return take_records();
  text.erase(0, text.size() - std::min(text.size(), most_kept_output_bytes));
}

void worker::take_records() {
  std::size_t begin = 0;
  for (std::size_t end = 0; (end = unread_.find('\0', begin)) != std::string::npos;
       begin = end + 1) {
    std::string text = unread_.substr(begin + 1, end - begin - 1);
    switch (unread_[begin]) {
      case fault:
        verdict_.faults[static_cast<unsigned>(std::stoul(text))] = text.substr(text.find(' ') + 1);
        break;
      case event_line:
        verdict_.circumstances.clear();
        last_events_.push_back(std::move(text));
        if (last_events_.size() > most_kept_events) last_events_.pop_front();
        break;
      case ending: verdict_.circumstances = std::move(text); break;
      case failed: verdict_.reason = std::move(text); break;
      default: has_passed_ = true;
    }
  }
  unread_.erase(0, begin);
}

verdict worker::conclude() {
  const bool is_late = !has_ended();
  if (is_late) ::kill(process_, SIGKILL);
  const int status = reap();
  if (!has_passed_ && !verdict_.reason) {
    verdict_.reason =
        is_late ? "the seed did not end within real_time_limit" : describe_death(status);
  }
  if (verdict_.circumstances.empty() && !last_events_.empty()) {
    verdict_.circumstances = "the last events:\n";
    for (const std::string& line : last_events_) verdict_.circumstances += line + '\n';
  }
  return std::move(verdict_);
}

verdict worker::next_of(std::list<worker>& running) {
  for (;;) {
    std::vector<pollfd> watched;
    for (const worker& each : running) {
      for (const int pipe : each.pipes_) watched.push_back({pipe, POLLIN, 0});
    }
    // They began in order, and have one limit.
    const real_clock::time_point now = real_clock::now();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(running.front().deadline_ - now);
    const int timeout = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
    if (::poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR)
      throw_refusal("poll");
    auto ready = watched.begin();
    for (auto each = running.begin(); each != running.end(); ++each) {
      for (const channel which : {records, printed}) {
        if (ready++->revents != 0) each->read_from(which);
      }
      if (!each->has_ended() && now < each->deadline_) continue;
      verdict found = each->conclude();
      running.erase(each);
      return found;
    }
  }
}

}  // namespace evloom::detail::simulated
