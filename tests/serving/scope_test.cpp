// What servers need of scopes and of clean-up.
#include "cxx/helpers.hpp"

namespace evloom {
namespace {

task<> wait_counted(counted /*frame*/) { co_await forever(); }

task<result<void>> give(result<void> outcome, int& calls) {
  ++calls;
  co_return outcome;
}

task<result<int>> give_number(result<int> outcome) { co_return outcome; }

TEST(Handle, CancelsAndJoinsOneTaskAlone) {
  int live = 0;
  scope::handle outliving;
  run_virtual([&] {
    return with_scope([&](scope& tasks) -> task<> {
      const scope::handle first = tasks.spawn_with_handle(wait_counted, counted(live));
      outliving = tasks.spawn_with_handle(wait_counted, counted(live));
      co_await yield();
      first.cancel();
      co_await first.join();
      EXPECT_FALSE(first.running());
      EXPECT_TRUE(outliving.running());
      EXPECT_EQ(tasks.size(), 1U);
      first.cancel();
      co_await first.join();
      tasks.cancel();
    });
  });
  EXPECT_EQ(live, 0);
  EXPECT_FALSE(outliving.running());
  outliving.cancel();
}

TEST(Handle, ATaskThatIsCancelledBeforeItsStartNeverRuns) {
  bool ran = false;
  const auto note = [&]() -> task<> {
    ran = true;
    co_return;
  };
  run_virtual([&] {
    return with_scope([&](scope& tasks) -> task<> {
      const scope::handle made = tasks.spawn_with_handle(note);
      made.cancel();
      co_await made.join();
      co_await scope::handle().join();
    });
  });
  EXPECT_FALSE(ran);
}

TEST(Handle, DroppingItOrCancellingAJoinLeavesTheTaskRunning) {
  run_virtual([&] {
    return with_scope([&](scope& tasks) -> task<> {
      {
        const scope::handle made = tasks.spawn_with_handle([] { return sleep_for(5s); });
        const result<void> joined = co_await with_timeout(1s, made.join());
        EXPECT_EQ(joined.error(), errc::timed_out);
      }
      co_await tasks.join();
      EXPECT_EQ(loop_clock::now().time_since_epoch(), 5s);
    });
  });
}

TEST(OnFailure, ReportsEachTaskAndGoesOn) {
  strings reported;
  run_virtual([&] {
    return with_scope([&](scope& tasks) -> task<> {
      tasks.on_failure([&](const std::exception_ptr& thrown) {
        reported.push_back(message_thrown_by([&] { std::rethrow_exception(thrown); }));
      });
      tasks.spawn(fail_after, 2s, "second");
      tasks.spawn(fail_after, 1s, "first");
      co_await tasks.join();
      reported.emplace_back("end");
    });
  });
  EXPECT_EQ(reported, (strings{"first", "second", "end"}));
}

TEST(OnFailure, WhatTheBodyOrTheReportThrowsEndsTheScope) {
  const auto body = [](scope& tasks, duration body_fails_after) -> task<> {
    tasks.on_failure([](const std::exception_ptr&) { throw std::runtime_error("report"); });
    tasks.spawn(forever);
    tasks.spawn(fail_after, 2s, "task");
    co_await fail_after(body_fails_after, "body");
  };
  EXPECT_EQ(message_thrown_by([&] { test_loop().run(with_scope(body, 1s)); }), "body");
  EXPECT_EQ(message_thrown_by([&] { test_loop().run(with_scope(body, 3s)); }), "report");
}

struct adder {
  task<> add(int amount) {
    total += amount;
    co_return;
  }
  task<> body(scope& tasks, int amount) {
    tasks.spawn(&adder::add, this, amount);
    co_return;
  }
  task<> add_in_scope(int amount) { co_await with_scope(&adder::body, this, amount); }

  int total = 0;
};

TEST(WithScope, TakesAMemberFunction) {
  adder sum;
  test_loop().run(sum.add_in_scope(3));
  test_loop().run(with_scope(&adder::body, std::ref(sum), 4));
  EXPECT_EQ(sum.total, 7);
}

TEST(WithCleanup, AnErrorOfTheCleanUpReplacesOnlyASuccess) {
  test_loop loop;
  int calls = 0;
  EXPECT_EQ(loop.run(with_cleanup(give_number(1), give({}, calls))).value(), 1);
  EXPECT_EQ(loop.run(with_cleanup(give_number(1), give(errc::full, calls))).error(), errc::full);
  EXPECT_EQ(loop.run(with_cleanup(give_number(errc::busy), give(errc::full, calls))).error(),
            errc::busy);
  loop.run(with_cleanup(yields(1), give(errc::full, calls)));
  EXPECT_EQ(loop.run(with_timeout(1s, with_cleanup(forever(), give(errc::full, calls)))).error(),
            errc::timed_out);
  EXPECT_EQ(calls, 5);
}

}  // namespace
}  // namespace evloom
