// Nothing blocks the loop, makes it spin or keeps the program from ending. Where nobody relieves a
// blocked call, the test's own time limit is the check.
#include <linux/net_tstamp.h>
#include <netinet/in.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <algorithm>

#include "kit.hpp"

namespace evloom {
namespace {

int large_unlinked_file() {
  const int number = need(memfd_create("large", 0));
  need(fallocate(number, FALLOC_FL_KEEP_SIZE, 0, 64 << 20));
  return number;
}

// Freeing a file's pages takes the CPU of whichever thread lets go of them.
void expect_cheaper_than_closing(const std::function<void(int)>& release) {
  const auto cost_of = [](const std::function<void(int)>& action) {
    const int number = large_unlinked_file();
    const double before = thread_cpu_seconds();
    action(number);
    return thread_cpu_seconds() - before;
  };
  const double plain = cost_of(close);
  double least = cost_of(release);
  for (int again = 0; again < 5 && least >= plain / 2; ++again) {
    least = std::min(least, cost_of(release));
  }
  EXPECT_LT(least, plain / 2);
}

FAULT(Closing, ALargeFileIsLeftToAnotherThread) {
  loop own;
  expect_cheaper_than_closing([](int number) { file::adopt(number).value().close(); });
  expect_cheaper_than_closing([](int number) { byte_stream::adopt(number).value(); });
  expect_cheaper_than_closing([&](int number) {
    file doomed = file::adopt(number).value();
    own.spawn([&]() -> task<> { co_return doomed.close(); });
    (void)own.run(doomed.sync());
    settle(own);
  });
  expect_cheaper_than_closing([&](int number) {
    const test::descriptor kept(number);
    own.run(file::open("/proc/self/fd/" + std::to_string(number), open_mode::write)).value();
  });
}

FAULT(Slow, ClosingAGigabyteOnDiskDoesNotHoldTheLoop) {
  const test::scratch_folder folder;
  loop own;
  file log = own.run(file::open(folder / "log", open_mode::write)).value();
  need(unlink((folder / "log").c_str()));
  const std::string megabyte(1 << 20, 'x');
  for (int count = 0; count < 1024; ++count) own.run(log.write_all(megabyte)).value();
  own.run(log.sync()).value();
  const double before = unloaded_seconds();
  log.close();
  EXPECT_LE(unloaded_seconds() - before, 0.02);
}

FAULT(Closing, ALingeringSocketDoesNotHoldTheLoopAndStillDelivers) {
  loop own;
  auto [near, far] = own.run(tcp_pair());
  const linger long_time{1, 600};
  need(setsockopt(near.native(), SOL_SOCKET, SO_LINGER, &long_time, sizeof long_time));
  fill_socket(near.native());
  near.close();
  EXPECT_FALSE(own.run(read_everything(far)).empty());
}

enum class shared_kind { pipe, fifo, socket, terminal };

// Both ends block, as what a shell hands down does.
test::channel blocking_channel(shared_kind kind) {
  int ends[2];
  if (kind == shared_kind::pipe) need(pipe(ends));
  if (kind == shared_kind::socket) need(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  if (kind == shared_kind::terminal) {
    termios raw{};
    cfmakeraw(&raw);
    if (openpty(&ends[0], &ends[1], nullptr, &raw, nullptr) != 0) skip("there are no terminals");
  }
  if (kind == shared_kind::fifo) {
    const test::scratch_folder folder;
    need(mkfifo((folder / "fifo").c_str(), 0600));
    ends[0] = need(open((folder / "fifo").c_str(), O_RDONLY | O_NONBLOCK));
    ends[1] = need(open((folder / "fifo").c_str(), O_WRONLY));
    need(fcntl(ends[0], F_SETFL, 0));
  }
  return {test::descriptor(ends[0]), test::descriptor(ends[1])};
}

task<> write_in_two_pieces(byte_stream& sink, std::string_view text) {
  const std::array<const_buffer, 2> pieces{text.substr(0, 5000), text.substr(5000)};
  (co_await sink.write_all(pieces)).value();
}

void expect_writers_to_wait(int reader, int writer) {
  const std::string first(200'000, 'a');
  const std::string second(200'000, 'b');
  byte_stream one = byte_stream::adopt(dup(writer)).value();
  byte_stream two = byte_stream::adopt(dup(writer)).value();
  byte_stream source = byte_stream::adopt(dup(reader)).value();
  put(writer, "starting\n");
  loop own;
  own.spawn(write_text, std::ref(one), std::string_view(first));
  own.spawn(write_in_two_pieces, std::ref(two), std::string_view(second));
  own.run(sleep_for(10ms));
  EXPECT_TRUE(rests(own));
  EXPECT_EQ(fcntl(writer, F_GETFL) & O_NONBLOCK, 0);
  std::string got;
  own.run(read_into(source, got, 400'009));
  EXPECT_EQ(std::count(got.begin(), got.end(), 'b'), 200'000);
  own.run();
}

void expect_readers_to_wait(int reader, int writer) {
  byte_stream one = byte_stream::adopt(dup(reader)).value();
  byte_stream two = byte_stream::adopt(dup(reader)).value();
  std::string first;
  std::string second;
  loop own;
  own.spawn(read_into, std::ref(one), std::ref(first), 1);
  own.spawn(read_into, std::ref(two), std::ref(second), 1);
  settle(own);
  put(writer, "x");
  run_until(own, [&] { return first + second == "x"; });
  EXPECT_TRUE(rests(own));
  EXPECT_EQ(fcntl(reader, F_GETFL) & O_NONBLOCK, 0);
  put(writer, "x");
  own.run();
  EXPECT_EQ(first + second, "xx");
}

void expect_sharing_to_work(shared_kind kind) {
  const test::channel ends = blocking_channel(kind);
  expect_readers_to_wait(ends.reader, ends.writer);
  expect_writers_to_wait(ends.reader, ends.writer);
}

FAULT(Sharing, ABlockingPipeNeverBlocks) { expect_sharing_to_work(shared_kind::pipe); }
FAULT(Sharing, ABlockingFifoNeverBlocks) { expect_sharing_to_work(shared_kind::fifo); }
FAULT(Sharing, ABlockingSocketNeverBlocks) { expect_sharing_to_work(shared_kind::socket); }
FAULT(Sharing, ABlockingTerminalNeverBlocks) { expect_sharing_to_work(shared_kind::terminal); }

FAULT(Sharing, ABlockingTerminalsOtherDirectionNeverBlocks) {
  const test::channel ends = blocking_channel(shared_kind::terminal);
  expect_readers_to_wait(ends.writer, ends.reader);
  expect_writers_to_wait(ends.writer, ends.reader);
}

FAULT(Sharing, AStoppedTerminalHoldsUpOnlyItsWriter) {
  const test::channel ends = blocking_channel(shared_kind::terminal);
  byte_stream screen = byte_stream::adopt(dup(ends.reader)).value();
  byte_stream out = byte_stream::adopt(dup(ends.writer)).value();
  loop own;
  need(tcflow(ends.writer, TCOOFF));
  EXPECT_EQ(own.run(with_timeout(5ms, out.write_some("never"))).error(), errc::timed_out);
  own.spawn(write_text, std::ref(out), "later");
  EXPECT_TRUE(rests(own));
  need(tcflow(ends.writer, TCOON));
  EXPECT_EQ(own.run(read_text(screen)), "later");
}

task<> receive_despite_errors(datagram_socket& socket, std::size_t& size) {
  std::array<char, 64> bytes;
  while (size == 0) {
    const result<incoming_datagram> got = co_await socket.receive(bytes);
    if (got) size = got->size;
  }
}

FAULT(Spinning, NotOverAUdpErrorQueue) {
  loop own;
  datagram_socket socket = bind_locally(own);
  set_option(socket.native(), IPPROTO_IP, IP_RECVERR, 1);
  // It talks only to itself, so the kernel refuses everyone else.
  const datagram_socket deaf = bind_locally(own);
  const address target = deaf.local_address().value();
  need(::connect(deaf.native(), target.native(), target.native_size()));
  own.run(socket.send("hello", target)).value();

  std::size_t size = 0;
  own.spawn(receive_despite_errors, std::ref(socket), std::ref(size));
  EXPECT_TRUE(rests(own));
  datagram_socket other = bind_locally(own);
  own.run(other.send("four", socket.local_address().value())).value();
  own.run();
  EXPECT_EQ(size, 4U);
}

FAULT(Spinning, NotOverADatagramSocketThatWasShutDown) {
  loop own;
  datagram_socket socket = bind_locally(own);
  shutdown(socket.native(), SHUT_RD);
  own.spawn([&]() -> task<> {
    std::array<char, 8> bytes;
    (void)co_await socket.receive(bytes);
  });
  EXPECT_TRUE(rests(own));
  socket.close();
  own.run();
}

// The socket then polls as failed, though it has nothing to read.
void fill_error_queue(loop& own, connection& near, connection& far) {
  set_option(
      near.native(), SOL_SOCKET, SO_TIMESTAMPING,
      SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY);
  own.run(write_text(near, "stamped"));
  EXPECT_EQ(own.run(read_text(far)), "stamped");
}

FAULT(Cancelling, ReachesAReadThatTheKernelIsTryingAgain) {
  loop own;
  auto [near, far] = own.run(tcp_pair());
  fill_error_queue(own, near, far);
  for (unsigned delay = 0; delay < 6; ++delay) {
    EXPECT_FALSE(std::get<0>(own.run(any_of(read_text(near), yields(delay)))));
  }
  put(far.native(), "reply");
  EXPECT_EQ(own.run(read_text(near)), "reply");
}

FAULT(Spinning, IsAvoidedWithoutStallingAWriteOfManyBuffers) {
  loop own;
  auto [near, far] = own.run(tcp_pair());
  fill_error_queue(own, near, far);
  set_option(near.native(), SOL_SOCKET, SO_TIMESTAMPING, 0);
  EXPECT_EQ(own.run(with_timeout(5ms, read_text(near))).error(), errc::timed_out);
  const std::vector<const_buffer> parts(5000, const_buffer("a"));
  EXPECT_TRUE(own.run(with_timeout(5s, near.write_all(parts))));
}

FAULT(Spinning, NotOverATcpErrorQueue) {
  const std::string bulk = pattern(600'000);
  loop own;
  auto [near, far] = own.run(tcp_pair());
  set_option(near.native(), SOL_SOCKET, SO_SNDBUF, 65536);
  fill_error_queue(own, near, far);

  std::string reply;
  own.spawn(read_into, std::ref(near), std::ref(reply), 5);
  EXPECT_TRUE(rests(own));
  own.spawn(write_text, std::ref(near), std::string_view(bulk));
  own.run(sleep_for(10ms));
  EXPECT_TRUE(rests(own));
  std::string got;
  own.run(all_of(write_text(far, "reply"), read_into(far, got, bulk.size())));
  own.run();
  EXPECT_EQ(reply, "reply");
  EXPECT_TRUE(got == bulk);
}

FAULT(Spinning, NotOverUrgentDataOrAHalfClosedPeer) {
  const std::string bulk = pattern(600'000);
  loop own;
  auto [near, far] = own.run(tcp_pair());
  std::string got;
  own.spawn(read_into, std::ref(near), std::ref(got), 1);
  need(send(far.native(), "!", 1, MSG_OOB));
  EXPECT_TRUE(rests(own));
  put(far.native(), "x");
  own.run();
  EXPECT_EQ(got, "x");

  far.shutdown_write().value();
  set_option(near.native(), SOL_SOCKET, SO_SNDBUF, 65536);
  own.spawn(write_text, std::ref(near), std::string_view(bulk));
  own.run(sleep_for(10ms));
  EXPECT_TRUE(rests(own));
  got.clear();
  own.run(read_into(far, got, bulk.size()));
  own.run();
}

FAULT(Spinning, NotOverBytesThatNobodyIsReading) {
  loop own;
  for (const link_kind kind : every_link) {
    pipe_ends link = make_link(own, kind);
    EXPECT_EQ(get<0>(own.run(all_of(read_text(link.reader), write_text(link.writer, "a")))), "a");
    put(link.writer.native(), "unread");
    link.writer.close();
    EXPECT_TRUE(rests(own));
  }
}

FAULT(Spinning, NotOverAListenerThatWasShutDown) {
  loop own;
  listener door = listen_locally(own);
  timer_watcher later(own, 2ms, [&] { shutdown(door.native(), SHUT_RD); });
  EXPECT_EQ(name_of(own.run(door.accept()).error()), "<EINVAL>");
}

// Of 50 looks at /proc/stat, those that found a task waiting for a disk.
int blocked_samples(engine which) {
  loop own({.engine = which});
  pipe_ends link = make_link(own, link_kind::unix_socket);
  int hits = 0;
  std::thread sampler([&] {
    const test::descriptor statistics(need(open("/proc/stat", O_RDONLY)));
    for (int sample = 0; sample < 50; ++sample) {
      std::this_thread::sleep_for(2ms);
      hits += contents_of(statistics).find("procs_blocked 0") == std::string::npos;
    }
    put(link.writer.native(), "x");
  });
  own.run(read_text(link.reader));
  sampler.join();
  return hits;
}

FAULT(Idling, IsNotCountedAsWaitingForADisk) {
  utsname system{};
  need(uname(&system));
  if (strverscmp(system.release, "6.15") < 0) skip("a ring can opt out only since Linux 6.15");
  // The count is the whole machine's, so others can raise it, but cannot lower it.
  for (int attempt = 0; attempt < 10; ++attempt) {
    if (blocked_samples(engine::automatic) <= 25) return;
  }
  if (blocked_samples(engine::readiness) > 12) skip("something else keeps waiting for a disk");
  ADD_FAILURE() << "an idle loop counts as iowait";
}

constexpr int chosen_status = 42;
void quit() { std::exit(chosen_status); }

task<> sleep_then_quit() {
  co_await sleep_for(1ms);
  quit();
}

task<> quit_on_the_pool() { co_await in_thread(quit); }
task<> quit_in_a_team() {
  co_await on_threads(1, [](std::size_t) { return sleep_then_quit(); });
}
task<> quit_in_a_shield() { co_await with_cleanup(shield(sleep_then_quit()), forever()); }

task<> quit_in_a_callback() {
  timer_watcher soon(loop::current(), 1ms, quit);
  co_await forever();
}

task<> quit_while_the_pool_is_stuck() {
  co_await all_of(in_thread([] { std::this_thread::sleep_for(1h); }), sleep_then_quit());
}

task<> read_for_ever() {
  auto ends = make_connection_pair().value();
  co_await read_text(ends.first);
}

task<> quit_in_a_callback_while_reading() {
  auto ends = make_connection_pair().value();
  timer_watcher soon(loop::current(), 1ms, quit);
  for (;;) (void)co_await with_timeout(1h, read_text(ends.first));
}

loop& static_loop() {
  static loop made;
  return made;
}

loop& thread_local_loop() {
  thread_local loop made;
  return made;
}

FAULT(Exit, EndsTheProgramFromAnywhereThoughTheLoopIsStatic) {
  int number = 0;
  for (const auto leave :
       {sleep_then_quit, quit_in_a_callback, quit_in_a_shield, quit_on_the_pool, quit_in_a_team,
        quit_while_the_pool_is_stuck, quit_in_a_callback_while_reading}) {
    for (const auto storage : {static_loop, thread_local_loop}) {
      for (const bool spawned : {true, false}) {
        const auto program = [&] {
          // Runs last, and so skips only the leak check, which has no meaning after such an exit.
          std::atexit([] { _exit(chosen_status); });
          loop& own = storage();
          own.spawn(read_for_ever);
          if (spawned) own.spawn(leave);
          spawned ? own.run() : own.run(leave());
        };
        EXPECT_EQ(test::wait_for(test::spawn(program, 10)), chosen_status << 8) << number;
        ++number;
      }
    }
  }
}

}  // namespace
}  // namespace evloom
