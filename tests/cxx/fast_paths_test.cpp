// Splicing, reading and accepting ahead, and readers without buffers: each must give what the plain
// way gives.
#include <linux/sockios.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <random>

#include "helpers.hpp"

namespace evloom {
namespace {

std::mt19937 seeded() {
  const char* const chosen = getenv("EVLOOM_TEST_SEED");
  const unsigned seed = chosen != nullptr ? std::stoul(chosen) : std::random_device()();
  std::printf("EVLOOM_TEST_SEED=%u\n", seed);
  return std::mt19937(seed);
}

int unread_in_kernel(const connection& socket) {
  int count = 0;
  EXPECT_EQ(ioctl(socket.native(), FIONREAD, &count), 0);
  return count;
}

bool has_ring() { return loop::current().engine() == engine::io_uring; }

// Enough small messages for the engine to begin reading ahead.
task<> warm_up(connection& reader, connection& writer) {
  reader.read_ahead();
  for (int round = 0; round < 6; ++round) {
    std::array<char, 8> buffer{};
    const auto [read, written] = co_await all_of(reader.read_some(buffer), writer.write_all("x"));
    EXPECT_EQ(read.value(), 1U);
  }
}

task<> write_then_close(connection& sink, const std::string& bytes) {
  (co_await sink.write_all(bytes)).value();
  sink.close();
}

TEST(ReadAhead, GivesEveryByteInOrderHoweverItIsRead) {
  std::mt19937 random = seeded();
  run_real([&]() -> task<> {
    auto ends = co_await tcp_pair();
    ends.first.read_ahead();
    const std::string bytes = pattern(1'500'000);
    const auto send = [&]() -> task<> {
      for (std::string_view left = bytes; !left.empty();) {
        const auto piece = left.substr(0, 1 + random() % (random() % 40 == 0 ? 90'000 : 300));
        (co_await ends.second.write_all(piece)).value();
        left.remove_prefix(piece.size());
        co_await yields(random() % 3);
      }
      ends.second.close();
    };
    std::string received;
    const auto receive = [&]() -> task<> {
      buffered_reader reader(ends.first);
      for (std::array<char, 3000> buffer{};;) {
        co_await yields(random() % 30 == 0 ? 40 : 0);
        if (random() % 2 == 0) {
          const auto [filled, late] = co_await any_of(reader.fill(), yields(random() % 4));
          if (filled && !*filled) break;
          received += reader.buffered();
          reader.consume(SIZE_MAX);
          continue;
        }
        const mutable_buffer room(buffer.data(), 1 + random() % buffer.size());
        const auto [count, late] =
            co_await any_of(ends.first.read_some(room), yields(random() % 4));
        if (count && !*count) break;
        if (count) received.append(buffer.data(), count->value());
      }
    };
    co_await all_of(send(), receive());
    EXPECT_TRUE(received == bytes);
  });
}

TEST(ReadAhead, TakesBytesEarlyOnARingButStillPushesBack) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    co_await warm_up(ends.first, ends.second);
    (co_await ends.second.write_all("early")).value();
    co_await yields(3);
    EXPECT_EQ(unread_in_kernel(ends.first), has_ring() ? 0 : 5);

    const std::string piece = pattern(9000);
    std::string sent = "early";
    for (std::size_t written = piece.size(); written == piece.size() && sent.size() < 9'000'000;) {
      (void)co_await with_timeout(10ms, ends.second.write_all(piece, written));
      sent += piece.substr(0, written);
      co_await yields(2);
    }
    EXPECT_LT(sent.size(), 2'000'000U);
    ends.second.close();
    const std::string received = co_await read_everything(ends.first);
    EXPECT_TRUE(received == sent);
  });
}

TEST(ReadAhead, ReportsAResetAfterTheBytesBeforeIt) {
  run_real([]() -> task<> {
    auto ends = co_await tcp_pair();
    co_await warm_up(ends.first, ends.second);
    (co_await ends.second.write_all("last")).value();
    co_await yields(3);
    ends.second.reset();
    co_await yields(3);
    buffered_reader reader(ends.first);
    const auto rest = co_await reader.read_to_end();
    EXPECT_EQ(rest.error(), std::errc::connection_reset);
    EXPECT_EQ(reader.buffered(), "last");
  });
}

TEST(ReadAhead, ClosingReachesThePeerAndLetsTheLoopEnd) {
  const int before = open_descriptors();
  {
    loop own;
    auto ends = make_connection_pair().value();
    own.run(warm_up(ends.first, ends.second));
    ends.first.close();
    char unused = 0;
    EXPECT_EQ(recv(ends.second.native(), &unused, 1, MSG_DONTWAIT), 0);
    own.run();
    EXPECT_EQ(own.run(read_everything(ends.second)), "");
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(ReadAhead, WhatWasTakenOutlivesItsLoop) {
  auto ends = make_connection_pair().value();
  {
    loop first;
    first.run(warm_up(ends.first, ends.second));
    first.run(write_then_close(ends.second, "kept"));
  }
  EXPECT_EQ(run(read_everything(ends.first)), "kept");
}

TEST(Engine, ALoopThatWasUnusedAtAForkGetsItsRingInTheChild) {
  const engine usual = loop().engine();
  const loop unused;
  EXPECT_TRUE(test::run_in_child([&] {
    ev_loop_fork(unused.native());
    EXPECT_EQ(unused.engine(), usual);
  }));
}

TEST(AcceptAhead, GoesOnInAForkedChild) {
  loop own;
  listener door = own.run(listen("127.0.0.1:0")).value();
  door.accept_ahead();
  const auto times_out = [&] {
    EXPECT_EQ(own.run(with_timeout(5ms, door.accept())).error(), errc::timed_out);
  };
  times_out();
  EXPECT_TRUE(test::run_in_child([&] {
    ev_loop_fork(own.native());
    times_out();
  }));
}

TEST(Listener, OfAKilledProcessLeavesItsAddressFreeAtOnce) {
  for (int round = 0; round < 5; ++round) {
    listener door = run(listen("127.0.0.1:0")).value();
    const address where = *door.local_address();
    const pid_t server = test::spawn([&] {
      const auto die = []() -> task<> {
        co_await yields(3);
        raise(SIGKILL);
      };
      run(any_of(door.accept(), die()));
    });
    door.close();
    test::wait_for(server);
    EXPECT_TRUE(run(listen(where)));
  }
}

TEST(AcceptAhead, GivesEachConnectionOnceAndClosesTheRest) {
  constexpr int count = 100;
  const int before = open_descriptors();
  run_real([]() -> task<> {
    listener door = (co_await listen("127.0.0.1:0")).value();
    const address where = *door.local_address();
    door.accept_ahead();
    const auto none = co_await with_timeout(1ms, door.accept());
    EXPECT_EQ(none.error(), errc::timed_out);
    std::vector<connection> clients;
    while (clients.size() < count) clients.push_back((co_await connect(where)).value());
    for (int index = 0; index < count - 5; ++index) {
      const connection served = (co_await door.accept()).value();
      EXPECT_TRUE(*served.peer_address() == *clients[index].local_address());
    }
    door.close();
    const auto again = co_await listen(where);
    EXPECT_TRUE(again);
    std::array<char, 1> buffer{};
    const auto end = co_await clients.back().read_some(buffer);
    EXPECT_FALSE(end);
  });
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Splice, ACancelledCopyLeavesExactlyTheUnwrittenBytesInItsReader) {
  std::mt19937 random = seeded();
  run_real([&]() -> task<> {
    const std::string bytes = pattern(12'000'000);
    auto in = co_await tcp_pair();
    auto out = make_connection_pair().value();
    std::size_t most_left = 0;
    const auto relay = [&]() -> task<> {
      for (buffered_reader reader(in.second);;) {
        const auto [copied, late] = co_await any_of(copy(reader, out.first), yields(random() % 30));
        if (copied) break;
        most_left = std::max(most_left, reader.buffered().size());
      }
      out.first.close();
    };
    // In each pause the sink fills, and the copy is cancelled with bytes in hand.
    const auto receive_in_bursts = [&]() -> task<std::string> {
      std::string all;
      for (buffered_reader reader(out.second, bytes.size());;) {
        const auto burst = co_await reader.read_exactly(250'000);
        if (!burst) co_return all.append(reader.buffered());
        all += *burst;
        co_await yields(100);
      }
    };
    const auto [sent, relayed, received] =
        co_await all_of(write_then_close(in.first, bytes), relay(), receive_in_bursts());
    EXPECT_TRUE(received == bytes);
    EXPECT_GT(most_left, 128U << 10) << "only a pipe holds this much";
  });
}

TEST(Splice, CountsItsBytesAndPassesAnUrgentMark) {
  run_real([]() -> task<> {
    const std::string bytes = pattern(1'000'000);
    auto in = co_await tcp_pair();
    auto out = co_await tcp_pair();
    const auto produce = [&]() -> task<> {
      (co_await in.first.write_all(bytes)).value();
      while (send(in.first.native(), "!", 1, MSG_OOB | MSG_DONTWAIT) != 1) co_await yield();
      co_await write_then_close(in.first, bytes);
    };
    const auto relay = [&]() -> task<> {
      buffered_reader reader(in.second);
      const auto total = co_await copy(reader, out.first);
      EXPECT_EQ(total.value(), 2 * bytes.size());
      out.first.close();
    };
    const auto [sent, relayed, received] =
        co_await all_of(produce(), relay(), read_everything(out.second));
    EXPECT_TRUE(received == bytes + bytes);
  });
}

TEST(Splice, ToAPeerThatLeavesIsAnErrorAndNoSignal) {
  run_real([]() -> task<> {
    const std::string bytes = pattern(4'000'000);
    auto in = co_await tcp_pair();
    auto out = make_connection_pair().value();
    const auto leave = [&]() -> task<> {
      {
        buffered_reader reader(out.second, bytes.size());
        (co_await reader.read_exactly(1'000'000)).value();
      }
      shutdown(out.second.native(), SHUT_RD);
      (co_await read_everything(out.second)).clear();
      co_await forever();
    };
    const auto produce = [&]() -> task<> {
      for (;;) (co_await in.first.write_all(bytes)).value();
    };
    buffered_reader reader(in.second);
    const auto [copied, sent, left] = co_await any_of(copy(reader, out.first), produce(), leave());
    EXPECT_EQ(copied.value().error(), std::errc::broken_pipe);
    EXPECT_FALSE(reader.buffered().empty());
  });
}

TEST(SendFile, PutsItsHeadFirstAndLeavesTheCorkAsItWas) {
  const test::scratch_folder folder;
  const std::string bytes = pattern(600'000);
  test::append_to_file(folder / "f", bytes);
  run_real([&]() -> task<> {
    file source = (co_await file::open(folder / "f")).value();
    for (const int corked : {0, 1}) {
      for (const std::size_t count : {std::size_t{0}, std::size_t{100}, bytes.size()}) {
        auto ends = co_await tcp_pair();
        const int number = ends.first.native();
        EXPECT_EQ(setsockopt(number, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked), 0);
        const auto send = [&]() -> task<> {
          std::uint64_t offset = 0;
          (co_await ends.first.send_file("head", source, offset, count)).value();
          EXPECT_EQ(offset, count);
          int found = -1;
          socklen_t size = sizeof found;
          getsockopt(number, IPPROTO_TCP, TCP_CORK, &found, &size);
          EXPECT_EQ(found, corked);
          ends.first.close();
        };
        const auto [sent, received] = co_await all_of(send(), read_everything(ends.second));
        EXPECT_TRUE(received == "head" + bytes.substr(0, count));
      }
    }
  });
}

TEST(SendFile, LeavesNoHeadUnsentIfTheFileFails) {
  const test::scratch_folder folder;
  test::append_to_file(folder / "f", "short");
  run_real([&]() -> task<> {
    file source = (co_await file::open(folder / "f")).value();
    for (const std::size_t count : {100, 600'000}) {
      auto ends = co_await tcp_pair();
      std::uint64_t offset = 5;
      const auto sent = co_await ends.first.send_file("head", source, offset, count);
      EXPECT_EQ(sent.error(), errc::truncated);
      EXPECT_EQ(offset, 5U);
      int unsent = -1;
      EXPECT_EQ(ioctl(ends.first.native(), SIOCOUTQNSD, &unsent), 0);
      EXPECT_EQ(unsent, 0);
      ends.first.close();
      const std::string received = co_await read_everything(ends.second);
      EXPECT_EQ(received, "head");
    }
  });
}

TEST(Reader, HoldsNoBufferWhileItWaits) {
  constexpr std::size_t count = 400;
  const auto heap_bytes = [] { return mallinfo2().uordblks; };
  if (heap_bytes() == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  const auto serve = [](connection peer) -> task<> {
    buffered_reader reader(peer);
    (void)co_await copy(reader, peer);
  };
  run(with_scope([&](scope& servers) -> task<> {
    std::vector<connection> clients;
    const std::size_t before = heap_bytes();
    for (std::array<char, 8> buffer{}; clients.size() < count;) {
      auto ends = make_connection_pair().value();
      servers.spawn(serve, std::move(ends.first));
      (co_await ends.second.write_all("x")).value();
      (co_await ends.second.read_some(buffer)).value();
      clients.push_back(std::move(ends.second));
    }
    EXPECT_LT((heap_bytes() - before) / count, 4096U);
  }));
}

TEST(Reader, ReadsToADelimiterThatArrivesInPieces) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    const auto trickle = [&]() -> task<> {
      for (const char letter : std::string_view("12345678<-->a<-<--><-->123456789<-->")) {
        (co_await ends.second.write_all({&letter, 1})).value();
        co_await yields(2);
      }
      co_await write_then_close(ends.second, "cut<-");
    };
    const auto read = [&]() -> task<> {
      buffered_reader reader(ends.first, 8);
      for (const char* expected : {"12345678", "a<-", ""}) {
        const auto record = co_await reader.read_until("<-->");
        EXPECT_EQ(record.value(), expected);
      }
      const auto too_long = co_await reader.read_until("<-->");
      EXPECT_EQ(too_long.error(), errc::too_long);
      reader.consume(9);
      (co_await reader.read_until("<-->")).value();
      const auto cut = co_await reader.read_until("<-->");
      EXPECT_EQ(cut.error(), errc::truncated);
      const auto empty = co_await reader.read_until("");
      EXPECT_EQ(empty.error(), std::errc::invalid_argument);
    };
    co_await all_of(trickle(), read());
  });
}

TEST(Stream, SmallGatheredWritesKeepTheirBytesWhileASocketIsFull) {
  run(with_scope([](scope& pairs) -> task<> {
    const auto exchange = [](std::size_t seed) -> task<> {
      auto ends = make_connection_pair().value();
      const int least = 1;
      EXPECT_EQ(setsockopt(ends.first.native(), SOL_SOCKET, SO_SNDBUF, &least, sizeof least), 0);
      const std::string bytes = pattern(30'000 + seed).substr(seed);
      const auto send = [&]() -> task<> {
        for (std::string_view left = bytes; !left.empty(); left.remove_prefix(1500)) {
          const std::array<const_buffer, 3> parts{left.substr(0, 100), "", left.substr(100, 1400)};
          (co_await ends.first.write_all(parts)).value();
        }
        ends.first.close();
      };
      const auto receive = [&]() -> task<std::string> {
        co_await yields(20);
        co_return co_await read_everything(ends.second);
      };
      const auto [sent, received] = co_await all_of(send(), receive());
      EXPECT_TRUE(received == bytes);
    };
    for (std::size_t seed = 0; seed < 60; ++seed) pairs.spawn(exchange, seed);
    co_return;
  }));
}

TEST(Stream, FinishingWaitsForEarlierWritesAndACountSurvivesACancellation) {
  run_real([]() -> task<> {
    auto ends = make_connection_pair().value();
    const std::string bytes = pattern(1'000'000);
    const std::array<const_buffer, 3> parts{"head", "", bytes};
    std::size_t written = 99;
    const auto cut = co_await with_timeout(2ms, ends.first.write_all(parts, written));
    EXPECT_EQ(cut.error(), errc::timed_out);
    const auto [rest, finished, received] =
        co_await all_of(ends.first.write_all(std::string_view(bytes).substr(written - 4)),
                        ends.first.finish_writing(), read_everything(ends.second));
    EXPECT_TRUE(rest && finished && received == "head" + bytes);
  });
}

}  // namespace
}  // namespace evloom
