#include "core/watchers/periodic.hpp"

#include <limits>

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
  constexpr int most_steps = 3;
  for (int step = 0; step < most_steps && at <= now; ++step) at += interval;
  return at > now ? at : now;
}

#if EVLOOM_HAVE_LINUX_CALLS

int create_step_fd() { return timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK); }

// Setting the timer also clears an earlier cancellation.
bool arm_step_fd(int fd) {
  itimerspec far_future{};
  far_future.it_value.tv_sec = sizeof(time_t) > 4 ? static_cast<time_t>(0x1'ffff'ffff) : INT32_MAX;
  return timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &far_future, nullptr) ==
             0 ||
         errno == ECANCELED;
}

#else

int create_step_fd() {
  errno = ENOSYS;
  return -1;
}

bool arm_step_fd(int /*fd*/) { return false; }

#endif

class periodic_watchers final : public extension {
 public:
  static constexpr kind type = kind::periodic;
  using extension::extension;

  // False for want of memory.
  bool add(ev_periodic* watcher) {
    if (!tree_.reserve_one()) return false;
    if (tree_.size() == 0) open_step_fd();
    owner_.ledger.admit(base(watcher));
    tree_.insert_in_general(timed(watcher), never);
    state_needs();
    schedule(watcher, false);
    return true;
  }

  void remove(ev_periodic* watcher) {
    if (tree_.holds(timed(watcher))) retire(watcher);
  }

 private:
  void state_needs() {
    owner_.clock.set_has_wall_deadlines(tree_.size() != 0);
    owner_.extensions.assign(duty::keep_deadlines, type, tree_.size() != 0);
  }

  void retire(ev_periodic* watcher) {
    tree_.remove(timed(watcher));
    owner_.ledger.retire();
    state_needs();
  }

  // Arms the watcher, which has a slot, or frees the slot and fails it.
  [[gnu::always_inline]] void schedule(ev_periodic* watcher, bool has_just_fired) {
    // Answers that stay in the past would otherwise keep the loop from sleeping.
    constexpr double delay_for_a_past_answer_seconds = 1e-3;
    const double now = owner_.clock.wall_now();
    double at = watcher->offset;
    cause failure = cause::bad_time;
    if (watcher->reschedule_cb) {
      at = watcher->reschedule_cb(watcher, now);
      if (has_just_fired && at < now) at = now + delay_for_a_past_answer_seconds;
    } else if (!(watcher->interval >= 0)) {
      at = std::numeric_limits<double>::quiet_NaN();
      failure = cause::bad_interval;
    } else if (watcher->interval > 0 && !__builtin_isnan(at)) {
      at = next_multiple(at, watcher->interval, now);
    }
    if (!__builtin_isnan(at))
      return tree_.move_in_general(timed(watcher), at, tree_.take_orders(1));
    retire(watcher);
    owner_.ledger.fail(base(watcher), type, failure, EINVAL);
  }

  // Ending the wait was all that mattered: with periodics, every update compares the clocks.
  static void on_step_fd(loop& owner, ev_watcher* watcher, int revents) {
    internal_fd& step_fd = internal_fd::of(as<ev_io>(watcher));
    if (!step_fd.is_usable(owner)) return;
    if ((revents & EV_ERROR) || !arm_step_fd(step_fd.get())) step_fd.close(owner);
    update_time(owner);
  }

  void open_step_fd() {
    if (step_fd_.is_open() || (owner_.flags & EVFLAG_NOTIMERFD) || kernel_state_is_stale(owner_))
      return;
    if (step_fd_.open(owner_, create_step_fd(), on_step_fd) == 0 && !arm_step_fd(step_fd_.get()))
      step_fd_.close(owner_);
  }

  double deadline() override {
    // A double resolves today's wall time to a quarter of a microsecond.
    constexpr double rounding_seconds = 1e-6;
    // How long a step may go unnoticed where nothing tells of it.
    constexpr double longest_blind_seconds = 60;
    const loop_clock& clock = owner_.clock;
    tree_.settle();
    if (tree_.bound() >= never) return never;
    const double earliest = clock.to_monotonic(tree_.bound());
    if (tree_.bound() < clock.wall_now()) return earliest - rounding_seconds;
    const double next_look = clock.now() + longest_blind_seconds;
    const bool sees_steps = step_fd_.is_open() || clock.source().is_replaced();
    return sees_steps || earliest < next_look ? earliest + rounding_seconds : next_look;
  }

  bool tighten(int steps) override { return tree_.tighten(steps); }

  bool is_crowded(double limit, int count) override {
    return tree_.is_crowded(owner_.clock.wall_now() + limit - owner_.clock.now(), count);
  }

  bool expire() override {
    const double now = owner_.clock.wall_now();
    tree_.settle();
    tree_.groom();
    if (!(tree_.bound() < now)) return false;
    due_timer small_batch[small_batch_size];
    const due_batch due = tree_.take_due(now, owner_.instruments.salt(), small_batch);
    for (uint32_t index = 0; index < due.size; ++index) {
      auto* watcher = as<ev_periodic>(due.timers[index].watcher);
      if (repeats(watcher)) {
        schedule(watcher, true);
      } else {
        retire(watcher);
      }
    }
    // Latest first, so that the earliest runs first.
    for (uint32_t index = due.size; index-- > 0;)
      owner_.pending.push(base(due.timers[index].watcher), EV_PERIODIC, type);
    if (due.size) owner_.plan.note_expiry(owner_.clock.now());
    return due.size != 0;
  }

  void note_clock_step() override {
    tree_.for_each([this](ev_watcher_time* each) {
      if (repeats(as<ev_periodic>(each))) schedule(as<ev_periodic>(each), false);
    });
  }

  void close_descriptors() override { step_fd_.close(owner_); }

  void reopen_descriptors() override {
    if (tree_.size()) open_step_fd();
  }

  void destroy() override { sys::destroy(this); }

  void visit(const visitor& each) override {
    tree_.for_each([&](ev_watcher_time* watcher) { each(type, watcher); });
  }

  void verify() override { tree_.verify(); }

  timer_tree tree_;
  // Becomes readable when the wall clock is stepped.
  internal_fd step_fd_;
};

}  // namespace

void start(loop& owner, ev_periodic* watcher) {
  if (watcher->active) return;
  auto* periodics = owner.extensions.obtain<periodic_watchers>(owner);
  if (!periodics || !periodics->add(watcher))
    owner.ledger.fail(base(watcher), kind::periodic, cause::no_memory, ENOMEM);
}

void stop(loop& owner, ev_periodic* watcher) {
  owner.pending.withdraw(base(watcher));
  if (auto* periodics = owner.extensions.find<periodic_watchers>()) periodics->remove(watcher);
  watcher->active = 0;
}

}  // namespace evloom::core
