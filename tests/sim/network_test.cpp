#include <set>

#include "sim/kit.hpp"

namespace evloom {
namespace {

task<> send_all_and_finish(connection& peer, std::string_view bytes) {
  (co_await peer.write_all(bytes)).value();
  peer.shutdown_write().value();
}

task<> expect_echo_of(std::size_t size) {
  connection peer = (co_await connect("server:7")).value();
  const std::string sent = pattern(size);
  const auto both = co_await all_of(send_all_and_finish(peer, sent), read_everything(peer));
  EXPECT_TRUE(std::get<1>(both) == sent);
}

TEST(Network, LatencyIsPaidForNamesHandshakesAndBytes) {
  beside_echo([](sim::simulation&, sim::host server) -> task<> {
    connection peer = (co_await connect(" SERVER.:echo")).value();
    EXPECT_EQ(elapsed(), 4ms);
    EXPECT_EQ(peer.peer_address().value(), server.at(7));
    const std::string answer = co_await ask(peer, "hello");
    EXPECT_EQ(answer, "hello");
    EXPECT_EQ(elapsed(), 6ms);
    const auto errors = co_await all_of(connect("nobody:7"), connect("server:8"),
                                        connect("10.9.9.9:7"), connect("localhost:7"));
    EXPECT_EQ(std::get<0>(errors).error(), errc::host_not_found);
    EXPECT_EQ(std::get<1>(errors).error(), std::errc::connection_refused);
    EXPECT_EQ(std::get<2>(errors).error(), std::errc::host_unreachable);
    EXPECT_EQ(std::get<3>(errors).error(), std::errc::connection_refused);
  });
}

TEST(Network, BandwidthLimitsATransfer) {
  beside_echo(
      [](sim::simulation&, sim::host) -> task<> {
        co_await expect_echo_of(100000);
        EXPECT_NEAR(duration(elapsed()).count(), 5, 0.1);
      },
      {.link = {.bytes_per_second = 20000}});
}

TEST(Network, BytesSurviveJitterShortTransfersAndSmallBuffers) {
  for (std::uint64_t seed = 0; seed != 10; ++seed) {
    beside_echo([](sim::simulation&, sim::host) { return expect_echo_of(3000); },
                {.seed = seed,
                 .link = {.jitter = 50ms},
                 .socket_buffer = 1U << seed,
                 .short_transfers = 0.5});
  }
}

TEST(Network, AReaderThatStopsStopsTheWriter) {
  beside_echo([](sim::simulation&, sim::host server) -> task<> {
    connection peer = (co_await connect("server:7")).value();
    server.pause();
    std::size_t written = 0;
    const std::string flood = pattern(1 << 20);
    const result<void> sent = co_await with_timeout(1h, peer.write_all(flood, written));
    EXPECT_EQ(sent.error(), errc::timed_out);
    EXPECT_EQ(written, 2 * steady.socket_buffer);
    server.crash();
    server.restart();
    const result<void> again = co_await peer.write_all(flood);
    EXPECT_EQ(again.error(), std::errc::connection_reset);
  });
}

TEST(Network, AFullBacklogMakesAClientTryAgain) {
  sim::simulation world(steady);
  world.add_host("server", []() -> task<> {
    listener door = (co_await listen(":7", {.backlog = 1})).value();
    co_await sleep_for(2s);
    const connection first = (co_await door.accept()).value();
    co_await forever();
  });
  world.add_client("client", []() -> task<> {
    std::vector<connection> made;
    for (int count = 0; count != 3; ++count) {
      made.push_back((co_await connect("10.0.0.1:7")).value());
      EXPECT_EQ(elapsed() > 3s, count == 2);
    }
    const result<connection> never_in = co_await connect("10.0.0.1:7");
    EXPECT_EQ(never_in.error(), std::errc::timed_out);
  });
  world.run();
}

TEST(Network, AConnectionOutlivesAShortPartitionButNotALongOne) {
  beside_echo([](sim::simulation& world, sim::host server) -> task<> {
    connection peer = (co_await connect("server:7")).value();
    world.partition(server, sim::this_host());
    const auto cut_off = co_await with_timeout(10s, ask(peer, "one"));
    EXPECT_FALSE(cut_off);
    world.heal(sim::this_host(), server);
    std::string answer = co_await read_once(peer);
    EXPECT_EQ(answer, "one");
    world.isolate(server);
    answer = co_await ask(peer, "two");
    EXPECT_EQ(answer, bracketed(std::errc::timed_out));
    EXPECT_GT(elapsed(), 15min);
  });
}

TEST(Network, AOneWayPartitionLetsTheOtherWayThrough) {
  beside_echo([](sim::simulation& world, sim::host server) -> task<> {
    connection peer = (co_await connect("server:7")).value();
    world.partition_one_way(server, sim::this_host());
    const auto answer = co_await with_timeout(10s, ask(peer, "one"));
    EXPECT_FALSE(answer);
    EXPECT_TRUE(contains(world.history(), "server: reads 3 bytes"));
  });
}

TEST(Network, AWriterGivesUpWhenOnlyItsAcknowledgementsAreLost) {
  for (const bool heals : {false, true}) {
    sim::simulation world(steady);
    const sim::host server = world.add_host("server", []() -> task<> {
      listener door = (co_await listen(":7")).value();
      const connection peer = (co_await door.accept()).value();
      co_await forever();
    });
    std::string answer;
    const sim::host client = world.add_client("client", [&]() -> task<> {
      connection peer = (co_await connect("server:7")).value();
      peer.set_option(socket_option::user_timeout(5s)).value();
      co_await sleep_for(1s);
      answer = co_await ask(peer, "one");
    });
    world.run_for(500ms);
    world.partition_one_way(server, client);
    world.run_for(2s);
    if (heals) world.heal();
    world.run_for(3s);
    EXPECT_EQ(answer, "");
    world.run_for(1s);
    EXPECT_EQ(answer, heals ? "" : bracketed(std::errc::timed_out));
  }
}

TEST(Network, AHeldLinkLosesNothingHoweverLong) {
  beside_echo([](sim::simulation& world, sim::host server) -> task<> {
    connection peer = (co_await connect("server:7")).value();
    world.hold(server, sim::this_host());
    const auto held = co_await with_timeout(2h, ask(peer, "one"));
    EXPECT_FALSE(held);
    const auto released = elapsed();
    world.release(server, sim::this_host());
    std::string answer = co_await read_once(peer);
    EXPECT_EQ(answer, "one");
    EXPECT_EQ(elapsed() - released, 1ms);
    world.reset_connections(server, sim::this_host());
    answer = co_await read_once(peer);
    EXPECT_EQ(answer, bracketed(std::errc::connection_reset));
  });
}

TEST(Network, KeepAliveAndTheUserTimeoutFindADeadPeer) {
  beside_echo([](sim::simulation&, sim::host server) -> task<> {
    connection quiet = (co_await connect("server:7")).value();
    connection talking = (co_await connect("server:7")).value();
    quiet.set_option(socket_option::keep_alive(true)).value();
    quiet.set_option(socket_option::keep_alive_idle(10s)).value();
    talking.set_option(socket_option::user_timeout(5s)).value();
    server.crash();
    std::string answer = co_await ask(talking, "hello");
    EXPECT_EQ(answer, bracketed(std::errc::timed_out));
    EXPECT_NEAR(duration(elapsed()).count(), 5, 0.1);
    answer = co_await read_once(quiet);
    EXPECT_EQ(answer, bracketed(std::errc::timed_out));
    EXPECT_NEAR(duration(elapsed()).count(), 10 + 9 * 75, 0.1);
  });
}

TEST(Network, WhatWaitsForASlowLinkDiesWithItsHost) {
  std::size_t received = 0;
  sim::simulation world({.link = {.bytes_per_second = 10000}});
  world.add_host("server", [&]() -> task<> {
    listener door = (co_await listen(":7")).value();
    connection peer = (co_await door.accept()).value();
    for (;;) received += (co_await read_once(peer)).size();
  });
  const sim::host sender = world.add_host("sender", []() -> task<> {
    connection peer = (co_await connect("server:7")).value();
    const std::string bytes = pattern(100000);
    (co_await peer.write_all(bytes)).value();
  });
  world.run_for(1s);
  sender.crash();
  world.run_for(1h);
  EXPECT_NEAR(static_cast<double>(received), 10000, 1500);
}

TEST(Network, ANameOfSeveralHostsIsRaced) {
  sim::simulation world(steady);
  const sim::host dead = world.add_host("dead", echo_server);
  const sim::host alive = world.add_host("alive", echo_server);
  world.add_name("service", {dead, alive});
  dead.crash();
  world.add_client("client", [&]() -> task<> {
    const connection peer = (co_await connect("service:7")).value();
    EXPECT_EQ(peer.peer_address().value(), alive.at(7));
    EXPECT_EQ(elapsed(), 254ms);
  });
  world.run();
}

// The bytes 0 to 99, each in a datagram, as they arrive.
std::string datagrams_over(
    const sim::link_options& link,
    const std::function<void(sim::simulation&, sim::host, sim::host)>& prepare) {
  std::string got;
  sim::simulation world({.link = link});
  const sim::host receiver = world.add_host("receiver", [&]() -> task<> {
    datagram_socket own = (co_await datagram_socket::bind(":9")).value();
    for (std::array<char, 1> byte{};; got += byte[0]) (co_await own.receive(byte)).value();
  });
  const sim::host sender = world.add_host("sender", []() -> task<> {
    datagram_socket own = (co_await datagram_socket::connect("receiver:9")).value();
    for (std::array<char, 1> byte{}; byte[0] != 100; ++byte[0]) (co_await own.send(byte)).value();
  });
  prepare(world, sender, receiver);
  world.run_for(1s);
  world.heal();
  world.run_for(1s);
  return got;
}

TEST(Network, DatagramsAreLostDoubledAndReorderedOnlyOnRequest) {
  const auto nothing = [](auto&&...) {};
  const std::string clean = datagrams_over({.jitter = 10ms}, nothing);
  EXPECT_EQ(clean.size(), 100U);
  EXPECT_TRUE(std::is_sorted(clean.begin(), clean.end()));
  EXPECT_NEAR(static_cast<double>(datagrams_over({.datagram_loss = 0.5}, nothing).size()), 50, 20);
  EXPECT_EQ(datagrams_over({.datagram_doubling = 1}, nothing).size(), 200U);
  const std::string mixed = datagrams_over({.datagram_reordering = 0.2}, nothing);
  EXPECT_NE(mixed, clean);
  EXPECT_TRUE(std::is_permutation(mixed.begin(), mixed.end(), clean.begin(), clean.end()));
  EXPECT_EQ(datagrams_over({}, std::mem_fn(&sim::simulation::partition)), "");
  EXPECT_EQ(datagrams_over({}, std::mem_fn(&sim::simulation::hold)), clean);
}

TEST(Network, AGroupReachesTheHostsThatJoinedIt) {
  std::set<std::string> heard;
  const address group = address::parse("239.1.2.3:9").value();
  const auto member = [&]() -> task<> {
    datagram_socket own = (co_await datagram_socket::bind(":9")).value();
    if (sim::this_host().name() != "deaf") own.join_group(group).value();
    std::array<char, 8> room{};
    const auto got = co_await own.receive_with_destination(room);
    EXPECT_TRUE(got->envelope.to_group);
    heard.insert(sim::this_host().name());
  };
  sim::simulation world;
  for (const char* name : {"a", "deaf", "b"}) world.add_host(name, member);
  world.add_host("speaker", [&]() -> task<> {
    datagram_socket own = (co_await datagram_socket::bind(":0")).value();
    (co_await own.send("hi", group)).value();
  });
  world.run_until_idle();
  EXPECT_EQ(heard, (std::set<std::string>{"a", "b"}));
}

}  // namespace
}  // namespace evloom
