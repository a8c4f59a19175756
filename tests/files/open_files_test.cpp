// Operations on an open file, sending one, and closing one.
#include <sys/file.h>

#include "files/helpers.hpp"

namespace evloom {
namespace {

FAULT(OpenFile, ReadsAndWritesAtOffsetsWithoutMoving) {
  workshop own;
  file data = own.open("data", open_mode::update);
  const auto [first, second, third] =
      own.run(all_of(data.write_all("abcdef"), data.write_at(2, "XY"), data.write_at(8, "Z")));
  EXPECT_TRUE(first && second && third);
  std::string bytes(20, '?');
  EXPECT_EQ(own.run(data.read_at(1, bytes)).value(), 8U);
  EXPECT_EQ(bytes.substr(0, 9), std::string("bXYef\0\0Z?", 9));
  own.run(data.write_all("g")).value();
  EXPECT_EQ(text_at("data"), std::string("abXYefg\0Z", 9));
  EXPECT_EQ(own.run(data.read_at(9, bytes)).error(), errc::end_of_stream);
  EXPECT_EQ(own.run(data.read_at(9, {})).value(), 0U);
  EXPECT_EQ(own.run(data.read_at(UINT64_MAX, bytes)).error(), std::errc::invalid_argument);
  EXPECT_EQ(own.run(data.write_at(UINT64_MAX, "x")).error(), std::errc::file_too_large);
  EXPECT_EQ(own.run(data.truncate(UINT64_MAX)).error(), std::errc::file_too_large);
}

FAULT(OpenFile, ReadsAtAnOffsetWhatIsOnlyPartlyCached) {
  workshop own;
  const std::string bytes = pattern(1 << 20);
  file data = own.open("data", open_mode::update);
  own.run(data.write_all(bytes)).value();
  own.run(data.sync_data()).value();
  for (const bool has_nowait : {true, false}) {
    if (!has_nowait) refuse_call(SYS_preadv2, ENOSYS);
    posix_fadvise(data.native(), 1 << 18, 0, POSIX_FADV_DONTNEED);
    std::string read(bytes.size(), '\0');
    EXPECT_EQ(own.run(data.read_at(3, read)).value(), bytes.size() - 3);
    EXPECT_TRUE(read.starts_with(bytes.substr(3)));
  }
}

FAULT(OpenFile, ThatAppendsRefusesAnOffsetAndFollowsATruncation) {
  workshop own;
  file log = own.open("log", open_mode::append);
  const auto [first, refused, cut, last] = own.run(
      all_of(log.write_all("torn"), log.write_at(0, "x"), log.truncate(2), log.write_all("!")));
  EXPECT_TRUE(first && cut && last);
  EXPECT_EQ(refused.error(), std::errc::invalid_argument);
  EXPECT_EQ(text_at("log"), "to!");
}

FAULT(OpenFile, AWriteAtAnOffsetThatIsCutShortFails) {
  workshop own;
  file data = own.open("data", open_mode::write);
  set_limit(RLIMIT_FSIZE, 1 << 20);
  EXPECT_EQ(own.run(data.write_at((1 << 20) - 2, "abcd")).error(), std::errc::file_too_large);
  EXPECT_EQ(text_at("data").substr((1 << 20) - 2), "ab");
}

FAULT(OpenFile, EachSyncMakesItsOwnCallAndReportsItsError) {
  refuse_call(SYS_fsync, EIO);
  refuse_call(SYS_fdatasync, ENOSPC);
  workshop own;
  file data = own.open("data", open_mode::write);
  EXPECT_EQ(own.run(data.sync()).error(), std::errc::io_error);
  EXPECT_EQ(own.run(data.sync_data()).error(), std::errc::no_space_on_device);
  EXPECT_EQ(own.run(fs::sync_directory(".")).error(), std::errc::io_error);
}

// A sync waits in this handler of SIGSYS, for as long as the test likes.
std::atomic<int> syncs_begun = 0;
std::atomic<bool> syncs_may_end = false;

FAULT(OpenFile, ASyncFollowsEarlierWritesAndLetsLaterOnesPass) {
  std::signal(SIGSYS, [](int) {
    ++syncs_begun;
    while (!syncs_may_end) usleep(1000);
  });
  filter_call(SYS_fdatasync, SECCOMP_RET_TRAP);
  workshop own;
  file log = own.open("log", open_mode::append);
  const std::string early(8 << 20, 'x');
  const auto append_during_sync = [&]() -> task<> {
    while (syncs_begun == 0) co_await yield();
    EXPECT_EQ(log.size().value(), early.size());
    (co_await log.write_all("late")).value();
    const result<void> closed = co_await log.close_checked();
    EXPECT_EQ(closed.error(), errc::busy);
    syncs_may_end = true;
  };
  (void)own.run(all_of(log.write_all(early), log.sync_data(), append_during_sync()));
  EXPECT_EQ(log.size().value(), early.size() + 4);
}

FAULT(OpenFile, ACheckedCloseWaitsForItsTurnAndReportsItsError) {
  workshop own;
  file data = own.open("data", open_mode::write);
  const int number = data.native();
  const auto [written, closed] = own.run(all_of(data.write_all("abc"), data.close_checked()));
  EXPECT_TRUE(written && closed);
  EXPECT_EQ(fcntl(number, F_GETFD), -1);
  EXPECT_EQ(text_at("data"), "abc");
  EXPECT_EQ(own.run(data.close_checked()).error(), errc::closed);
  EXPECT_EQ(own.run(data.write_at(0, "x")).error(), errc::closed);
  EXPECT_EQ(data.stat().error(), errc::closed);

  data = own.open("data", open_mode::write);
  file far = file::adopt(need(fcntl(data.native(), F_DUPFD, 99))).value();
  refuse_call(SYS_close, EDQUOT, ~0U, far.native());
  EXPECT_EQ(evloom::run(far.close_checked()).error().value(), EDQUOT);
  EXPECT_FALSE(far.is_open());
}

// Large enough for its close to be left to another thread.
file rewrite_large(workshop& own, const std::string& path, std::string start = {}) {
  test::append_to_file(path, "old");
  file large = own.open(path, open_mode::write);
  start.resize(8 << 20, '\n');
  own.run(large.write_all(start)).value();
  return large;
}

FAULT(LateClose, DoesNotKeepALock) {
  workshop own;
  for (int round = 0; round < 3; ++round) {
    file large = rewrite_large(own, "data");
    const test::descriptor other(need(::open("data", O_RDONLY)));
    need(flock(large.native(), LOCK_EX));
    large.close();
    EXPECT_EQ(flock(other, LOCK_EX | LOCK_NB), 0);
  }
}

FAULT(LateClose, DoesNotDropALockThatWasTakenAfterIt) {
  workshop own;
  for (int round = 0; round < 3; ++round) {
    file large = rewrite_large(own, "data");
    const test::descriptor other(need(::open("data", O_RDWR)));
    const int before = open_descriptors();
    struct flock whole {};
    whole.l_type = F_WRLCK;
    large.close();
    need(fcntl(other, F_SETLK, &whole));
    while (open_descriptors() == before) usleep(1000);
    usleep(10'000);
    // An open file description's lock conflicts with the process's own.
    need(fcntl(other, F_OFD_GETLK, &whole));
    EXPECT_EQ(whole.l_type, F_WRLCK);
  }
}

FAULT(LateClose, DoesNotKeepAProgramFromRunning) {
  workshop own;
  for (int round = 0; round < 3; ++round) {
    file script = rewrite_large(own, "script", "#!/bin/sh\nexit 5\n");
    need(fchmod(script.native(), 0700));
    EXPECT_EQ(process::spawn({"./script"}).error(), std::errc::text_file_busy);
    script.close();
    process child = process::spawn({"./script"}).value();
    EXPECT_EQ(own.run(child.wait())->code, 5);
  }
}

task<result<void>> send_and_close(connection& sink, file& source, std::uint64_t& offset,
                                  std::uint64_t count) {
  const result<void> sent = co_await sink.send_file(source, offset, count);
  sink.close();
  co_return sent;
}

void expect_ranges_to_arrive() {
  workshop own;
  const std::string bytes = pattern(3'000'000);
  file source = own.open("data", open_mode::update);
  own.run(source.write_all(bytes)).value();
  own.run(source.sync()).value();
  for (const bool is_cached : {true, false}) {
    for (const std::size_t count : {0, 1, 20'000, 2'999'993, 2'999'994}) {
      if (!is_cached) posix_fadvise(source.native(), 0, 0, POSIX_FADV_DONTNEED);
      auto ends = own.run(tcp_pair());
      std::uint64_t offset = 7;
      const auto [sent, received] = own.run(
          all_of(send_and_close(ends.first, source, offset, count), read_everything(ends.second)));
      EXPECT_TRUE(received == bytes.substr(7, count)) << count;
      EXPECT_EQ(offset, 7 + received.size());
      EXPECT_EQ(sent.error(), count > bytes.size() - 7 ? errc::truncated : std::error_code());
    }
  }
}

FAULT(SendFile, DeliversAnyRange) { expect_ranges_to_arrive(); }

FAULT(SendFile, DeliversWithoutSendfile) {
  refuse_call(SYS_sendfile, ENOSYS);
  expect_ranges_to_arrive();
}

FAULT(SendFile, DeliversWithoutCachestat) {
  constexpr long cachestat_call = 451;
  refuse_call(cachestat_call, ENOSYS);
  expect_ranges_to_arrive();
}

FAULT(SendFile, CountsEveryByteWhenItIsCancelled) {
  workshop own;
  const std::string bytes = pattern(3'000'000);
  test::add_to_file("data", bytes);
  file source = own.open("data", open_mode::read);
  for (const bool has_sendfile : {true, false}) {
    if (!has_sendfile && !test::is_simulated()) refuse_call(SYS_sendfile, EPERM);
    auto ends = own.run(calling(make_connection_pair)).value();
    std::uint64_t offset = 0;
    while (offset == 0) {
      const auto sent =
          own.run(with_timeout(20ms, ends.first.send_file(source, offset, bytes.size())));
      EXPECT_EQ(sent.error(), errc::timed_out);
    }
    ends.first.close();
    EXPECT_TRUE(own.run(read_everything(ends.second)) == bytes.substr(0, offset));
  }
}

}  // namespace
}  // namespace evloom
