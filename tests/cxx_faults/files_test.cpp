// Every kind of file reads and writes as the plain system calls do.
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "kit.hpp"

namespace evloom {
namespace {

constexpr std::size_t block_size = 4096;
constexpr std::size_t largest_transfer = 64 * block_size;

// Two files that start alike. evloom works on one, and the system calls on the other.
class twins {
 public:
  twins(const std::string& ours, const std::string& theirs, int flags, unsigned seed)
      : roll_(seed),
        unit_((flags & O_DIRECT) != 0 ? block_size : 1),
        shared_(need(open(ours.c_str(), flags))),
        plain_(need(open(theirs.c_str(), flags))),
        file_(file::adopt(dup(shared_)).value()) {
    static const std::string noise = pattern(source_.size());
    noise.copy(source_.data(), source_.size());
  }

  void play(int steps) {
    for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) {
      const std::size_t choice = roll_.below(10);
      SCOPED_TRACE("step " + std::to_string(step) + ", move " + std::to_string(choice));
      move(choice);
      EXPECT_EQ(lseek(shared_, 0, SEEK_CUR), lseek(plain_, 0, SEEK_CUR));
      struct stat status {};
      need(fstat(plain_, &status));
      EXPECT_EQ(file_.size().value(), static_cast<std::uint64_t>(status.st_size));
    }
  }

  bool same_contents() const { return contents_of(shared_) == contents_of(plain_); }

 private:
  void move(std::size_t choice) {
    switch (choice) {
      case 0: return write_some();
      case 1: return write_all();
      case 2: return write_gathered();
      case 3: return write_together();
      case 4: return write_and_cancel();
      case 5: return write_from_outside();
      case 6: return seek();
      case 7: return read_and_cancel();
      default: return read_some();
    }
  }

  std::size_t some_size() {
    const std::size_t bound = roll_.among({16, 5000, 20'000, largest_transfer});
    return (1 + roll_.below(std::max(bound / unit_, std::size_t{1}))) * unit_;
  }
  std::string_view some_bytes() {
    const std::size_t start = roll_.below(largest_transfer / unit_) * unit_;
    return {source_.data() + start, some_size()};
  }

  static std::string told(const result<std::size_t>& count) {
    return count ? std::to_string(*count) : name_of(count.error());
  }
  static std::string told(long count) {
    if (count > 0) return std::to_string(count);
    return count == 0 ? "<end>" : name_of({errno, std::system_category()});
  }
  std::string write_plainly(std::string_view bytes) const {
    while (!bytes.empty()) {
      const long count = write(plain_, bytes.data(), bytes.size());
      if (count < 0) return told(count);
      bytes.remove_prefix(count);
    }
    return "<success>";
  }

  void write_some() {
    const std::string_view bytes = some_bytes();
    const std::string expected = told(write(plain_, bytes.data(), bytes.size()));
    EXPECT_EQ(told(loop_.run(file_.write_some(bytes))), expected);
  }

  void write_all() {
    const std::string_view bytes = some_bytes();
    EXPECT_EQ(name_of(loop_.run(file_.write_all(bytes)).error()), write_plainly(bytes));
  }

  void write_gathered() {
    const std::string_view first = some_bytes();
    const std::string_view second = some_bytes();
    const std::array<const_buffer, 3> pieces{first, first.substr(0, 0), second};
    char* const joined = expected_.data();
    second.copy(joined + first.copy(joined, first.size()), second.size());
    const std::string expected = write_plainly({joined, first.size() + second.size()});
    EXPECT_EQ(name_of(loop_.run(file_.write_all(pieces)).error()), expected);
  }

  void write_together() {
    const std::string_view first = some_bytes();
    const std::string_view second = some_bytes();
    const auto [one, two] = loop_.run(all_of(file_.write_all(first), file_.write_all(second)));
    EXPECT_EQ(name_of(one.error()), write_plainly(first));
    EXPECT_EQ(name_of(two.error()), write_plainly(second));
  }

  // A transfer that is cancelled has either done nothing or kept its result.
  void write_and_cancel() {
    const std::string_view bytes = some_bytes();
    const auto count = get<0>(loop_.run(any_of(file_.write_some(bytes), yields(roll_.below(3)))));
    if (!count) return;
    const std::string expected = told(write(plain_, bytes.data(), bytes.size()));
    EXPECT_EQ(told(*count), expected);
  }

  void write_from_outside() {
    const std::string_view bytes = some_bytes();
    EXPECT_EQ(write(shared_, bytes.data(), bytes.size()),
              write(plain_, bytes.data(), bytes.size()));
  }

  // It also empties the cache, so that the next read must wait for the disk, in whole or in part.
  void seek() {
    const std::size_t offset = roll_.below(roll_.among({1, 50'000, 400'000})) / unit_ * unit_;
    file_.seek(offset).value();
    need(lseek(plain_, static_cast<off_t>(offset), SEEK_SET));
    if (!roll_.one_in(16)) return;
    const std::string expected = fsync(plain_) == 0 ? "<success>" : told(-1);
    EXPECT_EQ(name_of(loop_.run(file_.sync()).error()), expected);
    posix_fadvise(shared_, static_cast<off_t>(offset + 2 * block_size), 0, POSIX_FADV_DONTNEED);
  }

  void read_some() {
    const mutable_buffer room(got_.data(), some_size());
    check_read(loop_.run(file_.read_some(room)), room.size());
  }

  void read_and_cancel() {
    const mutable_buffer room(got_.data(), some_size());
    const auto count = get<0>(loop_.run(any_of(file_.read_some(room), yields(roll_.below(3)))));
    if (count) check_read(*count, room.size());
  }

  // read_some may stop where the cache does.
  void check_read(const result<std::size_t>& count, std::size_t asked) {
    const std::size_t size = count && unit_ == 1 ? *count : asked;
    const std::string expected = told(read(plain_, expected_.data(), size));
    EXPECT_EQ(told(count), expected);
    EXPECT_EQ(memcmp(got_.data(), expected_.data(), count.value_or(0)), 0);
  }

  alignas(block_size) std::array<char, 2 * largest_transfer> source_;
  alignas(block_size) std::array<char, largest_transfer> got_;
  alignas(block_size) std::array<char, 2 * largest_transfer> expected_;
  dice roll_;
  std::size_t unit_;
  loop loop_;
  test::descriptor shared_;
  test::descriptor plain_;
  file file_;
};

void compare_on_disk(int flags) {
  for (const unsigned seed : seeds(2)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const test::scratch_folder folder;
    for (const char* name : {"ours", "theirs"})
      test::append_to_file(folder / name, pattern(30'000));
    if (test::descriptor(open((folder / "ours").c_str(), flags)) < 0) {
      skip("the file system refuses these flags");
    }
    const auto pair = std::make_unique<twins>(folder / "ours", folder / "theirs", flags, seed);
    pair->play(60);
    EXPECT_TRUE(pair->same_contents());
  }
}

std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

void limit_file_size(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  set_limit(RLIMIT_FSIZE, bytes);
}

FAULT(Files, OpenedToUpdateMatchTheSystemCalls) { compare_on_disk(O_RDWR); }
FAULT(Files, OpenedToAppendMatchTheSystemCalls) { compare_on_disk(O_RDWR | O_APPEND); }
FAULT(Files, OpenedDirectMatchTheSystemCalls) { compare_on_disk(O_RDWR | O_DIRECT); }
FAULT(Files, OpenedNonBlockingMatchTheSystemCalls) { compare_on_disk(O_RDWR | O_NONBLOCK); }

FAULT(Files, OpenedOneWayMatchTheSystemCalls) {
  compare_on_disk(O_RDONLY);
  compare_on_disk(O_WRONLY);
}

FAULT(Files, UnderASizeLimitMatchTheSystemCalls) {
  limit_file_size(75 * block_size);
  compare_on_disk(O_RDWR);
  compare_on_disk(O_RDWR | O_APPEND);
  compare_on_disk(O_RDWR | O_DIRECT);
}

FAULT(Files, InMemoryAndUnableToGrowMatchTheSystemCalls) {
  for (const unsigned seed : seeds(4)) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::array<test::descriptor, 2> both;
    for (test::descriptor& each : both) {
      each = test::descriptor(need(memfd_create("twin", MFD_ALLOW_SEALING)));
      need(ftruncate(each, 75 * block_size));
      if (seed % 2 == 0) need(fcntl(each, F_ADD_SEALS, F_SEAL_GROW));
    }
    const auto pair = std::make_unique<twins>(path_of(both[0]), path_of(both[1]), O_RDWR, seed);
    pair->play(60);
    EXPECT_TRUE(pair->same_contents());
  }
}

void compare_on_devices() {
  for (const char* path : {"/dev/full", "/dev/null", "/dev/zero"}) {
    SCOPED_TRACE(path);
    for (const unsigned seed : seeds(1))
      std::make_unique<twins>(path, path, O_RDWR, seed)->play(60);
  }
}

FAULT(Files, DevicesMatchTheSystemCalls) { compare_on_devices(); }

FAULT(Files, DevicesThatRefuseNowaitMatchTheSystemCalls) {
  refuse_calls({SYS_preadv2, SYS_pwritev2}, EOPNOTSUPP);
  compare_on_devices();
}

FAULT(Files, OfTheKernelAreReadWholeInPiecesOfAnySize) {
  loop own;
  for (const char* path : {"/proc/version", "/proc/self/cmdline", "/proc/self/limits",
                           "/proc/sys/kernel/ostype", "/sys/devices/system/cpu/possible"}) {
    const test::descriptor plain(open(path, O_RDONLY));
    if (plain < 0) continue;
    for (const std::size_t piece : {7, 4096}) {
      file source = own.run(file::open(path)).value();
      std::string bytes;
      std::array<char, 4096> block;
      result<std::size_t> count = std::size_t{0};
      while ((count = own.run(source.read_some({block.data(), piece}))) && bytes.size() < 100'000) {
        bytes.append(block.data(), *count);
      }
      EXPECT_EQ(name_of(count.error()), "<end>") << path;
      EXPECT_EQ(bytes, contents_of(plain)) << path;
    }
  }
}

FAULT(Files, AFullOneReportsItsErrorAndHoldsWhatWasConfirmed) {
  const test::scratch_folder folder;
  loop own;
  file out = own.run(file::open(folder / "full", open_mode::write)).value();
  limit_file_size(8192);
  std::string confirmed;
  result<void> written;
  for (char letter = 'a'; letter < 'k'; ++letter) {
    const std::string record(3000, letter);
    if (!(written = own.run(out.write_all(record)))) break;
    confirmed += record;
  }
  EXPECT_EQ(name_of(written.error()), "<EFBIG>");
  EXPECT_TRUE(contents_of(out.native()) == confirmed + std::string(8192 - 6000, 'c'));
}

task<> write_lines(byte_stream& out, std::string_view line, long count) {
  while (count-- != 0) (co_await out.write_all(line)).value();
}

FAULT(Files, SharedWithAnotherProcessKeepEveryLine) {
  constexpr long own_lines = 3000;
  const test::scratch_folder folder;
  const test::descriptor log(need(open((folder / "log").c_str(), O_WRONLY | O_CREAT, 0600)));
  const test::channel stop = test::make_pipe();
  const test::channel report = test::make_pipe();
  const pid_t child = test::spawn([&] {
    long lines = 0;
    for (; stop.drain() == 0 && lines < 1'000'000; ++lines) put(log, "from the child.\n");
    put(report.writer, std::to_string(lines));
  });
  const test::descriptor console(dup(STDOUT_FILENO));
  need(dup2(log, STDOUT_FILENO));
  byte_stream out = standard_output().value();
  byte_stream same = standard_output().value();
  need(dup2(console, STDOUT_FILENO));
  run(all_of(write_lines(out, "from the parent\n", own_lines),
             write_lines(same, "from its twin..\n", own_lines)));
  stop.put();
  EXPECT_EQ(test::wait_for(child), 0);

  std::array<char, 32> child_lines{};
  need(read(report.reader, child_lines.data(), child_lines.size() - 1));
  const std::string all = contents_of(log);
  EXPECT_EQ(std::ssize(all), 16 * (2 * own_lines + std::stol(child_lines.data())));
  EXPECT_EQ(std::count(all.begin(), all.end(), 'p'), own_lines);
  EXPECT_EQ(std::count(all.begin(), all.end(), 'w'), own_lines);
}

FAULT(Files, SharedBetweenReadersGiveEachByteOnce) {
  const test::scratch_folder folder;
  const std::string bytes = pattern(400'000);
  test::append_to_file(folder / "input", bytes);
  loop own;
  file first = own.run(file::open(folder / "input")).value();
  file second = file::adopt(dup(first.native())).value();
  auto [one, two] = own.run(all_of(read_everything(first), read_everything(second)));
  EXPECT_EQ(one.size() + two.size(), bytes.size());
}

FAULT(Files, StayOpenForThePoolWhenTheirOwnerClosesThem) {
  const test::scratch_folder folder;
  std::atomic<bool> released = false;
  loop own({.pool_threads = 1});
  file log = own.run(file::open(folder / "log", open_mode::write)).value();
  const int number = log.native();
  const timer_watcher closing(own, 2ms, [&] {
    log.close();
    EXPECT_GE(fcntl(number, F_GETFD), 0);
    released = true;
    released.notify_one();
  });
  const auto ended = own.run(all_of(in_thread([&] { released.wait(false); }), log.sync()));
  EXPECT_EQ(name_of(get<1>(ended).error()), "<success>");
  EXPECT_LT(fcntl(number, F_GETFD), 0);
}

// Holds a lease until it is told to break it, and then a little longer.
pid_t hold_lease(const std::string& path) {
  const test::channel told = test::make_pipe();
  const pid_t holder = test::spawn([&] {
    sigset_t breaking;
    sigemptyset(&breaking);
    sigaddset(&breaking, SIGIO);
    sigprocmask(SIG_BLOCK, &breaking, nullptr);
    const test::descriptor leased(open(path.c_str(), O_RDONLY));
    const bool granted = fcntl(leased, F_SETLEASE, F_RDLCK) == 0;
    put(told.writer, granted ? "y" : "n");
    if (granted) sigwaitinfo(&breaking, nullptr);
    std::this_thread::sleep_for(50ms);
  });
  byte_stream answer = byte_stream::adopt(dup(told.reader)).value();
  if (run(read_text(answer)) != "y") skip("the file system gives no leases");
  return holder;
}

FAULT(Files, OpeningWaitsForALease) {
  const test::scratch_folder folder;
  test::append_to_file(folder / "leased", "");
  for (const open_mode mode : {open_mode::append, open_mode::write, open_mode::update}) {
    const pid_t holder = hold_lease(folder / "leased");
    EXPECT_EQ(name_of(run(file::open(folder / "leased", mode)).error()), "<success>");
    EXPECT_EQ(test::wait_for(holder), 0);
  }
}

FAULT(Files, ACancelledOpenTouchedNothingAndLeaksNothing) {
  const test::scratch_folder folder;
  loop own;
  own.run(file::open(folder / "first", open_mode::write)).value();
  for (unsigned round = 0; round < 60; ++round) {
    const std::string path = folder / std::to_string(round);
    const auto opened = own.run(any_of(file::open(path, open_mode::write), yields(round % 4)));
    EXPECT_EQ(access(path.c_str(), F_OK) == 0, get<0>(opened).has_value());
  }
  const auto none_is_open = [&] {
    for (int number = 0; number < 256; ++number) {
      std::array<char, 512> target{};
      if (readlink(path_of(number).c_str(), target.data(), target.size() - 1) < 0) continue;
      if (std::string_view(target.data()).starts_with(folder.path())) return false;
    }
    return true;
  };
  run_until(own, none_is_open);
}

}  // namespace
}  // namespace evloom
