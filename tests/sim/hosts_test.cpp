#include <unistd.h>

#include <cmath>
#include <csignal>
#include <evloom/serving.hpp>
#include <set>
#include <thread>

#include "sim/kit.hpp"

namespace evloom {
namespace {

TEST(Hosts, TimeIsExactAndAYearPassesAtOnce) {
  run_alone([]() -> task<> {
    for (int round = 0; round < 10; ++round) co_await sleep_for(100ms);
    EXPECT_EQ(elapsed(), 1s);
    co_await sleep_for(23h);
    EXPECT_EQ(elapsed(), 23h + 1s);
    EXPECT_TRUE(loop::current().is_simulated());
  });
  sim::simulation world;
  world.add_host("idle", echo_server);
  world.run_for(24h * 365);
  EXPECT_EQ(world.now().time_since_epoch(), 24h * 365);
}

TEST(Hosts, EachHasAWallClockOfItsOwn) {
  sim::simulation world;
  const auto start = sim::options().wall_start;
  const auto body = [&]() -> task<> {
    const loop& own = loop::current();
    EXPECT_EQ(own.wall_now(), start - 5s);
    co_await sleep_for(1000s);
    EXPECT_EQ(own.wall_now(), start + 996s);
    sim::this_host().step_clock(-1h);
    EXPECT_EQ(own.wall_now(), start + 996s - 1h);
    EXPECT_NEAR(ev_now(own.native()), duration(own.wall_now().time_since_epoch()).count(), 1e-4);
    EXPECT_EQ(elapsed(), 1000s);
  };
  world.add_client("skewed", body, {.clock_skew = -5s, .clock_drift = 0.001});
  world.add_client("true", [&]() -> task<> {
    co_await sleep_for(2000s);
    EXPECT_EQ(loop::current().wall_now(), start + 2000s);
  });
  world.run();
}

TEST(Hosts, TimerAndPeriodicWatchersFollowTheHostsClocks) {
  run_alone([]() -> task<> {
    std::vector<loop_clock::duration> ticks;
    double rang_at = 0;
    loop& own = loop::current();
    const timer_watcher ticker(own, 1s, 2s, [&] { ticks.push_back(elapsed()); });
    const periodic_watcher bell(own, own.wall_now() + 1h,
                                [&] { rang_at = duration(elapsed()).count(); });
    co_await sleep_for(4s);
    sim::this_host().step_clock(1h - 5s);
    co_await sleep_for(2s);
    EXPECT_EQ(ticks, (std::vector<loop_clock::duration>{1s, 3s, 5s}));
    EXPECT_NEAR(rang_at, 5, 1e-5);
  });
}

std::string order_of_tasks(const sim::options& settings) {
  std::string order;
  const auto mark = [&](char letter) -> task<> {
    order += letter;
    co_return;
  };
  const auto in_a_thread = [&](char letter) { order += letter; };
  run_alone(
      [&]() -> task<> {
        co_await with_scope([&](scope& tasks) -> task<> {
          for (const char letter : {'a', 'b', 'c'}) tasks.spawn(mark, letter);
          co_return;
        });
        co_await all_of(in_thread(in_a_thread, 'x'), in_thread(in_a_thread, 'y'));
      },
      settings);
  return order;
}

TEST(Hosts, TheSeedDecidesTheOrderOfTasksAndThreads) {
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed != 150; ++seed) {
    orders.insert(order_of_tasks({.seed = seed}));
    EXPECT_EQ(order_of_tasks({.seed = seed}), order_of_tasks({.seed = seed}));
    EXPECT_TRUE(order_of_tasks({.seed = seed, .shuffle_tasks = false}).starts_with("abc"));
  }
  EXPECT_EQ(orders.size(), 12U);
}

TEST(Hosts, ATaskThatNeverWaitsDoesNotStopTheClock) {
  run_alone([]() -> task<> {
    const result<void> spun = co_await with_timeout(1h, yields(UINT_MAX));
    EXPECT_EQ(spun.error(), errc::timed_out);
  });
}

TEST(Hosts, WhatCameDuringAPauseWinsOverItsTimeout) {
  sim::simulation world(steady);
  std::string got;
  const sim::host server = world.add_host("server", [&]() -> task<> {
    listener door = (co_await listen(":7")).value();
    connection peer = (co_await door.accept()).value();
    got = (co_await with_timeout(5s, read_once(peer))).value_or("timed out");
    EXPECT_EQ(elapsed(), 1min);
  });
  world.add_client("client", [&]() -> task<> {
    connection peer = (co_await connect("server:7")).value();
    co_await sleep_for(1s);
    server.pause();
    (co_await peer.write_all("early")).value();
    co_await sleep_until(deadline(1min));
    EXPECT_EQ(got, "");
    server.resume();
    co_await sleep_for(1s);
  });
  world.run();
  EXPECT_EQ(got, "early");
}

task<> say_goodbye(connection& peer) {
  (void)co_await peer.write_all("goodbye");
  (void)co_await file_system::replace("farewell", "goodbye");
}

TEST(Hosts, ACrashRunsNoCleanUpThatOthersCanSee) {
  int live = 0;
  sim::simulation world(steady);
  const sim::host server = world.add_host("server", [&]() -> task<> {
    const counted frame(live);
    listener door = (co_await listen(":7")).value();
    connection peer = (co_await door.accept()).value();
    co_await with_cleanup(forever(), say_goodbye(peer));
  });
  world.add_client("client", [&]() -> task<> {
    connection peer = (co_await connect("server:7")).value();
    co_await sleep_for(1s);
    server.crash();
    EXPECT_FALSE(server.is_running());
    const result<void> news = co_await with_timeout(1h, peer.until_readable());
    EXPECT_EQ(news.error(), errc::timed_out);
    EXPECT_EQ(live, 0);
    server.restart();
    const std::string answer = co_await ask(peer, "still there?");
    EXPECT_EQ(answer, bracketed(std::errc::connection_reset));
    EXPECT_EQ(live, 1);
  });
  world.run();
  EXPECT_FALSE(server.read_file("farewell"));
}

TEST(Hosts, AHostCanCrashItselfAndBeCrashedAtEveryMoment) {
  for (int moment = 0; moment != 40; ++moment) {
    int live = 0;
    bool went_on = false;
    sim::simulation world({.seed = moment});
    world.add_host("server", echo_server);
    const sim::host victim = world.add_host("victim", [&]() -> task<> {
      const counted frame(live);
      connection peer = (co_await connect("server:7")).value();
      (co_await file_system::replace("state", "new")).value();
      co_await ask(peer, "hello");
      sim::this_host().crash();
      co_await yield();
      went_on = true;
    });
    world.run_for(moment * 500us);
    victim.crash();
    EXPECT_EQ(live, 0);
    victim.restart();
    world.run_for(1s);
    EXPECT_FALSE(victim.is_running());
    EXPECT_FALSE(went_on);
    EXPECT_EQ(victim.read_file("state").value(), "new");
  }
}

TEST(Hosts, ASignalDrainsAServerOrKillsOneThatIgnoresIt) {
  const auto slow_answer = [](serving::client& client) -> task<> {
    co_await sleep_for(3s);
    (co_await client.peer().write_all("done")).value();
  };
  for (const int number : {SIGTERM, SIGINT}) {
    sim::simulation world;
    const sim::host server = world.add_host("server", [&]() -> task<> {
      listener door = (co_await listen(":7")).value();
      serving::server own(std::move(door), {.drain_signals = {SIGTERM}});
      co_await own.run(slow_answer);
    });
    world.add_client("client", [&]() -> task<> {
      connection peer = (co_await connect("server:7")).value();
      co_await sleep_for(1s);
      server.signal(SIGWINCH);
      server.signal(number);
      const std::string answer = co_await read_everything(peer);
      EXPECT_EQ(answer, number == SIGTERM ? "done" : "");
      const result<connection> late = co_await connect("server:7");
      EXPECT_EQ(late.error(), std::errc::connection_refused);
      EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
    });
    world.run();
  }
}

TEST(Hosts, RunsForATimeOrUntilIdle) {
  int beats = 0;
  std::string answer;
  sim::simulation world(steady);
  world.add_host("server", echo_server);
  world.add_host("beating", [&]() -> task<> {
    connection peer = (co_await connect("10.0.0.1:7")).value();
    answer = co_await ask(peer, "ping");
    for (;; ++beats) co_await sleep_for(1s);
  });
  world.run_until_idle();
  EXPECT_EQ(answer, "ping");
  EXPECT_EQ(world.now().time_since_epoch(), 4ms);
  world.run_for(300s);
  EXPECT_EQ(beats, 300);
  EXPECT_THROW(world.run(), std::logic_error);
}

std::string report_on(std::function<task<>()> body, const sim::options& settings = {}) {
  return message_thrown_by([&] { run_alone(std::move(body), settings); });
}

TEST(Hosts, AFailureNamesItsReasonSeedEventsAndTasks) {
  const std::string stuck = report_on([]() -> task<> {
    sim::note("about to \x1b[31mwait\n größe \xff");
    co_await forever();
  });
  EXPECT_TRUE(stuck.starts_with("deadlock")) << stuck;
  EXPECT_TRUE(contains(stuck, "EVLOOM_SEED=1 "));
  EXPECT_TRUE(contains(stuck, "solo: about to \\x1b[31mwait\\x0a größe \\xff\n"));
  EXPECT_TRUE(contains(stuck, "task forever"));
  EXPECT_TRUE(contains(report_on([] { return fail_after(1s, "oops"); }), "solo threw: oops"));
  EXPECT_TRUE(contains(report_on([]() -> task<> { co_await sleep_for(2s); }, {.time_limit = 1s}),
                       "time limit"));
  const std::string caught = report_on([]() -> task<> {
    EXPECT_THROW(sim::check(false, "the sum"), std::logic_error);
    co_return;
  });
  EXPECT_TRUE(caught.starts_with("solo: a check failed: the sum")) << caught;
}

TEST(Hosts, WhatCannotBeSimulatedIsRefusedByName) {
  auto real = make_connection_pair().value();
  const auto refuses = [](const char* name, std::function<task<>()> body) {
    const std::string report = report_on(std::move(body));
    EXPECT_TRUE(contains(report.substr(0, report.find('\n')), name));
    EXPECT_TRUE(contains(report, "cannot be simulated"));
  };
  refuses("process::spawn of true", []() -> task<> {
    EXPECT_FALSE(process::spawn({"true"}));
    co_return;
  });
  refuses("a real descriptor", [&]() -> task<> { (void)co_await real.first.write_all("leak"); });
  const std::function<bool()> calls_that_do_not_wait[] = {
      [&] { return real.first.shutdown_write().has_value(); },
      [&] { return real.first.set_option(socket_option::keep_alive(true)).has_value(); },
      [&] { return real.first.get_option(socket_option::keep_alive).has_value(); },
      [&] { return real.first.local_address().has_value(); },
      [&] { return real.first.peer_address().has_value(); },
  };
  for (const std::function<bool()>& succeeds : calls_that_do_not_wait) {
    refuses("a real descriptor", [&]() -> task<> {
      EXPECT_FALSE(succeeds());
      co_return;
    });
  }
  refuses("adopt", []() -> task<> {
    EXPECT_FALSE(byte_stream::adopt(::dup(STDERR_FILENO)));
    co_return;
  });
  refuses("wait_readable", []() -> task<> { (void)co_await wait_readable(STDIN_FILENO); });
  refuses("on_threads",
          []() -> task<> { co_await on_threads(2, [](std::size_t) { return forever(); }); });
  refuses("a second loop", []() -> task<> { co_await in_thread([] { run(yields(1)); }); });
  refuses("stat watcher", []() -> task<> {
    const stat_watcher watcher(loop::current(), "/", [] {});
    co_await sleep_for(1s);
  });
  refuses("unix_domain::send", []() -> task<> {
    auto ends = make_connection_pair().value();
    const std::array<int, 1> passed{STDERR_FILENO};
    (void)co_await unix_domain::send(ends.first, "x", passed);
  });
  refuses("child watcher", []() -> task<> {
    const child_watcher watcher(loop::current(), 0, [] {});
    co_await sleep_for(1s);
  });
  refuses("async watcher", []() -> task<> {
    const async_watcher watcher(loop::current(), [] {});
    co_await sleep_for(1s);
  });
  refuses("thread", []() -> task<> {
    co_await lowlevel::from_callback([](lowlevel::completion<> done) { std::thread(done).join(); });
  });
  real.first.close();
  EXPECT_EQ(run(read_everything(real.second)), "");
}

TEST(Hosts, ADescriptorMayOutliveItsSimulation) {
  std::pair<connection, connection> kept;
  run_alone([&]() -> task<> {
    kept = sim::make_stream_pair();
    EXPECT_EQ(kept.first.native(), -1);
    co_return;
  });
  EXPECT_FALSE(kept.first.shutdown_write());
  EXPECT_EQ(run(kept.first.write_all("x")).error(), std::errc::operation_not_supported);
}

TEST(Hosts, BadSettingsAreNamed) {
  sim::simulation world;
  const sim::host first = world.add_host("One", forever, {.addresses = {" 10.0.0.2", "FD00::1"}});
  EXPECT_EQ(world.add_host("two", forever).at(1).to_string(), "10.0.0.1:1");
  EXPECT_EQ(world.add_host("three", forever).at(1).to_string(), "10.0.0.3:1");
  const auto refusal = [](auto action) { return message_thrown_by(action); };
  EXPECT_TRUE(contains(refusal([&] { world.add_host("ONE", forever); }), "is taken"));
  EXPECT_TRUE(contains(refusal([&] { world.add_host("a b", forever); }), "letters"));
  EXPECT_TRUE(contains(refusal([&] { world.add_host("x", forever, {.addresses = {"fd00::1"}}); }),
                       "is taken"));
  EXPECT_TRUE(contains(refusal([&] { world.add_host("x", forever, {.addresses = {"1.2.3.4:5"}}); }),
                       "without a port"));
  EXPECT_TRUE(contains(refusal([&] { first.step_clock(duration(NAN)); }), "60 years"));
  EXPECT_TRUE(contains(refusal([&] { world.partition(first, first); }), "two different"));
  EXPECT_TRUE(contains(refusal([&] { first.set_disk({.error_rate = 5}); }), "error_rate"));
  EXPECT_TRUE(
      contains(refusal([] { const sim::simulation bad({.link = {.latency = -1s}}); }), "latency"));
  EXPECT_TRUE(contains(refusal([] { (void)sim::make_stream_pair(); }), "host"));
}

TEST(StreamPair, HasAChunkACapacityAndAFailure) {
  run_alone([]() -> task<> {
    auto ends = sim::make_stream_pair(
        {.chunk = 3, .capacity = 4, .fail_after = 6, .error = std::errc::io_error});
    std::size_t written = 0;
    const result<void> stalled =
        co_await with_timeout(5min, ends.first.write_all("abcdefgh", written));
    EXPECT_EQ(stalled.error(), errc::timed_out);
    EXPECT_EQ(written, 4U);
    strings got;
    got.push_back(co_await read_once(ends.second));
    const result<void> failed = co_await ends.first.write_all("efgh", written);
    EXPECT_EQ(failed.error(), std::errc::io_error);
    EXPECT_EQ(written, 2U);
    got.push_back(co_await read_once(ends.second));
    got.push_back(co_await read_once(ends.second));
    got.push_back(co_await read_once(ends.first));
    const std::string error = bracketed(std::errc::io_error);
    EXPECT_EQ(got, (strings{"abc", "def", error, error}));
  });
}

}  // namespace
}  // namespace evloom
