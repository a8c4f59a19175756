// The core's promises in docs/faults.md, as they appear through the C++ API.
#include <evx.h>
#include <sys/syscall.h>

#include <cmath>
#include <set>

#include "kit.hpp"

namespace evloom {
namespace {

void exchange(loop& own, pipe_ends& link) {
  const auto both = own.run(all_of(read_text(link.reader), write_text(link.writer, "hello")));
  EXPECT_EQ(get<0>(both), "hello");
}

task<> send_and_close(connection& sink, file& source, std::uint64_t size) {
  std::uint64_t offset = 0;
  (co_await sink.send_file(source, offset, size)).value();
  sink.close();
}

// From a file to a socket, and on to a pipe.
void move_bulk(loop& own, file& spare) {
  const std::string bulk = pattern(300'000);
  spare.seek(0).value();
  own.run(write_text(spare, bulk));
  spare.seek(0).value();
  auto [near, far] = make_connection_pair().value();
  pipe_ends onward = make_pipe().value();
  buffered_reader reader(far);
  std::string got;
  const auto ended =
      own.run(all_of(copy(reader, onward.writer), send_and_close(near, spare, bulk.size()),
                     read_into(onward.reader, got, bulk.size())));
  EXPECT_EQ(get<0>(ended).value(), bulk.size());
  EXPECT_TRUE(got == bulk);
}

// Makes the loop open whatever it can open.
void use_everything(loop& own, const std::string& folder) {
  for (const link_kind kind : every_link) {
    pipe_ends link = make_link(own, kind);
    exchange(own, link);
  }
  file log = own.run(file::open(folder + "/log", open_mode::update)).value();
  need(ftruncate(log.native(), 0));
  own.run(write_text(log, "kept"));
  log.seek(0).value();
  EXPECT_EQ(own.run(read_text(log)), "kept");
  move_bulk(own, log);
  own.run(any_of(wait_signal(SIGUSR1), wait_file_change(folder + "/none"), sleep_for(1ms)));
}

void use_a_new_loop() {
  const test::scratch_folder folder;
  loop own;
  use_everything(own, folder.path());
}

std::set<int> open_numbers() {
  std::set<int> numbers;
  for (int number = 0; number < 256; ++number) {
    if (fcntl(number, F_GETFD) >= 0) numbers.insert(number);
  }
  return numbers;
}

FAULT(Descriptors, BadOnesGiveErrorsHoweverManyWait) {
  evx_set_error_cb([](struct ev_loop*, void*, int, const char*) {});
  loop own;
  const test::descriptor only_a_path(need(open("/", O_PATH)));
  int refused = 0;
  for (int index = 0; index < 5000; ++index) {
    const int number = std::array<int, 4>{-1, 900, INT_MAX, only_a_path}[index % 4];
    own.spawn([&refused, number]() -> task<> {
      refused += (co_await wait_readable(number)).error() == std::errc::bad_file_descriptor;
    });
  }
  own.run();
  EXPECT_EQ(refused, 5000);
  for (const int number : {-1, 900, INT_MAX}) {
    EXPECT_EQ(name_of(byte_stream::adopt(number).error()), "<EBADF>");
    EXPECT_EQ(name_of(file::adopt(number).error()), "<EBADF>");
    EXPECT_EQ(name_of(connection::adopt(number).error()), "<EBADF>");
    EXPECT_EQ(name_of(listener::adopt(number).error()), "<EBADF>");
    EXPECT_EQ(name_of(datagram_socket::adopt(number).error()), "<EBADF>");
  }
}

FAULT(Descriptors, OfTheWrongKindGiveErrorsAndAreClosed) {
  loop own;
  const std::set<int> before = open_numbers();
  EXPECT_FALSE(connection::adopt(open("/dev/null", O_RDONLY)));
  EXPECT_FALSE(listener::adopt(open("/dev/null", O_RDONLY)));
  EXPECT_FALSE(datagram_socket::adopt(open("/dev/null", O_RDONLY)));
  EXPECT_EQ(name_of(connection::adopt(socket(AF_INET, SOCK_DGRAM, 0)).error()), "<EPROTOTYPE>");
  EXPECT_EQ(name_of(datagram_socket::adopt(socket(AF_INET, SOCK_STREAM, 0)).error()),
            "<EPROTOTYPE>");
  run_until(own, [&] { return open_numbers() == before; });
  for (const int flags : {O_RDONLY, O_PATH}) {
    result<byte_stream> folder = byte_stream::adopt(open("/", flags));
    EXPECT_EQ(folder ? own.run(read_text(*folder)) : name_of(folder.error()),
              flags == O_PATH ? "<EBADF>" : "<EISDIR>");
  }
}

FAULT(Descriptors, ClosedObjectsRefuseEveryOperation) {
  loop own;
  std::array<char, 1> byte{};
  connection link;
  listener door;
  datagram_socket socket;
  file log;
  const address somewhere = bind_locally(own).local_address().value();
  std::uint64_t offset = 0;
  int number = 0;
  for (const std::error_code error :
       {own.run(link.read_some(byte)).error(), own.run(link.write_all("x")).error(),
        own.run(link.send_file(log, offset, 1)).error(), link.shutdown_write().error(),
        link.local_address().error(), link.peer_address().error(), own.run(door.accept()).error(),
        door.local_address().error(), std::move(door).split(2).error(),
        own.run(socket.send("x", somewhere)).error(), own.run(socket.receive(byte)).error(),
        socket.local_address().error(), own.run(log.sync()).error(), log.seek(0).error(),
        log.size().error()}) {
    EXPECT_EQ(name_of(error), "<closed>") << number++;
  }
}

FAULT(Descriptors, ClosingThousandsEndsEveryWaitAndAReusedNumberHearsNothingStale) {
  constexpr int count = 4200;
  set_limit(RLIMIT_NOFILE, 2 * count + 100);
  loop own;
  std::deque<pipe_ends> links;
  int closed = 0;
  int started = 0;
  for (int index = 0; index < count; ++index) {
    links.push_back(make_link(own, every_link[index % 2]));
    own.spawn([&, index]() -> task<> {
      ++started;
      closed += co_await read_text(links[index].reader) == "<closed>";
    });
  }
  run_until(own, [&] { return started == count; });
  settle(own);
  const test::descriptor duplicate(dup(links[1].reader.native()));
  for (pipe_ends& link : links) link.reader.close();
  pipe_ends reused = make_link(own, link_kind::unix_socket);
  own.run();
  EXPECT_EQ(closed, count);
  put(links[1].writer.native(), "for the duplicate");
  EXPECT_EQ(own.run(with_timeout(5ms, read_text(reused.reader))).error(), errc::timed_out);
  EXPECT_TRUE(rests(own));
  exchange(own, reused);
}

FAULT(Arguments, OddTimesAndSignalsNeitherHangNorAbort) {
  evx_set_error_cb([](struct ev_loop*, void*, int, const char*) {});
  loop own;
  for (const double seconds : {-1., 0., -HUGE_VAL, std::nan("")}) {
    own.run(sleep_for(duration(seconds)));
    EXPECT_EQ(own.run(with_timeout(duration(seconds), forever())).error(), errc::timed_out);
  }
  EXPECT_EQ(own.run(with_timeout(2ms, sleep_for(duration(HUGE_VAL)))).error(), errc::timed_out);
  for (const int number : {-1, 0, SIGKILL, SIGSTOP, 1000}) {
    EXPECT_THROW(own.run(wait_signal(number)), std::system_error) << number;
  }
  EXPECT_FALSE(own.run(file::open(std::string("/dev/null\0x", 11))));
  file zero = own.run(file::open("/proc/version")).value();
  EXPECT_FALSE(zero.seek(UINT64_MAX));
}

FAULT(Exhaustion, OfDescriptorsGivesErrorsAndThenAllWorksAgain) {
  evx_set_error_cb([](struct ev_loop*, void*, int, const char*) {});
  const test::scratch_folder folder;
  loop own;
  auto [near, far] = make_connection_pair().value();
  pipe_ends link{std::move(near), std::move(far)};
  auto taken = use_up_descriptors();
  exchange(own, link);
  own.run(sleep_for(1ms));
  EXPECT_EQ(own.run(in_thread([] { return 1; })), 1);
  EXPECT_EQ(name_of(make_pipe().error()), "<EMFILE>");
  EXPECT_EQ(name_of(make_connection_pair().error()), "<EMFILE>");
  EXPECT_EQ(name_of(standard_output().error()), "<EMFILE>");
  EXPECT_EQ(name_of(own.run(listen("127.0.0.1:0")).error()), "<EMFILE>");
  EXPECT_EQ(name_of(own.run(connect(folder / "socket")).error()), "<EMFILE>");
  EXPECT_EQ(name_of(own.run(datagram_socket::bind("127.0.0.1:0")).error()), "<EMFILE>");
  EXPECT_EQ(name_of(own.run(file::open("/dev/null")).error()), "<EMFILE>");
  taken.clear();
  use_everything(own, folder.path());
}

FAULT(OwnDescriptors, AreNeverStandardOnesAndCloseOnExec) {
  const test::scratch_folder folder;
  const std::string bulk = pattern(1 << 20);
  pipe_ends first = make_pipe().value();
  auto [near, far] = make_connection_pair().value();
  test::append_to_file(folder / "log", "");
  const std::array saved{dup(0), dup(1), dup(2)};
  const std::set<int> before = open_numbers();
  for (const int standard : {0, 1, 2}) close(standard);

  buffered_reader reader(first.reader);
  loop own;
  own.spawn([&, &sink = near]() -> task<> { (co_await copy(reader, sink)).value(); });
  std::string got;
  own.run(all_of(write_text(first.writer, bulk), read_into(far, got, bulk.size())));
  own.run(any_of(wait_signal(SIGUSR1), wait_file_change(folder / "log"), in_thread([] {})));
  const std::set<int> during = open_numbers();
  for (const int standard : {0, 1, 2}) dup2(saved[standard], standard);

  for (const int number : during) {
    EXPECT_GT(number, 2);
    EXPECT_TRUE(before.contains(number) || fcntl(number, F_GETFD) == FD_CLOEXEC) << number;
  }
  put(first.writer.native(), "still");
  EXPECT_EQ(own.run(read_text(far)), "still");
}

FAULT(OwnDescriptors, AreAllClosedWithTheLoop) {
  const std::set<int> before = open_numbers();
  use_a_new_loop();
  while (open_numbers() != before) std::this_thread::sleep_for(1ms);
}

FAULT(OwnDescriptors, AreNotClosedOnceTheirNumbersAreTheProgramsOwn) {
  const test::scratch_folder folder;
  const std::set<int> before = open_numbers();
  std::set<int> reused;
  {
    loop own;
    use_everything(own, folder.path());
    const test::descriptor null(need(open("/dev/null", O_RDONLY)));
    for (const int number : open_numbers()) {
      if (!before.contains(number) && number != null) reused.insert(need(dup2(null, number)));
    }
    ev_loop_fork(own.native());
    use_everything(own, folder.path());
  }
  for (const int number : reused) EXPECT_GE(fcntl(number, F_GETFD), 0) << number;
}

FAULT(OwnDescriptors, AForkedChildUsesTheLoopAndTheParentNoticesNothing) {
#ifdef EVLOOM_TEST_UNDER_TSAN
  skip("TSan allows no new thread after such a fork");
#endif
  const test::scratch_folder folder;
  loop own;
  pipe_ends link = make_link(own, link_kind::tcp);
  use_everything(own, folder.path());
  exchange(own, link);
  EXPECT_TRUE(test::run_in_child([&] {
    use_everything(own, folder.path());
    exchange(own, link);
    link.reader.close();
  }));
  exchange(own, link);
  use_everything(own, folder.path());
}

FAULT(Signals, AStormOfThemInterruptsNoOperation) {
  struct sigaction without_restart {};
  without_restart.sa_handler = [](int) {};
  need(sigaction(SIGUSR2, &without_restart, nullptr));
  const std::string bulk = pattern(2 << 20);
  std::atomic<bool> over = false;
  std::thread storm([&over, target = pthread_self()] {
    while (!over) {
      pthread_kill(target, SIGUSR2);
      std::this_thread::sleep_for(50us);
    }
  });
  loop own;
  for (const link_kind kind : every_link) {
    pipe_ends link = make_link(own, kind);
    std::string got;
    own.run(all_of(write_text(link.writer, bulk), read_into(link.reader, got, bulk.size())));
    EXPECT_TRUE(got == bulk);
  }
  const auto start = own.now();
  own.run(sleep_for(10ms));
  EXPECT_GE(own.now() - start, 10ms);
  use_a_new_loop();
  over = true;
  storm.join();
}

FAULT(Signals, ReachEveryWaiterAndLeaveTheDispositionAsFound) {
  std::signal(SIGUSR1, SIG_IGN);
  loop own;
  int started = 0;
  int woken = 0;
  for (int index = 0; index < 5000; ++index) {
    own.spawn([&]() -> task<> {
      if (++started == 5000) own.spawn([]() -> task<> { co_return (void) raise(SIGUSR1); });
      co_await wait_signal(SIGUSR1);
      ++woken;
    });
  }
  own.run();
  EXPECT_EQ(woken, 5000);
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_IGN);
}

FAULT(Sandboxes, ThatRefuseNewerCallsChangeNothing) {
  constexpr long cachestat_call = 451;
  for (const int error : {ENOSYS, EPERM}) {
    for (const std::initializer_list<long>& calls :
         std::initializer_list<std::initializer_list<long>>{
             {SYS_io_uring_setup},
             {SYS_io_uring_register},
             {SYS_io_uring_enter},
             {SYS_epoll_create1},
             {SYS_eventfd2, SYS_timerfd_create, SYS_signalfd4, SYS_inotify_init1},
             {SYS_splice, SYS_sendfile},
             {cachestat_call},
             {SYS_preadv2, SYS_pwritev2}}) {
      SCOPED_TRACE("call " + std::to_string(*calls.begin()) + ", errno " + std::to_string(error));
      const bool failed_before = ::testing::Test::HasFailure();
      with_calls_refused(calls, error, use_a_new_loop);
      EXPECT_EQ(::testing::Test::HasFailure(), failed_before);
    }
  }
}

FAULT(Sandboxes, ThatRefuseTheRingLaterFailWhatWasInItAndGoOn) {
  std::thread([] {
    loop own;
    pipe_ends plain = make_link(own, link_kind::tcp);
    pipe_ends eager = make_link(own, link_kind::tcp, true);
    const bool on_ring = own.engine() == engine::io_uring;
    for (int round = 0; round < 4; ++round) exchange(own, eager);
    timer_watcher clamp_down(own, 2ms, [&] {
      refuse_calls({SYS_io_uring_enter}, EPERM);
      if (on_ring) return;
      for (pipe_ends* link : {&plain, &eager}) put(link->writer.native(), "x");
    });
    const auto [one, two] = own.run(all_of(read_text(plain.reader), read_text(eager.reader)));
    EXPECT_EQ(one + two, on_ring ? "<EPERM><EPERM>" : "xx");
    EXPECT_EQ(own.engine(), engine::readiness);
    exchange(own, plain);
    EXPECT_TRUE(rests(own));
  }).join();
}

FAULT(Sandboxes, ThatRefuseThreadsGiveErrorsAndStillCloseFiles) {
#ifdef EVLOOM_TEST_UNDER_TSAN
  skip("TSan does not expect a thread to be refused");
#endif
  with_calls_refused({SYS_clone, SYS_clone3}, EAGAIN, [] {
    loop own;
    EXPECT_THROW(own.run(in_thread([] {})), std::system_error);
    EXPECT_THROW(own.run(on_threads(2, [](std::size_t) { return forever(); })), std::system_error);
    const test::scratch_folder folder;
    const int number = need(open((folder / "log").c_str(), O_WRONLY | O_CREAT, 0600));
    put(number, "x");
    need(unlink((folder / "log").c_str()));
    file::adopt(number).value().close();
    EXPECT_LT(fcntl(number, F_GETFD), 0);
  });
}

}  // namespace
}  // namespace evloom
