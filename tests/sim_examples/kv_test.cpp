#include <csignal>

#include "exchange.hpp"
#include "kv/start.hpp"

namespace evloom {
namespace {

task<> kv_server() { return example::start_kv(":6379", "log"); }

// Gives the reply's last line, or an error's message in brackets.
task<std::string> command(connection& peer, std::string words) {
  const result<void> sent = co_await peer.write_all(words += "\r\n");
  buffered_reader reader(peer);
  result<std::string_view> line = sent.error();
  if (sent) line = co_await reader.read_line();
  if (line && line->starts_with('$') && *line != "$-1") line = co_await reader.read_line();
  co_return line ? std::string(*line) : '[' + line.error().message() + ']';
}

// On a connection of its own.
task<std::string> ask_kv(std::string words) {
  result<connection> peer = co_await with_timeout(1s, connect("kv:6379"));
  if (!peer) co_return '[' + peer.error().message() + ']';
  const result<std::string> reply = co_await with_timeout(1s, command(*peer, words));
  co_return reply.value_or("[no reply]");
}

// Each write has a key of its own, and may span several sectors.
task<> write_and_verify(std::string name) {
  const sim::random_source random;
  std::map<std::string, std::string> acknowledged;
  for (int number = 0; elapsed() < fault_time + 1s; ++number) {
    const std::string key = name + std::to_string(number);
    const std::string value = 'v' + cargo().substr(number, random.below(1500));
    const std::string words = ("SET " + key + ' ').append(value);
    const std::string reply = co_await ask_kv(words);
    if (reply == "+OK") acknowledged[key] = value;
    co_await sleep_for(random.between(0ms, 100ms));
  }
  connection peer = (co_await connect("kv:6379")).value();
  for (const auto& each : acknowledged) {
    const std::string words = "GET " + each.first;
    const std::string value = co_await command(peer, words);
    sim::check(value == each.second, each.first + " is kept");
  }
  sim::check(!acknowledged.empty(), "some write is acknowledged");
}

void writes_to_kv() {
  sim::simulation world({.disk = {.sync_latency = 30ms}});
  world.add_host("kv", kv_server);
  for (const char* const name : {"ann", "bob", "cat"}) {
    world.add_client(name, [name] { return write_and_verify(name); });
  }
  world.run();
}

TEST(simulated_kv, loses_no_acknowledged_write_and_always_starts_again) {
  sim::explore(writes_to_kv, seeds(150));
}

TEST(simulated_kv, is_deterministic) { sim::check_determinism(writes_to_kv, seeds(3)); }

TEST(simulated_kv, publishes_in_an_order_that_addresses_do_not_decide) {
  std::vector<std::string> litter;
  sim::check_determinism([&] {
    for (std::size_t size = 16; size < 4096; size += 16) litter.emplace_back(size, 'x');
    sim::simulation world;
    world.add_host("kv", kv_server);
    world.run_for(1s);
    for (int number = 0; number != 40; ++number) {
      world.add_client("listener" + std::to_string(number), []() -> task<> {
        connection peer = (co_await connect("kv:6379")).value();
        (co_await peer.write_all("SUBSCRIBE news\r\n")).value();
        buffered_reader reader(peer);
        (co_await reader.read_until("hello")).value();
      });
    }
    world.run_for(1s);
    world.add_client("publisher", []() -> task<> {
      const std::string reached = co_await ask_kv("PUBLISH news hello");
      sim::check(reached == ":40", "it reaches all");
    });
    world.run();
  });
}

struct kv_world : sim::simulation {
  kv_world() : sim::simulation(steady) { run_for(1s); }

  std::string ask(const std::string& words) {
    std::string reply;
    add_client("client" + std::to_string(++clients),
               [&]() -> task<> { reply = co_await ask_kv(words); });
    run();
    return reply;
  }

  sim::host server = add_host("kv", kv_server);
  int clients = 0;
};

TEST(simulated_kv, expires_keys_by_the_wall_clock_of_its_host) {
  kv_world world;
  EXPECT_EQ(world.ask("SET soon 1 EX 100"), "+OK");
  EXPECT_EQ(world.ask("SET late 2 EX 1000"), "+OK");
  world.server.restart();
  world.run_for(99s);
  EXPECT_EQ(world.ask("GET soon"), "1");
  world.run_for(1s);
  EXPECT_EQ(world.ask("GET soon"), "$-1");
  world.server.step_clock(-1000s);
  world.run_for(1800s);
  EXPECT_EQ(world.ask("GET late"), "2");
  world.server.step_clock(101s);
  EXPECT_EQ(world.ask("GET late"), "$-1");
}

TEST(simulated_kv, finishes_a_write_that_is_under_way_at_sigterm) {
  kv_world world;
  world.server.set_disk({.sync_latency = 100ms});
  std::string reply;
  world.add_client("writer", [&]() -> task<> { reply = co_await ask_kv("SET a 1"); });
  world.run_for(20ms);
  world.server.signal(SIGTERM);
  world.run_for(10ms);
  EXPECT_TRUE(world.server.is_running());
  EXPECT_EQ(world.ask("PING"), bracketed(std::errc::connection_refused));
  world.run_for(1s);
  EXPECT_EQ(reply, "+OK");
  EXPECT_FALSE(world.server.is_running());
  world.server.crash();
  world.server.restart();
  world.run_for(1s);
  EXPECT_EQ(world.ask("GET a"), "1");
}

// A power cut can lose any sector of the last group, but none that an earlier sync has covered.
TEST(simulated_kv, forgives_a_lost_sector_only_in_the_last_group) {
  const std::string value(700, 'v');
  const std::string first_group = "SET a " + value + value;
  const std::string last_group = "SET b " + value + "\r\nSET c " + value;
  for (const std::size_t sector : {0, 1, 3}) {
    kv_world world;
    EXPECT_EQ(world.ask(first_group), "+OK");
    EXPECT_EQ(world.ask(last_group), "+OK");
    const std::string log = world.server.read_file("log")->replace(sector * 512, 512, 512, '\0');
    world.server.crash();
    world.server.write_file("log", log);
    world.server.restart();
    if (sector != 3) {
      EXPECT_THROW(world.run_for(1s), sim::failure);
      EXPECT_EQ(world.server.read_file("log").value(), log);
      continue;
    }
    world.run_for(1s);
    EXPECT_EQ(world.ask("GET a"), value + value);
    EXPECT_EQ(world.ask("GET c"), "$-1");
  }
}

}  // namespace
}  // namespace evloom
