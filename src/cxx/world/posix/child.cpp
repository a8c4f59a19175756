#include "world/posix/child.hpp"

#include <evx.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

namespace evloom::detail {
namespace {

constexpr double shortest_pause_seconds = 0.001;
constexpr double longest_pause_seconds = 0.05;
// The core needs an iteration to reap, or to hear from the loop that has. And while a child is
// being reaped elsewhere, its pidfd can fail once before it has the status.
constexpr unsigned most_looks_after_end = 3;

}  // namespace

template <class Watcher, void (posix_child::*Handler)(int) noexcept>
void posix_child::route(Watcher& watcher) noexcept {
  watcher.data = this;
  watcher.cb = [](struct ev_loop*, Watcher* fired, int events) {
    auto& self = owner_of<posix_child>(fired);
    (self.*Handler)(events);
    self.delete_if_unused();
  };
}

posix_child::posix_child(bool leads_group) noexcept : leads_group_(leads_group) {
  route<ev_io, &posix_child::on_pidfd>(pidfd_watcher_);
  route<ev_timer, &posix_child::on_timer>(timer_);
  route<ev_child, &posix_child::on_core_report>(core_watcher_);
}

void posix_child::adopt(child_handle started) noexcept {
  handle_ = std::move(started);
  core_watcher_.pid = id();
  watch();
}

task<result<exit_status>> posix_child::wait() {
  ++references_;
  return wait_for(std::unique_ptr<posix_child, releaser>(this));
}

task<result<exit_status>> posix_child::wait_for(std::unique_ptr<posix_child, releaser> child) {
  child->watch();
  co_await child->changed_.wait();
  co_return child->outcome_;
}

bool posix_child::is_ours_to_reap() const noexcept {
  if (ended_) return false;
  const child_phase phase = handle_.ask(WNOHANG | WNOWAIT).phase;
  return phase == child_phase::running || phase == child_phase::zombie;
}

// The number of a child that has been reaped may be another process's by now. It is not given out
// again while its group has members, so if a process has it, the group is gone.
result<void> posix_child::send(int signal) noexcept {
  if (!is_ours_to_reap() && (!leads_group_ || ::getpgid(id()) >= 0)) return {};
  const int returned = leads_group_ ? ::kill(-id(), signal) : handle_.send(signal);
  if (returned != 0 && errno != ESRCH) return system_error_code();
  return {};
}

void posix_child::release() noexcept {
  --references_;
  // In a forked process, for one, there is nothing to wait for.
  if (references_ == 0 && !is_ours_to_reap()) unwatch();
  delete_if_unused();
}

// While a loop watches, it is left to do this without blocking.
void posix_child::delete_if_unused() noexcept {
  if (references_ != 0 || host_ != nullptr) return;
  // Only after SIGKILL, so the wait is short.
  if (!ended_) (void)handle_.ask(0);
  delete this;
}

void posix_child::on_pidfd(int /*events*/) noexcept {
  // It stays readable, even if a debugger keeps the status from us for a while.
  ev_io_stop(host_->native, &pidfd_watcher_);
  look();
}

void posix_child::on_timer(int events) noexcept {
  if ((events & EV_ERROR) == 0) return look();
  outcome_ = system_error_code(evx_last_errno(host_->native));
  unwatch();
  changed_.set();
}

void posix_child::on_core_report(int events) noexcept {
  if ((events & EV_ERROR) == 0) record(decode_wait_status(core_watcher_.rstatus));
}

void posix_child::on_loop_end(bool /*destroys_native*/) noexcept {
  unwatch();
  delete_if_unused();
}

void posix_child::watch() noexcept {
  loop_parts* const current = loop_parts::current();
  if (current == nullptr) return;
  // The core may have begun to reap since the last look.
  if (current == host_) return join_core();
  unwatch();
  if (ended_) return;
  changed_.reset();
  host_ = current;
  host_->residents.push_back(*this);
  join_core();
  if (handle_.pidfd() < 0) return look_later();
  ev_io_set(&pidfd_watcher_, handle_.pidfd(), EV_READ);
  ev_io_start(host_->native, &pidfd_watcher_);
}

void posix_child::unwatch() noexcept {
  if (host_ == nullptr) return;
  struct ev_loop* const native = std::exchange(host_, nullptr)->native;
  const bool has_report = ev_clear_pending(native, &core_watcher_) == EV_CHILD;
  ev_child_stop(native, &core_watcher_);
  ev_io_stop(native, &pidfd_watcher_);
  ev_timer_stop(native, &timer_);
  unlink();
  if (has_report) record(decode_wait_status(core_watcher_.rstatus));
}

void posix_child::join_core() noexcept {
  if (core_watcher_.active == 0 && core_reaps_children()) {
    ev_child_start(host_->native, &core_watcher_);
  }
}

void posix_child::look() noexcept {
  join_core();
  const bool is_patient = looks_since_end_ < most_looks_after_end;
  const bool leaves_to_core = is_patient && core_watcher_.active != 0;
  const child_report report = handle_.ask(WNOHANG | (leaves_to_core ? WNOWAIT : 0));
  if (report.phase == child_phase::reaped) return record(report.status);
  if (int status = 0; report.phase == child_phase::lost && evx_child_status(id(), &status) != 0) {
    return record(decode_wait_status(status));
  }
  if (report.phase == child_phase::lost && !is_patient) return record(std::errc::no_child_process);
  if (report.phase == child_phase::zombie || report.phase == child_phase::lost) {
    ++looks_since_end_;
    pause_seconds_ = 0;
  }
  look_later();
}

void posix_child::look_later() noexcept {
  pause_seconds_ = std::clamp(2 * pause_seconds_, shortest_pause_seconds, longest_pause_seconds);
  ev_timer_set(&timer_, pause_seconds_, 0.);
  ev_timer_start(host_->native, &timer_);
}

void posix_child::record(result<exit_status> outcome) noexcept {
  outcome_ = outcome;
  ended_ = true;
  unwatch();
  handle_.close_pidfd();
  guard_.release();
  changed_.set();
}

}  // namespace evloom::detail
