// Connected, multicast and batched datagrams.
#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>

#include <random>

#include "kit.hpp"

namespace evloom {
namespace {

std::string text_of(const_buffer bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Datagrams : public on_loop {
 protected:
  std::string receive(datagram_socket& socket) {
    const incoming_datagram got = must(socket.receive(room_));
    sender_ = got.sender;
    return room_.substr(0, got.size);
  }

  void send_all(datagram_socket& from, const datagram_socket& to, const strings& texts) {
    std::vector<outgoing_datagram> all;
    for (const std::string& each : texts) all.push_back({each, address_of(to)});
    for (std::span rest(all); !rest.empty();) rest = rest.subspan(must(from.send_batch(rest)));
  }

  strings gather(datagram_socket::batch_receiver& receiver, std::size_t count) {
    strings all;
    while (all.size() < count) {
      for (const auto& each : must(receiver.next())) all.push_back(text_of(each.bytes));
    }
    return all;
  }

  // Random batches, read in every way, by turns.
  void exchange(datagram_socket from, datagram_socket to, std::size_t largest_batch);

  std::string room_ = std::string(1 << 17, '\0');
  address sender_;
};

void Datagrams::exchange(datagram_socket from, datagram_socket to, std::size_t largest_batch) {
  const unsigned seed = 1 + ::testing::UnitTest::GetInstance()->random_seed();
  SCOPED_TRACE("--gtest_random_seed=" + std::to_string(seed - 1));
  std::mt19937 random(seed);
  const std::string bytes = pattern(4000);
  datagram_socket::batch_receiver receiver;
  for (int round = 0; round != 60; ++round) {
    strings sent(1 + random() % largest_batch);
    std::size_t size = 1200;
    for (std::string& each : sent) {
      if (random() % 8 == 0) size = random() % 4 == 0 ? 0 : random() % 1300;
      each = bytes.substr(random() % 2000, size);
    }
    send_all(from, to, sent);
    strings got;
    while (got.size() < sent.size()) {
      const unsigned way = random() % (round < 10 ? 3 : 4);
      if (way == 0) {
        got.push_back(receive(to));
        ASSERT_TRUE(sender_ == address_of(from));
      } else if (way == 1) {
        const auto arrival = must(to.receive_with_destination(room_));
        ASSERT_TRUE(arrival.envelope.destination == address_of(to));
        got.push_back(room_.substr(0, arrival.size));
      } else if (way == 2) {
        std::array<incoming_datagram, 5> some;
        for (std::size_t index = 0; index != 5; ++index)
          some[index].buffer = {&room_[index * 2000], 2000};
        for (const auto& each : std::span(some).first(must(to.receive_batch(some)))) {
          got.push_back(text_of({each.buffer.data(), each.size}));
        }
      } else {
        receiver = to.receiver();
        for (const auto& each : must(receiver.next())) {
          ASSERT_TRUE(each.envelope->sender == address_of(from) && !each.truncated);
          got.push_back(text_of(each.bytes));
        }
        if (random() % 2 == 0) receiver = {};
      }
    }
    ASSERT_TRUE(got == sent) << "round " << round;
  }
  EXPECT_TRUE(stays_waiting(to.receive(room_)));
}

TEST_F(Datagrams, KeepTheirBoundariesHoweverTheyAreRead) { exchange(udp(), udp(), 70); }

TEST_F(Datagrams, KeepTheirBoundariesOverIpv6) {
  if (lacks_ipv6()) GTEST_SKIP() << "needs IPv6";
  exchange(udp("[::1]:0"), udp("[::1]:0"), 70);
}

TEST_F(Datagrams, KeepTheirBoundariesOverUnixSockets) {
  const test::either_folder folder;
  exchange(udp(folder / "a"), udp(folder / "b"), 8);
}

TEST_F(Datagrams, KeepTheirBoundariesWhereSegmentingIsRefused) {
  datagram_socket from = udp();
  ASSERT_TRUE(from.set_option(socket_option::option<bool>(SOL_SOCKET, SO_NO_CHECK)(true)));
  exchange(std::move(from), udp(), 70);
}

TEST_F(Datagrams, ThoseThatNeedFragmentingAllGoInOneCall) {
  if (lacks_ipv6()) GTEST_SKIP() << "needs IPv6";
  datagram_socket from = udp("[::1]:0");
  datagram_socket to = udp("[::1]:0");
  ASSERT_TRUE(from.set_option(socket_option::option<int>(IPPROTO_IPV6, IPV6_MTU)(1280)));
  const std::string large = pattern(3000);
  const address where = address_of(to);
  const std::vector<outgoing_datagram> all{
      {"a", where}, {"b", where}, {large, where}, {large, where}};
  EXPECT_EQ(must(from.send_batch(all)), 4U);
  for (const outgoing_datagram& each : all) EXPECT_EQ(receive(to), text_of(each.buffer));
}

// By the plain calls. Loopback on Linux 5.10 has both options, and still cuts a run up.
bool kernel_carries_runs(datagram_socket from, datagram_socket to) {
  if (!from.set_option(socket_option::option<int>(SOL_UDP, UDP_SEGMENT)(1))) return false;
  if (!to.set_option(socket_option::option<bool>(SOL_UDP, UDP_GRO)(true))) return false;
  const address where = to.local_address().value();
  EXPECT_EQ(sendto(from.native(), "ab", 2, 0, where.native(), where.native_size()), 2);
  pollfd arrival{to.native(), POLLIN, 0};
  EXPECT_EQ(poll(&arrival, 1, 20'000), 1);
  std::array<char, 2> room{};
  return recv(to.native(), room.data(), room.size(), MSG_DONTWAIT) == 2;
}

TEST_F(Datagrams, ARunCrossesTheKernelAsOnePacketToOneReceiver) {
  if (!kernel_carries_runs(udp(), udp())) GTEST_SKIP() << "needs UDP_GRO, and runs on loopback";
  datagram_socket from = udp();
  datagram_socket to = udp();
  datagram_socket other = udp();
  auto receiver = to.receiver();
  const address where = address_of(to);
  const std::vector<outgoing_datagram> all{
      {"aa", where}, {"bb", where}, {"c", where}, {"dd", where}, {"ee", address_of(other)}};
  EXPECT_EQ(must(from.send_batch(all)), 5U);
  must(wait_readable(to.native()));
  EXPECT_EQ(recv(to.native(), room_.data(), room_.size(), MSG_PEEK), 5);
  EXPECT_EQ(gather(receiver, 4), (strings{"aa", "bb", "c", "dd"}));
  EXPECT_EQ(receive(other), "ee");
}

TEST_F(Datagrams, AReceiveThatWaitedBeforeTheReceiverGetsOne) {
  datagram_socket from = udp();
  datagram_socket to = udp();
  const std::vector<outgoing_datagram> all{{"one", address_of(to)}, {"two", address_of(to)}};
  const auto meddle = [&]() -> task<> {
    (void)to.receiver();
    (co_await from.send_batch(all)).value();
  };
  std::array<char, 2> small{};
  const auto [first, second, ended] = must(all_of(to.receive(room_), to.receive(small), meddle()));
  EXPECT_EQ(room_.substr(0, first->size), "one");
  EXPECT_TRUE(second->truncated && text_of(small) == "tw");
}

TEST_F(Datagrams, AReceiverSurvivesCancellingAndItsSocket) {
  datagram_socket from = udp();
  auto to = std::make_unique<datagram_socket>(udp());
  auto receiver = to->receiver();
  EXPECT_TRUE(stays_waiting(receiver.next()));
  const auto [first, second, sent] =
      must(all_of(receiver.next(), receiver.next(), from.send("x", address_of(*to))));
  EXPECT_EQ(second.error(), errc::busy);
  to.reset();
  EXPECT_EQ(text_of(first->front().bytes), "x");
  EXPECT_EQ(await(receiver.next()).error(), errc::closed);
  EXPECT_EQ(await(datagram_socket().receiver().next()).error(), errc::closed);
}

TEST_F(Datagrams, AConnectedSocketHearsOnlyItsPeerAndItsRefusal) {
  datagram_socket server = udp();
  datagram_socket stranger = udp();
  datagram_socket client =
      must(datagram_socket::connect(address_of(server).to_string(), {.from = at("127.0.0.4")}));
  EXPECT_TRUE(client.peer_address().value() == address_of(server));
  must(client.send("ping"));
  EXPECT_EQ(receive(server), "ping");
  EXPECT_EQ(host_of(sender_), "127.0.0.4");
  must(stranger.send("noise", sender_));
  EXPECT_EQ(await(server.send("pong")).error(), std::errc::destination_address_required);
  ASSERT_TRUE(server.set_peer(sender_));
  must(server.send("pong"));
  EXPECT_EQ(receive(client), "pong");
  server.close();
  must(client.send("ping"));
  EXPECT_EQ(await(client.receive(room_)).error(), std::errc::connection_refused);
}

TEST_F(Datagrams, AReplyComesFromTheAddressThatWasAsked) {
  for (const std::string bound : {"0.0.0.0:0", ":0"}) {
    datagram_socket server = udp(bound);
    strings hosts{"127.0.0.9", "127.0.0.8"};
    if (address_of(server).family() == AF_INET6 && !lacks_ipv6()) hosts.emplace_back("[::1]");
    for (const std::string& host : hosts) {
      const address asked = at(host, address_of(server).port());
      datagram_socket client = must(datagram_socket::connect(asked));
      must(client.send("?"));
      const auto got = must(server.receive_with_destination(room_));
      EXPECT_EQ(got.envelope.destination.to_string(), asked.to_string());
      EXPECT_FALSE(got.envelope.to_group);
      must(server.reply("!", got.envelope));
      const std::vector<outgoing_datagram> more{{"a", got.envelope.sender},
                                                {"b", got.envelope.sender}};
      EXPECT_EQ(must(server.send_batch_from(asked, more)), 2U);
      for (const char* expected : {"!", "a", "b"}) EXPECT_EQ(receive(client), expected);
    }
  }
}

TEST_F(Datagrams, ABroadcastOnLoopbackCanBeAnswered) {
  datagram_socket server = udp(":0");
  datagram_socket client = udp();
  ASSERT_TRUE(client.set_option(socket_option::broadcast(true)));
  ASSERT_TRUE(client.set_option(socket_option::device("lo")));
  // The first is queued before the server has asked for destinations.
  for (const bool first : {true, false}) {
    must(client.send("?", at("127.255.255.255", address_of(server).port())));
    const auto got = must(server.receive_with_destination(room_));
    EXPECT_TRUE(first || got.envelope.to_group);
    must(server.reply("!", got.envelope));
    EXPECT_EQ(receive(client), "!");
  }
}

TEST_F(Datagrams, AGroupOnLoopbackIsHeardUntilItIsLeft) {
  datagram_socket member = udp(":0");
  datagram_socket from = udp();
  const address group = at("239.255.77.1", address_of(member).port());
  if (!member.join_group(group, "lo")) GTEST_SKIP() << "needs multicast on loopback";
  ASSERT_TRUE(from.set_multicast_interface("lo"));
  ASSERT_TRUE(from.set_option(socket_option::multicast_hops(0)));
  must(from.send("all", group));
  const auto got = must(member.receive_with_destination(room_));
  EXPECT_TRUE(got.envelope.to_group && got.envelope.destination == group);
  must(member.reply("here", got.envelope));
  EXPECT_EQ(receive(from), "here");

  EXPECT_TRUE(member.leave_group(group, "lo"));
  must(from.send("all", group));
  EXPECT_TRUE(stays_waiting(member.receive(room_)));
  EXPECT_EQ(member.leave_group(group, "lo").error(), std::errc::address_not_available);
  EXPECT_EQ(member.join_group(group, "no-such").error(), std::errc::no_such_device);
  EXPECT_EQ(member.join_group(at("127.0.0.1"), "lo").error(), std::errc::invalid_argument);
}

TEST_F(Datagrams, AnIpv6GroupTakesItsInterfaceFromItsZone) {
  if (lacks_ipv6()) GTEST_SKIP() << "needs IPv6";
  datagram_socket member = udp("[::1]:0");
  EXPECT_TRUE(member.join_group(at("[ff01::77%lo]")));
  EXPECT_TRUE(member.leave_group(at("[ff01::77]"), "lo"));
  EXPECT_TRUE(member.set_multicast_interface("lo"));
  EXPECT_NE(member.get_option(socket_option::option<int>(IPPROTO_IPV6, IPV6_MULTICAST_IF)).value(),
            0);
}

}  // namespace
}  // namespace evloom
