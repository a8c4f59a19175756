// Every transition of a user's own operation, and of the bridges to other libraries.
#include <coroutine>
#include <evloom/lowlevel.hpp>

#include "kit.hpp"

namespace evloom {
namespace {

enum class reply { nothing, finish, fail, confirm, exception };

class puppet;

struct script {
  reply to_start = reply::nothing;
  reply to_cancel = reply::nothing;
  bool crosses_threads = false;
  std::atomic<puppet*> started = nullptr;
  int cancels = 0;
};

std::exception_ptr planned_failure() {
  return std::make_exception_ptr(std::runtime_error("planned"));
}

class puppet final : public lowlevel::operation<int> {
 public:
  explicit puppet(script& lines) noexcept : lines_(&lines) {}

  void answer(reply how) {
    if (how == reply::finish) finish(7);
    if (how == reply::fail) fail(planned_failure());
    if (how == reply::confirm) finish_cancelled();
    if (how == reply::exception) std::rethrow_exception(planned_failure());
  }

 private:
  void start() override {
    EXPECT_EQ(&owning_loop(), &loop::current());
    if (lines_->crosses_threads) expect_other_thread();
    const reply how = lines_->to_start;
    lines_->started = this;
    answer(how);
  }
  void cancel() noexcept override {
    ++lines_->cancels;
    if (lines_->to_cancel != reply::nothing) answer(lines_->to_cancel);
  }
  std::string describe() const override { return "a puppet"; }

  script* lines_;
};

// A task that awaits one operation, and whose fate can be read.
class audience {
 public:
  explicit audience(std::function<task<int>()> make) : make_(std::move(make)) {
    own.spawn(&audience::watch, this);
    settle(own);
  }

  // Twice, though the operation must hear of it once.
  void cancel() {
    if (scope_ != nullptr) scope_->cancel();
    if (scope_ != nullptr) scope_->cancel();
  }
  std::string fate_so_far() {
    settle(own);
    return fate;
  }
  std::string final_fate() {
    own.run();
    return fate;
  }

  std::string fate = "waiting";

 private:
  task<> body(scope& tasks) {
    scope_ = &tasks;
    try {
      const int value = co_await make_();
      fate = std::to_string(value);
    } catch (const std::exception& thrown) {
      fate = thrown.what();
    }
    EXPECT_EQ(std::this_thread::get_id(), home_);
  }
  task<> watch() {
    co_await with_scope(&audience::body, this);
    scope_ = nullptr;
    if (fate == "waiting") fate = "cancelled";
  }

  std::function<task<int>()> make_;
  scope* scope_ = nullptr;
  std::thread::id home_ = std::this_thread::get_id();

 public:
  loop own;
};

task<int> await_puppet(script& lines) { co_return co_await puppet(lines); }

std::string fate_after(reply how) {
  if (how == reply::confirm) return "cancelled";
  return how == reply::finish ? "7" : "planned";
}

FAULT(Operation, MayEndInsideStart) {
  for (const bool crosses : {false, true}) {
    for (const reply how : {reply::finish, reply::fail, reply::exception}) {
      script lines{.to_start = how, .crosses_threads = crosses};
      audience house([&] { return await_puppet(lines); });
      EXPECT_EQ(house.final_fate(), fate_after(how));
      EXPECT_EQ(lines.cancels, 0);
    }
  }
}

FAULT(Operation, MayEndInsideCancel) {
  for (const bool crosses : {false, true}) {
    for (const reply how : {reply::finish, reply::fail, reply::confirm}) {
      script lines{.to_cancel = how, .crosses_threads = crosses};
      audience house([&] { return await_puppet(lines); });
      EXPECT_TRUE(contains(house.own.dump_tasks(), "a puppet"));
      house.cancel();
      EXPECT_EQ(house.fate, "waiting");
      EXPECT_EQ(house.final_fate(), fate_after(how));
      EXPECT_EQ(lines.cancels, 1);
    }
  }
}

FAULT(Operation, MayEndLongAfterStartOrCancelOnAnyThread) {
  for (int variant = 0; variant < 4; ++variant) {
    const bool crosses = (variant & 1) != 0;
    const bool cancelled = (variant & 2) != 0;
    for (const reply how : {reply::finish, reply::fail, reply::confirm}) {
      if (how == reply::confirm && !cancelled) continue;
      script lines{.crosses_threads = crosses};
      audience house([&] { return await_puppet(lines); });
      if (cancelled) house.cancel();
      EXPECT_EQ(house.fate_so_far(), "waiting");
      const auto answer = [&] { lines.started.load()->answer(how); };
      crosses ? std::thread(answer).join() : answer();
      EXPECT_EQ(house.fate, "waiting");
      EXPECT_EQ(house.final_fate(), fate_after(how));
      EXPECT_EQ(lines.cancels, cancelled ? 1 : 0);
    }
  }
}

FAULT(Operation, ThatHasFinishedKeepsItsValueAndIsNotCancelled) {
  script lines;
  audience house([&] { return await_puppet(lines); });
  lines.started.load()->answer(reply::finish);
  house.cancel();
  EXPECT_EQ(house.final_fate(), "7");
  EXPECT_EQ(lines.cancels, 0);
}

FAULT(Operation, NeverStartsInATaskThatIsBeingCancelled) {
  script first{.to_cancel = reply::finish};
  script second;
  audience house([&]() -> task<int> {
    co_await puppet(first);
    co_return co_await puppet(second);
  });
  house.cancel();
  EXPECT_EQ(house.final_fate(), "cancelled");
  EXPECT_EQ(second.started, nullptr);
}

FAULT(Operation, KeepsTheLoopAliveForAnotherThreadAndMayRaceWithCancel) {
  loop own;
  for (unsigned round = 0; round < 200; ++round) {
    script lines{.crosses_threads = true};
    std::thread other([&] {
      while (lines.started == nullptr) std::this_thread::sleep_for(10us);
      lines.started.load()->answer(reply::finish);
    });
    EXPECT_EQ(get<0>(own.run(any_of(puppet(lines), yields(round % 20)))), 7);
    other.join();
    EXPECT_LE(lines.cancels, 1);
  }
}

struct unmovable_value {
  unmovable_value() = default;
  // NOLINTNEXTLINE(bugprone-exception-escape, performance-noexcept-move-constructor)
  unmovable_value(unmovable_value&&) { throw std::runtime_error("planned"); }
};

class plain_operation final : public lowlevel::operation<unmovable_value> {
 public:
  explicit plain_operation(std::function<void()>& end) noexcept : end_(&end) {}

 private:
  void start() override {
    *end_ = [this] { finish({}); };
  }

  std::function<void()>* end_;
};

FAULT(Operation, WithoutCancelIsWaitedForAndAValueThatThrowsIsAFailure) {
  std::function<void()> end;
  audience house([&]() -> task<int> {
    co_await plain_operation(end);
    co_return 0;
  });
  house.cancel();
  EXPECT_EQ(house.fate_so_far(), "waiting");
  EXPECT_TRUE(contains(house.own.dump_tasks(), "operation"));
  end();
  EXPECT_EQ(house.final_fate(), "planned");
}

task<int> catch_twice(script& first, script& second) {
  const std::optional<int> one = co_await lowlevel::catch_cancel(puppet(first));
  const std::optional<int> two = co_await lowlevel::catch_cancel(puppet(second));
  co_return 10 * one.value_or(1) + two.value_or(1);
}

FAULT(CatchCancel, GivesWhatFinishedAndLetsTheTaskReturn) {
  for (const auto& [how, expected] :
       {std::pair(reply::confirm, "11"), std::pair(reply::finish, "71"),
        std::pair(reply::fail, "planned")}) {
    script first{.to_cancel = how};
    script second;
    audience house([&] { return catch_twice(first, second); });
    EXPECT_TRUE(contains(house.own.dump_tasks(), "a puppet"));
    house.cancel();
    EXPECT_EQ(house.final_fate(), expected);
    EXPECT_EQ(second.started, nullptr);
  }
  script prompt{.to_start = reply::finish};
  EXPECT_EQ(run(catch_twice(prompt, prompt)), 77);
}

FAULT(CatchCancel, DoesNotUndoTheCancellation) {
  bool went_on = false;
  audience house([&]() -> task<int> {
    const std::optional<nothing> slept = co_await lowlevel::catch_cancel(sleep_for(1h));
    went_on = !slept;
    co_await sleep_for(1h);
    co_return 0;
  });
  house.cancel();
  EXPECT_EQ(house.final_fate(), "cancelled");
  EXPECT_TRUE(went_on);
}

using completion = lowlevel::completion<int>;
using starter = std::function<std::function<void()>(completion)>;

task<int> await_callback(starter begin) { co_return co_await lowlevel::from_callback<int>(begin); }

// Keeps the completion, as a library would.
struct library {
  starter begin() {
    return [this](const completion& done) {
      kept = done;
      return [this] { ++stops; };
    };
  }

  std::optional<completion> kept;
  int stops = 0;
};

constexpr const char* dropped = "evloom: a completion was dropped without being called";

FAULT(FromCallback, TakesTheFirstAnswerFromAnyThread) {
  const std::tuple<std::function<void(library&)>, const char*, const char*> answers[] = {
      {[](library& other) { (*other.kept)(7), (*other.kept)(8), other.kept->drop(); }, "7", "7"},
      {[](library& other) { other.kept->fail(planned_failure()), (*other.kept)(8); }, "planned",
       "planned"},
      {[](library& other) { other.kept->drop(), other.kept->fail(planned_failure()); }, dropped,
       "cancelled"},
      {[](library& other) { other.kept.reset(); }, dropped, "cancelled"},
  };
  for (const auto& [answer, plain_fate, cancelled_fate] : answers) {
    for (int variant = 0; variant < 4; ++variant) {
      const bool cancelled = (variant & 2) != 0;
      library other;
      audience house([&] { return await_callback(other.begin()); });
      if (cancelled) house.cancel();
      EXPECT_EQ(house.fate_so_far(), "waiting");
      EXPECT_TRUE(contains(house.own.dump_tasks(), "from_callback"));
      (variant & 1) != 0 ? std::thread(answer, std::ref(other)).join() : answer(other);
      EXPECT_EQ(house.final_fate(), cancelled ? cancelled_fate : plain_fate);
      EXPECT_EQ(other.stops, cancelled ? 1 : 0);
      if (other.kept) (*other.kept)(9);
    }
  }
}

FAULT(FromCallback, MayBeAnsweredDroppedOrFailInsideItsFunction) {
  const auto fate_with = [](const std::function<void(const completion&)>& action) {
    const starter begin = [&](const completion& done) {
      action(done);
      return [] { ADD_FAILURE(); };
    };
    return audience([&] { return await_callback(begin); }).final_fate();
  };
  EXPECT_EQ(fate_with([](const completion& done) { done(7); }), "7");
  EXPECT_EQ(fate_with([](const completion&) {}), dropped);
  EXPECT_EQ(fate_with([](const completion&) { throw std::runtime_error("planned"); }), "planned");
  run(lowlevel::from_callback([](const lowlevel::completion<>& done) { done(); }));
}

FAULT(FromCallback, IsNotStoppedOnceItHasBeenAnswered) {
  library other;
  audience house([&] { return await_callback(other.begin()); });
  (*other.kept)(7);
  house.cancel();
  EXPECT_EQ(house.final_fate(), "7");
  EXPECT_EQ(other.stops, 0);
}

FAULT(FromCallback, SurvivesThreadsThatRaceToAnswerWhileItIsCancelled) {
  loop own;
  for (unsigned round = 0; round < 100; ++round) {
    std::vector<std::jthread> rivals;
    const starter begin = [&](const completion& done) {
      for (const int value : {1, 2}) rivals.emplace_back(done, value);
      return [] {};
    };
    const int value = get<0>(own.run(any_of(await_callback(begin), yields(round % 8)))).value();
    EXPECT_TRUE(value == 1 || value == 2);
  }
}

// Another library's awaiter.
struct future {
  bool await_ready() const noexcept { return ready; }
  void await_suspend(std::coroutine_handle<> waiter) noexcept { waiting = waiter; }
  int await_resume() const {
    if (broken) throw std::runtime_error("planned");
    return 7;
  }

  bool ready = false;
  bool broken = false;
  std::coroutine_handle<> waiting = nullptr;
};

struct with_member_operator {
  std::suspend_never operator co_await() const noexcept { return {}; }
};

struct with_free_operator {};
future operator co_await(with_free_operator) noexcept { return {.ready = true}; }

FAULT(FromAwaiter, GoesOnInItsOwnLoopWhereverItIsResumed) {
  for (int variant = 0; variant < 8; ++variant) {
    future promised{.broken = (variant & 1) != 0};
    const bool cancelled = (variant & 2) != 0;
    int stops = 0;
    const auto stop = [&stops] { ++stops; };
    audience house(
        [&]() -> task<int> { co_return co_await lowlevel::from_awaiter(promised, stop); });
    if (cancelled) house.cancel();
    EXPECT_EQ(house.fate_so_far(), "waiting");
    (variant & 4) != 0 ? std::thread(promised.waiting).join() : promised.waiting();
    EXPECT_EQ(house.final_fate(), promised.broken ? "planned" : "7");
    EXPECT_EQ(stops, cancelled ? 1 : 0);
  }
}

FAULT(FromAwaiter, TakesEveryFormOfAwaitable) {
  EXPECT_EQ(run(lowlevel::from_awaiter(future{.ready = true})), 7);
  EXPECT_EQ(run(lowlevel::from_awaiter(with_free_operator{})), 7);
  run(lowlevel::from_awaiter(with_member_operator{}));
}

FAULT(FromCallback, IsAskedToStopIfItsBeginningCancelsTheTask) {
  lowlevel::completion<> pending(nullptr);
  int stops = 0;
  run(with_scope([&](scope& tasks) -> task<> {
    const auto begin = [&](lowlevel::completion<> done) {
      pending = std::move(done);
      tasks.cancel();
      return [&] {
        ++stops;
        pending.drop();
      };
    };
    co_await lowlevel::from_callback(begin);
  }));
  EXPECT_EQ(stops, 1);
}

}  // namespace
}  // namespace evloom
