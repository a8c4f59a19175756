#include "core/watchers/periodic.hpp"

#include <limits>

#include "core/loop/recovery.hpp"

#if EVLOOM_HAVE_LINUX_CALLS
#include <sys/timerfd.h>
#endif

namespace evloom::core {
namespace {

ev_watcher_time* timed(ev_periodic* watcher) { return as<ev_watcher_time>(watcher); }

bool repeats(const ev_periodic* watcher) {
  return watcher->reschedule_cb || watcher->interval != 0;
}

// The first offset + N * interval after `now`.
double next_multiple(double offset, double interval, double now) {
  if (interval >= never || offset >= never) return std::numeric_limits<double>::infinity();
  const double periods = (now - offset) / interval;
  // Beyond 2^52 periods a double cannot tell the phase.
  if (!(__builtin_fabs(periods) < 0x1p52)) return now + interval;
  double at =
      offset + interval * static_cast<double>(static_cast<int64_t>(periods) - (periods < 0));
  // Rounding can leave it a step short.
  for (int step = 0; step < 3 && at <= now; ++step) at += interval;
  return at > now ? at : now;
}

// Arms the watcher, which has a slot, or frees the slot and fails it.
void plan(loop& owner, ev_periodic* watcher, bool has_just_fired) {
  const double now = owner.clock.wall_now();
  double at = watcher->offset;
  cause failure = cause::bad_time;
  if (watcher->reschedule_cb) {
    at = watcher->reschedule_cb(watcher, now);
    // Answers that stay in the past would otherwise keep the loop from sleeping.
    if (has_just_fired && at < now) at = now + 1e-3;
  } else if (!(watcher->interval >= 0)) {
    at = std::numeric_limits<double>::quiet_NaN();
    failure = cause::bad_interval;
  } else if (watcher->interval > 0 && !__builtin_isnan(at)) {
    at = next_multiple(at, watcher->interval, now);
  }
  timer_tree& tree = owner.periodics->tree;
  if (!__builtin_isnan(at)) return tree.move_carefully(timed(watcher), at, tree.take_orders(1));
  tree.remove(timed(watcher));
  --owner.references;
  fail(owner, base(watcher), kind::periodic, failure, EINVAL);
}

#if EVLOOM_HAVE_LINUX_CALLS

// Setting the timer also clears an earlier cancellation.
bool arm_step_fd(int fd) {
  itimerspec far_future{};
  far_future.it_value.tv_sec = sizeof(time_t) > 4 ? static_cast<time_t>(0x1'ffff'ffff) : INT32_MAX;
  return timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &far_future, nullptr) ==
             0 ||
         errno == ECANCELED;
}

// Ending the wait was all that mattered: with periodics, every update compares the clocks.
void on_clock_step(loop& owner, ev_watcher* /*watcher*/, int revents) {
  internal_fd& step_fd = owner.periodics->step_fd;
  if (!step_fd.is_usable(owner)) return;
  if ((revents & EV_ERROR) || !arm_step_fd(step_fd.get())) step_fd.close(owner);
  update_time(owner);
}

void open_step_fd(loop& owner) {
  internal_fd& step_fd = owner.periodics->step_fd;
  if (step_fd.is_open() || (owner.flags & EVFLAG_NOTIMERFD) || kernel_state_is_stale(owner)) return;
  if (step_fd.open(owner, timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK),
                   on_clock_step) == 0 &&
      !arm_step_fd(step_fd.get())) {
    step_fd.close(owner);
  }
}

#else

void open_step_fd(loop& /*owner*/) {}

#endif

}  // namespace

void start(loop& owner, ev_periodic* watcher) {
  if (watcher->active) return;
  if (!owner.periodics) owner.periodics = sys::create<periodic_state>();
  if (!owner.periodics || !owner.periodics->tree.reserve_one()) {
    return fail(owner, base(watcher), kind::periodic, cause::no_memory, ENOMEM);
  }
  if (owner.periodics->tree.size() == 0) {
    owner.clock.set_vigilant(true);
    open_step_fd(owner);
  }
  admit(owner, base(watcher));
  owner.periodics->tree.insert_carefully(timed(watcher), never);
  plan(owner, watcher, false);
}

void stop(loop& owner, ev_periodic* watcher) {
  owner.pending.withdraw(base(watcher));
  if (owner.periodics && owner.periodics->tree.holds(timed(watcher))) {
    owner.periodics->tree.remove(timed(watcher));
    --owner.references;
    if (owner.periodics->tree.size() == 0) owner.clock.set_vigilant(false);
  }
  watcher->active = 0;
}

bool expire_periodics(loop& owner) {
  timer_tree& tree = owner.periodics->tree;
  tree.settle();
  tree.groom();
  if (!(tree.bound() < owner.clock.wall_now())) return false;
  due_timer small_batch[small_batch_size];
  const due_batch due = tree.take_due(owner.clock.wall_now(), owner.random_state, small_batch);
  for (uint32_t index = 0; index < due.size; ++index) {
    auto* watcher = as<ev_periodic>(due.timers[index].watcher);
    if (repeats(watcher)) {
      plan(owner, watcher, true);
    } else {
      tree.remove(timed(watcher));
      --owner.references;
    }
  }
  // Latest first, so that the earliest runs first.
  for (uint32_t index = due.size; index-- > 0;) {
    owner.pending.push(base(due.timers[index].watcher), EV_PERIODIC, kind::periodic);
  }
  if (due.size) owner.waits.last_expiry = owner.clock.now();
  return due.size != 0;
}

void replan_periodics(loop& owner) {
  if (!owner.periodics) return;
  timer_tree& tree = owner.periodics->tree;
  tree.settle();
  for (uint32_t slot = 0; slot < tree.slots(); ++slot) {
    auto* watcher = as<ev_periodic>(tree.at_slot(slot));
    if (watcher && repeats(watcher)) plan(owner, watcher, false);
  }
}

double periodic_deadline(loop& owner) {
  // A double resolves today's wall time to a quarter of a microsecond.
  constexpr double rounding_margin = 1e-6;
  constexpr double blind_interval = 60;
  periodic_state& state = *owner.periodics;
  state.tree.settle();
  if (state.tree.size() == 0 || state.tree.bound() >= never) return never;
  const double deadline = owner.clock.to_monotonic(state.tree.bound());
  if (state.tree.bound() < owner.clock.wall_now()) return deadline - rounding_margin;
  const double next_look = owner.clock.now() + blind_interval;
  const bool sees_steps = state.step_fd.is_open() || owner.clock.source().custom;
  return sees_steps || deadline < next_look ? deadline + rounding_margin : next_look;
}

void rebuild_periodics(loop& owner) {
  if (owner.periodics->tree.size()) open_step_fd(owner);
}

}  // namespace evloom::core
