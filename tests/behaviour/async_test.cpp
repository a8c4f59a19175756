// Async watchers, and loops that threads share.
#include <atomic>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

using async = with_loop;

TEST_F(async, sends_coalesce_and_sent_clears_before_the_callback) {
  async_watcher watcher(loop, {"async"}), other(loop, {"other"});
  watcher.action = [&] { EXPECT_FALSE(ev_async_pending(&watcher)); };
  for (int i = 0; i < 3; ++i) ev_async_send(loop, &watcher);
  EXPECT_TRUE(ev_async_pending(&watcher));
  EXPECT_FALSE(ev_is_pending(&watcher));
  EXPECT_EQ(step(loop), "async");
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(take_trail(), "");
}

TEST_F(async, a_send_from_the_callback_is_for_the_next_iteration) {
  async_watcher watcher(loop);
  watcher.action = [&] { ev_async_send(loop, &watcher); };
  ev_async_send(loop, &watcher);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 3);
}

TEST_F(async, stop_leaves_sent_alone_and_start_discards_it) {
  async_watcher watcher(loop, {"async"});
  ev_async_send(loop, &watcher);
  watcher.stop();
  EXPECT_TRUE(ev_async_pending(&watcher));
  watcher.start();
  EXPECT_FALSE(ev_async_pending(&watcher));
  EXPECT_EQ(step(loop), "");
  ev_async_send(loop, &watcher);
  EXPECT_EQ(step(loop), "async");
}

TEST_F(async, a_send_to_a_watcher_that_never_started_is_harmless_unlike_libev) {
  async_watcher watcher(loop, {"async", 0, false});
  ev_async_send(loop, &watcher);
  EXPECT_EQ(step(loop), "");
  EXPECT_TRUE(sleeps(loop));
}

TEST_F(async, a_signal_handler_may_send) {
  static struct ev_loop* target_loop;
  static ev_async* target;
  async_watcher watcher(loop);
  target_loop = loop;
  target = &watcher;
  std::signal(SIGUSR2, [](int) { ev_async_send(target_loop, target); });
  poll_hooks hooks(loop);
  hooks.release = [] { raise(SIGUSR2); };
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 1);
  std::signal(SIGUSR2, SIG_DFL);
}

TEST_F(async, among_thousands_only_those_sent_run) {
  std::deque<async_watcher> watchers;
  std::vector<int> sent, called;
  for (int i = 0; i < 5000; ++i) {
    watchers.emplace_back(loop).action = [&called, i] { called.push_back(i); };
    if (i % 63 != 0) continue;
    ev_async_send(loop, &watchers.back());
    sent.push_back(i);
  }
  step(loop);
  EXPECT_EQ(called, sent);
}

using threads = with_loop;

TEST_F(threads, no_wake_up_is_lost_between_two_loops) {
  constexpr int rounds = 1000;
  const test_loop far_loop;
  async_watcher near(loop), far(far_loop);
  near.action = [&] { ev_async_send(far_loop, &far); };
  far.action = [&] { ev_async_send(loop, &near); };
  ev_async_send(loop, &near);
  std::thread peer([&] {
    EXPECT_TRUE(run_until(
        far_loop, [&] { return far.calls == rounds; }, 6 * patience));
  });
  EXPECT_TRUE(run_until(
      loop, [&] { return near.calls == rounds; }, 6 * patience));
  peer.join();
}

TEST_F(threads, the_last_of_many_concurrent_sends_is_seen) {
  constexpr int senders = 4;
  constexpr int sends = 5000;
  async_watcher watcher(loop);
  std::atomic<int> posted = 0;
  int seen = 0;
  watcher.action = [&] { seen = posted; };
  std::vector<std::thread> pool(senders);
  for (std::thread& thread : pool)
    thread = std::thread([&] {
      for (int i = 0; i < sends; ++i) {
        ++posted;
        ev_async_send(loop, &watcher);
      }
    });
  // Meanwhile the loop's tables grow under the senders.
  std::deque<async_watcher> others;
  for (int i = 0; i < 5000; ++i) others.emplace_back(loop);
  EXPECT_TRUE(run_until(loop, [&] { return seen == senders * sends; }));
  for (std::thread& thread : pool) thread.join();
}

TEST_F(threads, any_thread_may_feed_or_catch_a_signal) {
  signal_watcher fed(loop, SIGUSR1), caught(loop, SIGUSR2);
  std::thread sender([] {
    ev_sleep(moment);
    ev_feed_signal(SIGUSR1);
    raise(SIGUSR2);
  });
  EXPECT_TRUE(run_until(loop, [&] { return fed.calls == 1 && caught.calls == 1; }));
  sender.join();
}

TEST_F(threads, a_loop_may_move_between_them) {
  const channel pipe = make_pipe();
  io_watcher io(loop, pipe.reader, EV_READ);
  io.action = [&] { pipe.drain(); };
  async_watcher async(loop);
  const auto use_loop = [&] {
    for (int i = 0; i < 40; ++i) step(loop);
    EXPECT_TRUE(sleeps(loop));
    pipe.put();
    ev_async_send(loop, &async);
    EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  };
  use_loop();
  std::thread(use_loop).join();
  std::thread(use_loop).join();
  use_loop();
  EXPECT_EQ(io.calls, 4);
  EXPECT_EQ(async.calls, 4);
}

TEST_F(threads, another_may_change_watchers_while_the_loop_has_released_its_lock) {
  std::mutex lock;
  std::deque<channel> pipes;
  std::deque<io_watcher> writers;
  std::deque<timer_watcher> timers;
  async_watcher nudge(loop);
  poll_hooks hooks(loop);
  hooks.release = [&] { lock.unlock(); };
  hooks.acquire = [&] { lock.lock(); };
  constexpr int changes = 100;
  int served = 0;

  std::unique_lock running(lock);
  std::thread changer([&] {
    for (int i = 0; i < changes; ++i) {
      ev_sleep(0.0001);
      const std::lock_guard changing(lock);
      io_watcher& writer =
          writers.emplace_back(loop, pipes.emplace_back(make_pipe()).writer, EV_WRITE);
      writer.action = [&] {
        writer.stop();
        ++served;
      };
      timers.emplace_back(loop, 0.001).action = [&] { ++served; };
      ev_async_send(loop, &nudge);
    }
  });
  EXPECT_TRUE(run_until(loop, [&] { return served == 2 * changes; }));
  running.unlock();
  changer.join();
}

TEST_F(threads, each_may_have_a_loop_of_its_own) {
  std::vector<std::thread> pool(4);
  for (std::thread& thread : pool)
    thread = std::thread([] {
      for (int i = 0; i < 5; ++i) {
        const channel pipe = make_pipe();
        const test_loop own;
        io_watcher io(own, pipe.reader, EV_READ);
        timer_watcher timer(own, 0.0005);
        timer.action = [&] { pipe.put(); };
        EXPECT_TRUE(run_until(own, [&] { return io.calls > 0; }));
      }
    });
  for (std::thread& thread : pool) thread.join();
}

}  // namespace
}  // namespace evloom::test
