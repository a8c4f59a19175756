// Streams, the buffered reader, files and processes.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "helpers.hpp"

namespace {

bool child_ends_before_spawn_returns = false;

}  // namespace

extern "C" int posix_spawnp(pid_t* child, const char* name,
                            const posix_spawn_file_actions_t* actions,
                            const posix_spawnattr_t* attributes, char* const arguments[],
                            char* const environment[]) {
  const auto real = reinterpret_cast<decltype(&posix_spawnp)>(dlsym(RTLD_NEXT, "posix_spawnp"));
  const int error = real(child, name, actions, attributes, arguments, environment);
  siginfo_t ignored{};
  while (error == 0 && child_ends_before_spawn_returns &&
         waitid(P_PID, *child, &ignored, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  return error;
}

namespace evloom {
namespace {

// Gives its text in pieces of a fixed size, as a wrapper such as TLS would.
struct text_stream {
  std::string_view text;
  std::size_t piece;

  task<result<std::size_t>> read_some(mutable_buffer buffer) {
    if (text.empty()) co_return errc::end_of_stream;
    const auto count =
        text.copy(reinterpret_cast<char*>(buffer.data()), std::min(piece, buffer.size()));
    text.remove_prefix(count);
    co_return count;
  }
};

static_assert(stream<connection> && stream<file> && stream<byte_stream>);
static_assert(readable_stream<buffered_reader> && !writable_stream<text_stream>);

static_assert(!std::is_constructible_v<mutable_buffer, const std::string&>);

TEST(Buffer, NeverReachesPastAnArrayWithoutATerminator) {
  static constexpr struct {
    char tag[4];
    char next[8];
  } record{{'R', 'I', 'F', 'F'}, "secret"};
  EXPECT_EQ(const_buffer(record.tag).size(), 4U);
  EXPECT_EQ(const_buffer(record.next).size(), 6U);
  EXPECT_EQ(const_buffer(+record.next).size(), 6U);
  EXPECT_EQ(const_buffer(std::string("abc").data()).size(), 3U);
}

task<> write_and_close(byte_stream& sink, const std::string& bytes) {
  (co_await sink.write_all(bytes)).value();
  sink.close();
}

TEST(Stream, MovesMegabytesThroughEveryKindOfDescriptor) {
  run_real([]() -> task<> {
    std::vector<pipe_ends> kinds;
    kinds.push_back(make_pipe().value());
    auto local = make_connection_pair().value();
    kinds.push_back({std::move(local.first), std::move(local.second)});
    auto tcp = co_await tcp_pair();
    kinds.push_back({std::move(tcp.first), std::move(tcp.second)});
    if (!test::is_simulated()) {
      std::array<int, 2> blocking{};
      EXPECT_EQ(pipe2(blocking.data(), O_CLOEXEC), 0);
      kinds.push_back({*byte_stream::adopt(blocking[0]), *byte_stream::adopt(blocking[1])});
      EXPECT_EQ(fcntl(blocking[0], F_GETFL) & O_NONBLOCK, 0);
    }
    const std::string bytes = pattern(3'000'000);
    for (pipe_ends& ends : kinds) {
      const auto [received, sent] =
          co_await all_of(read_everything(ends.reader), write_and_close(ends.writer, bytes));
      EXPECT_TRUE(received == bytes);
    }
  });
}

TEST(Stream, GatheredAndConcurrentWritesStayWholeAndInOrder) {
  run_real([]() -> task<> {
    const std::string bytes = pattern(1'000'000);
    std::vector<const_buffer> parts;
    for (std::size_t at = 0; at < bytes.size(); at += 1000) {
      parts.emplace_back();
      parts.emplace_back(bytes.data() + at, 1000);
    }
    auto ends = make_connection_pair().value();
    const auto write = [&]() -> task<> {
      const auto [a, b, c] = co_await all_of(
          ends.first.write_all(bytes), ends.first.write_all(parts), ends.first.write_all("end"));
      EXPECT_TRUE(a && b && c);
      ends.first.close();
    };
    const auto [received, sent] = co_await all_of(read_everything(ends.second), write());
    EXPECT_TRUE(received == bytes + bytes + "end");
  });
}

TEST(Stream, CancellingSomeWaitingWritesKeepsTheOrderOfTheRest) {
  run_real([]() -> task<> {
    const std::string filler = pattern(1'000'000);
    const std::string_view letters = "abcd";
    for (unsigned dropped = 0; dropped < 1U << letters.size(); ++dropped) {
      auto ends = make_connection_pair().value();
      std::array<event, 5> give_up;
      const auto write = [&](std::string_view text, std::size_t index) -> task<> {
        co_await any_of(ends.first.write_all(text), give_up.at(index).wait());
      };
      std::string expected;
      const auto write_everything = [&](scope& writers) -> task<> {
        writers.spawn(write, filler, letters.size());
        for (std::size_t index = 0; index < letters.size(); ++index) {
          writers.spawn(write, letters.substr(index, 1), index);
          if ((dropped >> index & 1) == 0) expected += letters[index];
        }
        co_await yields(2);
        for (std::size_t index = letters.size(); index-- > 0;) {
          if ((dropped >> index & 1) != 0) give_up.at(index).set();
        }
        co_await yields(2);
        const auto [sent, received] =
            co_await all_of(write_and_close(ends.first, "!"), read_everything(ends.second));
        EXPECT_TRUE(received == filler + expected + "!") << "dropped " << dropped;
      };
      co_await with_scope(write_everything);
    }
  });
}

TEST(Stream, UsingTheWrongEndOfAPipeIsAnError) {
  run_real([]() -> task<> {
    for (const int mode : {0, O_NONBLOCK}) {
      std::array<int, 2> numbers{};
      EXPECT_EQ(pipe2(numbers.data(), O_CLOEXEC | mode), 0);
      pipe_ends ends{*byte_stream::adopt(numbers[0]), *byte_stream::adopt(numbers[1])};
      std::array<char, 4> buffer{};
      const auto [written, read] =
          co_await all_of(ends.reader.write_all("x"), ends.writer.read_some(buffer));
      EXPECT_EQ(written.error(), std::errc::bad_file_descriptor);
      EXPECT_EQ(read.error(), std::errc::bad_file_descriptor);
    }
  });
}

TEST(Stream, WritingToAClosedPeerIsAnErrorAndNoSignal) {
  run_real([]() -> task<> {
    auto pipe = make_pipe().value();
    auto sockets = make_connection_pair().value();
    pipe.reader.close();
    sockets.second.close();
    const std::array<const_buffer, 2> parts{"a", "b"};
    const auto [piped, sent, gathered] = co_await all_of(
        pipe.writer.write_all("x"), sockets.first.write_all("x"), sockets.first.write_all(parts));
    EXPECT_EQ(piped.error(), std::errc::broken_pipe);
    EXPECT_EQ(sent.error(), std::errc::broken_pipe);
    EXPECT_EQ(gathered.error(), std::errc::broken_pipe);
  });
}

TEST(Stream, ClosingEndsWaitingOperationsAndThePeerSeesIt) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    std::array<char, 4> buffer{};
    const auto close = [&](unsigned delay) -> task<> {
      co_await yields(delay);
      ends.first.close();
    };
    const auto [first, second, closed] =
        co_await all_of(ends.first.read_some(buffer), ends.first.read_some(buffer), close(2));
    EXPECT_EQ(first.error(), errc::closed);
    EXPECT_EQ(second.error(), errc::closed);
    const auto end = co_await ends.second.read_some(buffer);
    EXPECT_EQ(end.error(), errc::end_of_stream);

    ends = make_connection_pair().value();
    const auto [closed_first, late] = co_await all_of(close(0), ends.first.read_some(buffer));
    EXPECT_EQ(late.error(), errc::closed);
    const auto empty = co_await ends.second.read_some({});
    EXPECT_EQ(empty.value(), 0U);
    if (test::is_simulated()) co_return;
    EXPECT_EQ(byte_stream::adopt(-1).error(), std::errc::bad_file_descriptor);
  });
}

TEST(Reader, GivesTheSameHoweverTheBytesArrive) {
  run_virtual([]() -> task<> {
    for (const std::size_t piece : {1, 2, 7, 4096}) {
      text_stream source{"12345678\r\n\nab\ncdefghlast", piece};
      buffered_reader reader(source, 8);
      for (const char* expected : {"12345678", "", "ab"}) {
        const auto line = co_await reader.read_line();
        EXPECT_EQ(line.value(), expected);
      }
      const auto record = co_await reader.read_exactly(5);
      EXPECT_EQ(record.value(), "cdefg");
      std::array<char, 1> one{};
      (co_await reader.read_some(one)).value();
      EXPECT_EQ(one[0], 'h');
      const auto short_record = co_await reader.read_exactly(5);
      EXPECT_EQ(short_record.error(), errc::truncated);
      const auto last = co_await reader.read_line();
      EXPECT_EQ(last.value(), "last");
      const auto end = co_await reader.read_line();
      EXPECT_EQ(end.error(), errc::end_of_stream);
    }
  });
}

TEST(Reader, RefusesWhatPassesItsLimitWithoutReadingOn) {
  run_virtual([]() -> task<> {
    for (const char filler : {'x', '\r'}) {
      const std::string endless(1'000'000, filler);
      text_stream source{endless, 100};
      buffered_reader reader(source, 10'000);
      const auto line = co_await reader.read_line();
      EXPECT_EQ(line.error(), errc::too_long);
      const auto record = co_await reader.read_exactly(10'001);
      EXPECT_EQ(record.error(), errc::too_long);
      const auto rest = co_await reader.read_to_end();
      EXPECT_EQ(rest.error(), errc::too_long);
      EXPECT_LE(reader.buffered().size(), 10'100U);
    }
  });
}

TEST(Reader, RefusesASecondTask) {
  run_virtual([]() -> task<> {
    auto ends = make_pipe().value();
    buffered_reader reader(ends.reader);
    const auto [first, second] = co_await any_of(reader.read_line(), reader.read_line());
    EXPECT_FALSE(first);
    EXPECT_EQ(second.value().error(), errc::busy);
  });
}

TEST(File, WritesSyncsSeeksReadsAndCopies) {
  run_real([]() -> task<> {
    const test::either_folder folder;
    const std::string bytes = pattern(300'000);
    file first = (co_await file::open(folder / "a", open_mode::update, 0600)).value();
    const std::array<const_buffer, 2> parts{"1", "2"};
    const auto [written, gathered, synced] =
        co_await all_of(first.write_all(bytes), first.write_all(parts), first.sync());
    EXPECT_TRUE(written && gathered && synced);
    EXPECT_EQ(first.size().value(), bytes.size() + 2);
    // So that the read has to go to the disk, where there is one.
    posix_fadvise(first.native(), 0, 0, POSIX_FADV_DONTNEED);
    first.seek(5).value();

    file second = (co_await file::open(folder / "b", open_mode::create_new)).value();
    buffered_reader reader(first);
    const auto copied = co_await copy(reader, second);
    EXPECT_EQ(copied.value(), bytes.size() - 3);
    second = (co_await file::open(folder / "b", open_mode::append)).value();
    (co_await second.write_all("3")).value();
    second = (co_await file::open(folder / "b")).value();
    const std::string read_back = co_await read_everything(second);
    EXPECT_TRUE(read_back == bytes.substr(5) + "123");
    const auto read_only = co_await second.write_all("x");
    EXPECT_EQ(read_only.error(), std::errc::bad_file_descriptor);
    second = (co_await file::open(folder / "b", open_mode::write)).value();
    EXPECT_EQ(second.size().value(), 0U);
  });
}

TEST(File, NamesWhyItCannotOpenOrWrite) {
  const test::either_folder folder;
  test::add_to_file(folder / "a", "x");
  EXPECT_EQ(step(file::open(folder / "none")).error(), std::errc::no_such_file_or_directory);
  EXPECT_EQ(step(file::open(folder.path())).error(), std::errc::is_a_directory);
  EXPECT_EQ(step(file::open(folder / "a", open_mode::create_new)).error(), std::errc::file_exists);
  EXPECT_EQ(step(file::open(folder / "a" + '\0' + "b")).error(), std::errc::invalid_argument);
  // A simulated disk has no FIFOs or devices.
  if (test::is_simulated()) return;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  EXPECT_EQ(step(file::open(folder / "fifo", open_mode::write)).error(),
            std::errc::no_such_device_or_address);
  file full = step(file::open("/dev/full", open_mode::write)).value();
  EXPECT_EQ(step(full.write_all("x")).error(), std::errc::no_space_on_device);
}

TEST(File, AFifoDoesNotEndBeforeItsWriterHasCome) {
  const test::scratch_folder folder;
  const std::string path = folder / "fifo";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  file reader = run(file::open(path)).value();
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(run(with_timeout(1ms, read_everything(reader))).error(), errc::timed_out);
  }
  test::append_to_file(path, "late");
  EXPECT_EQ(run(with_timeout(60s, read_everything(reader))).value(), "late");
}

bool is_reaped(pid_t child) { return waitpid(child, nullptr, WNOHANG) < 0 && errno == ECHILD; }

TEST(Process, TalksThroughPipesAndReportsItsExit) {
  run_real([]() -> task<> {
    process child = process::spawn({"sh", "-c", "cat; echo $NAME $(pwd) >&2; exit 3"},
                                   {.input = stdio::pipe,
                                    .output = stdio::pipe,
                                    .error = stdio::pipe,
                                    .directory = "/",
                                    .environment = strings{"NAME=$(x); y", "PATH=/bin:/usr/bin"}})
                        .value();
    const std::string bytes = pattern(500'000);
    const auto [sent, output, error, status] =
        co_await all_of(write_and_close(child.input(), bytes), read_everything(child.output()),
                        read_everything(child.error()), child.wait());
    EXPECT_TRUE(output == bytes);
    EXPECT_EQ(error, "$(x); y /\n");
    EXPECT_EQ(status->code, 3);
    const auto again = co_await child.wait();
    EXPECT_EQ(again->code, 3);
    EXPECT_TRUE(child.kill());
    EXPECT_TRUE(is_reaped(child.id()));
  });
}

TEST(Process, KillReachesTheWholeGroup) {
  run_real([]() -> task<> {
    process child =
        process::spawn({"sh", "-c", "sleep 100 & echo up >&2; wait"}, {.input = stdio::null,
                                                                       .output = stdio::pipe,
                                                                       .error = stdio::output,
                                                                       .own_group = true})
            .value();
    buffered_reader output(child.output());
    const auto line = co_await output.read_line();
    EXPECT_EQ(line.value(), "up");
    const auto early = co_await with_timeout(1ms, child.wait());
    EXPECT_EQ(early.error(), std::errc::timed_out);
    child.kill(SIGKILL).value();
    const auto [end, status] = co_await all_of(output.read_line(), child.wait());
    EXPECT_EQ(end.error(), errc::end_of_stream);
    EXPECT_EQ(status->signal, SIGKILL);
    EXPECT_FALSE(status->success());
  });
}

TEST(Process, AGroupIsKilledEvenAfterItsLeaderHasEnded) {
  run_real([]() -> task<> {
    const strings command{"sh", "-c", "sleep 100 &"};
    std::optional<process> child =
        process::spawn(command, {.output = stdio::pipe, .own_group = true}).value();
    byte_stream output = std::move(child->output());
    (co_await child->wait()).value();
    child.reset();
    const std::string rest = co_await read_everything(output);
    EXPECT_EQ(rest, "");
  });
}

TEST(Process, LeavesNoZombieHoweverItIsDropped) {
  const auto drop = [] { return process::spawn({"sleep", "100"})->id(); };
  EXPECT_TRUE(is_reaped(drop()));
  pid_t with_the_loop = 0;
  std::optional<process> outliving;
  {
    loop loop;
    const pid_t while_running = drop();
    loop.run();
    EXPECT_TRUE(is_reaped(while_running));
    with_the_loop = drop();
    outliving = process::spawn({"true"}).value();
  }
  EXPECT_TRUE(is_reaped(with_the_loop));
  EXPECT_TRUE(run(outliving->wait())->success());
}

TEST(Process, ManyShortChildrenOnSeveralLoopsAllReport) {
  const auto child = [](int code) -> task<> {
    process spawned = process::spawn({"sh", "-c", "exit " + std::to_string(code)}).value();
    const auto status = co_await spawned.wait();
    EXPECT_EQ(status->code, code);
  };
  const auto many = [&](scope& tasks) -> task<> {
    for (int code = 0; code < 20; ++code) tasks.spawn(child, code);
    co_return;
  };
  EXPECT_TRUE(run(with_timeout(60s, on_threads(2, [&](std::size_t) { return with_scope(many); }))));
}

TEST(Process, ReportsAQuickChildEvenIfSigchldWasIgnored) {
  const auto earlier = std::signal(SIGCHLD, SIG_IGN);
  child_ends_before_spawn_returns = true;
  run_real([]() -> task<> {
    process child = process::spawn({"sh", "-c", "exit 7"}).value();
    const auto status = co_await child.wait();
    EXPECT_EQ(status.value_or({}).code, 7);
  });
  child_ends_before_spawn_returns = false;
  EXPECT_EQ(std::signal(SIGCHLD, earlier), SIG_IGN);
}

TEST(Process, NamesWhyItCannotStart) {
  const int before = open_descriptors();
  EXPECT_EQ(process::spawn({"/nowhere/program"}, {.output = stdio::pipe}).error(),
            std::errc::no_such_file_or_directory);
  EXPECT_EQ(process::spawn({"true"}, {.directory = "/nowhere"}).error(),
            std::errc::no_such_file_or_directory);
  EXPECT_EQ(process::spawn({}).error(), std::errc::invalid_argument);
  EXPECT_EQ(process::spawn({"true", std::string("a\0b", 3)}).error(), std::errc::invalid_argument);
  EXPECT_EQ(process::spawn({"true"}, {.input = stdio::output}).error(),
            std::errc::invalid_argument);
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace evloom
