// The order of one iteration, and what ends a run.
#include <csetjmp>
#include <csignal>
#include <stdexcept>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

using order = with_loop;

TEST_F(order, an_iteration_is_drain_fork_prepare_poll_check_periodic_timer_io) {
  const channel pipe = make_pipe();
  pipe.put();
  check_watcher check(loop, {"check"});
  io_watcher io(loop, pipe.reader, EV_READ, {"io"});
  periodic_watcher periodic(loop, 1, 0, {"periodic"});
  timer_watcher timer(loop, overdue, 0, {"timer"});
  prepare_watcher prepare(loop, {"prepare"});
  fork_watcher forked(loop, {"fork"});
  idle_watcher fed(loop, {"fed", 0, false});
  poll_hooks hooks(loop);
  hooks.release = [] { note("release"); };
  hooks.acquire = [] { note("acquire"); };
  fed.feed();
  ev_loop_fork(loop);
  EXPECT_EQ(step(loop), "fed fork prepare release acquire check periodic timer io");
  EXPECT_EQ(forked.revents, EV_FORK);
  EXPECT_EQ(prepare.revents, EV_PREPARE);
  EXPECT_EQ(check.revents, EV_CHECK);
  EXPECT_EQ(periodic.revents, EV_PERIODIC);
  EXPECT_EQ(timer.revents, EV_TIMER);
  EXPECT_EQ(io.revents, EV_READ);
}

TEST_F(order, check_precedes_idle) {
  check_watcher check(loop, {"check"});
  idle_watcher idle(loop, {"idle"});
  EXPECT_EQ(step(loop), "check idle");
  EXPECT_EQ(idle.revents, EV_IDLE);
}

TEST_F(order, higher_priorities_run_first_and_all_run_before_the_next_poll) {
  timer_watcher low(loop, -5, 0, {"-2", -2});
  timer_watcher high(loop, -1, 0, {"2", 2});
  check_watcher check(loop, {"-1", -1});
  timer_watcher middle(loop, -3, 0, {"0", 0});
  periodic_watcher periodic(loop, 1, 0, {"1", 1});
  EXPECT_EQ(step(loop), "2 1 0 -1 -2");
}

TEST_F(order, the_next_callback_is_chosen_afresh) {
  idle_watcher a(loop, {"a", 0, false}), b(loop, {"b", 0, false});
  idle_watcher same(loop, {"same", 0, false}), higher(loop, {"higher", 1, false});
  a.feed();
  b.feed();
  b.action = [&] {
    higher.feed();
    same.feed();
  };
  EXPECT_EQ(step(loop), "b higher same a");
}

TEST_F(order, asyncs_by_roster_then_signals_by_number_precede_check) {
  signal_watcher second(loop, SIGUSR2, {"usr2"}), first(loop, SIGUSR1, {"usr1"});
  async_watcher a(loop, {"a"}), b(loop, {"b"}), c(loop, {"c"}), d(loop, {"d"});
  check_watcher check(loop, {"check"});
  b.stop();
  raise(SIGUSR2);
  raise(SIGUSR1);
  for (async_watcher* async : {&c, &a, &d}) ev_async_send(loop, async);
  EXPECT_EQ(step(loop), "a d c usr1 usr2 check");
  EXPECT_EQ(a.revents, EV_ASYNC);
  EXPECT_EQ(first.revents, EV_SIGNAL);
}

TEST_F(order, at_the_top_priority_wake_ups_come_between_timers_and_io) {
  const channel pipe = make_pipe();
  pipe.put();
  async_watcher early(loop, {"early", EV_MAXPRI}), late(loop, {"late", EV_MAXPRI});
  io_watcher io(loop, pipe.reader, EV_READ, {"io", EV_MAXPRI});
  timer_watcher timer(loop, overdue, 0, {"timer", EV_MAXPRI});
  check_watcher check(loop, {"check", EV_MAXPRI});
  timer.action = [&] { ev_async_send(loop, &late); };
  ev_async_send(loop, &early);
  EXPECT_EQ(step(loop), "check timer early late io");
}

TEST_F(order, watchers_that_share_a_source_run_oldest_start_first) {
  const channel pipe = make_pipe();
  pipe.put();
  io_watcher a(loop, pipe.reader, EV_READ, {"a"}), b(loop, pipe.reader, EV_READ, {"b"});
  io_watcher c(loop, pipe.reader, EV_READ, {"c"});
  signal_watcher x(loop, SIGUSR1, {"x"}), y(loop, SIGUSR1, {"y"}), z(loop, SIGUSR1, {"z"});
  a.stop();
  a.start();
  y.stop();
  y.start();
  raise(SIGUSR1);
  EXPECT_EQ(step(loop), "x z y b c a");
}

template <class Watcher>
std::string roster_order(void (*trigger)(test_loop&)) {
  test_loop loop;
  Watcher a(loop, {"a"}), b(loop, {"b"}), c(loop, {"c"}), d(loop, {"d"});
  b.stop();
  b.start();
  trigger(loop);
  return take_trail();
}

TEST_F(order, rosters_run_in_reverse_and_the_last_member_fills_a_gap) {
  const auto iterate = [](test_loop& fresh) {
    ev_loop_fork(fresh);
    ev_run(fresh, EVRUN_NOWAIT);
  };
  EXPECT_EQ(roster_order<prepare_watcher>(iterate), "b c d a");
  EXPECT_EQ(roster_order<check_watcher>(iterate), "b c d a");
  EXPECT_EQ(roster_order<fork_watcher>(iterate), "b c d a");
  EXPECT_EQ(roster_order<idle_watcher>(iterate), "b c d a");
  EXPECT_EQ(roster_order<cleanup_watcher>([](test_loop& fresh) { fresh.destroy(); }), "b c d a");
}

TEST_F(order, a_prepare_watcher_of_the_lowest_priority_runs_last) {
  prepare_watcher first(loop, {"first"}), last(loop, {"last", EV_MINPRI});
  idle_watcher fed(loop, {"fed", -1, false});
  first.action = [&] { fed.feed(); };
  EXPECT_EQ(step(loop), "first fed last");
}

TEST_F(order, watchers_started_in_prepare_count_for_the_coming_poll) {
  const channel pipe = make_pipe();
  pipe.put();
  io_watcher io(loop, pipe.reader, EV_READ, stopped);
  prepare_watcher prepare(loop);
  prepare.action = [&] { io.start(); };
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(io.calls, 1);
}

using run = with_loop;

TEST_F(run, returns_the_number_of_references) {
  timer_watcher timer(loop, distant);
  check_watcher check(loop);
  async_watcher async(loop);
  signal_watcher signal(loop, SIGUSR1);
  cleanup_watcher cleanup(loop);
  EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 4);
  ev_ref(loop);
  EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 5);
  ev_unref(loop);
  timer.stop();
  check.stop();
  async.stop();
  signal.stop();
  EXPECT_EQ(ev_run(loop, 0), 0);
}

TEST_F(run, goes_on_until_the_last_watcher_stops) {
  timer_watcher timer(loop, 0.001, 0.001);
  timer.action = [&] {
    if (timer.calls == 5) timer.stop();
  };
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(timer.calls, 5);
}

TEST_F(run, without_references_serves_one_iteration) {
  const channel pipe = make_pipe();
  pipe.put();
  ev_unref(loop);
  io_watcher io(loop, pipe.reader, EV_READ);
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(io.calls, 1);
  EXPECT_EQ(ev_iteration(loop), 1U);
  pipe.drain();
  EXPECT_TRUE(returns_by_itself(loop, 0));
  ev_ref(loop);
}

TEST_F(run, a_negative_count_ends_it_unlike_libev) {
  ev_unref(loop);
  EXPECT_TRUE(returns_by_itself(loop, 0));
  EXPECT_EQ(ev_iteration(loop), 1U);
  ev_ref(loop);
}

TEST_F(run, nowait_and_once_are_one_iteration) {
  timer_watcher far(loop, distant);
  EXPECT_EQ(ev_iteration(loop), 0U);
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_NOWAIT));
  EXPECT_EQ(ev_iteration(loop), 1U);
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(ev_iteration(loop), 2U);
}

TEST_F(run, once_still_sleeps_after_the_entry_drain) {
  idle_watcher fed(loop, stopped);
  fed.feed();
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(fed.calls, 1);
}

TEST_F(run, break_lets_queued_callbacks_finish) {
  timer_watcher far(loop, distant), first(loop, -2, 0, {"first"}), second(loop, -1, 0, {"second"});
  first.action = [&] { ev_break(loop, EVBREAK_ALL); };
  EXPECT_EQ(ev_run(loop, 0), 1);
  EXPECT_EQ(take_trail(), "first second");
}

TEST_F(run, break_in_prepare_leaves_without_polling) {
  prepare_watcher prepare(loop, {"prepare"});
  check_watcher check(loop, {"check"});
  prepare.action = [&] { ev_break(loop, EVBREAK_ONE); };
  ev_run(loop, 0);
  EXPECT_EQ(take_trail(), "prepare");
  EXPECT_EQ(ev_iteration(loop), 0U);
}

TEST_F(run, break_outside_a_run_does_nothing) {
  ev_break(loop, EVBREAK_ALL);
  timer_watcher timer(loop, 0.001);
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(timer.calls, 1);
}

// Runs `script` in an idle callback at depth 2, and tells whether the outer run went on.
bool outer_run_survives(const std::function<void(struct ev_loop*)>& script) {
  test_loop loop;
  idle_watcher idle(loop);
  idle.action = [&] {
    if (idle.calls == 1) {
      ev_run(loop, 0);
    } else if (idle.calls == 2) {
      EXPECT_EQ(ev_depth(loop), 2U);
      script(loop);
    } else {
      EXPECT_EQ(ev_depth(loop), 1U);
      idle.stop();
    }
  };
  ev_run(loop, 0);
  EXPECT_EQ(ev_depth(loop), 0U);
  return idle.calls == 3;
}

TEST_F(run, break_one_ends_the_innermost_and_all_every_level) {
  EXPECT_TRUE(outer_run_survives([](auto* nested) { ev_break(nested, EVBREAK_ONE); }));
  EXPECT_FALSE(outer_run_survives([](auto* nested) { ev_break(nested, EVBREAK_ALL); }));
}

TEST_F(run, the_last_break_wins) {
  EXPECT_TRUE(outer_run_survives([](auto* nested) {
    ev_break(nested, EVBREAK_ALL);
    ev_break(nested, EVBREAK_ONE);
  }));
}

TEST_F(run, cancel_or_a_nested_run_erases_a_break) {
  idle_watcher idle(loop);
  idle.action = [&] {
    if (idle.calls <= 2) ev_break(loop, EVBREAK_ALL);
    if (idle.calls == 1) ev_break(loop, EVBREAK_CANCEL);
    if (idle.calls == 2) ev_run(loop, EVRUN_NOWAIT);
    if (idle.calls == 4) idle.stop();
  };
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(idle.calls, 4);
}

TEST_F(run, a_break_between_release_and_acquire_holds_unlike_libev) {
  idle_watcher idle(loop);
  idle.action = [&] {
    if (idle.calls == 3) idle.stop();
  };
  poll_hooks hooks(loop);
  hooks.release = [&] { ev_break(loop, EVBREAK_ONE); };
  ev_run(loop, 0);
  EXPECT_EQ(ev_iteration(loop), 1U);
}

TEST_F(run, a_nested_run_first_drains_the_outer_queue) {
  timer_watcher first(loop, -2, 0, {"first"}), second(loop, -1, 0, {"second"});
  prepare_watcher prepare(loop, {"prepare"});
  first.action = [&] {
    ev_run(loop, EVRUN_NOWAIT);
    note("back");
  };
  EXPECT_EQ(step(loop), "prepare first second prepare back");
}

TEST_F(run, an_exception_leaves_the_depth_raised_and_the_loop_usable) {
  const channel pipe = make_pipe();
  pipe.put();
  io_watcher io(loop, pipe.reader, EV_READ, {"io"});
  timer_watcher first(loop, -2, 0, {"first"}), second(loop, -1, 0, {"second"});
  first.action = [] { throw std::runtime_error("from a callback"); };
  EXPECT_THROW(ev_run(loop, 0), std::runtime_error);
  EXPECT_EQ(take_trail(), "first");
  EXPECT_EQ(ev_depth(loop), 1U);
  EXPECT_EQ(step(loop), "second io io");
}

TEST_F(run, exceptions_pass_through_from_every_stage) {
  fork_watcher forked(loop);
  prepare_watcher prepare(loop);
  check_watcher check(loop);
  async_watcher async(loop);
  signal_watcher signal(loop, SIGUSR1);
  idle_watcher idle(loop, {.priority = EV_MAXPRI});
  const std::initializer_list<record*> stages = {&forked, &prepare, &check, &async, &signal, &idle};
  for (record* stage : stages)
    stage->action = [stage] {
      if (stage->calls == 1) throw std::runtime_error("from a callback");
    };
  ev_loop_fork(loop);
  ev_async_send(loop, &async);
  raise(SIGUSR1);
  for (size_t i = 0; i < stages.size(); ++i) EXPECT_THROW(ev_run(loop, 0), std::runtime_error);
  step(loop);
  EXPECT_EQ(async.calls, 1);
  EXPECT_EQ(signal.calls, 1);
}

TEST_F(run, longjmp_leaves_the_depth_raised_and_the_loop_usable) {
  static std::jmp_buf exit;
  timer_watcher first(loop, -2), second(loop, -1, 0, {"second"});
  ev_set_cb(&first, [](struct ev_loop*, ev_timer*, int) { std::longjmp(exit, 1); });
  if (setjmp(exit) == 0) ev_run(loop, 0);
  EXPECT_EQ(ev_depth(loop), 1U);
  EXPECT_EQ(second.calls, 0);
  EXPECT_EQ(step(loop), "second");
  EXPECT_TRUE(sleeps(loop));
}

TEST_F(run, the_names_from_before_version_4_work) {
  idle_watcher idle(loop);
  idle.action = [&] {
    EXPECT_EQ(ev_loop_depth(loop), 1U);
    ev_unloop(loop, EVUNLOOP_ALL);
  };
  ev_loop(loop, 0);
  ev_loop(loop, EVLOOP_NONBLOCK);
  ev_loop_verify(loop);
  EXPECT_EQ(ev_loop_count(loop), 2U);
}

}  // namespace
}  // namespace evloom::test
