// Pending events, ev_once and destruction.
#include <csignal>
#include <memory>
#include <stdexcept>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

using pending = with_loop;

template <class Watcher, class... Arguments>
void expect_common_rules(const char* type, const test_loop& loop, const Arguments&... arguments) {
  Watcher watcher(loop, arguments..., {.priority = EV_MAXPRI + 7, .started = false});
  const auto expect = [type](bool holds, const char* rule) {
    EXPECT_TRUE(holds) << type << ": " << rule;
  };
  // A vendored copy's EV_COMMON may leave it out.
  constexpr bool has_data = requires { watcher.data; };
  if constexpr (has_data) watcher.data = &watcher;
  watcher.stop();
  watcher.start();
  watcher.start();
  expect(watcher.active != 0 && watcher.pending == 0, "starting makes it active");
  expect(watcher.priority == EV_MAXPRI, "starting clamps the priority");
  watcher.feed();
  expect(watcher.pending != 0, "feeding makes it pending");
  watcher.stop();
  expect(watcher.active == 0 && watcher.pending == 0, "one stop undoes two starts and a feed");
  watcher.feed();
  watcher.stop();
  expect(watcher.pending == 0, "stopping clears pending when inactive");
  expect(ev_run(loop, EVRUN_NOWAIT) == 0 && watcher.calls == 0, "nothing is left");
  watcher.feed();
  ev_invoke_pending(loop);
  expect(watcher.calls == 1 && watcher.revents == EV_CUSTOM, "a stopped watcher can be fed");
  if constexpr (has_data) expect(watcher.data == &watcher, "data is the program's");
}

TEST_F(pending, every_type_follows_the_same_rules) {
  const channel pipe = make_pipe();
  const test_loop main_loop = test_loop::make_default();
  const test_loop inner(embeddable_backend());
  expect_common_rules<io_watcher>("io", loop, pipe.reader, EV_READ);
  expect_common_rules<timer_watcher>("timer", loop, distant, 0);
  expect_common_rules<periodic_watcher>("periodic", loop, ev_time() + distant, 0);
  expect_common_rules<signal_watcher>("signal", loop, SIGUSR1);
  expect_common_rules<child_watcher>("child", main_loop, 0, 0);
  expect_common_rules<stat_watcher>("stat", loop, "/", 0);
  expect_common_rules<idle_watcher>("idle", loop);
  expect_common_rules<prepare_watcher>("prepare", loop);
  expect_common_rules<check_watcher>("check", loop);
  expect_common_rules<fork_watcher>("fork", loop);
  expect_common_rules<cleanup_watcher>("cleanup", loop);
  expect_common_rules<embed_watcher>("embed", loop, inner);
  expect_common_rules<async_watcher>("async", loop);
}

TEST_F(pending, starting_clamps_a_low_priority) {
  check_watcher check(loop, {.priority = EV_MINPRI - 7});
  EXPECT_EQ(ev_priority(&check), EV_MINPRI);
}

TEST_F(pending, clearing_returns_the_bits_once) {
  idle_watcher watcher(loop, {"watcher", 0, false});
  watcher.feed(EV_READ | EV_CUSTOM);
  EXPECT_EQ(ev_clear_pending(loop, &watcher), EV_READ | EV_CUSTOM);
  EXPECT_FALSE(ev_is_pending(&watcher));
  EXPECT_EQ(ev_clear_pending(loop, &watcher), 0);
  EXPECT_EQ(step(loop), "");
}

TEST_F(pending, feeding_twice_merges_the_bits_and_keeps_the_position) {
  idle_watcher a(loop, {"a", 0, false}), b(loop, {"b", 0, false});
  a.feed(EV_READ);
  b.feed();
  a.feed(EV_WRITE);
  a.action = [&] { EXPECT_FALSE(ev_is_pending(&a)); };
  EXPECT_EQ(ev_pending_count(loop), 2U);
  EXPECT_EQ(step(loop), "b a");
  EXPECT_EQ(a.revents, EV_READ | EV_WRITE);
  EXPECT_EQ(ev_pending_count(loop), 0U);
}

TEST_F(pending, feeding_no_bits_still_invokes) {
  prepare_watcher prepare(loop);
  prepare.feed(0);
  ev_invoke_pending(loop);
  EXPECT_EQ(prepare.calls, 1);
  EXPECT_EQ(prepare.revents, 0);
}

TEST_F(pending, an_unstarted_watcher_may_have_any_priority_unlike_libev) {
  idle_watcher high(loop, {"high", 1000, false}), low(loop, {"low", -1000, false});
  idle_watcher middle(loop, {"middle", 0, false}), withdrawn(loop, {"withdrawn", 77, false});
  for (idle_watcher* watcher : {&high, &withdrawn, &middle, &low}) watcher->feed();
  withdrawn.stop();
  EXPECT_EQ(step(loop), "high middle low");
}

TEST_F(pending, the_count_leaves_out_withdrawn_events_unlike_libev) {
  idle_watcher a(loop, stopped), b(loop, stopped), c(loop, stopped);
  for (idle_watcher* watcher : {&a, &b, &c}) watcher->feed();
  a.stop();
  EXPECT_EQ(ev_pending_count(loop), 2U);
  ev_clear_pending(loop, &c);
  EXPECT_EQ(ev_pending_count(loop), 1U);
}

TEST_F(pending, invoke_calls_at_once_and_leaves_the_queue_alone) {
  idle_watcher watcher(loop, stopped);
  watcher.feed(EV_READ);
  ev_invoke(loop, &watcher, EV_WRITE);
  EXPECT_EQ(watcher.revents, EV_WRITE);
  step(loop);
  EXPECT_EQ(watcher.revents, EV_READ);
}

TEST_F(pending, the_callback_is_read_when_it_is_called) {
  check_watcher check(loop, {"old"});
  check.feed();
  ev_set_cb(&check, [](struct ev_loop*, ev_check*, int) { note("new"); });
  ev_invoke_pending(loop);
  EXPECT_EQ(take_trail(), "new");
}

TEST_F(pending, a_callback_may_free_its_own_watcher_and_a_queued_one) {
  const channel pipe = make_pipe();
  pipe.put();
  static std::unique_ptr<io_watcher> victim;
  victim = std::make_unique<io_watcher>(loop, pipe.reader, EV_READ, options{"victim"});
  auto* timer = new ev_timer;
  const auto on_timer = [](struct ev_loop* running, ev_timer* self, int) {
    victim.reset();
    ev_timer_stop(running, self);
    delete self;
    note("timer");
  };
  ev_timer_init(timer, on_timer, overdue, 1);
  ev_timer_start(loop, timer);
  EXPECT_EQ(step(loop), "timer");
}

struct once : with_loop {
  void request(int fd, int events, ev_tstamp timeout) {
    const auto on_once = [](int revents, void* arg) {
      static_cast<record*>(arg)->add_call(revents);
    };
    ev_once(loop, fd, events, timeout, on_once, &result);
  }

  record result;
  const channel pipe = make_pipe();
};

TEST_F(once, reports_readiness_and_drops_the_timeout) {
  request(pipe.reader, EV_READ, distant);
  step(loop);
  EXPECT_EQ(result.calls, 0);
  pipe.put();
  EXPECT_EQ(ev_run(loop, 0), 0);
  EXPECT_EQ(result.calls, 1);
  EXPECT_EQ(result.revents, EV_READ);
}

TEST_F(once, reports_the_timeout_and_drops_the_descriptor) {
  request(pipe.reader, EV_READ, 0.001);
  EXPECT_EQ(ev_run(loop, 0), 0);
  pipe.put();
  step(loop);
  EXPECT_EQ(result.calls, 1);
  EXPECT_EQ(result.revents, EV_TIMER);
}

TEST_F(once, reports_both_in_one_call_when_they_coincide) {
  request(pipe.writer, EV_WRITE, 0);
  ev_sleep(0.001);
  ev_run(loop, 0);
  EXPECT_EQ(result.calls, 1);
  EXPECT_EQ(result.revents, EV_WRITE | EV_TIMER);
}

TEST_F(once, a_negative_argument_omits_its_half) {
  request(-1, EV_READ, 0);
  ev_run(loop, 0);
  EXPECT_EQ(result.revents, EV_TIMER);
  request(pipe.reader, EV_READ, -1);
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(result.calls, 1);
  pipe.put();
  ev_run(loop, 0);
  EXPECT_EQ(result.revents, EV_READ);
}

TEST_F(once, with_nothing_to_wait_for_it_reports_an_error_unlike_libev) {
  request(-1, 0, -1);
  EXPECT_TRUE(returns_by_itself(loop, 0));
  EXPECT_EQ(result.calls, 1);
  EXPECT_NE(result.revents & EV_ERROR, 0);
}

TEST_F(once, the_callback_may_ask_again_or_throw) {
  result.action = [&] {
    if (result.calls == 3) throw std::runtime_error("from a callback");
    request(pipe.writer, EV_WRITE, distant);
  };
  request(pipe.writer, EV_WRITE, distant);
  EXPECT_THROW(ev_run(loop, 0), std::runtime_error);
  EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 0);
  EXPECT_EQ(result.calls, 3);
}

using destruction = with_loop;

TEST_F(destruction, invokes_cleanup_watchers_and_leaves_watchers_marked_active) {
  const channel pipe = make_pipe();
  cleanup_watcher cleanup(loop, {"cleanup"});
  io_watcher io(loop, pipe.reader, EV_READ);
  timer_watcher timer(loop, distant);
  EXPECT_EQ(step(loop), "");
  cleanup.action = [&] { timer.stop(); };
  loop.destroy();
  EXPECT_EQ(take_trail(), "cleanup");
  EXPECT_EQ(cleanup.revents, EV_CLEANUP);
  EXPECT_TRUE(ev_is_active(&io));
  EXPECT_TRUE(ev_is_active(&cleanup));
  EXPECT_FALSE(ev_is_active(&timer));
}

TEST_F(destruction, runs_other_pending_callbacks_only_beside_a_cleanup_watcher) {
  idle_watcher dropped(loop, {"dropped"});
  dropped.feed();
  loop.destroy();
  EXPECT_EQ(take_trail(), "");

  test_loop other;
  idle_watcher served(other, {"served"});
  cleanup_watcher cleanup(other, {"cleanup"});
  served.feed();
  other.destroy();
  EXPECT_EQ(take_trail(), "cleanup served");
}

TEST_F(destruction, of_null_is_harmless) {
  const test_loop main_loop = test_loop::make_default();
  ev_loop_destroy(nullptr);
  EXPECT_TRUE(ev_is_default_loop(main_loop));
}

TEST_F(destruction, lets_an_exception_from_cleanup_through) {
  cleanup_watcher cleanup(loop);
  cleanup.action = [&] {
    cleanup.stop();
    throw std::runtime_error("from a callback");
  };
  EXPECT_THROW(loop.destroy(), std::runtime_error);
  EXPECT_TRUE(sleeps(loop));
}

}  // namespace
}  // namespace evloom::test
