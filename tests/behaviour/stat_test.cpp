#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "behaviour/seam.hpp"
#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

// The shortest interval, to which 0.01 is raised.
constexpr ev_tstamp quickly = 0.01;

struct files : with_loop {
  files() { append_to_file(file, "a"); }

  bool notices(stat_watcher& watcher, const std::function<bool()>& state) {
    const int before = watcher.calls;
    return run_until(loop, [&] { return watcher.calls > before && state(); });
  }

  bool notices_growth(stat_watcher& watcher) {
    const off_t size = watcher.attr.st_size;
    append_to_file(watcher.path, "b");
    return notices(watcher, [&] { return watcher.attr.st_size == size + 1; });
  }

  const scratch_folder folder;
  const std::string file = folder / "file";
};

TEST_F(files, start_fills_attr_and_reports_nothing) {
  stat_watcher present(loop, file), missing(loop, folder / "missing");
  EXPECT_EQ(present.attr.st_size, 1);
  EXPECT_EQ(present.attr.st_nlink, 1U);
  EXPECT_EQ(missing.attr.st_nlink, 0U);
  EXPECT_EQ(ev_run(loop, EVRUN_NOWAIT), 2);
  EXPECT_EQ(present.calls + missing.calls, 0);
}

TEST_F(files, start_leaves_prev_alone) {
  stat_watcher watcher(loop, file, 0, stopped);
  watcher.prev.st_size = 99;
  watcher.start();
  EXPECT_EQ(watcher.prev.st_size, 99);
}

TEST_F(files, a_change_gives_prev_and_attr) {
  stat_watcher watcher(loop, file, quickly);
  EXPECT_TRUE(notices_growth(watcher));
  EXPECT_EQ(watcher.revents, EV_STAT);
  EXPECT_EQ(watcher.prev.st_size, 1);
}

TEST_F(files, stat_stat_absorbs_a_change) {
  stat_watcher watcher(loop, file, quickly);
  append_to_file(file, "b");
  ev_stat_stat(loop, &watcher);
  EXPECT_EQ(watcher.attr.st_size, 2);
  run_for(loop, 0.12);
  EXPECT_EQ(watcher.calls, 0);
}

TEST_F(files, attr_describes_a_link_and_not_its_target) {
  const std::string link = folder / "link";
  ASSERT_EQ(symlink("file", link.c_str()), 0);
  stat_watcher watcher(loop, link);
  EXPECT_TRUE(S_ISLNK(watcher.attr.st_mode));
  append_to_file(file, "b");
  run_for(loop, moment);
  EXPECT_EQ(watcher.calls, 0);
}

// The clocks are stopped just before and just after the time at which a poll is due.
void expect_polling_every(ev_tstamp expected, const std::string& file, ev_tstamp interval,
                          unsigned flags) {
  stopped_clock clock;
  const test_loop loop(flags);
  stat_watcher watcher(loop, file, interval);
  for (int round = 0; round < 2; ++round) {
    append_to_file(file, "b");
    clock.advance(expected - 0.001);
    step(loop);
    EXPECT_EQ(watcher.calls, round) << "interval " << interval;
    clock.advance(0.0011);
    step(loop);
    EXPECT_EQ(watcher.calls, round + 1) << "interval " << interval;
  }
}

TEST_F(files, without_inotify_they_are_polled) {
  expect_polling_every(5.0074891, file, 0, EVFLAG_NOINOTIFY);
  expect_polling_every(0.1074891, file, quickly, EVFLAG_NOINOTIFY);
  expect_polling_every(2, file, 2, EVFLAG_NOINOTIFY);
}

// With an interval this long, only inotify can bring the news in time.
using linux_files = files;

TEST_F(linux_files, each_kind_of_change_is_noticed_promptly) {
  const std::string other = folder / "other";
  stat_watcher watcher(loop, file, distant);
  const struct stat& attr = watcher.attr;
  EXPECT_TRUE(notices_growth(watcher));

  ASSERT_EQ(chmod(file.c_str(), 0600), 0);
  EXPECT_TRUE(notices(watcher, [&] { return (attr.st_mode & 0777) == 0600; }));

  ASSERT_EQ(link(file.c_str(), other.c_str()), 0);
  EXPECT_TRUE(notices(watcher, [&] { return attr.st_nlink == 2; }));

  const timespec times[] = {{1000, 0}, {2000, 0}};
  ASSERT_EQ(utimensat(AT_FDCWD, file.c_str(), times, 0), 0);
  EXPECT_TRUE(notices(watcher, [&] { return attr.st_atime == 1000 && attr.st_mtime == 2000; }));
}

TEST_F(linux_files, a_path_is_followed_through_removal_creation_and_replacement) {
  const std::string other = folder / "other";
  stat_watcher watcher(loop, file, distant);
  ASSERT_EQ(unlink(file.c_str()), 0);
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_nlink == 0; }));
  EXPECT_EQ(watcher.prev.st_nlink, 1U);

  append_to_file(file, "new");
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_size == 3; }));

  append_to_file(other, "other");
  ASSERT_EQ(rename(other.c_str(), file.c_str()), 0);
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_size == 5; }));
  EXPECT_TRUE(notices_growth(watcher));
}

TEST_F(linux_files, a_file_may_appear_under_folders_that_did_not_exist_unlike_libev) {
  stat_watcher watcher(loop, folder / "a/b/file", distant);
  for (const char* name : {"a", "a/b"}) {
    ASSERT_EQ(mkdir((folder / name).c_str(), 0700), 0);
    step(loop);
  }
  append_to_file(watcher.path, "a");
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_nlink == 1; }));
}

TEST_F(linux_files, stopping_one_watcher_leaves_another_on_the_same_file) {
  stat_watcher first(loop, file, distant), second(loop, file, distant);
  first.stop();
  step(loop);
  EXPECT_TRUE(notices_growth(second));
  EXPECT_EQ(first.calls, 0);
}

TEST_F(linux_files, both_processes_keep_watching_after_a_fork) {
  stat_watcher watcher(loop, file, distant);
  step(loop);
  EXPECT_TRUE(run_in_child([&] {
    ev_loop_fork(loop);
    step(loop);
    EXPECT_TRUE(notices_growth(watcher));
    watcher.stop();
  }));
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_size == 2; }));
  EXPECT_TRUE(notices_growth(watcher));
}

TEST_F(linux_files, they_are_polled_where_inotify_is_missing_or_full) {
  for (const auto mode : {impaired_inotify::mode::missing, impaired_inotify::mode::full}) {
    const impaired_inotify impaired(mode);
    expect_polling_every(2, file, 2, 0);
  }
}

TEST_F(linux_files, they_are_polled_on_network_and_fuse_file_systems) {
  constexpr long nfs = 0x6969, smb = 0x517b, fuse = 0x65735546, plan9 = 0x01021997;
  for (const long file_system : {nfs, smb, fuse, plan9}) {
    SCOPED_TRACE(file_system);
    const impaired_inotify impaired(impaired_inotify::mode::blind, file_system);
    expect_polling_every(2, file, 2, 0);
  }
}

TEST_F(linux_files, they_are_polled_on_proc) {
  descriptor held(fcntl(STDERR_FILENO, F_DUPFD, 500));
  stat_watcher watcher(loop, "/proc/self/fd/" + std::to_string(held), quickly);
  ASSERT_NE(watcher.attr.st_nlink, 0U);
  held.close();
  EXPECT_TRUE(notices(watcher, [&] { return watcher.attr.st_nlink == 0; }));
}

}  // namespace
}  // namespace evloom::test
