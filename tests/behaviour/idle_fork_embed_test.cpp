#include <unistd.h>

#include <csignal>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

using idle = with_loop;

TEST_F(idle, prevents_sleeping) {
  idle_watcher watcher(loop, {.priority = EV_MINPRI});
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 1);
  watcher.stop();
  EXPECT_TRUE(sleeps(loop));
}

TEST_F(idle, yields_to_events_of_equal_or_higher_priority) {
  idle_watcher watcher(loop, {"idle"});
  const timer_watcher higher(loop, overdue, 0, {"higher", 1});
  EXPECT_EQ(step(loop), "higher");
  const timer_watcher equal(loop, overdue, 0, {"equal", 0});
  EXPECT_EQ(step(loop), "equal");
  const timer_watcher lower(loop, overdue, 0, {"lower", -1});
  EXPECT_EQ(step(loop), "idle lower");
}

TEST_F(idle, only_the_highest_priority_runs) {
  idle_watcher low(loop, {"low", -1}), high(loop, {"high", 1});
  EXPECT_EQ(step(loop), "high");
  EXPECT_EQ(step(loop), "high");
  high.stop();
  EXPECT_EQ(step(loop), "low");
}

TEST_F(idle, any_wake_up_suppresses_every_priority) {
  idle_watcher watcher(loop, {"idle", EV_MAXPRI});
  async_watcher async(loop, {"async", EV_MINPRI});
  signal_watcher signal(loop, SIGUSR1, {"signal", EV_MINPRI});
  ev_async_send(loop, &async);
  EXPECT_EQ(step(loop), "async");
  raise(SIGUSR1);
  EXPECT_EQ(step(loop), "signal");
  EXPECT_EQ(step(loop), "idle");
}

// A loop whose watchers have all reached the kernel.
struct busy_loop {
  explicit busy_loop(unsigned flags = 0) : loop(flags) {
    io.action = [this] { pipe.drain(); };
    for (int i = 0; i < 3; ++i) step(loop);
  }

  void expect_service() {
    pipe.put();
    ev_async_send(loop, &async);
    raise(SIGUSR1);
    EXPECT_TRUE(run_until(loop, [this] { return io.calls * async.calls * signal.calls > 0; }));
    io.calls = async.calls = signal.calls = 0;
    step(loop);
    EXPECT_TRUE(sleeps(loop));
  }

  const channel pipe = make_pipe();
  test_loop loop;
  io_watcher io{loop, pipe.reader, EV_READ};
  async_watcher async{loop};
  signal_watcher signal{loop, SIGUSR1};
  fork_watcher forked{loop};
};

void expect_everything_to_carry_over(unsigned flags) {
  busy_loop busy(flags);
  timer_watcher timer(busy.loop, 0.001);
  periodic_watcher periodic(busy.loop, ev_now(busy.loop) + 0.001);
  EXPECT_TRUE(run_in_child([&] {
    ev_loop_fork(busy.loop);
    EXPECT_TRUE(run_until(busy.loop, [&] { return timer.calls + periodic.calls == 2; }));
    busy.expect_service();
    EXPECT_EQ(busy.forked.calls, 1);
    busy.io.stop();
    busy.signal.stop();
    busy.pipe.put();
    step(busy.loop);
    busy.pipe.drain();
  }));
  EXPECT_TRUE(run_until(busy.loop, [&] { return timer.calls + periodic.calls == 2; }));
  busy.expect_service();
  EXPECT_EQ(busy.forked.calls, 0);
}

void expect_worker_to_leave_no_trace(unsigned flags) {
  busy_loop busy(flags);
  EXPECT_TRUE(run_in_child([&] {
    busy.io.stop();
    busy.async.stop();
    busy.signal.stop();
    busy.loop.destroy();
  }));
  busy.expect_service();
}

TEST(forking, loop_fork_fires_fork_watchers_and_everything_carries_over) {
  expect_everything_to_carry_over(0);
}

// Both processes hold the same signalfd, and so the same mask.
TEST(forking, a_childs_stop_leaves_the_parents_signalfd_alone_unlike_libev) {
  expect_everything_to_carry_over(EVFLAG_SIGNALFD);
  expect_worker_to_leave_no_trace(EVFLAG_SIGNALFD);
}

TEST(forking, forkcheck_notices_by_itself) {
  busy_loop busy(EVFLAG_FORKCHECK);
  EXPECT_TRUE(run_in_child([&] {
    busy.expect_service();
    EXPECT_EQ(busy.forked.calls, 1);
  }));
  busy.expect_service();
  EXPECT_EQ(busy.forked.calls, 0);
}

TEST(forking, loop_fork_without_a_fork_is_harmless) {
  busy_loop busy;
  ev_loop_fork(busy.loop);
  ev_loop_fork(busy.loop);
  busy.expect_service();
  EXPECT_EQ(busy.forked.calls, 1);
}

TEST(forking, a_worker_may_stop_watchers_and_destroy_the_loop_without_loop_fork) {
  expect_worker_to_leave_no_trace(0);
}

TEST(forking, an_uncollected_async_fires_in_both_processes) {
  busy_loop busy;
  ev_async_send(busy.loop, &busy.async);
  const auto collect = [&] {
    EXPECT_TRUE(run_until(busy.loop, [&] { return busy.async.calls == 1; }));
  };
  EXPECT_TRUE(run_in_child([&] {
    ev_loop_fork(busy.loop);
    collect();
  }));
  collect();
}

TEST(forking, a_break_in_prepare_does_not_repeat_fork_watchers_unlike_libev) {
  busy_loop busy;
  prepare_watcher prepare(busy.loop);
  prepare.action = [&] { ev_break(busy.loop, EVBREAK_ONE); };
  ev_loop_fork(busy.loop);
  ev_run(busy.loop, 0);
  prepare.stop();
  busy.expect_service();
  EXPECT_EQ(busy.forked.calls, 1);
}

TEST(forking, a_nested_run_does_not_repeat_fork_watchers_unlike_libev) {
  busy_loop busy;
  busy.forked.action = [&] {
    if (busy.forked.calls == 1) ev_run(busy.loop, EVRUN_NOWAIT);
  };
  ev_loop_fork(busy.loop);
  step(busy.loop);
  busy.expect_service();
  EXPECT_EQ(busy.forked.calls, 1);
}

struct embed : with_loop {
  embed() {
    reader.action = [this] { pipe.drain(); };
    step(inner);
  }

  const channel pipe = make_pipe();
  test_loop inner{embeddable_backend()};
  io_watcher reader{inner, pipe.reader, EV_READ, {"inner"}};
  embed_watcher watcher{loop, inner, {"embed"}};
};

TEST_F(embed, calls_back_until_swept) {
  EXPECT_EQ(step(loop), "");
  pipe.put();
  EXPECT_EQ(step(loop), "embed");
  EXPECT_EQ(step(loop), "embed");
  EXPECT_EQ(watcher.revents, EV_EMBED);
  ev_embed_sweep(loop, &watcher);
  EXPECT_EQ(take_trail(), "inner");
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(take_trail(), "");
}

TEST_F(embed, without_a_callback_sweeps_by_itself) {
  watcher.cb = nullptr;
  step(loop);
  pipe.put();
  EXPECT_TRUE(run_until(loop, [&] { return reader.calls == 1; }));
}

TEST_F(embed, inner_timers_wake_nothing) {
  timer_watcher timer(inner, 0.001);
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(timer.calls, 0);
  ev_embed_sweep(loop, &watcher);
  EXPECT_EQ(timer.calls, 1);
}

TEST_F(embed, inner_descriptor_changes_cause_a_sweep_before_the_outer_poll) {
  poll_hooks hooks(loop);
  hooks.release = [] { note("poll"); };
  io_watcher writer(inner, pipe.writer, EV_WRITE, {"writer"});
  EXPECT_EQ(step(loop), "writer poll embed");
}

TEST_F(embed, a_stopped_watcher_hears_nothing) {
  step(loop);
  watcher.stop();
  pipe.put();
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(take_trail(), "");
}

TEST_F(embed, forks_reach_the_inner_loop) {
  watcher.cb = nullptr;
  fork_watcher inner_fork(inner);
  step(loop);
  const auto expect_service = [&] {
    step(loop);
    pipe.put();
    EXPECT_TRUE(run_until(loop, [&] { return reader.calls == 1; }));
  };
  EXPECT_TRUE(run_in_child([&] {
    ev_loop_fork(loop);
    expect_service();
    EXPECT_EQ(inner_fork.calls, 1);
  }));
  expect_service();
}

TEST_F(embed, holds_one_reference_unlike_libev) { EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 1); }

}  // namespace
}  // namespace evloom::test
