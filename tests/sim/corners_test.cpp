// The laws of a stream, and corners that neither a comparison on one host nor chance reaches.
#include <evloom/stream_laws.hpp>

#include "sim/kit.hpp"

namespace evloom {
namespace {

task<> expect_laws(streams::any_stream writer, streams::any_stream reader) {
  const auto found = co_await stream_laws::check(std::move(writer), std::move(reader));
  EXPECT_FALSE(found) << found->message;
}

TEST(Laws, HoldWithShortTransfers) {
  sim::simulation world({.short_transfers = 0.3});
  world.add_client("solo", [&]() -> task<> {
    pipe_ends pipe = make_pipe().value();
    co_await expect_laws(std::move(pipe.writer), std::move(pipe.reader));
    std::vector<std::pair<connection, connection>> pairs;
    pairs.push_back(co_await tcp_pair());
    pairs.push_back(make_connection_pair().value());
    pairs.push_back(sim::make_stream_pair({.chunk = 3000, .capacity = 10'000}));
    for (auto& ends : pairs) co_await expect_laws(std::ref(ends.first), std::ref(ends.second));
  });
  world.run();
}

TEST(Network, AResetThatIsLostIsDrawnOutAgainOrTheWriterGivesUp) {
  for (const bool heals : {true, false}) {
    beside_echo([heals](sim::simulation& world, sim::host server) -> task<> {
      connection peer = (co_await connect("server:7")).value();
      co_await sleep_for(1s);
      server.restart();
      world.partition_one_way(server, sim::this_host());
      (co_await peer.write_all("lost")).value();
      co_await sleep_for(1s);
      if (heals) world.heal();
      const std::string answer = co_await read_once(peer);
      EXPECT_EQ(answer, bracketed(heals ? std::errc::connection_reset : std::errc::timed_out));
    });
  }
}

TEST(Network, ACallThatIsHeldGivesUpAsLinuxDoes) {
  beside_echo([](sim::simulation& world, sim::host server) -> task<> {
    world.hold(server, sim::this_host());
    const result<connection> peer = co_await connect(server.at(7));
    EXPECT_EQ(peer.error(), std::errc::timed_out);
    EXPECT_EQ(elapsed(), 127s);
  });
}

TEST(Network, ACallWhoseAnswerDiesWithItsHostIsMadeAgain) {
  sim::simulation world(steady);
  const sim::host server = world.add_host("server", echo_server);
  std::string answer;
  const sim::host client = world.add_client("client", [&]() -> task<> {
    connection peer = (co_await connect(server.at(7))).value();
    answer = co_await ask(peer, "one");
  });
  world.partition_one_way(server, client);
  world.run_for(10ms);
  server.restart();
  world.heal();
  world.run_for(2s);
  EXPECT_EQ(answer, "one");
}

TEST(Network, AUnixSocketMustExistAndHaveRoom) {
  run_alone([]() -> task<> {
    const result<connection> absent = co_await connect("/door");
    EXPECT_EQ(absent.error(), std::errc::no_such_file_or_directory);
    const result<listener> folder = co_await listen("/door/");
    EXPECT_EQ(folder.error(), std::errc::no_such_file_or_directory);
    const listen_options small{.backlog = 1};
    const listener door = (co_await listen("/door", small)).value();
    std::vector<connection> waiting;
    while (waiting.size() != 10) {
      result<connection> next = co_await with_timeout(1s, connect("/door"));
      if (!next) break;
      waiting.push_back(std::move(*next));
    }
    EXPECT_EQ(waiting.size(), 2U) << "Linux takes one more than the backlog";
  });
}

TEST(Network, TcpsOptionsAreNotForOtherSockets) {
  run_alone([]() -> task<> {
    EXPECT_EQ(make_connection_pair()->first.set_option(socket_option::no_delay(true)).error(),
              std::errc::operation_not_supported);
    co_return;
  });
}

TEST(Network, ASocketThatNamesAnAddressComesBeforeOneThatTakesAny) {
  run_alone([]() -> task<> {
    const listen_options shared{.reuse_port = true};
    const datagram_socket::bind_options also{.options = socket_option::reuse_port(true)};
    const listener any_door = (co_await listen(":7", shared)).value();
    listener door = (co_await listen("127.0.0.1:7", shared)).value();
    const datagram_socket any_box = (co_await datagram_socket::bind(":7", also)).value();
    datagram_socket box = (co_await datagram_socket::bind("127.0.0.1:7", also)).value();
    std::array<char, 1> room{};
    for (int round = 0; round != 2; ++round) {
      const connection client = (co_await connect("127.0.0.1:7")).value();
      (co_await door.accept()).value();
    }
    for (int round = 0; round != 2; ++round) {
      datagram_socket sender = (co_await datagram_socket::connect("127.0.0.1:7")).value();
      (co_await sender.send("x")).value();
      (co_await box.receive(room)).value();
    }
  });
}

TEST(Hosts, OneThatRestartsItselfAsItIsRestartedLivesOnce) {
  int live = 0;
  bool is_first = true;
  sim::simulation world;
  const sim::host phoenix = world.add_host("phoenix", [&]() -> task<> {
    const counted frame(live);
    const std::shared_ptr<void> at_the_end(nullptr, [&](void*) {
      if (std::exchange(is_first, false)) sim::this_host().restart();
    });
    co_await forever();
  });
  world.run_until_idle();
  phoenix.restart();
  world.run_until_idle();
  EXPECT_EQ(live, 1);
}

// It is the leak checker that would fail this.
TEST(Hosts, ARepeatingTimerCatchesUpAfterAPauseWithoutSpinning) {
  std::vector<loop_clock::duration> times;
  sim::simulation world;
  const sim::host sleeper = world.add_host("sleeper", [&]() -> task<> {
    const timer_watcher timer(loop::current(), 10ms, 10ms, [&] { times.push_back(elapsed()); });
    co_await forever();
  });
  world.run_for(1ms);
  sleeper.pause();
  world.run_for(99ms);
  sleeper.resume();
  world.run_for(1ms);
  ASSERT_EQ(times.size(), 2U);
  EXPECT_LE(times.back(), 100ms + 1ns);
}

TEST(Disk, DirectoriesThatChangedPlacesAreFreed) {
  run_alone([]() -> task<> {
    (co_await file_system::make_directories("a/b")).value();
    (co_await file_system::sync_directory("a")).value();
    (co_await file_system::rename("a/b", "b")).value();
    (co_await file_system::rename("a", "b/a")).value();
  });
}

}  // namespace
}  // namespace evloom
