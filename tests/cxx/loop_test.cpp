// The loop, its watchers, adoption, virtual time and the task dump.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cmath>

#include "helpers.hpp"

namespace evloom {
namespace {

TEST(Watchers, IoReportsItsEventsAndChangesThem) {
  loop loop;
  const test::channel ends = test::make_socket_pair();
  std::vector<int> seen;
  io_watcher watcher(loop, ends.reader, readable | writable, [&](io_events events) {
    seen.push_back(events);
    if (seen.size() == 2) return watcher.stop();
    ends.put();
    watcher.set_events(readable);
  });
  loop.run();
  EXPECT_EQ(seen, (std::vector<int>{writable, readable}));
}

TEST(Watchers, AnErrorLeavesThroughRun) {
  loop loop;
  const signal_watcher impossible(loop, 100'000, [] { ADD_FAILURE(); });
  EXPECT_THROW(loop.run(), std::system_error);
  EXPECT_FALSE(impossible.active());
  const timer_watcher thrower(loop, 0s, [] { throw std::range_error("x"); });
  EXPECT_THROW(loop.run(), std::range_error);
  EXPECT_EQ(ev_depth(loop.native()), 0U);
}

TEST(Watchers, ATimerCountsFromTheRealTime) {
  loop loop;
  std::this_thread::sleep_for(20ms);
  const auto start = std::chrono::steady_clock::now();
  const timer_watcher timer(loop, 15ms, [] {});
  loop.run();
  EXPECT_GE(std::chrono::steady_clock::now() - start, 15ms);
}

TEST(Watchers, TimersRepeatRestartAndKeepTheirCallbacksState) {
  test_loop loop;
  std::vector<long> seconds;
  timer_watcher timer(loop, 1s, 2s, [&, calls = 0]() mutable {
    seconds.push_back(
        std::chrono::round<std::chrono::seconds>(loop.now().time_since_epoch()).count());
    if (++calls == 3) timer.restart(1h);
  });
  EXPECT_EQ(timer.remaining(), 1s);
  loop.run();
  EXPECT_EQ(seconds, (std::vector<long>{1, 3, 5, 3605}));
  EXPECT_EQ(timer.remaining(), 0s);
}

TEST(Watchers, APeriodicFollowsTheWallClock) {
  test_loop loop;
  int calls = 0;
  periodic_watcher hourly(loop, wall_time(), 1h, [&] {
    EXPECT_NEAR(std::remainder(ev_now(loop.native()), 3600), 0, 0.01);
    if (++calls == 3) hourly.stop();
  });
  EXPECT_EQ(std::fmod(hourly.next().time_since_epoch().count(), 3600), 0);
  loop.run();
  EXPECT_EQ(calls, 3);
}

TEST(Watchers, ACallbackThatDestroysItsWatcherKeepsItsCaptures) {
  loop loop;
  int live = 0;
  std::unique_ptr<idle_watcher> watcher;
  std::string seen;
  watcher =
      std::make_unique<idle_watcher>(loop, [&, text = std::string(40, 'x'), held = counted(live)] {
        watcher.reset();
        EXPECT_EQ(live, 1);
        seen = text;
      });
  loop.run();
  EXPECT_EQ(seen, std::string(40, 'x'));
  EXPECT_EQ(live, 0);
}

TEST(Watchers, HooksRunInTheirPlacesAndByPriority) {
  strings log;
  std::optional<loop> loop(std::in_place);
  const cleanup_watcher cleanup(*loop, [&] { log.emplace_back("cleanup"); });
  const fork_watcher forked(*loop, [&] { log.emplace_back("fork"); });
  const prepare_watcher prepare(*loop, [&] { log.emplace_back("prepare"); });
  check_watcher urgent(*loop, [&] { log.emplace_back("urgent"); });
  check_watcher check(*loop, [&] {
    log.emplace_back("check");
    loop->stop();
  });
  const idle_watcher idle(*loop, [] {});
  urgent.set_priority(1);
  ev_loop_fork(loop->native());
  loop->run();
  loop.reset();
  EXPECT_EQ(log, (strings{"fork", "prepare", "urgent", "check", "cleanup"}));
  check.start();
  EXPECT_FALSE(check.active());
}

TEST(Watchers, SignalChildStatAndAsyncArrive) {
  const test::scratch_folder folder;
  const pid_t pid = test::spawn([] { _exit(7); });
  loop loop;
  int arrived = 0;
  const auto done = [&](auto& watcher) {
    ++arrived;
    watcher.stop();
  };
  signal_watcher signal(loop, SIGUSR1, [&] { done(signal); });
  child_watcher child(loop, pid, [&](child_change change) {
    EXPECT_EQ(change.pid, pid);
    EXPECT_EQ(WEXITSTATUS(change.status), 7);
    done(child);
  });
  stat_watcher path(loop, folder / "new", [&](const file_change& change) {
    EXPECT_EQ(change.before.st_nlink, 0U);
    EXPECT_EQ(change.after.st_nlink, 1U);
    done(path);
  });
  async_watcher async(loop, [&] { done(async); });
  std::thread sender([&] { async.send(); });
  raise(SIGUSR1);
  test::append_to_file(folder / "new", "x");
  loop.run();
  sender.join();
  EXPECT_EQ(arrived, 4);
}

TEST(Watchers, AnEmbeddedLoopRunsInsideTheOuterOne) {
  loop outer;
  loop inner;
  const test::channel ends = test::make_pipe();
  bool called = false;
  const io_watcher input(inner, ends.reader, readable, [&] { called = true; });
  const embed_watcher embed(outer, inner, [&] { outer.stop(); });
  ends.put();
  outer.run();
  EXPECT_TRUE(called);
  EXPECT_EQ(inner.engine(), engine::readiness);
}

TEST(Wait, ForDescriptorsSignalsAndPaths) {
  run_real([]() -> task<> {
    const test::scratch_folder folder;
    const test::channel ends = test::make_pipe();
    const auto cause = [&]() -> task<> {
      co_await sleep_for(1ms);
      ends.put();
      raise(SIGUSR2);
      test::append_to_file(folder / "f", "x");
    };
    const auto [input, output, changed, signalled, caused] =
        co_await all_of(wait_readable(ends.reader), wait_writable(ends.writer),
                        wait_file_change(folder / "f"), wait_signal(SIGUSR2), cause());
    EXPECT_TRUE(input && output && changed);
    const auto negative = co_await wait_readable(-1);
    EXPECT_EQ(negative.error(), std::errc::bad_file_descriptor);
    EXPECT_THROW(co_await wait_signal(SIGKILL), std::system_error);
  });
}

TEST(Loop, AdoptedLoopRunsCWatchersAndTasksUnderEvRun) {
  const test::test_loop native;
  loop adopted(native);
  event go;
  ev_timer timer;
  ev_timer_init(
      &timer,
      [](struct ev_loop*, ev_timer* fired, int) { static_cast<event*>(fired->data)->set(); }, 0.001,
      0.);
  timer.data = &go;
  ev_timer_start(native, &timer);
  int answer = 0;
  adopted.spawn([&]() -> task<> {
    co_await go.wait();
    answer = co_await in_thread([] { return 42; });
  });
  EXPECT_EQ(ev_run(native, 0), 0);
  EXPECT_EQ(answer, 42);
  adopted.spawn(fail_after, 0s, "boom");
  EXPECT_EQ(message_thrown_by([&] { ev_run(native, 0); }), "boom");
}

TEST(Loop, StopAndDestructionCancelWithCleanup) {
  int cleaned = 0;
  const auto clean = [&]() -> task<> {
    co_await sleep_for(1ms);
    ++cleaned;
  };
  const auto guarded = [&] { return with_cleanup(sleep_for(1h), clean()); };
  {
    loop loop;
    loop.spawn(guarded);
    const timer_watcher stopper(loop, 1ms, [&] { loop.stop(); });
    EXPECT_TRUE(contains(message_thrown_by([&] { loop.run(guarded()); }), "stopped"));
    EXPECT_EQ(cleaned, 1);
  }
  EXPECT_EQ(cleaned, 2);
}

TEST(Loop, ASpawnedFailureLeavesThroughRunAndTheLoopGoesOn) {
  test_loop loop;
  loop.spawn(fail_after, 1s, "boom");
  loop.spawn(forever);
  EXPECT_EQ(message_thrown_by([&] { loop.run(sleep_for(1h)); }), "boom");
  bool ran = false;
  loop.spawn([&]() -> task<> {
    ran = true;
    co_return;
  });
  loop.run();
  EXPECT_TRUE(ran);
}

TEST(Loop, HearsFromItsPoolWhenNoDescriptorIsLeft) {
#ifdef EVLOOM_TEST_UNDER_UBSAN
  GTEST_SKIP() << "UBSan needs a pipe of its own to check a virtual call";
#endif

  EXPECT_TRUE(test::run_in_child([] {
    loop loop;
    const rlimit none{3, 3};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
    EXPECT_EQ(loop.run(file::open("/dev/null")).error(), std::errc::too_many_files_open);
    EXPECT_THROW(evloom::loop{}, std::system_error);
  }));
}

TEST(Loop, RefusesMisuse) {
  EXPECT_THROW(loop::current(), std::logic_error);
  EXPECT_THROW(loop{static_cast<struct ev_loop*>(nullptr)}, std::invalid_argument);
  EXPECT_THROW(loop({.pool_threads = 0}), std::invalid_argument);
  loop loop;
  const timer_watcher nested(loop, 0s, [&] { loop.run(); });
  EXPECT_THROW(loop.run(), std::logic_error);
}

bool ring_is_available() {
#ifdef EVLOOM_HAS_URING
  io_uring_params parameters{};
  parameters.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
  const test::descriptor ring(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters)));
  return ring >= 0;
#else
  return false;
#endif
}

task<> exchange_a_byte() {
  auto [near, far] = make_connection_pair().value();
  std::array<char, 1> buffer{};
  const auto [read, written] = co_await all_of(near.read_some(buffer), far.write_all("x"));
  EXPECT_TRUE(read && written && buffer[0] == 'x');
}

TEST(Engine, FollowsTheEnvironment) {
  const char* const wanted = getenv("EVLOOM_ENGINE");
  if (wanted == nullptr) GTEST_SKIP() << "EVLOOM_ENGINE is not set";
  const bool ring = std::string_view(wanted) == "io_uring";
  if (ring && !ring_is_available()) GTEST_SKIP() << "no ring here: these tests use readiness";
  EXPECT_EQ(loop().engine(), ring ? engine::io_uring : engine::readiness);
}

TEST(Engine, ARefusedRingFallsBack) {
  EXPECT_EQ(
      loop({.engine = engine::io_uring, .flags = unsigned{EVBACKEND_POLL} | EVFLAG_NOENV}).engine(),
      engine::readiness);
  EXPECT_TRUE(test::run_in_child([] {
    std::array<sock_filter, 4> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{rules.size(), rules.data()};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    loop loop({.engine = engine::io_uring});
    loop.run(exchange_a_byte());
    EXPECT_EQ(loop.engine(), engine::readiness);
  }));
}

TEST(Engine, AForkedChildLeavesItsParentsRingAlone) {
  loop loop;
  loop.run(exchange_a_byte());
  EXPECT_TRUE(test::run_in_child([&] {
    ev_loop_fork(loop.native());
    loop.run(exchange_a_byte());
    EXPECT_EQ(loop.engine(), engine::readiness);
  }));
  loop.run(exchange_a_byte());
}

TEST(Engine, AForkedChildCanDestroyALoopWhoseReadIsStillWaiting) {
  auto ends = make_connection_pair().value();
  std::array<char, 1> buffer{};
  std::optional<loop> loop(std::in_place);
  loop->spawn([&]() -> task<> { (void)co_await ends.first.read_some(buffer); });
  loop->run(yields(2));
  EXPECT_TRUE(test::run_in_child([&] { loop.reset(); }));
  ASSERT_EQ(write(ends.second.native(), "x", 1), 1);
  loop->run();
  EXPECT_EQ(buffer[0], 'x');
}

TEST(Engine, WatchersStillFireAfterTheBackendIsRebuiltUnderAWaitingRead) {
  run_real([]() -> task<> {
    auto [near, far] = make_connection_pair().value();
    const test::channel ends = test::make_pipe();
    const auto rebuild = [&]() -> task<> {
      co_await sleep_for(1ms);
      ev_loop_fork(loop::current().native());
      co_await sleep_for(1ms);
      co_await in_thread([&] {
        std::this_thread::sleep_for(2ms);
        ends.put();
      });
    };
    std::array<char, 1> buffer{};
    const auto start = loop_clock::now();
    co_await any_of(near.read_some(buffer), all_of(wait_readable(ends.reader), rebuild()));
    EXPECT_LT(loop_clock::now() - start, 30s);
  });
}

TEST(TestLoop, RunsDaysExactlyAndWaitsForThreads) {
  test_loop loop;
  const auto days = []() -> task<> {
    for (int hour = 0; hour < 240; ++hour) co_await sleep_for(1h);
    const auto slow = [] { std::this_thread::sleep_for(10ms); };
    const auto start = loop_clock::now();
    (co_await with_timeout(1ms, in_thread(slow))).value();
    EXPECT_EQ(loop_clock::now(), start);
  };
  loop.run(days());
  EXPECT_EQ(loop.now().time_since_epoch(), 240h);
}

task<> wait_for_message(channel<int>& queue) { (void)co_await queue.receive(); }

TEST(Deadlock, IsThrownWithTheDumpAndUnwindsThroughShields) {
  channel<int> queue(1);
  const std::string on_virtual_time =
      message_thrown_by([&] { test_loop().run(shield(wait_for_message(queue))); });
  EXPECT_TRUE(contains(on_virtual_time, "deadlock"));
  EXPECT_TRUE(contains(on_virtual_time, "\nshield\n  task wait_for_message at loop_test.cpp:"));
  EXPECT_TRUE(contains(on_virtual_time, "\n    channel.receive\n"));
  EXPECT_THROW(run(forever()), deadlock);
  loop loop;
  loop.spawn(forever);
  EXPECT_THROW(loop.run(), deadlock);
}

TEST(Deadlock, OnASocketThatStaysSilentIsFoundOnVirtualTime) {
  auto ends = make_connection_pair().value();
  std::array<char, 1> buffer{};
  test_loop loop;
  EXPECT_FALSE(loop.run(with_timeout(1h, ends.first.read_some(buffer))));
  EXPECT_TRUE(contains(message_thrown_by([&] { (void)loop.run(ends.first.read_some(buffer)); }),
                       "read from descriptor " + std::to_string(ends.first.native())));
}

task<> sleep_under_name(std::string name, duration length) {
  co_await this_task::set_name("replaced");
  co_await this_task::set_name(name);
  co_await sleep_for(length);
}

TEST(Dump, FoldsLikeTasksAndShowsTheirNames) {
  test_loop loop;
  std::string full;
  std::string folded;
  const timer_watcher look(loop, 1s, [&] {
    full = loop.dump_tasks();
    folded = loop.dump_tasks({.fold = true});
  });
  loop.spawn(sleep_under_name, "a\n\xc2\x9b", 10s);
  for (int i = 1; i < 200; ++i) loop.spawn(sleep_under_name, std::to_string(i), 1.5s + i * 1s);
  loop.spawn([] { return sleep_for(3s); });
  loop.spawn(sleep_under_name, "ended", 1ms);
  loop.run(sleep_for(2s));
  EXPECT_EQ(std::count(full.begin(), full.end(), '\n'), 403);
  EXPECT_TRUE(contains(full, ", named \"199\"\n    sleep, 199.5 s left\n"));
  EXPECT_TRUE(contains(folded, "scope\n  200 x task sleep_under_name at loop_test.cpp:")) << folded;
  EXPECT_TRUE(folded.ends_with(
      ", named \"a??\", \"1\" and others\n    200 x sleep, 1.5..199.5 s left\n  sleep, 2 s left\n"))
      << folded;
}

TEST(Dump, ShowsWhatEachTaskWaitsFor) {
  test_loop loop;
  std::string dump;
  const timer_watcher look(loop, 1s, [&] { dump = loop.dump_tasks(); });
  loop.run(with_scope([](scope& tasks) -> task<> {
    tasks.spawn(
        []() -> task<> { co_await any_of(sleep_for(3s), wait_file_change("/nowhere/\x1b[2J")); });
    (void)co_await with_timeout(2s, tasks.join());
  }));
  EXPECT_TRUE(dump.starts_with("scope\n  task (lambda) at loop_test.cpp:")) << dump;
  EXPECT_TRUE(contains(dump, "\n    time limit, 1 s left\n      scope.join\n"));
  EXPECT_TRUE(contains(dump, "\n    any_of\n      sleep, 2 s left\n"));
  EXPECT_TRUE(contains(dump, "change of /nowhere/?[2J\n"));
  EXPECT_EQ(loop.dump_tasks(), "");
}

}  // namespace
}  // namespace evloom
