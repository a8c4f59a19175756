// Tasks give right results at the edges of the language and of time.
#include <charconv>
#include <cmath>
#include <set>

#include "kit.hpp"

namespace evloom {
namespace {

task<> take_permit(semaphore& permits, bool& taken) {
  const auto permit = co_await permits.acquire();
  taken = true;
}

task<> hold_permit(semaphore& permits) {
  const auto permit = co_await permits.acquire();
  co_await forever();
}

task<> take_permit_on_leaving(semaphore& permits, bool& taken) {
  co_await with_cleanup(forever(), take_permit(permits, taken));
}

enum class ending { from_outside, by_itself, by_a_failure };

task<> hold_in_a_body(scope& tasks, semaphore& permits, bool& taken, ending how) {
  tasks.spawn(take_permit_on_leaving, std::ref(permits), std::ref(taken));
  const auto permit = co_await permits.acquire();
  co_await sleep_for(1ms);
  if (how == ending::by_itself) tasks.cancel();
  if (how == ending::by_a_failure) tasks.spawn(fail_after, 1ms, "planned");
  co_await forever();
}

FAULT(Cancelled, ABodyReleasesItsLocalsForItsTasksCleanup) {
  for (const ending how : {ending::from_outside, ending::by_itself, ending::by_a_failure}) {
    semaphore permits(1);
    bool taken = false;
    const std::string thrown = message_thrown_by([&] {
      (void)test_loop().run(
          with_timeout(1s, with_scope(hold_in_a_body, std::ref(permits), std::ref(taken), how)));
    });
    EXPECT_EQ(thrown, how == ending::by_a_failure ? "planned" : "nothing was thrown");
    EXPECT_TRUE(taken);
  }
}

FAULT(Cancelled, ATaskReleasesItsLocalsForItsSiblingsAndItsOwnCleanup) {
  semaphore permits(1);
  std::array<bool, 3> taken{};
  test_loop own;
  own.run(any_of(all_of(hold_permit(permits), take_permit_on_leaving(permits, taken[0])),
                 sleep_for(1s)));
  own.run(any_of(hold_permit(permits), take_permit_on_leaving(permits, taken[1]), sleep_for(1s)));
  own.run(
      any_of(with_cleanup(hold_permit(permits), take_permit(permits, taken[2])), sleep_for(1s)));
  EXPECT_EQ(taken, (std::array{true, true, true}));
}

task<> use_handles(scope& tasks) {
  co_await tasks.join();
  const scope::handle stuck = tasks.spawn_with_handle(forever);
  const scope::handle brief = tasks.spawn_with_handle([] { return sleep_for(1s); });
  const scope::handle unstarted = tasks.spawn_with_handle(fail_after, 0s, "it started");
  unstarted.cancel();
  co_await brief.join();
  EXPECT_EQ(loop_clock::now().time_since_epoch(), 1s);
  EXPECT_FALSE(brief.running() || unstarted.running());
  EXPECT_EQ((co_await with_timeout(1s, stuck.join())).error(), errc::timed_out);
  EXPECT_TRUE(stuck.running());
  stuck.cancel();
  co_await stuck.join();
  EXPECT_EQ(tasks.size(), 0U);
  const scope::handle empty;
  for (const scope::handle* over : {&stuck, &empty}) {
    over->cancel();
    co_await over->join();
  }
}

FAULT(Scope, AHandleCancelsAndJoinsOneTask) { test_loop().run(with_scope(use_handles)); }

task<> supervise(scope& tasks, std::string& reports) {
  tasks.on_failure([&reports](const std::exception_ptr& failure) {
    const std::string text = message_thrown_by([&] { std::rethrow_exception(failure); });
    if (text == "fatal") throw std::runtime_error("from the report");
    reports += text;
  });
  tasks.spawn(fail_after, 1s, "one ");
  tasks.spawn(fail_after, 2s, "two");
  tasks.spawn(fail_after, 4s, "fatal");
  co_await fail_after(reports.empty() ? 3s : 5s, "from the body");
}

FAULT(Scope, ReportsItsTasksFailuresAndEndsOnlyForItsOwn) {
  std::string reports;
  const auto play = [&] { test_loop().run(with_scope(supervise, std::ref(reports))); };
  EXPECT_EQ(message_thrown_by(play), "from the body");
  EXPECT_EQ(reports, "one two");
  EXPECT_EQ(message_thrown_by(play), "from the report");
  EXPECT_EQ(reports, "one twoone two");
}

task<> throw_a_number() {
  co_await yield();
  throw 1;
}

FAULT(Failures, OfAnyTypeAndNumberAreAllKept) {
  const auto one = [] { return shield(throw_a_number()); };
  try {
    run(all_of(all_of(one(), one()), all_of(one(), one()), one()));
    ADD_FAILURE();
  } catch (const failure_group& group) {
    EXPECT_EQ(group.failures().size(), 5U);
    EXPECT_TRUE(contains(group.what(), "5 failures: unknown exception; "));
    EXPECT_TRUE(contains(group.what(), "; and more"));
  }
}

FAULT(Semaphore, TryingTakesOnlyAFreePermit) {
  semaphore permits(1);
  std::optional<semaphore::permit> held = permits.try_acquire();
  EXPECT_TRUE(held);
  EXPECT_FALSE(permits.try_acquire());
  held.reset();
  EXPECT_EQ(permits.available(), 1U);
}

FAULT(Result, EachErrorHasAMessageOfItsOwn) {
  std::set<std::string> messages;
  int code = 1;
  for (; error_category().message(code) != "unknown error"; ++code) {
    EXPECT_TRUE(messages.insert(error_category().message(code)).second) << code;
    EXPECT_EQ(std::error_code(code, error_category()) == std::errc::timed_out,
              errc(code) == errc::timed_out);
  }
  EXPECT_GT(code, static_cast<int>(errc::no_value));
  EXPECT_STREQ(error_category().name(), "evloom");
}

template <std::size_t Alignment>
struct alignas(Alignment) aligned {
  // Through volatile, or the compiler would take the answer from the type.
  bool is_in_place() const {
    const volatile auto at = reinterpret_cast<std::uintptr_t>(this);
    return at % Alignment == 0;
  }
  char byte = 0;
};

template <class Value>
task<> check_places(const Value& stored, Value copied, int& misplaced) {
  const Value local;
  co_await yield();
  misplaced += !stored.is_in_place() + !copied.is_in_place() + !local.is_in_place();
}

template <class Value>
int count_misplaced() {
  int misplaced = 0;
  const Value value;
  std::vector<std::string> spacers;
  loop own;
  for (std::size_t round = 0; round < 100; ++round) {
    spacers.emplace_back(round * 8, 'x');
    own.spawn(check_places<Value>, value, value, std::ref(misplaced));
    own.spawn([value, &misplaced] { return check_places(value, value, misplaced); });
    if (round % 10 == 0) own.run();
  }
  own.run();
  return misplaced;
}

FAULT(Alignment, OfArgumentsCapturesAndLocalsIsKept) {
  EXPECT_EQ(count_misplaced<aligned<32>>(), 0);
  EXPECT_EQ(count_misplaced<aligned<64>>(), 0);
#ifndef __clang__
  EXPECT_EQ(count_misplaced<aligned<1024>>(), 0);
#endif
}

result<void> parse_number(std::string_view text, int& number) {
  return std::from_chars(text.data(), text.data() + text.size(), number).ec;
}

FAULT(Result, MadeFromNoErrorNeverReadsAsAFailureCalledSuccess) {
  int number = 0;
  EXPECT_TRUE(parse_number("42", number));
  EXPECT_EQ(parse_number("x", number).error(), std::errc::invalid_argument);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): that is the case under test.
  EXPECT_TRUE(result<void>(errc{}));
  EXPECT_TRUE(result<void>(std::error_code(0, std::generic_category())));
  for (const result<int>& empty : {result<int>(std::errc{}), result<int>(std::error_code())}) {
    EXPECT_FALSE(empty);
    EXPECT_TRUE(empty.error());
  }
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wreturn-type"
template <class T>
task<T> fall_off(bool returns) {
  co_await yield();
  if (returns) co_return T(std::string());
}
#pragma GCC diagnostic pop

FAULT(Task, WithoutCoReturnThrows) {
#if defined(EVLOOM_TEST_UNDER_UBSAN) && defined(__clang__)
  skip("UBSan ends the program first");
#endif
  EXPECT_THROW((void)run(fall_off<result<std::string>>(false)), std::logic_error);
  EXPECT_THROW(run(fall_off<std::string>(false)), std::logic_error);
  EXPECT_THROW((void)run(with_timeout(1h, fall_off<std::string>(false))), std::logic_error);
  EXPECT_THROW(run(all_of(fall_off<std::string>(false), yield())), std::logic_error);
  EXPECT_THROW(run(any_of(fall_off<std::string>(false), forever())), std::logic_error);
}

task<> yield_for_ever() {
  for (;;) co_await yield();
}

task<> talk_to_itself() {
  channel<int> line(1);
  for (;;) {
    (co_await line.send(1)).value();
    (co_await line.receive()).value();
    co_await yield();
  }
}

FAULT(TestLoop, EndsATaskThatIsAlwaysBusy) {
  EXPECT_EQ(run(with_timeout(5ms, yield_for_ever())).error(), errc::timed_out);
  EXPECT_EQ(test_loop().run(with_timeout(50ms, yield_for_ever())).error(), errc::timed_out);
}

FAULT(Slow, TestLoopEndsABusyTaskAfterAnHour) {
  test_loop own;
  EXPECT_EQ(own.run(with_timeout(1h, talk_to_itself())).error(), errc::timed_out);
  EXPECT_NEAR(duration(own.now().time_since_epoch()).count(), 3600, 1e-3);
}

FAULT(TestLoop, DoesNotChargeForABoundedNumberOfYields) {
  test_loop own;
  EXPECT_TRUE(own.run(with_timeout(1us, yields(5000))));
  EXPECT_EQ(own.now().time_since_epoch(), 0s);
}

FAULT(TestLoop, NeverReachesAnInfiniteLimitAndKeepsItsClock) {
  for (const duration limit :
       {duration::max(), duration(INFINITY), duration(std::chrono::hours::max()),
        duration(std::chrono::nanoseconds::max())}) {
    SCOPED_TRACE(limit.count());
    test_loop own;
    own.run(sleep_for(1s));
    EXPECT_THROW((void)own.run(with_timeout(limit, forever())), deadlock);
    EXPECT_THROW(own.run(sleep_for(limit)), deadlock);
    EXPECT_THROW(own.run(sleep_until(loop_clock::time_point::max())), deadlock);
    timer_watcher never(own, limit, [] { ADD_FAILURE(); });
    EXPECT_THROW(own.run(forever()), deadlock);
    EXPECT_TRUE(own.run(with_timeout(limit, sleep_for(1h))));
    EXPECT_EQ(own.now().time_since_epoch(), 1h + 1s);
  }
}

}  // namespace
}  // namespace evloom
