// Descriptors that come from other processes.
#include "kit.hpp"

namespace evloom {
namespace {

class Passing : public on_loop {
 protected:
  Passing() { std::tie(left_, right_) = make_connection_pair().value(); }

  void send_copies(std::size_t count) {
    const std::vector<int> copies(count, pipe_.writer.native());
    EXPECT_EQ(must(unix_domain::send(left_, "x", copies)), 1U);
  }

  connection left_;
  connection right_;
  pipe_ends pipe_ = make_pipe().value();
  std::array<char, 4> room_{};
};

TEST_F(Passing, ADescriptorArrivesUsableWithItsAuthor) {
  ASSERT_TRUE(right_.set_option(socket_option::pass_credentials(true)));
  const std::array both{pipe_.reader.native(), pipe_.writer.native()};
  auto [got, sent] =
      must(all_of(unix_domain::receive(right_, room_), unix_domain::send(left_, "hi", both)));
  ASSERT_EQ(got->descriptors.size(), 2U);
  EXPECT_TRUE(got->size == 2 && !got->descriptors_lost);
  EXPECT_TRUE(got->author && got->author->process == getpid() && got->author->user == getuid());
  EXPECT_EQ(fcntl(got->descriptors[1].native(), F_GETFD), FD_CLOEXEC);
  byte_stream writer = byte_stream::adopt(got->descriptors[1].release()).value();
  EXPECT_EQ(got->descriptors[1].release(), -1);
  must(writer.write_all("abc"));
  EXPECT_EQ(must(pipe_.reader.read_some(room_)), 3U);

  const unix_domain::credentials who = unix_domain::peer_credentials(left_).value();
  EXPECT_TRUE(who.process == getpid() && who.user == geteuid() && who.group == getegid());
  left_.close();
  EXPECT_EQ(await(unix_domain::receive(right_, room_)).error(), errc::end_of_stream);
}

TEST_F(Passing, NoneLeaksWhenTooManyComeOrNobodyLooks) {
  EXPECT_TRUE(stays_waiting(unix_domain::receive(right_, room_)));
  const int before = open_descriptors();
  for (const std::size_t most : {0, 1, 252, 253}) {
    send_copies(unix_domain::most_descriptors);
    const auto got = must(unix_domain::receive(right_, room_, most));
    EXPECT_EQ(got.descriptors.size(), most);
    EXPECT_EQ(got.descriptors_lost, most != 253);
  }
  send_copies(3);
  EXPECT_EQ(must(right_.read_some(room_)), 1U);
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(Passing, AReceiveThatRacesItsCancellationLosesNone) {
  for (unsigned delay = 0; delay != 4; ++delay) {
    const auto send_and_end = [&]() -> task<> {
      const std::array one{pipe_.writer.native()};
      (co_await unix_domain::send(left_, "x", one)).value();
      co_await yields(delay);
    };
    auto [got, ended] = must(any_of(unix_domain::receive(right_, room_), send_and_end()));
    if (!got) got = await(unix_domain::receive(right_, room_));
    EXPECT_EQ((*got)->descriptors.size(), 1U);
  }
}

TEST_F(Passing, AShortageIsReported) {
  NEEDS_TO_RUN_OUT_OF_DESCRIPTORS();
  send_copies(3);
  const descriptor_shortage nearly(1);
  const auto got = must(unix_domain::receive(right_, room_));
  EXPECT_TRUE(got.size == 1 && got.descriptors.size() == 1 && got.descriptors_lost);
}

TEST_F(Passing, WhatWouldDropThemSilentlyIsRefused) {
  const std::vector<int> one{pipe_.writer.native()};
  const std::vector<int> many(254, one[0]);
  const std::vector<int> bad{-1};
  auto [tcp, other] = must(tcp_pair());
  EXPECT_EQ(await(unix_domain::send(tcp, "x", one)).error(),
            std::errc::address_family_not_supported);
  EXPECT_EQ(unix_domain::peer_credentials(tcp).error(), std::errc::address_family_not_supported);
  EXPECT_EQ(await(unix_domain::send(left_, "", one)).error(), std::errc::invalid_argument);
  EXPECT_EQ(await(unix_domain::send(left_, "x", many)).error(), std::errc::invalid_argument);
  EXPECT_EQ(await(unix_domain::send(left_, "x", bad)).error(), std::errc::bad_file_descriptor);
}

TEST_F(Passing, DatagramsCarryThemToo) {
  const test::scratch_folder folder;
  datagram_socket to = udp(folder / "to");
  datagram_socket from = udp(folder / "from");
  const std::array one{pipe_.writer.native()};
  const int before = open_descriptors();
  for (const char* text : {"", "too long"}) {
    must(unix_domain::send(from, text, one, address_of(to)));
    const auto got = must(unix_domain::receive(to, room_));
    EXPECT_TRUE(got.descriptors.size() == 1 && got.sender == address_of(from));
    EXPECT_EQ(got.truncated, *text != '\0');
  }
  must(unix_domain::send(from, "x", one, address_of(to)));
  must(to.receive_with_destination(room_));
  EXPECT_EQ(open_descriptors(), before);
}

// Puts the descriptors where a service manager would. For a forked child.
void inherit(std::vector<int> numbers, const char* count, const char* names) {
  for (int& each : numbers) each = fcntl(each, F_DUPFD_CLOEXEC, 100);
  for (int place = 3; const int each : numbers) dup2(each, place++);
  setenv("LISTEN_PID", std::to_string(getpid()).c_str(), 1);
  setenv("LISTEN_FDS", count, 1);
  names != nullptr ? setenv("LISTEN_FDNAMES", names, 1) : unsetenv("LISTEN_FDNAMES");
}

TEST(Activation, SortsTheSocketsAndTakesThemOnce) {
  EXPECT_TRUE(test::run_in_child([] {
    std::array<int, 2> pair{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
    const int door = socket(AF_INET, SOCK_STREAM, 0);
    const address any = at("127.0.0.1");
    ASSERT_EQ(bind(door, any.native(), any.native_size()), 0);
    ASSERT_EQ(::listen(door, 1), 0);
    inherit({door, socket(AF_INET, SOCK_DGRAM, 0), pair[0], socket(AF_UNIX, SOCK_SEQPACKET, 0)},
            "4", "web:dns::odd");
    auto all = socket_activation::take_sockets().value();
    EXPECT_EQ(all.listeners.at(0).name, "web");
    EXPECT_EQ(all.datagram_sockets.at(0).name, "dns");
    EXPECT_EQ(all.connections.at(0).name, "");
    EXPECT_EQ(all.others.at(0).socket.native(), 6);
    for (int number = 3; number != 7; ++number) EXPECT_EQ(fcntl(number, F_GETFD), FD_CLOEXEC);
    EXPECT_TRUE(socket_activation::take_sockets()->listeners.empty());
    listener& web = all.listeners[0].socket;
    const auto [server, client] = run(all_of(web.accept(), connect(address_of(web))));
    EXPECT_TRUE(server && client);
  }));
}

TEST(Activation, LeavesAloneWhatIsNotClearlyItsOwn) {
  EXPECT_TRUE(test::run_in_child([] {
    const auto attempt = [](const char* count, const char* names) {
      inherit({socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)}, count, names);
      dup3(3, 4, O_CLOEXEC);
      return socket_activation::take_sockets();
    };
    for (const char* count : {"", "one", "-1", "1x", "99999999999"}) {
      EXPECT_EQ(attempt(count, nullptr).error(), std::errc::invalid_argument) << count;
    }
    EXPECT_EQ(attempt("2", nullptr).error(), std::errc::bad_file_descriptor);
    EXPECT_EQ(attempt("2147483647", nullptr).error(), std::errc::bad_file_descriptor);
    EXPECT_EQ(attempt("1", "a:b").error(), std::errc::invalid_argument);
    unsetenv("LISTEN_FDNAMES");
    setenv("LISTEN_PID", std::to_string(getppid()).c_str(), 1);
    EXPECT_TRUE(socket_activation::take_sockets()->datagram_sockets.empty());
    EXPECT_EQ(fcntl(3, F_GETFD), 0);
    EXPECT_EQ(attempt("1", nullptr)->datagram_sockets.at(0).name, "unknown");
  }));
}

}  // namespace
}  // namespace evloom
