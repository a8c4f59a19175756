// Operations on paths, and replacing a file.
#include <climits>

#include "files/helpers.hpp"

namespace evloom {
namespace {

void expect_true_statuses() {
  workshop own;
  test::append_to_file("data", "12345");
  need(chmod("data", 02640));
  const std::array<timespec, 2> times{{{1, 0}, {1'000'000'000, 0}}};
  need(utimensat(AT_FDCWD, "data", times.data(), 0));
  need(symlink("data", "link"));
  need(mkfifo("fifo", 0600));
  struct stat truth {};
  need(::stat("data", &truth));
  for (const fs::status& found :
       {own.run(fs::stat("link")).value(), own.open("data", open_mode::read).stat().value()}) {
    EXPECT_EQ(found.kind, fs::type::file);
    EXPECT_EQ(found.size, 5U);
    EXPECT_EQ(found.permissions, truth.st_mode & 07777);
    EXPECT_EQ(found.owner, truth.st_uid);
    EXPECT_EQ(found.group, truth.st_gid);
    EXPECT_EQ(found.device, truth.st_dev);
    EXPECT_EQ(found.inode, truth.st_ino);
    EXPECT_EQ(std::chrono::system_clock::to_time_t(found.modified), 1'000'000'000);
  }
  EXPECT_EQ(own.run(fs::stat("."))->kind, fs::type::directory);
  EXPECT_EQ(own.run(fs::stat("fifo"))->kind, fs::type::other);
  EXPECT_EQ(own.run(fs::stat("none")).error(), std::errc::no_such_file_or_directory);
  EXPECT_EQ(own.run(fs::stat("data/x")).error(), std::errc::not_a_directory);
}

FAULT(Paths, StatTellsWhatTheKernelDoes) { expect_true_statuses(); }

FAULT(Paths, StatTellsTheSameWithoutOpenat2) {
  refuse_call(SYS_openat2, ENOSYS);
  expect_true_statuses();
}

FAULT(Paths, StatNeedsNoDescriptor) {
  workshop own;
  own.run(fs::make_directory("folder")).value();
  const auto taken = use_up_descriptors();
  EXPECT_EQ(own.run(fs::stat("folder"))->kind, fs::type::directory);
}

FAULT(Paths, MistakesGetTheKernelsErrors) {
  workshop own;
  own.run(fs::make_directories("a/b")).value();
  test::add_to_file("a/data", "12345");
  EXPECT_EQ(own.run(fs::rename("a", "a/b/c")).error(), std::errc::invalid_argument);
  own.run(fs::rename("a", "a")).value();
  own.run(fs::rename("a/data", "a/./data")).value();
  EXPECT_EQ(text_at("a/data"), "12345");
  EXPECT_EQ(own.run(file::open("a")).error(), std::errc::is_a_directory);
  file reader = own.open("a/data", open_mode::read);
  EXPECT_EQ(own.run(reader.write_at(0, "x")).error(), std::errc::bad_file_descriptor);
  const fs::directory root = own.run(fs::directory::open("a")).value();
  EXPECT_TRUE(own.run(root.open_file("data")));
  EXPECT_EQ(own.run(root.open_file("/data")).error(), own.run(root.open_file("../a/data")).error());
  EXPECT_FALSE(own.run(root.open_file("/data")));
}

FAULT(Paths, AreMadeListedRenamedCutAndRemoved) {
  workshop own;
  own.run(fs::make_directories("a//b/../c/d/", 0500)).value();
  own.run(fs::make_directories("a/c")).value();
  EXPECT_EQ(own.run(fs::stat("a/c"))->permissions, 0700U);
  EXPECT_EQ(own.run(fs::stat("a/c/d"))->permissions, 0500U);
  EXPECT_EQ(own.run(fs::make_directory("a")).error(), std::errc::file_exists);
  EXPECT_EQ(own.run(fs::make_directory("x/y")).error(), std::errc::no_such_file_or_directory);
  test::add_to_file("a/Z", "12345");
  const fs::type link = test::is_simulated() ? fs::type::file : fs::type::link;
  if (link == fs::type::link) {
    need(symlink("c", "a/link"));
  } else {
    test::add_to_file("a/link", "");
  }
  EXPECT_EQ(own.run(fs::make_directories("a/Z")).error(), std::errc::file_exists);
  EXPECT_EQ(own.run(fs::make_directories("a/Z/x/y")).error(), std::errc::not_a_directory);
  EXPECT_EQ(own.run(fs::make_directories("")).error(), std::errc::no_such_file_or_directory);

  EXPECT_EQ(own.names_in("a"), "Z b c link ");
  const std::vector<fs::entry> listed = own.run(fs::list("a")).value();
  EXPECT_EQ(listed.at(0).kind, fs::type::file);
  EXPECT_EQ(listed.at(1).kind, fs::type::directory);
  EXPECT_EQ(listed.at(3).kind, link);
  EXPECT_EQ(own.run(fs::list("a/Z")).error(), std::errc::not_a_directory);

  own.run(fs::truncate("a/Z", 2)).value();
  own.run(fs::rename("a/Z", "moved")).value();
  EXPECT_EQ(text_at("moved"), "12");
  own.run(fs::remove("a/link")).value();
  own.run(fs::remove("a/b")).value();
  EXPECT_EQ(own.run(fs::remove("a")).error(), std::errc::directory_not_empty);
  EXPECT_EQ(own.names_in("a"), "c ");
  own.run(fs::sync_directory("a")).value();
  EXPECT_EQ(own.run(fs::sync_directory("moved")).error(), std::errc::not_a_directory);
}

FAULT(Paths, AListingThatFailsPartWayIsAnError) {
  refuse_call(SYS_getdents64, EIO);
  EXPECT_EQ(run(fs::list("/")).error(), std::errc::io_error);
}

FAULT(Paths, WithANulAreRefused) {
  workshop own;
  test::add_to_file("a", "kept");
  const std::string bad("a\0b", 3);
  const fs::directory root = own.run(fs::directory::open(".")).value();
  for (const std::error_code error :
       {own.run(fs::stat(bad)).error(), own.run(fs::remove(bad)).error(),
        own.run(fs::rename(bad, "c")).error(), own.run(fs::rename("a", bad)).error(),
        own.run(fs::truncate(bad, 0)).error(), own.run(fs::replace(bad, "x")).error(),
        own.run(fs::list(bad)).error(), own.run(root.open_file(bad)).error()}) {
    EXPECT_EQ(error, std::errc::invalid_argument);
  }
  EXPECT_EQ(text_at("a"), "kept");
}

FAULT(Replace, KeepsAccessAndLeavesReadersTheOldContents) {
  workshop own;
  own.run(fs::replace("data", "old", 0660)).value();
  EXPECT_EQ(own.run(fs::stat("data"))->permissions, 0640U);
  // Only root may; anybody else keeps the file.
  const uid_t owner = chown("data", 1234, 1234) == 0 ? 1234 : geteuid();
  need(chmod("data", 04757));
  const test::descriptor reader(need(::open("data", O_RDONLY)));
  own.run(fs::replace("./data", "new")).value();
  EXPECT_EQ(contents_of(reader), "old");
  EXPECT_EQ(text_at("data"), "new");
  EXPECT_EQ(own.run(fs::stat("data"))->permissions, 04757U);
  EXPECT_EQ(own.run(fs::stat("data"))->owner, owner);
  EXPECT_EQ(own.names_in("."), "data ");
  own.run(fs::replace(std::string(NAME_MAX, 'n'), {})).value();
}

FAULT(Replace, DoesNotLendItsOwnIdentity) {
  refuse_call(SYS_fchown, EPERM);
  workshop own;
  test::append_to_file("data", "old");
  need(chmod("data", 06755));
  own.run(fs::replace("data", "new")).value();
  EXPECT_EQ(own.run(fs::stat("data"))->permissions, 0755U);
}

FAULT(Replace, TakesOnlyARegularFile) {
  workshop own;
  if (test::is_simulated()) {
    own.run(listen("./fifo")).value();
  } else {
    need(mkfifo("fifo", 0600));
  }
  EXPECT_EQ(own.run(fs::replace("fifo", "x")).error(), errc::not_a_regular_file);
  EXPECT_EQ(own.run(fs::replace(".", "x")).error(), std::errc::is_a_directory);
  EXPECT_EQ(own.run(fs::replace("no/data", "x")).error(), std::errc::no_such_file_or_directory);
  EXPECT_FALSE(own.run(fs::replace("", "x")));
  EXPECT_EQ(own.names_in("."), "fifo ");
}

FAULT(Replace, LeavesNothingBehindWhicheverStepFails) {
  workshop own;
  test::append_to_file("data", "old");
  const auto expect_failure = [] {
    EXPECT_FALSE(run(fs::replace("data", std::string(2 << 20, 'x'))));
    EXPECT_EQ(text_at("data"), "old");
    EXPECT_EQ(run(fs::list("."))->size(), 1U);
  };
  with_calls_refused({SYS_fchmod}, EIO, expect_failure);
  with_calls_refused({SYS_fsync}, EIO, expect_failure);
#ifdef SYS_rename
  with_calls_refused({SYS_rename}, EIO, expect_failure);
#endif
  set_limit(RLIMIT_FSIZE, 1 << 20);
  expect_failure();
}

FAULT(Replace, SyncsTheDirectoryAfterRenaming) {
  workshop own({.pool_threads = 1});
  own.run(in_thread([] {
    // The directory is opened before the draft, so it gets the lowest free number.
    const int lowest = test::descriptor(need(::open("/", O_RDONLY)));
    refuse_call(SYS_fsync, EIO, ~0U, lowest);
  }));
  EXPECT_EQ(own.run(fs::replace("data", "new")).error(), std::errc::io_error);
  EXPECT_EQ(text_at("data"), "new");
}

FAULT(Replace, IsAllOrNothingWheneverItIsCancelled) {
  workshop own;
  std::string expected = "first";
  own.run(fs::replace("data", expected)).value();
  const int descriptors = open_descriptors();
  // On a simulated host, yielding takes no time.
  const auto pause = [](unsigned delay) -> task<> {
    co_await yields(delay);
    if (test::is_simulated()) co_await sleep_for(delay * 20us);
  };
  int finished = 0;
  for (unsigned delay = 0; finished < 3; delay += 1 + delay / 16) {
    const std::string next = std::to_string(delay);
    const auto [replaced, gave_up] = own.run(any_of(fs::replace("data", next), pause(delay)));
    if (replaced) {
      replaced->value();
      expected = next;
      ++finished;
    }
    EXPECT_EQ(text_at("data"), expected);
    EXPECT_EQ(own.names_in("."), "data ");
  }
  EXPECT_EQ(open_descriptors(), descriptors);
}

FAULT(Replace, SeveralAtOnceDoNotMixThoughTheClockStandsStill) {
  const workshop folder;
  test_loop own;
  const auto [first, second] = step(own, all_of(fs::replace("a", "1"), fs::replace("b", "2")));
  EXPECT_TRUE(first && second);
  EXPECT_EQ(text_at("a") + text_at("b"), "12");
}

}  // namespace
}  // namespace evloom
