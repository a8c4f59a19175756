#include <set>

#include "sim/kit.hpp"

namespace evloom {
namespace {

using outcomes = std::set<std::string>;

// What the file can hold after `body` and a crash. "old" is in "data/log" before.
outcomes after_crashes(const std::function<task<>()>& body, const std::string& path,
                       const sim::disk_options& disk = {}) {
  outcomes seen;
  for (std::uint64_t seed = 0; seed != 200; ++seed) {
    sim::simulation world({.seed = seed, .disk = disk});
    const sim::host writer = world.add_client("writer", body);
    writer.write_file("data/log", "old");
    world.run();
    writer.crash();
    seen.insert(writer.read_file(path).value_or("(missing)"));
  }
  return seen;
}

task<> append_to(std::string path, std::string text, bool syncs) {
  file out = (co_await file::open(path, open_mode::append)).value();
  (co_await out.write_all(text)).value();
  if (syncs) (co_await out.sync()).value();
}

TEST(Disk, WhatWasNotSyncedMayBeLostOrTorn) {
  using namespace std::string_literals;
  EXPECT_EQ(after_crashes([] { return append_to("data/log", "AB", true); }, "/data/log"),
            outcomes{"oldAB"});
  const auto unsynced = [] { return append_to("data/log", "AB", false); };
  EXPECT_EQ(after_crashes(unsynced, "data/log"),
            (outcomes{"old", "oldA", "oldAB", "old\0\0"s, "oldA\0"s}));
  EXPECT_EQ(after_crashes(unsynced, "data/log", {.atomic_bytes = 512}),
            (outcomes{"old", "oldAB", "old\0\0"s}));
}

TEST(Disk, ALaterWriteMaySurviveAnEarlierOneUnlessOrderIsKept) {
  const auto two_writes = []() -> task<> {
    co_await append_to("data/log", "A", false);
    co_await append_to("data/log", "B", false);
  };
  const std::string gap("old\0B", 5);
  EXPECT_TRUE(after_crashes(two_writes, "data/log").contains(gap));
  EXPECT_FALSE(after_crashes(two_writes, "data/log", {.keeps_order = true}).contains(gap));
}

TEST(Disk, ANewNameNeedsItsOwnDirectorySynced) {
  const auto create_and_sync = [](std::string folder) -> task<> {
    co_await append_to("data/new", "AB", true);
    (co_await file_system::sync_directory(folder)).value();
  };
  EXPECT_EQ(after_crashes([&] { return create_and_sync("/"); }, "data/new"),
            (outcomes{"(missing)", "AB"}));
  EXPECT_EQ(after_crashes([&] { return create_and_sync("data"); }, "data/new"), outcomes{"AB"});
}

TEST(Disk, ARenameMayBeLostOrExposeUnsyncedBytes) {
  const auto swap_in = [](bool syncs) -> task<> {
    co_await append_to("data/draft", "A", syncs);
    (co_await file_system::rename("data/draft", "data/log")).value();
  };
  EXPECT_EQ(after_crashes([&] { return swap_in(true); }, "data/log"), (outcomes{"old", "A"}));
  EXPECT_TRUE(after_crashes([&] { return swap_in(false); }, "data/log").contains(""));
}

TEST(Disk, ReplaceSurvivesACrashAtEveryMoment) {
  outcomes seen;
  for (std::uint64_t moment = 0; moment != 200; ++moment) {
    bool done = false;
    sim::simulation world({.seed = moment});
    const sim::host writer = world.add_host("writer", [&]() -> task<> {
      (co_await file_system::replace("state", "new")).value();
      done = true;
    });
    writer.write_file("state", "old");
    world.run_for(moment * 50us);
    writer.crash();
    seen.insert(writer.read_file("state").value() + (done ? ", done" : ""));
  }
  EXPECT_EQ(seen, (outcomes{"old", "new", "new, done"}));
}

TEST(Disk, ASyncCountsOnlyOnceItHasEnded) {
  outcomes seen;
  for (std::uint64_t seed = 0; seed != 20; ++seed) {
    sim::simulation world({.seed = seed, .disk = {.sync_latency = 10s}});
    const sim::host writer = world.add_host("writer", [] { return append_to("log", "A", true); });
    writer.write_file("log", "");
    world.run_for(4s);
    writer.crash();
    seen.insert(writer.read_file("log").value());
  }
  EXPECT_TRUE(seen.contains(""));
}

TEST(Disk, FillsUpAndFails) {
  run_alone(
      []() -> task<> {
        file out = (co_await file::open("log", open_mode::update)).value();
        std::size_t written = 0;
        result<void> done = co_await out.write_all("0123456789abcdef", written);
        EXPECT_EQ(done.error(), std::errc::no_space_on_device);
        EXPECT_EQ(written, 10U);
        (co_await file_system::remove("log")).value();
        done = co_await file_system::replace("other", "x");
        EXPECT_EQ(done.error(), std::errc::no_space_on_device);
        out.close();
        co_await append_to("other", "0123456789", true);

        out = (co_await file::open("other", open_mode::update)).value();
        sim::this_host().set_disk({.error_rate = 1});
        const std::string got = co_await read_once(out);
        EXPECT_EQ(got, bracketed(std::errc::io_error));
        done = co_await out.sync();
        EXPECT_EQ(done.error(), std::errc::io_error);
      },
      {.disk = {.capacity = 10}});
}

TEST(Disk, ASecondSyncDoesNotMakeUpForAFailedOne) {
  const auto retry = []() -> task<> {
    file out = (co_await file::open("data/log", open_mode::append)).value();
    (co_await out.write_all("A")).value();
    sim::this_host().set_disk({.error_rate = 1});
    (void)co_await out.sync();
    sim::this_host().set_disk({});
    (co_await out.sync()).value();
  };
  EXPECT_EQ(after_crashes(retry, "data/log"), (outcomes{"old", "oldA"}));
}

TEST(Disk, IsNotTheRealOneAndWakesWhoWaitsForAChange) {
  run_alone([]() -> task<> {
    const result<file> real = co_await file::open("/etc/passwd");
    EXPECT_EQ(real.error(), std::errc::no_such_file_or_directory);
    const auto later = []() -> task<> {
      co_await append_to("other", "A", false);
      co_await sleep_for(1min);
      co_await append_to("watched", "A", false);
    };
    const auto wait = []() -> task<> {
      (co_await wait_file_change("watched")).value();
      EXPECT_GT(elapsed(), 1min);
    };
    co_await all_of(wait(), later());
  });
}

}  // namespace
}  // namespace evloom
