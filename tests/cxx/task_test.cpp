// Tasks, their combinations, scopes and time limits.
#include "helpers.hpp"

namespace evloom {
namespace {

task<int> value_of(int value) { co_return value; }

task<int> value_after(duration delay, int value) {
  co_await sleep_for(delay);
  co_return value;
}

task<> note_after(duration delay, strings& log, const char* text) {
  co_await sleep_for(delay);
  log.emplace_back(text);
}

TEST(Result, GivesTheValueOrThrowsWithContext) {
  result<std::string> good = "text";
  EXPECT_EQ(good->size(), 4U);
  EXPECT_FALSE(good.error());
  result<int> bad = errc::closed;
  EXPECT_EQ(bad.value_or(7), 7);
  EXPECT_EQ(bad.error(), errc::closed);
  EXPECT_THROW(*bad, std::system_error);
  EXPECT_EQ(message_thrown_by([&] { bad.value("door"); }), "door: already closed");
}

TEST(Result, WithoutAValueTakesTheEmptyCodeAsSuccess) {
  EXPECT_TRUE(result<void>(result<int>(1).error()));
  EXPECT_FALSE(result<void>(result<int>(errc::busy).error()));
  EXPECT_FALSE(result<int>(std::error_code()));
}

TEST(Task, IsLazyAndFreesItsFrameWhenDropped) {
  int live = 0;
  bool ran = false;
  const auto body = [&](counted) -> task<> {
    ran = true;
    co_return;
  };
  {
    const task<> dropped = body(counted(live));
    EXPECT_EQ(live, 1);
  }
  EXPECT_EQ(live, 0);
  EXPECT_FALSE(ran);
}

TEST(Task, GivesMoveOnlyValuesAndRefusesASecondAwait) {
  run_virtual([]() -> task<> {
    const auto make = []() -> task<std::unique_ptr<int>> { co_return std::make_unique<int>(4); };
    auto named = make();
    const auto made = co_await std::move(named);
    EXPECT_EQ(*made, 4);
    // NOLINTNEXTLINE(bugprone-use-after-move): that is the mistake under test.
    EXPECT_THROW(co_await std::move(named), std::logic_error);
  });
}

TEST(Task, AMillionImmediateAwaitsNeedNoStackAndStarveNobody) {
  loop loop;
  int polls = 0;
  const check_watcher count(loop, [&] { ++polls; });
  const auto sum = []() -> task<long> {
    long total = 0;
    for (int round = 0; round < 1'000'000; ++round) total += co_await value_of(1);
    co_return total;
  };
  EXPECT_EQ(loop.run(sum()), 1'000'000);
  EXPECT_GT(polls, 1000);
}

task<int> nest(int depth, bool hangs, counted, int& live) {
  if (depth == 0) {
    if (hangs) co_await forever();
    co_return 0;
  }
  const auto [inner] = co_await all_of(nest(depth - 1, hangs, counted(live), live));
  co_return inner + 1;
}

TEST(Task, DeepNestingFinishesAndCancelsWithoutRecursion) {
  int live = 0;
  test_loop loop;
  EXPECT_EQ(loop.run(nest(50'000, false, counted(live), live)), 50'000);
  EXPECT_EQ(loop.run(with_timeout(1s, nest(50'000, true, counted(live), live))).error(),
            std::errc::timed_out);
  EXPECT_EQ(live, 0);
}

// g++ 12.2 lays these frames out wrongly, because they declare no variable.
task<> await_in_conditions(int& rounds, counted) {
  if (co_await value_of(0)) co_return;
  while (co_await value_after(1s, 1)) ++rounds;
}

task<int> await_in_switch() {
  switch (co_await value_after(1s, 2)) {
    case 2: co_return 20;
    default: co_return 0;
  }
}

TEST(Task, MayAwaitInConditionsWithoutDeclaringAVariable) {
  int rounds = 0;
  int live = 0;
  test_loop loop;
  EXPECT_FALSE(loop.run(with_timeout(3500ms, await_in_conditions(rounds, counted(live)))));
  EXPECT_EQ(rounds, 3);
  EXPECT_EQ(live, 0);
  EXPECT_EQ(loop.run(await_in_switch()), 20);
}

TEST(Task, CancellationCannotBeCaught) {
  int live = 0;
  const auto stubborn = [&]() -> task<> {
    for (const counted local(live);;) {
      try {
        co_await forever();
      } catch (...) {
        ADD_FAILURE();
      }
    }
  };
  EXPECT_FALSE(test_loop().run(with_timeout(1s, stubborn())));
  EXPECT_EQ(live, 0);
}

TEST(AnyOf, CancelsTheRestAndKeepsWhateverFinished) {
  run_virtual([]() -> task<> {
    const auto [slow, fast] = co_await any_of(value_after(2s, 1), value_after(1s, 2));
    EXPECT_FALSE(slow);
    EXPECT_EQ(fast, 2);
    EXPECT_EQ(loop_clock::now().time_since_epoch(), 1s);

    const auto [first, unstarted] = co_await any_of(value_of(1), fail_after(0s, "started"));
    EXPECT_TRUE(first && !unstarted);

    event both;
    const auto set = [&]() -> task<> {
      both.set();
      co_return;
    };
    const auto [one, two, three] = co_await any_of(both.wait(), both.wait(), set());
    EXPECT_TRUE(one && two && three);
  });
}

TEST(AllOf, RunsSideBySideAndAFailureCancelsSiblings) {
  strings log;
  test_loop loop;
  EXPECT_EQ(loop.run(all_of(value_after(2s, 1), value_after(3s, 2))), std::tuple(1, 2));
  EXPECT_EQ(loop.now().time_since_epoch(), 3s);
  EXPECT_EQ(message_thrown_by(
                [&] { loop.run(all_of(note_after(2s, log, "late"), fail_after(1s, "boom"))); }),
            "boom");
  EXPECT_EQ(log, strings{});
}

TEST(AllOf, AFinishedTaskReleasesItsParametersAtOnce) {
  run_virtual([]() -> task<> {
    auto [reader, writer] = make_pipe().value();
    const auto write = [](byte_stream sink) -> task<> { (co_await sink.write_all("x")).value(); };
    const auto [text, done] = co_await all_of(read_everything(reader), write(std::move(writer)));
    EXPECT_EQ(text, "x");
  });
}

TEST(AllOf, EveryFailureReachesTheParent) {
  try {
    test_loop().run(all_of(fail_after(1s, "one"), shield(fail_after(2s, "two")),
                           with_cleanup(forever(), fail_after(2s, "three"))));
    ADD_FAILURE();
  } catch (const failure_group& group) {
    EXPECT_EQ(group.failures().size(), 3U);
    EXPECT_STREQ(group.what(), "3 failures: one; two; three");
  }
}

TEST(Timeout, FlattensResultsAndNests) {
  run_virtual([]() -> task<> {
    const result<int> in_time = co_await with_timeout(2s, value_after(1s, 5));
    EXPECT_EQ(*in_time, 5);
    const result<int> inner = co_await with_timeout(9s, with_timeout(1s, value_after(2s, 5)));
    EXPECT_EQ(inner.error(), errc::timed_out);
    const result<int> outer =
        co_await with_deadline(loop_clock::now() + 1s, with_timeout(9s, value_after(2s, 5)));
    EXPECT_EQ(outer.error(), std::errc::timed_out);
    EXPECT_EQ(loop_clock::now().time_since_epoch(), 3s);
  });
}

TEST(Timeout, AcceptsExtremeLimits) {
  run_real([]() -> task<> {
    const auto longest = co_await with_timeout(std::chrono::hours::max(), sleep_for(1ms));
    EXPECT_TRUE(longest);
    const auto negative = co_await with_timeout(-1s, forever());
    EXPECT_FALSE(negative);
    const auto immediate = co_await with_timeout(0s, value_of(1));
    EXPECT_TRUE(immediate);
    co_await sleep_for(duration(std::numeric_limits<double>::quiet_NaN()));
  });
}

TEST(Timeout, LosesToDataThatWasReadyInTime) {
  run_real([]() -> task<> {
    auto [near, far] = make_connection_pair().value();
    const auto stall = [](connection& sender) -> task<> {
      EXPECT_EQ(write(sender.native(), "x", 1), 1);
      std::this_thread::sleep_for(5ms);
      co_return;
    };
    std::array<char, 4> buffer{};
    const auto [read, stalled] =
        co_await all_of(with_timeout(1ms, near.read_some(buffer)), stall(far));
    EXPECT_EQ(read.value_or(0), 1U);
  });
}

TEST(Sleep, CountsFromTheRealTime) {
  run_real([]() -> task<> {
    std::this_thread::sleep_for(20ms);
    const auto start = std::chrono::steady_clock::now();
    co_await sleep_for(15ms);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 15ms);
  });
}

TEST(Shield, FinishesAndThenTheTaskIsCancelled) {
  strings log;
  const auto body = [&]() -> task<> {
    co_await shield(note_after(2s, log, "first"));
    co_await shield(note_after(1s, log, "second"));
    co_await with_cleanup(note_after(0s, log, "skipped"), note_after(1s, log, "cleanup"));
    log.emplace_back("after");
  };
  EXPECT_FALSE(test_loop().run(with_timeout(1s, body())));
  EXPECT_EQ(log, (strings{"first", "second", "cleanup"}));
}

TEST(Cleanup, RunsAfterEveryOutcome) {
  strings log;
  test_loop loop;
  EXPECT_EQ(loop.run(with_cleanup(value_of(3), note_after(1s, log, "value"))), 3);
  EXPECT_THROW(loop.run(with_cleanup(fail_after(1s, "x"), note_after(1s, log, "failure"))),
               std::runtime_error);
  EXPECT_FALSE(loop.run(with_timeout(1s, with_cleanup(forever(), note_after(5s, log, "cancel")))));
  EXPECT_EQ(log, (strings{"value", "failure", "cancel"}));
}

TEST(Scope, WaitsForItsTasksAndKeepsTheirFunctionsAlive) {
  strings log;
  test_loop().run(with_scope([&](scope& tasks) -> task<> {
    for (const int delay : {3, 1, 2}) {
      tasks.spawn(
          [&log, name = std::string(40, 'a')](const std::string& suffix, int seconds) -> task<> {
            co_await sleep_for(std::chrono::seconds(seconds));
            log.push_back(name.substr(39) + suffix);
          },
          std::to_string(delay), delay);
    }
    EXPECT_EQ(tasks.size(), 3U);
    co_return;
  }));
  EXPECT_EQ(log, (strings{"a1", "a2", "a3"}));
}

TEST(Scope, AFailureCancelsSiblingsAndBody) {
  strings log;
  const auto body = [&](scope& tasks) -> task<> {
    tasks.spawn(note_after, 2s, std::ref(log), "sibling");
    tasks.spawn(fail_after, 1s, "boom");
    co_await note_after(2s, log, "body");
  };
  EXPECT_EQ(message_thrown_by([&] { test_loop().run(with_scope(body)); }), "boom");
  EXPECT_EQ(log, strings{});
}

TEST(Scope, JoinsAndCancelsItself) {
  strings log;
  test_loop().run(with_scope([&](scope& tasks) -> task<> {
    tasks.spawn(note_after, 1s, std::ref(log), "joined");
    co_await tasks.join();
    log.emplace_back("body");
    tasks.spawn(forever);
    co_await yield();
    tasks.cancel();
    tasks.spawn(note_after, 0s, std::ref(log), "never started");
    co_await note_after(0s, log, "never reached");
  }));
  EXPECT_EQ(log, (strings{"joined", "body"}));
}

TEST(Scope, ACancelledBodyReleasesItsLocalsAsItEnds) {
  int live = 0;
  int seen = -1;
  const auto child = [&]() -> task<> {
    co_await shield(sleep_for(2s));
    seen = live;
  };
  const auto body = [&](scope& tasks) -> task<> {
    const counted local(live);
    tasks.spawn(child);
    co_await forever();
  };
  EXPECT_FALSE(test_loop().run(with_timeout(1s, with_scope(body))));
  EXPECT_EQ(seen, 0);
  EXPECT_EQ(live, 0);
}

}  // namespace
}  // namespace evloom
