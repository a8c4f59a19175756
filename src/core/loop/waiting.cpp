#include "core/loop/waiting.hpp"

namespace evloom::core {
namespace {

// Paths of a timer tree to repair before an iteration's first wait, and before any other.
constexpr int few_repairs = 16;
constexpr int many_repairs = 1024;

// True if next_deadline is then a real one.
bool tighten_deadlines(loop& owner, int steps) {
  bool is_exact = owner.timers.size() == 0 || owner.timers.tighten(steps);
  owner.extensions.for_each_with(duty::keep_deadlines,
                                 [&](extension& each) { is_exact &= each.tighten(steps); });
  return is_exact;
}

bool are_deadlines_crowded(const loop& owner, double deadline) {
  const double limit = owner.plan.crowd_window_end();
  if (deadline >= limit || deadline <= owner.clock.now()) return false;
  bool is_crowded = owner.timers.is_crowded(limit, wait_plan::crowd_size);
  owner.extensions.for_each_with(duty::keep_deadlines, [&](extension& each) {
    is_crowded = is_crowded || each.is_crowded(limit, wait_plan::crowd_size);
  });
  return is_crowded;
}

// Timers fire strictly after their deadline.
double just_after(double deadline) {
  constexpr double nanosecond = 1e-9;
  constexpr double relative_rounding = 0x1p-50;
  return deadline + nanosecond + __builtin_fabs(deadline) * relative_rounding;
}

// The program's sleeper sees only the poller's descriptor, which does not show interest that is
// still being probed. So that is settled first. Returns true if the poller need not be asked again.
bool look_before_sleeper(loop& owner, bool& has_results) {
  if (owner.poller.wait(0) != 0) return false;
  collect_results(owner);
  has_results = owner.io.saw_event() || owner.io.has_changes() || owner.poller.wants_flush() ||
                owner.chores.any();
  return owner.io.saw_event();
}

// Returns true if the poller may have something to report.
bool sleep_in(wait_hooks::sleeper sleeper, int backend_fd, double timeout) {
  constexpr double longest_without_descriptor_seconds = 1e-3;
  if (backend_fd < 0 && (timeout < 0 || timeout > longest_without_descriptor_seconds))
    timeout = longest_without_descriptor_seconds;
  return sleeper.function(sleeper.context, backend_fd, timeout) || backend_fd < 0;
}

// The part of a wait that blocks. It may run while another thread uses the loop.
struct planned_wait {
  static void* perform(void* argument) {
    planned_wait& self = *static_cast<planned_wait*>(argument);
    self.result = self.block();
    return nullptr;
  }

  int block() const {
    if (sleeper.function) {
      const bool is_readable = sleep_in(sleeper, backend_fd, timeout) || poller.wants_flush();
      return is_readable && poller_works && !has_looked ? poller.wait(0) : ETIMEDOUT;
    }
    if (poller_works) return poller.wait(timeout);
    sys::sleep_for(timeout < 0 ? impaired_wait_seconds : timeout);
    return ETIMEDOUT;
  }

  poller_slot& poller;
  wait_hooks::sleeper sleeper;
  int backend_fd;
  double timeout;
  bool poller_works;
  bool has_looked;
  // What stands if a wrapper leaves the wait out.
  int result = EINTR;
};

// The kernel's timeouts stand still during a suspend, so a loop that counts one wakes up to look.
double next_wake_up(loop& owner) {
  constexpr double look_interval_seconds = 1;
  const double deadline = next_deadline(owner);
  if (!owner.counts_suspend() || deadline >= never) [[likely]]
    return deadline;
  return std::min(deadline, owner.clock.now() + look_interval_seconds);
}

}  // namespace

double next_deadline_besides_timers(loop& owner) {
  double deadline =
      owner.chores.has(chore::impairing) ? owner.clock.now() + impaired_wait_seconds : never;
  owner.extensions.for_each_with(duty::keep_deadlines, [&](extension& each) {
    deadline = std::min(deadline, each.deadline());
  });
  return deadline;
}

double time_to_next_deadline(loop& owner) {
  update_time(owner);
  tighten_deadlines(owner, many_repairs);
  const double deadline = next_wake_up(owner);
  return deadline < never ? std::max(deadline - owner.clock.now(), 0.0) : sys::forever;
}

double plan_timeout(loop& owner, double deadline, int attempt) {
  const double last_poll = owner.clock.now();
  update_time(owner);
  const double now = owner.clock.now();
  owner.instruments.begin_timed_wait(now);
  // A clock step can have failed a watcher.
  if (owner.pending.has_held()) return 0;
  if (deadline < now && !owner.plan.collects()) return 0;

  const bool is_exact = tighten_deadlines(owner, attempt == 0 ? few_repairs : many_repairs);
  deadline = next_wake_up(owner);
  const wait_orders orders = owner.plan.decide({
      .now = now,
      .last_poll = last_poll,
      .deadline = deadline,
      .deadline_is_exact = is_exact,
      .is_crowded = are_deadlines_crowded(owner, deadline),
      .alarm = owner.poller.alarm(),
      .may_set_alarm = !owner.hooks.have_sleeper() &&
                       !(owner.flags & (EVFLAG_NOTIMERFD | EVX_FLAG_COUNT_SUSPEND)),
      .clock_is_replaced = owner.clock.source().is_replaced(),
      .attempt = attempt,
  });
  if (orders.pause_seconds > 0) sys::sleep_for(orders.pause_seconds);
  if (orders.cancel_alarm) owner.poller.cancel_alarm();
  const bool has_alarm = orders.set_alarm_for < never &&
                         owner.poller.set_alarm(orders.set_alarm_for, orders.timeout_seconds);
  return has_alarm ? sys::forever : orders.timeout_seconds;
}

int wait_in_general(loop& owner, bool may_block, bool has_results, int attempt) {
  const wait_hooks::sleeper sleeper = owner.hooks.current_sleeper();
  const bool poller_works = !owner.chores.has(chore::reopen_poller);
  const bool has_looked = has_results && may_block && sleeper.function && poller_works &&
                          look_before_sleeper(owner, has_results);
  // The release callback may look at the loop's time.
  if (owner.hooks.have_lock()) update_time(owner);
  double timeout = begin_wait(owner, may_block && !has_results, attempt);

  // What the wait needs is read first, because another thread may change the loop meanwhile.
  const clock_source clock = owner.clock.source();
  const bool clock_decides = clock.is_replaced() && timeout != 0;
  const double deadline = clock_decides ? next_deadline(owner) : never;
  const int idle_attempt = owner.plan.idle_attempt();
  const int backend_fd = sleeper.function ? owner.poller.fd() : -1;
  const wait_hooks::wrapper wrapper = owner.hooks.current_wrapper();

  owner.hooks.release(owner.handle());
  if (clock_decides) {
    timeout = clock.idle(owner.handle(), deadline < never ? just_after(deadline) : sys::forever,
                         idle_attempt);
    if (owner.run.is_breaking() || __builtin_isnan(timeout)) timeout = 0;
  }
  planned_wait wait{owner.poller, sleeper, backend_fd, timeout, poller_works, has_looked};
  if (wrapper.function && timeout != 0) {
    wrapper.function(wrapper.context, planned_wait::perform, &wait, timeout);
  } else {
    planned_wait::perform(&wait);
  }
  owner.hooks.acquire(owner.handle());
  return wait.result;
}

}  // namespace evloom::core
