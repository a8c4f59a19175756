// Events, semaphores, channels and threads.
#include <atomic>
#include <set>

#include "helpers.hpp"

namespace evloom {
namespace {

TEST(Event, WakesEveryWaiterButNotInsideSet) {
  run_virtual([]() -> task<> {
    event go;
    int woken = 0;
    const auto wait = [&]() -> task<> {
      co_await go.wait();
      ++woken;
    };
    const auto set = [&]() -> task<> {
      go.set();
      EXPECT_EQ(woken, 0);
      co_await go.wait();
      go.reset();
    };
    co_await all_of(wait(), wait(), set());
    EXPECT_EQ(woken, 2);
    const auto after_reset = co_await with_timeout(1s, go.wait());
    EXPECT_FALSE(after_reset);
  });
}

TEST(Event, ItsWaitersCanBeCancelledAfterItIsGone) {
  test_loop loop;
  auto flag = std::make_unique<event>();
  const timer_watcher destroy(loop, 1s, [&] { flag.reset(); });
  const auto outcome = loop.run(with_timeout(2s, all_of(flag->wait(), flag->wait())));
  EXPECT_EQ(outcome.error(), errc::timed_out);
}

TEST(Semaphore, LimitsInOrderAndLosesNoPermit) {
  semaphore slots(2);
  std::vector<int> order;
  const auto work = [&](int number) -> task<> {
    const semaphore::permit held = co_await slots.acquire();
    order.push_back(number);
    co_await sleep_for(1s);
  };
  test_loop loop;
  loop.run(with_scope([&](scope& tasks) -> task<> {
    for (int number = 0; number < 6; ++number) tasks.spawn(work, number);
    co_await yield();
    EXPECT_FALSE(slots.try_acquire());
    const auto impatient = co_await with_timeout(1500ms, slots.acquire());
    EXPECT_FALSE(impatient);
  }));
  EXPECT_EQ(order, (std::vector{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(loop.now().time_since_epoch(), 3s);
  EXPECT_EQ(slots.available(), 2U);
}

TEST(Channel, HoldsBackTheSenderAndDrainsAfterClose) {
  for (const int capacity : {0, 1, 3}) {
    channel<std::unique_ptr<int>> queue(capacity);
    int sent = 0;
    int received = 0;
    const auto produce = [&]() -> task<> {
      for (; sent < 10; ++sent) (co_await queue.send(std::make_unique<int>(sent))).value();
      queue.close();
    };
    const auto consume = [&]() -> task<> {
      co_await sleep_for(1s);
      EXPECT_EQ(sent, capacity);
      while (const auto message = co_await queue.receive()) EXPECT_EQ(**message, received++);
    };
    test_loop().run(all_of(produce(), consume()));
    EXPECT_EQ(received, 10);
  }
}

TEST(Channel, RefusalsLeaveEverythingInPlace) {
  run_virtual([]() -> task<> {
    channel<std::string> queue(1);
    EXPECT_EQ(queue.try_receive().error(), errc::empty);
    const auto nothing_came = co_await with_timeout(1s, queue.receive());
    EXPECT_EQ(nothing_came.error(), std::errc::timed_out);
    EXPECT_TRUE(queue.try_send("first"));
    std::string second = "second";
    EXPECT_EQ(queue.try_send(std::move(second)).error(), errc::full);
    EXPECT_EQ(second, "second");  // NOLINT(bugprone-use-after-move): a refusal moves nothing.
    const auto no_room = co_await with_timeout(1s, queue.send("third"));
    EXPECT_EQ(no_room.error(), std::errc::timed_out);
    const auto close = [&]() -> task<> {
      queue.close();
      co_return;
    };
    const auto [refused, closed] = co_await all_of(queue.send("fourth"), close());
    EXPECT_EQ(refused.error(), errc::closed);
    EXPECT_EQ(queue.try_receive().value(), "first");
    EXPECT_EQ(queue.try_receive().error(), errc::closed);
  });
}

TEST(Channel, EndlessPingPongStillLetsTimersFire) {
  channel<int> ball(0);
  const auto serve = [&]() -> task<> {
    for (;;) (co_await ball.send(1)).value();
  };
  const auto take = [&]() -> task<> {
    for (;;) (co_await ball.receive()).value();
  };
  EXPECT_TRUE(std::get<2>(run(any_of(serve(), take(), sleep_for(5ms)))));
}

TEST(SharedChannel, LosesNothingAcrossThreadsWhileReceivesAreCancelled) {
  constexpr int senders = 3;
  constexpr int each = 1500;
  shared_channel<std::pair<std::size_t, int>> queue(4);
  const auto send = [&](std::size_t sender) -> task<> {
    for (int number = 0; number < each; ++number) {
      (co_await queue.send(std::pair(sender, number))).value();
    }
  };
  const auto receive = [&]() -> task<> {
    std::array<int, senders> expected{};
    for (int count = 0; count < senders * each;) {
      const auto message = co_await with_timeout(20us, queue.receive());
      if (!message) continue;
      EXPECT_EQ(message->second, expected.at(message->first)++);
      ++count;
    }
  };
  EXPECT_TRUE(run(with_timeout(60s, all_of(on_threads(senders, send), receive()))));
  EXPECT_EQ(queue.size(), 0U);
}

TEST(SharedEvent, IsSetByAThreadWithoutALoop) {
  shared_event go;
  std::thread setter([&] {
    std::this_thread::sleep_for(5ms);
    go.set();
  });
  run(go.wait());
  EXPECT_TRUE(go.is_set());
  setter.join();
}

TEST(InThread, GivesValuesAndExceptionsWhileTheLoopRuns) {
  run_real([]() -> task<> {
    std::atomic<bool> released = false;
    const auto block = [&](std::unique_ptr<int> number) {
      released.wait(false);
      return *number;
    };
    const auto release = [&]() -> task<> {
      co_await sleep_for(1ms);
      released = true;
      released.notify_all();
    };
    const auto [value, done] =
        co_await all_of(in_thread(block, std::make_unique<int>(6)), release());
    EXPECT_EQ(value, 6);
    EXPECT_THROW(co_await in_thread([] { throw std::range_error("x"); }), std::range_error);
  });
}

TEST(InThread, CancellingWithdrawsWhatHasNotBegunAndAwaitsWhatHas) {
  loop loop({.pool_threads = 1});
  shared_event begun;
  shared_event cancelled;
  bool second_ran = false;
  const auto first = [&] {
    begun.set();
    while (!cancelled.is_set()) std::this_thread::sleep_for(1ms);
    return 1;
  };
  const auto report = [&]() -> task<> {
    cancelled.set();
    co_return;
  };
  const auto outcome = loop.run(any_of(in_thread(first), in_thread([&] { second_ran = true; }),
                                       with_cleanup(forever(), report()), begun.wait()));
  EXPECT_EQ(std::get<0>(outcome), 1);
  EXPECT_FALSE(std::get<1>(outcome));
  EXPECT_FALSE(second_ran);
}

TEST(InThread, WorksInAForkedChildWhichCanAlsoDestroyTheLoop) {
#ifdef EVLOOM_TEST_UNDER_TSAN
  GTEST_SKIP() << "TSan allows no new thread after such a fork";
#endif
  std::optional<loop> loop(std::in_place);
  EXPECT_EQ(loop->run(in_thread(getpid)), getpid());
  EXPECT_TRUE(test::run_in_child([&] { loop.reset(); }, 10));
  EXPECT_TRUE(test::run_in_child([&] { EXPECT_EQ(loop->run(in_thread(getpid)), getpid()); }, 10));
  EXPECT_EQ(loop->run(in_thread(getpid)), getpid());
}

TEST(OnThreads, GivesEachALoopAndAFailureCancelsTheOthers) {
  shared_channel<const loop*> loops(3);
  const auto member = [&](std::size_t index, const std::string& text) -> task<> {
    (co_await loops.send(&loop::current())).value();
    while (index == 1 && loops.size() < 3) co_await sleep_for(1ms);
    if (index == 1) throw std::runtime_error(text);
    co_await forever();
  };
  EXPECT_EQ(message_thrown_by([&] { run(on_threads(3, member, std::string("boom"))); }), "boom");
  std::set<const loop*> distinct;
  while (const auto each = loops.try_receive()) distinct.insert(*each);
  EXPECT_EQ(distinct.size(), 3U);
  EXPECT_GE(core_count(), 1U);
}

TEST(OnThreads, IsCancelledAsAWhole) {
  const auto hang = [](std::size_t) { return forever(); };
  EXPECT_EQ(run(with_timeout(5ms, on_threads(2, hang))).error(), std::errc::timed_out);
}

TEST(OnThreads, TakesOverAConnectionThatAnotherLoopHasUsed) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    std::array<char, 8> buffer{};
    const auto early = co_await with_timeout(1ms, ends.first.read_some(buffer));
    EXPECT_FALSE(early);
    std::string text;
    const auto read = [&](std::size_t) -> task<> { text = co_await read_everything(ends.first); };
    const auto write = [&]() -> task<> {
      co_await sleep_for(2ms);
      (co_await ends.second.write_all("moved")).value();
      ends.second.close();
    };
    co_await all_of(on_threads(1, read), write());
    EXPECT_EQ(text, "moved");
  });
}

}  // namespace
}  // namespace evloom
