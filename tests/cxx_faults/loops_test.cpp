// Loops that are misused, nested in C callbacks, destroyed with failures, or asked what they do.
#include <sched.h>

#include "kit.hpp"

namespace evloom {
namespace {

std::string standard_error_during(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  action();
  return ::testing::internal::GetCapturedStderr();
}

task<> fail_on_leaving(bool with_text) {
  const auto failing = [with_text]() -> task<> {
    if (with_text) throw std::runtime_error("planned");
    throw 1;
    co_return;
  };
  co_await with_cleanup(forever(), failing());
}

FAULT(Loop, PrintsAFailureThatComesWhileItIsDestroyed) {
  for (const bool with_text : {true, false}) {
    const std::string printed = standard_error_during([&] {
      loop own;
      own.spawn(fail_on_leaving, with_text);
      settle(own);
    });
    EXPECT_TRUE(contains(printed, with_text ? "destroyed: planned" : "destroyed: unknown"));
  }
}

FAULT(Loop, ReadsItsEngineAsPeopleWriteIt) {
  const engine ring = loop({.engine = engine::io_uring}).engine();
  const engine usual = (unsetenv("EVLOOM_ENGINE"), loop().engine());
  const std::tuple<const char*, engine, bool> settings[] = {
      {" Readiness\t", engine::readiness, false},
      {"IO_URING", ring, false},
      {"io-uring", ring, false},
      {"iouring ", ring, false},
      {"Automatic", usual, false},
      {" ", usual, false},
      {"readines", usual, true}};
  for (const auto& [text, expected, complains] : settings) {
    setenv("EVLOOM_ENGINE", text, 1);
    engine chosen = engine::automatic;
    const std::string printed = standard_error_during([&] { chosen = loop().engine(); });
    EXPECT_EQ(chosen, expected) << text;
    EXPECT_EQ(!printed.empty(), complains) << text;
  }
}

FAULT(Loop, IsEmbeddedOnlyBeforeItHasARing) {
  loop outer;
  loop fresh;
  loop used;
  const bool has_ring = used.engine() == engine::io_uring;
  const embed_watcher first(outer, fresh);
  EXPECT_EQ(fresh.engine(), engine::readiness);
  const std::string thrown = message_thrown_by([&] { const embed_watcher second(outer, used); });
  EXPECT_EQ(contains(thrown, "cannot be embedded"), has_ring);
}

FAULT(Loop, DeliversAFailureFromInsideANestedEvRun) {
  loop own;
  bool nested_run_returned = false;
  timer_watcher nesting(own, 0s, [&] {
    own.spawn(fail_after, 1ms, "planned");
    ev_run(own.native(), 0);
    nested_run_returned = true;
  });
  const timer_watcher keeps_it_alive(own, 1h, [] {});
  EXPECT_EQ(message_thrown_by([&] { own.run(); }), "planned");
  EXPECT_TRUE(nested_run_returned);
}

FAULT(Loop, ThatIsAdoptedThrowsThroughEvRunAndGoesOn) {
  const test::test_loop native;
  loop own(native);
  own.spawn(fail_after, 1ms, "planned");
  EXPECT_EQ(message_thrown_by([&] { ev_run(native, 0); }), "planned");
  own.run(sleep_for(1ms));
}

FAULT(Loop, CurrentIsTheRunningOneAndElseTheNewest) {
  loop older;
  const loop newer;
  const loop* seen = nullptr;
  older.spawn([&]() -> task<> {
    seen = &loop::current();
    co_return;
  });
  older.run();
  EXPECT_EQ(seen, &older);
  EXPECT_EQ(&loop::current(), &newer);
}

FAULT(Loop, RefusesADescriptorThatAnotherLoopIsUsing) {
  loop first;
  loop second;
  pipe_ends link = make_link(first, link_kind::unix_socket);
  std::string got;
  first.spawn(read_into, std::ref(link.reader), std::ref(got), 1);
  settle(first);
  EXPECT_EQ(second.run(link.reader.write_all("x")).error(), errc::busy);
  second.run(write_text(link.writer, "x"));
  first.run();
  EXPECT_EQ(got, "x");
}

FAULT(Loop, DumpsEveryKindOfWait) {
  const test::scratch_folder folder;
  std::array<char, 1> byte{};
  loop own;
  pipe_ends link = make_link(own, link_kind::unix_socket);
  fill_socket(link.writer.native());
  listener door = listen_locally(own);
  datagram_socket socket = bind_locally(own);
  channel<int> line(0);
  std::atomic<bool> released = false;
  std::string dump;
  const auto look = [&](scope& tasks) -> task<> {
    const scope::handle stuck = tasks.spawn_with_handle(forever);
    tasks.spawn([stuck] { return stuck.join(); });
    tasks.spawn(yields, 1000);
    co_await yields(2);
    dump = own.dump_tasks();
    released = true;
    released.notify_one();
    tasks.cancel();
  };
  own.run(any_of(link.writer.write_all("x"), link.writer.until_readable(), door.accept(),
                 socket.receive(byte), line.send(1), in_thread([&] { released.wait(false); }),
                 on_threads(1, [](std::size_t) { return forever(); }), wait_signal(SIGUSR1),
                 wait_file_change(folder / "none"), wait_writable(link.writer.native()),
                 with_scope(look)));
  for (const char* wait : {"write to descriptor", "readable descriptor", "accept on descriptor",
                           "channel.send", "in_thread", "on_threads 1", "signal 10", "/none",
                           "writable descriptor", "handle.join", "yield", "running after"}) {
    EXPECT_TRUE(contains(dump, wait));
  }
}

FAULT(Threads, CoreCountFollowsTheAffinityAndTheClockNeedsNoLoop) {
  cpu_set_t allowed;
  need(sched_getaffinity(0, sizeof allowed, &allowed));
  EXPECT_EQ(core_count(), static_cast<std::size_t>(CPU_COUNT(&allowed)));
  CPU_ZERO(&allowed);
  CPU_SET(sched_getcpu(), &allowed);
  need(sched_setaffinity(0, sizeof allowed, &allowed));
  EXPECT_EQ(core_count(), 1U);
  const auto before = std::chrono::steady_clock::now().time_since_epoch();
  const auto now = loop_clock::now().time_since_epoch();
  EXPECT_TRUE(before <= now && now <= std::chrono::steady_clock::now().time_since_epoch());
}

FAULT(Watchers, ThatOutliveTheirLoopDoNothing) {
  auto own = std::make_unique<loop>();
  timer_watcher timer(*own, 1h, [] { ADD_FAILURE(); });
  io_watcher output(*own, STDOUT_FILENO, writable, [] { ADD_FAILURE(); });
  own.reset();
  timer.restart(0s);
  timer.set_priority(1);
  output.set_events(readable);
  output.start();
  EXPECT_FALSE(timer.active() || output.active());
  EXPECT_EQ(timer.remaining(), 0s);
}

FAULT(Slow, TestLoopEndsABusyTaskForAPeriodic) {
  test_loop own;
  const periodic_watcher alarm(own, std::chrono::system_clock::now() + 5s, [&] { own.stop(); });
  EXPECT_THROW(own.run(yields(UINT_MAX)), std::system_error);
  EXPECT_NEAR(duration(own.now().time_since_epoch()).count(), 5.5, 1.5);
}

}  // namespace
}  // namespace evloom
