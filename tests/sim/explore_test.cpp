#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "sim/kit.hpp"

namespace evloom {
namespace {

class seed_variable {
 public:
  explicit seed_variable(const std::string& text) { ::setenv("EVLOOM_SEED", text.c_str(), 1); }
  seed_variable(const seed_variable&) = delete;
  ~seed_variable() { ::unsetenv("EVLOOM_SEED"); }
};

// Fails only if the server has crashed.
void count_the_starts() {
  int starts = 0;
  sim::simulation world;
  world.add_host("server", [&] {
    ++starts;
    return echo_server();
  });
  world.add_client("client", [&]() -> task<> {
    for (int round = 0; round != 40; ++round) {
      co_await sleep_for(1s);
      sim::check(starts == 1, "one start, not " + std::to_string(starts));
    }
  });
  world.run();
}

// Survives every fault, and makes progress once they are over.
void ask_until_answered() {
  sim::simulation world;
  world.add_host("server", echo_server);
  const auto once = []() -> task<bool> {
    result<connection> peer = co_await connect("server:7");
    const std::string question = std::to_string(sim::random_source().below(10));
    if (!peer) co_return false;
    co_return co_await ask(*peer, question) == question;
  };
  world.add_client("client", [&]() -> task<> {
    while (elapsed() < 31s) {
      (void)co_await with_timeout(1s, once());
      co_await sleep_for(sim::random_source().between(0s, 2s));
    }
    sim::check(co_await once(), "an answer after the faults");
  });
  world.run();
}

template <class Scenario>
std::string exploring(Scenario scenario, const sim::explore_options& settings = {}) {
  return message_thrown_by([&] { sim::explore(scenario, settings); });
}

std::string between(const std::string& text, const std::string& before, char after) {
  const std::size_t begin = text.find(before) + before.size();
  return text.substr(begin, text.find(after, begin) - begin);
}

TEST(Explore, FindsTheLowestSeedAndTheOneFaultThatMatters) {
  const std::string report = exploring(count_the_starts);
  EXPECT_TRUE(report.starts_with("client: a check failed: one start")) << report;
  EXPECT_TRUE(contains(report, "the faults that matter, 1 of "));
  EXPECT_TRUE(contains(report, "a crash of server"));
  EXPECT_TRUE(contains(report, "server: restarts\n"));
  EXPECT_TRUE(contains(report, "task accept_echoes"));
  EXPECT_EQ(exploring(count_the_starts, {.jobs = 7}), report);

  const seed_variable replay(between(report, "EVLOOM_SEED=", ' '));
  ::testing::internal::CaptureStdout();
  const std::string again = exploring(count_the_starts);
  const std::string printed = ::testing::internal::GetCapturedStdout();
  const auto tail = [](const std::string& text) {
    return text.substr(text.find("the last events"));
  };
  EXPECT_EQ(tail(again), tail(report));
  EXPECT_TRUE(contains(printed, "server: crashes\n"));
}

TEST(Explore, KindsCanBeLeftOutAndAllFaultsAreMended) {
  sim::explore(count_the_starts, {.seeds = 30, .faults = {.crashes = false}});
  sim::explore(ask_until_answered, {.seeds = 100, .faults = {.disk_errors = true}});
}

TEST(Explore, ACrashAlsoAimsAtTheLaterSyncsOfABurst) {
  const auto scenario = [] {
    int syncing = 0;
    sim::simulation world;
    world.add_host("server", [&]() -> task<> {
      sim::check(syncing != 3, "no crash in the third sync");
      for (;;) {
        syncing = 0;
        co_await sleep_for(1s);
        while (++syncing != 5) (co_await file_system::sync_directory(".")).value();
      }
    });
    world.run_for(31s);
  };
  const std::string report = exploring(scenario, {.seeds = 100, .faults = {.slow_disks = false}});
  EXPECT_TRUE(contains(report, "the faults that matter, 1 of ")) << report;
  EXPECT_TRUE(contains(report, "a crash of server during a sync")) << report;
}

template <class Trouble>
std::string trouble_at_seed_three(Trouble trouble, duration limit = 60s) {
  const auto scenario = [&] {
    sim::simulation world;
    world.add_client("client", [&]() -> task<> {
      sim::note("the last words");
      if (world.seed() == 3) trouble();
      co_return;
    });
    world.run();
  };
  const std::string report = exploring(
      scenario, {.seeds = 5, .first_seed = 3, .fault_time = 0s, .real_time_limit = limit});
  EXPECT_TRUE(contains(report, "\nseed 3;"));
  return report;
}

TEST(Explore, ASeedThatDiesHangsOrFailsAnExpectationIsNamed) {
  const std::string killed = trouble_at_seed_three([] {
    std::fputs("assertion \x1b failed\n", stderr);
    std::raise(SIGKILL);
  });
  EXPECT_TRUE(contains(killed, "killed by a signal"));
  EXPECT_TRUE(contains(killed, "client: the last words"));
  EXPECT_TRUE(contains(killed, "assertion \\x1b failed"));
  EXPECT_TRUE(contains(trouble_at_seed_three([] { ::_exit(0); }), "exited early"));
  EXPECT_TRUE(contains(trouble_at_seed_three([] { ::pause(); }, 100ms), "real_time_limit"));
  EXPECT_TRUE(contains(trouble_at_seed_three([] { ADD_FAILURE() << "in a seed"; }), "in a seed"));
  EXPECT_TRUE(contains(exploring([] {}), "made no simulation"));
  EXPECT_TRUE(contains(exploring([] { const sim::simulation unused; }), "never ran"));
  EXPECT_TRUE(contains(exploring([] { const sim::simulation own({.seed = 5}); }), "no seed"));
}

TEST(Explore, TheSeedIsReadAsPeopleWriteIt) {
  for (const char* written : {"26", " 26\n", "0x1A", "0X1a", "026", "26:", "26: 1, 2"}) {
    const seed_variable setting(written);
    EXPECT_EQ(sim::simulation().seed(), 26U) << written;
    EXPECT_EQ(sim::simulation({.seed = 5}).seed(), 5U);
  }
  for (const char* written : {"-1", "abc", "1.5", "18446744073709551616", "1:x", "0x"}) {
    const seed_variable setting(written);
    EXPECT_TRUE(contains(message_thrown_by([] { const sim::simulation world; }), "EVLOOM_SEED="))
        << written;
  }
}

TEST(Explore, AReplayOfAFaultThatTheSeedLacksIsRefused) {
  for (const char* written : {"1:0", "1:99"}) {
    const seed_variable setting(written);
    const auto replay = [] { sim::explore([] { run_alone([] { return yields(1); }); }); };
    EXPECT_TRUE(contains(message_thrown_by(replay), "does not have")) << written;
  }
}

TEST(Determinism, AFrameworksFailureIsNoDifference) {
  bool failed = false;
  const auto scenario = [&] {
    run_alone([] { return yields(1); });
    failed = true;
  };
  const sim::explore_options settings{.seeds = 1, .has_failed = [&] { return failed; }};
  EXPECT_TRUE(message_thrown_by([&] {
                sim::check_determinism(scenario, settings);
              }).starts_with("a check of the test framework failed"));
}

TEST(Determinism, HoldsUnderFaultsAndNamesTheFirstDifference) {
  sim::check_determinism(ask_until_answered, {.seeds = 20});
  char outside = 'a';
  const auto leaky = [&](bool in_time) {
    run_alone([&]() -> task<> {
      auto ends = sim::make_stream_pair();
      const std::string text(1, ++outside);
      if (in_time) co_await sleep_for(outside * 1ms);
      (co_await ends.first.write_all(text)).value();
    });
  };
  const auto difference = [&](bool in_time) {
    return message_thrown_by(
        [&] { sim::check_determinism([&] { leaky(in_time); }, {.fault_time = 0s}); });
  };
  EXPECT_TRUE(contains(difference(false), "in the bytes that it moves"));
  const std::string late = difference(true);
  EXPECT_TRUE(contains(late, "first:      0.100000  solo: sends 1 byte"));
  EXPECT_TRUE(contains(late, "second:     0.101000  solo: sends 1 byte"));
}

TEST(Determinism, RandomNumbersFollowTheSeedOnlyOnAHost) {
  const sim::random_source random;
  const auto drawn_under = [&](std::uint64_t seed) {
    std::uint64_t drawn = 0;
    run_alone([&]() -> task<> { co_return static_cast<void>(drawn = random()); }, {.seed = seed});
    return drawn;
  };
  EXPECT_EQ(drawn_under(1), drawn_under(1));
  EXPECT_NE(drawn_under(1), drawn_under(2));
  EXPECT_NE(random(), random());
  EXPECT_THROW((void)random.below(0), std::invalid_argument);
}

}  // namespace
}  // namespace evloom
