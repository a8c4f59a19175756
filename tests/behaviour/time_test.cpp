// Timers and periodics. Most cases stop the clocks, so that their arithmetic is exact.
#include <algorithm>
#include <csignal>
#include <deque>
#include <random>
#include <vector>

#include "behaviour/seam.hpp"
#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

struct stopped_time : ::testing::Test {
  stopped_time() { take_trail(); }

  std::string after(ev_tstamp seconds) {
    clock.advance(seconds);
    return step(loop);
  }

  stopped_clock clock;
  test_loop loop;
  // A multiple of 100.
  const ev_tstamp start = ev_now(loop);
};

using timer = stopped_time;

TEST_F(timer, the_loop_time_is_cached_until_an_update_or_a_poll) {
  clock.advance(3);
  EXPECT_EQ(ev_time(), start + 3);
  EXPECT_EQ(ev_now(loop), start);
  ev_now_update(loop);
  EXPECT_EQ(ev_now(loop), start + 3);
  after(1);
  EXPECT_EQ(ev_now(loop), start + 4);
}

TEST_F(timer, the_time_is_updated_before_and_after_the_poll) {
  poll_hooks hooks(loop);
  hooks.release = [&] {
    EXPECT_EQ(ev_now(loop), start + 1);
    clock.advance(2);
  };
  timer_watcher during(loop, 2, 0, {"during"});
  EXPECT_EQ(after(1), "during");
  EXPECT_EQ(ev_now(loop), start + 3);
}

TEST_F(timer, counts_from_the_cached_time_and_fires_strictly_after_the_deadline) {
  clock.advance(3);
  timer_watcher watcher(loop, 5, 0, {"timer"});
  watcher.action = [&] { EXPECT_FALSE(ev_is_active(&watcher)); };
  EXPECT_EQ(after(2), "");
  EXPECT_EQ(after(0.25), "timer");
  EXPECT_EQ(after(10), "");
}

TEST_F(timer, a_negative_delay_is_overdue) {
  timer_watcher watcher(loop, -1e6, 0, {"timer"});
  EXPECT_EQ(step(loop), "timer");
}

TEST_F(timer, at_is_the_monotonic_deadline_and_then_the_remainder) {
  timer_watcher watcher(loop, 5, 0, {"timer", 0, false});
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 5);
  watcher.start();
  EXPECT_EQ(watcher.at, clock.monotonic() + 5);
  after(2);
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 3);
  watcher.stop();
  after(100);
  EXPECT_EQ(watcher.at, 3);
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 3);

  watcher.start();
  EXPECT_EQ(after(2), "");
  EXPECT_EQ(after(2), "timer");
  EXPECT_EQ(watcher.at, -1);
  watcher.start();
  EXPECT_EQ(step(loop), "timer");
}

TEST_F(timer, again_arms_at_now_plus_repeat_or_stops) {
  timer_watcher watcher(loop, 1, 4, {"timer", 0, false});
  ev_timer_again(loop, &watcher);
  EXPECT_EQ(after(3), "");
  watcher.feed();
  ev_timer_again(loop, &watcher);
  EXPECT_EQ(watcher.at, clock.monotonic() + 4);
  EXPECT_EQ(after(3), "");

  watcher.repeat = 0.5;
  ev_timer_again(loop, &watcher);
  EXPECT_EQ(after(0.75), "timer");

  watcher.repeat = 0;
  watcher.feed();
  ev_timer_again(loop, &watcher);
  EXPECT_FALSE(ev_is_active(&watcher));
  ev_timer_again(loop, &watcher);
  EXPECT_EQ(after(10), "");
}

TEST_F(timer, repeats_add_to_the_deadline_before_the_callback) {
  timer_watcher watcher(loop, 1, 4, {"timer"});
  watcher.action = [&] { EXPECT_EQ(ev_timer_remaining(loop, &watcher), 3); };
  EXPECT_EQ(after(2), "timer");
  EXPECT_EQ(after(4), "timer");
}

TEST_F(timer, missed_repeats_give_one_catch_up_call_and_a_new_phase) {
  timer_watcher watcher(loop, 4, 4, {"timer"});
  EXPECT_EQ(after(21), "timer");
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 0);
  EXPECT_EQ(after(1), "timer");
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 3);
}

TEST_F(timer, a_tiny_repeat_fires_once_in_each_iteration) {
  timer_watcher watcher(loop, 0, 1e-9, {"timer"});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(after(1), "timer");
}

TEST_F(timer, equal_deadlines_fire_as_last_armed_unlike_libev) {
  timer_watcher a(loop, 2, 2, {"a"}), b(loop, 2, 2, {"b"}), c(loop, 2, 2, {"c"});
  timer_watcher d(loop, 2, 2, {"d"}), e(loop, 2, 2, {"e"});
  ev_timer_again(loop, &b);
  a.stop();
  a.start();
  EXPECT_EQ(after(3), "c d e b a");
  timer_watcher f(loop, 1, 0, {"f"});
  EXPECT_EQ(after(2), "c d e b a f");
}

// The larger size is past the point at which the timer queue starts to batch its updates.
TEST_F(timer, fires_earliest_first_through_random_changes) {
  constexpr unsigned seed = 433;
  for (const size_t count : {300, 12000}) {
    SCOPED_TRACE("seed " + std::to_string(seed) + ", " + std::to_string(count) + " timers");
    std::mt19937 random(seed);
    const auto random_delay = [&] { return (1 + random() % 8000) / 1024.; };
    std::deque<timer_watcher> timers;
    std::vector<ev_tstamp> deadlines(count), fired, due;
    for (size_t i = 0; i < count; ++i)
      timers.emplace_back(loop, 0, 0, stopped).action = [&, i] { fired.push_back(deadlines[i]); };

    for (int round = 0; round < 10; ++round) {
      for (size_t change = 0; change < (round == 0 ? 3 * count : count / 4); ++change) {
        const size_t i = random() % count;
        timers[i].repeat = random() % 8 == 0 ? 0 : random_delay();
        deadlines[i] = clock.monotonic() + timers[i].repeat;
        ev_timer_again(loop, &timers[i]);
        timers[i].repeat = 0;
      }
      clock.advance(1);
      for (size_t i = 0; i < count; ++i)
        if (timers[i].active != 0 && deadlines[i] < clock.monotonic()) due.push_back(deadlines[i]);
      step(loop);
    }
    std::sort(due.begin(), due.end());
    EXPECT_GT(due.size(), count / 2);
    EXPECT_TRUE(fired == due) << fired.size() << " fired, " << due.size() << " were due";
  }
}

TEST_F(timer, resume_postpones_by_the_pause) {
  timer_watcher watcher(loop, 5, 0, {"timer"});
  clock.advance(1);
  ev_suspend(loop);
  clock.advance(100);
  ev_resume(loop);
  EXPECT_EQ(ev_now(loop), start + 101);
  EXPECT_EQ(ev_timer_remaining(loop, &watcher), 4);
  EXPECT_EQ(watcher.at, clock.monotonic() + 4);
  EXPECT_EQ(after(3), "");
  EXPECT_EQ(after(2), "timer");
}

using periodic = stopped_time;

TEST_F(periodic, without_an_interval_fires_once_at_its_offset) {
  periodic_watcher watcher(loop, start + 5, 0, {"periodic"});
  EXPECT_EQ(ev_periodic_at(&watcher), start + 5);
  EXPECT_EQ(after(5), "");
  EXPECT_EQ(after(0.25), "periodic");
  EXPECT_FALSE(ev_is_active(&watcher));
}

TEST_F(periodic, with_an_interval_fires_at_the_next_multiple_after_now) {
  periodic_watcher past(loop, 3, 10, {"past"}), future(loop, start + 1007, 10, {"future"});
  periodic_watcher aligned(loop, 0, 100);
  EXPECT_EQ(ev_periodic_at(&past), start + 3);
  EXPECT_EQ(ev_periodic_at(&future), start + 7);
  EXPECT_EQ(ev_periodic_at(&aligned), start + 100);
  EXPECT_EQ(after(44), "past future");
  EXPECT_EQ(ev_periodic_at(&past), start + 53);
  EXPECT_EQ(ev_periodic_at(&future), start + 47);
  EXPECT_EQ(after(10), "future past");
}

ev_tstamp in_seven_seconds(ev_periodic*, ev_tstamp now) noexcept {
  note("plan");
  return now + 7;
}

TEST_F(periodic, the_reschedule_callback_runs_at_start_and_before_each_call) {
  periodic_watcher watcher(loop, 1, 1, {"periodic", 0, false});
  watcher.reschedule_cb = in_seven_seconds;
  watcher.start();
  EXPECT_EQ(take_trail(), "plan");
  EXPECT_EQ(after(6), "");
  EXPECT_EQ(after(2), "plan periodic");
  EXPECT_EQ(ev_periodic_at(&watcher), start + 15);
}

TEST_F(periodic, again_is_stop_and_start) {
  periodic_watcher watcher(loop, 3, 10, {"periodic", 0, false});
  ev_periodic_again(loop, &watcher);
  EXPECT_EQ(ev_periodic_at(&watcher), start + 3);
  watcher.feed();
  watcher.offset = 6;
  ev_periodic_again(loop, &watcher);
  EXPECT_EQ(after(5), "");
  EXPECT_EQ(after(2), "periodic");
}

TEST_F(periodic, resume_skips_missed_repeats_but_not_absolute_times) {
  periodic_watcher repeating(loop, 3, 10, {"repeating"}), single(loop, start + 5, 0, {"single"});
  ev_suspend(loop);
  clock.advance(50);
  ev_resume(loop);
  EXPECT_EQ(step(loop), "single");
  EXPECT_EQ(ev_periodic_at(&repeating), start + 53);
}

TEST_F(periodic, starting_the_first_leaves_the_loop_time_alone_unlike_libev) {
  clock.advance(3);
  periodic_watcher watcher(loop, 0, distant);
  EXPECT_EQ(ev_now(loop), start);
}

void expect_step_to_replan(stopped_clock& clock, unsigned flags, ev_tstamp jump) {
  const test_loop loop(flags);
  const ev_tstamp start = ev_now(loop);
  timer_watcher timer(loop, 100, 0, {"timer"});
  periodic_watcher repeating(loop, start + 5, 10, {"repeating"}),
      single(loop, start + 50, 0, {"single"});
  step(loop);
  clock.advance(1);
  step_wall_clock(jump);
  EXPECT_EQ(step(loop), jump > 0 ? "single" : "");
  EXPECT_EQ(ev_now(loop), start + 1 + jump);
  EXPECT_EQ(ev_timer_remaining(loop, &timer), 99);
  EXPECT_EQ(ev_periodic_at(&repeating), start + jump + 5);
}

TEST_F(periodic, a_wall_clock_step_replans_repeats_and_leaves_timers_alone) {
  for (const unsigned flags : {0U, unsigned{EVFLAG_NOTIMERFD}})
    for (const ev_tstamp jump : {3600, -3600}) expect_step_to_replan(clock, flags, jump);
}

using real_time = with_loop;

TEST_F(real_time, timers_and_sleep_are_never_early) {
  for (const ev_tstamp delay : {0.00005, 0.0005, 0.0015, moment}) {
    ev_tstamp start = real_seconds();
    run_for(loop, delay);
    EXPECT_GE(real_seconds() - start, delay);
    start = real_seconds();
    ev_sleep(delay);
    EXPECT_GE(real_seconds() - start, delay);
  }
  ev_sleep(-1);
}

TEST_F(real_time, a_periodic_ends_a_wait) {
  periodic_watcher watcher(loop, ev_now(loop) + moment);
  EXPECT_TRUE(returns_by_itself(loop, 0));
  EXPECT_EQ(watcher.calls, 1);
  EXPECT_GT(ev_time(), watcher.offset);
}

TEST_F(real_time, once_sleeps_through_stopped_and_postponed_deadlines) {
  std::deque<timer_watcher> timers;
  for (int i = 0; i < 2000; ++i) timers.emplace_back(loop, 0.001 + i * 1e-6, distant);
  step(loop);
  for (size_t i = 0; i < timers.size(); ++i)
    i % 2 == 0 ? timers[i].stop() : ev_timer_again(loop, &timers[i]);
  EXPECT_TRUE(sleeps(loop));
}

TEST_F(real_time, a_loop_with_nothing_to_do_does_not_wake) {
  const channel pipe = make_pipe();
  io_watcher io(loop, pipe.reader, EV_READ);
  async_watcher async(loop);
  signal_watcher signal(loop, SIGUSR1);
  periodic_watcher far(loop, ev_now(loop) + distant);
  timer_watcher end(loop, 0.25);
  step(loop);
  const unsigned before = ev_iteration(loop);
  while (end.calls == 0) ev_run(loop, EVRUN_ONCE);
  EXPECT_LE(ev_iteration(loop) - before, 1U);
}

using linux_real_time = with_loop;

TEST_F(linux_real_time, a_wall_clock_step_wakes_the_loop_at_once_unlike_libev) {
  const restored_clock restore;
  periodic_watcher in_an_hour(loop, ev_now(loop) + 3600);
  timer_watcher timer(loop, distant);
  step(loop);
  poll_hooks hooks(loop);
  hooks.release = [once = true]() mutable {
    if (std::exchange(once, false)) step_wall_clock(7200);
  };
  EXPECT_TRUE(run_until(loop, [&] { return in_an_hour.calls > 0; }));
  EXPECT_EQ(timer.calls, 0);
  step(loop);
  EXPECT_TRUE(sleeps(loop));
}

}  // namespace
}  // namespace evloom::test
