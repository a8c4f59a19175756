// The release, invoke, allocator and syserr hooks, and the collect intervals.
#include <libev/event.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <set>

#include "behaviour/seam.hpp"
#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

using hooks = with_loop;

TEST_F(hooks, release_and_acquire_bracket_every_poll) {
  poll_hooks around(loop);
  around.release = [&] { note("release" + std::to_string(ev_iteration(loop))); };
  around.acquire = [] { note("acquire"); };
  EXPECT_EQ(step(loop), "release1 acquire");
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(take_trail(), "release2 acquire");
}

TEST_F(hooks, either_of_release_and_acquire_may_be_null) {
  const auto hook = [](struct ev_loop*) noexcept { note("hook"); };
  ev_set_loop_release_cb(loop, hook, nullptr);
  EXPECT_EQ(step(loop), "hook");
  ev_set_loop_release_cb(loop, nullptr, hook);
  EXPECT_EQ(step(loop), "hook");
}

void note_and_invoke(struct ev_loop* loop) {
  note("drain");
  ev_invoke_pending(loop);
}

TEST_F(hooks, invoke_replaces_every_drain) {
  ev_set_invoke_pending_cb(loop, note_and_invoke);
  EXPECT_EQ(step(loop), "drain drain");
  ev_loop_fork(loop);
  EXPECT_EQ(step(loop), "drain drain");

  fork_watcher forked(loop, {"fork"});
  prepare_watcher prepare(loop, {"prepare"});
  cleanup_watcher cleanup(loop, {"cleanup"});
  ev_loop_fork(loop);
  EXPECT_EQ(step(loop), "drain drain fork drain prepare drain");
  loop.destroy();
  EXPECT_EQ(take_trail(), "drain cleanup");
}

TEST_F(hooks, with_an_invoke_hook_that_does_nothing_events_outlive_the_run) {
  const channel pipe = make_pipe();
  pipe.put();
  io_watcher io(loop, pipe.reader, EV_READ, {"io"});
  timer_watcher timer(loop, overdue, 0, {"timer"});
  signal_watcher signal(loop, SIGUSR1, {"signal"});
  raise(SIGUSR1);
  ev_set_invoke_pending_cb(loop, [](struct ev_loop*) {});
  ev_run(loop, EVRUN_ONCE);
  EXPECT_EQ(step(loop), "");
  EXPECT_TRUE(ev_is_pending(&io));
  ev_invoke_pending(loop);
  EXPECT_EQ(take_trail(), "signal timer io");
}

ev_tstamp seconds_in(struct ev_loop* loop, int flags, int runs = 1) {
  const ev_tstamp start = real_seconds();
  for (int i = 0; i < runs; ++i) ev_run(loop, flags);
  return real_seconds() - start;
}

TEST_F(hooks, the_timeout_collect_interval_lengthens_the_wait) {
  ev_set_timeout_collect_interval(loop, 2 * moment);
  timer_watcher first(loop, 0.001), second(loop, moment);
  EXPECT_GT(seconds_in(loop, EVRUN_ONCE), 1.5 * moment);
  EXPECT_EQ(first.calls + second.calls, 2);
}

TEST_F(hooks, the_io_collect_interval_spaces_the_polls) {
  const channel pipe = make_pipe();
  io_watcher io(loop, pipe.writer, EV_WRITE);
  ev_set_io_collect_interval(loop, moment);
  EXPECT_GT(seconds_in(loop, EVRUN_ONCE, 4), 2 * moment);
  EXPECT_EQ(io.calls, 4);
}

TEST_F(hooks, nowait_ignores_the_collect_intervals) {
  timer_watcher timer(loop, distant);
  ev_set_io_collect_interval(loop, 2 * patience);
  ev_set_timeout_collect_interval(loop, 2 * patience);
  EXPECT_LT(seconds_in(loop, EVRUN_NOWAIT), patience);
}

TEST(linux_hooks, a_failed_poll_calls_the_syserr_hook_and_the_loop_goes_on) {
  if (backend() == EVBACKEND_IOURING) GTEST_SKIP() << "this backend waits in its ring";
  EXPECT_TRUE(run_in_child([] {
    static int reported_errno;
    ev_set_syserr_cb([](const char* message) noexcept {
      reported_errno = errno;
      note(*message != '\0' ? "syserr" : "empty");
    });
    const test_loop loop;
    const channel pipe = make_pipe();
    io_watcher io(loop, pipe.reader, EV_READ, {"io"});
    for (int i = 0; i < 3; ++i) step(loop);
    pipe.put();
    fail_next_poll(EIO);
    for (int i = 0; i < 2 && io.calls == 0; ++i) ev_run(loop, EVRUN_NOWAIT);
    EXPECT_EQ(take_trail(), "syserr io");
    EXPECT_EQ(reported_errno, EIO);
  }));
}

// The allocator cannot be taken back, so each of these cases has a process of its own.
struct ledger {
  static void install() { ev_set_allocator(reallocate); }

  static void* reallocate(void* block, long size) noexcept {
    ++calls;
    EXPECT_TRUE(block == nullptr || live.erase(block) == 1) << "a block that is not the hook's";
    if (size == 0) {
      std::free(block);
      return nullptr;
    }
    return *live.insert(std::realloc(block, size)).first;
  }

  static inline std::set<void*> live;
  static inline int calls = 0;
};

TEST(allocator, supplies_the_loop_and_gets_everything_back) {
  EXPECT_TRUE(run_in_child([] {
    ledger::install();
    const channel pipe = make_pipe();
    test_loop loop;
    EXPECT_FALSE(ledger::live.empty());
    const int calls_for_the_loop = ledger::calls;
    std::deque<timer_watcher> timers;
    for (int i = 0; i < 1000; ++i) timers.emplace_back(loop, i % 2 == 0 ? overdue : distant);
    io_watcher io(loop, pipe.writer, EV_WRITE);
    periodic_watcher periodic(loop, 0, distant);
    async_watcher async(loop);
    stat_watcher stat(loop, "/");
    idle_watcher idle(loop);
    step(loop);
    EXPECT_GT(ledger::calls, calls_for_the_loop);
    loop.destroy();
    EXPECT_EQ(ledger::live.size(), 0U);
  }));
}

TEST(allocator, gets_outstanding_requests_back_unlike_libev) {
  EXPECT_TRUE(run_in_child([] {
    ledger::install();
    const channel pipe = make_pipe();
    const auto never = [](auto...) { ADD_FAILURE(); };
    struct ev_loop* loop = ev_loop_new(backend());
    auto* base = reinterpret_cast<event_base*>(loop);
    timeval far{1000, 0};
    ev_once(loop, pipe.reader, EV_READ, -1, never, nullptr);
    ev_once(loop, -1, 0, distant, never, nullptr);
    event_base_once(base, pipe.reader, EV_READ, never, nullptr, &far);
    event_base_loopexit(base, &far);
    step(loop);
    event_base_free(base);
    EXPECT_EQ(ledger::live.size(), 0U);
  }));
}

// gevent stores user data in a loop that it has just destroyed.
TEST(allocator, a_destroyed_loop_was_an_ordinary_block) {
  EXPECT_TRUE(run_in_child([] {
    static std::set<void*> kept;
    ev_set_allocator([](void* block, long size) noexcept -> void* {
      if (size != 0) return std::realloc(block, size);
      kept.insert(block);
      return nullptr;
    });
    struct ev_loop* loop = ev_loop_new(backend());
    ev_loop_destroy(loop);
    EXPECT_TRUE(kept.contains(loop));
    ev_set_userdata(loop, nullptr);
  }));
}

TEST(allocator, is_not_called_by_signal_handlers_or_senders) {
  EXPECT_TRUE(run_in_child([] {
    ledger::install();
    const test_loop loop;
    std::deque<async_watcher> asyncs;
    for (int i = 0; i < 200; ++i) asyncs.emplace_back(loop);
    signal_watcher first(loop, SIGUSR1), second(loop, SIGUSR2);
    ledger::calls = 0;
    raise(SIGUSR1);
    ev_feed_signal(SIGUSR2);
    for (async_watcher& async : asyncs) ev_async_send(loop, &async);
    EXPECT_EQ(ledger::calls, 0);
    step(loop);
    EXPECT_EQ(first.calls + second.calls + asyncs.back().calls, 3);
  }));
}

TEST(allocator, is_not_called_in_the_steady_state) {
  EXPECT_TRUE(run_in_child([] {
    ledger::install();
    const test_loop loop;
    const channel link = make_socket_pair();
    io_watcher reader(loop, link.reader, EV_READ), writer(loop, link.writer, EV_WRITE);
    timer_watcher due(loop, overdue), postponed(loop, distant, distant);
    periodic_watcher periodic(loop, 1);
    async_watcher async(loop);
    signal_watcher signal(loop, SIGUSR1);
    prepare_watcher prepare(loop);
    check_watcher check(loop);
    reader.action = [&] { link.drain(); };
    writer.action = [&] { writer.stop(); };
    const auto work = [&](int rounds) {
      for (int i = 0; i < rounds; ++i) {
        link.put();
        writer.start();
        due.start();
        periodic.start();
        ev_timer_again(loop, &postponed);
        ev_async_send(loop, &async);
        raise(SIGUSR1);
        ev_run(loop, EVRUN_ONCE);
      }
    };
    work(20);
    ledger::calls = 0;
    work(2000);
    EXPECT_EQ(ledger::calls, 0);
    for (int calls : {reader.calls, writer.calls, due.calls, periodic.calls, signal.calls})
      EXPECT_EQ(calls, 2020);
  }));
}

}  // namespace
}  // namespace evloom::test
