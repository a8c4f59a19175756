// The real working folder has the certificates. No host's disk has any until it is given them.
#include <csignal>
#include <fstream>
#include <thread>

#include "exchange.hpp"
#include "tls_proxy/serve.hpp"

namespace evloom {
namespace {

using wall = std::chrono::system_clock;

std::string real_file(const std::string& name) {
  std::ifstream file(name);
  return {std::istreambuf_iterator<char>(file), {}};
}

// The certificates are valid for 30 days from when they were made.
sim::options today(sim::options settings = {}) {
  static const wall::time_point start = wall::now() + 1min;
  settings.wall_start = start;
  return settings;
}

struct tls_world : sim::simulation {
  explicit tls_world(const sim::options& settings = today(), const std::string& name = "server")
      : sim::simulation(settings) {
    add_host("origin", origin);
    install(name);
    run_for(1ms);
  }

  void install(const std::string& name) const {
    front.write_file("site.pem", real_file(name + ".pem"));
    front.write_file("site.key", real_file(name + ".key"));
  }

  sim::host front = add_host("front", [] {
    return example::serve_tls_proxy(":443", {"origin:80"}, {"site.pem", "site.key"});
  });
};

// The server's subject, or "resumed", or the error.
task<std::string> visit(tls::client_context context) {
  connection socket = (co_await connect("front:443")).value();
  result<tls::stream> secure = co_await tls::connect(std::move(socket), context, "localhost");
  if (!secure) co_return secure.error().message();
  (co_await exchange(*secure)).value();
  co_return secure->resumed() ? "resumed" : secure->peer_subject();
}

task<> expect_visit(tls::client_context context, std::string expected) {
  const std::string outcome = co_await visit(context);
  sim::check(outcome == expected, "expected " + expected + ", and got " + outcome);
}

tls::client_context trusting(const char* file) { return tls::client_context({.ca_file = file}); }

std::string message_of(tls::errc error) { return make_error_code(error).message(); }

task<result<void>> secure_exchange(connection& socket, tls::client_context context) {
  result<tls::stream> secure = co_await tls::connect(std::ref(socket), context, "localhost");
  if (!secure) co_return secure.error();
  co_return co_await exchange(*secure);
}

void exchanges_through_tls_proxy() {
  tls_world world(today(narrow));
  const sim::host client = world.add_client("client", [] {
    return keep_trying([context = trusting("trusted.pem")](connection& socket) {
      return secure_exchange(socket, context);
    });
  });
  client.write_file("trusted.pem", real_file("ca.pem"));
  world.run_for(1s);
  world.install("rsa");
  world.front.signal(SIGHUP);
  world.run();
}

TEST(simulated_tls_proxy, delivers_a_prefix_and_never_passes_it_off_as_the_whole) {
  sim::explore(exchanges_through_tls_proxy, seeds(30));
}

TEST(simulated_tls, sizes_and_bytes_follow_the_seed) {
  sim::check_determinism(exchanges_through_tls_proxy, seeds(3));
}

TEST(simulated_tls, neither_an_outside_context_nor_the_real_clock_carries_anything_in) {
  const tls::client_context outside = trusting("ca.pem");
  int runs = 0;
  sim::check_determinism([&] {
    tls_world world;
    world.add_client("client", [&]() -> task<> {
      co_await expect_visit(outside, "CN=server");
      // OpenSSL counts whole seconds, and takes one off a ticket's age.
      if (++runs == 2) std::this_thread::sleep_for(2100ms);
      co_await expect_visit(outside, "resumed");
      co_await expect_visit(outside, "resumed");
    });
    world.run();
  });
}

TEST(simulated_tls, sighup_reloads_from_the_disk_of_the_host) {
  const tls::client_context context = trusting("ca.pem");
  tls_world world;
  world.add_client("client", [&]() -> task<> {
    co_await expect_visit(context, "CN=server");
    world.install("rsa");
    co_await expect_visit(context, "resumed");
    world.front.signal(SIGHUP);
    co_await expect_visit(context, "CN=rsa");
    world.front.write_file("site.key", "");
    world.front.signal(SIGHUP);
    co_await expect_visit(context, "resumed");
  });
  world.run();
}

TEST(simulated_tls, certificates_are_judged_by_the_clock_of_the_host) {
  const tls::client_context context = trusting("expired.pem");
  const wall::time_point midsummer_2000(961545600s);
  tls_world world({.wall_start = midsummer_2000}, "expired");
  world.add_client("punctual", [&] { return expect_visit(context, "CN=expired"); });
  world.add_client("fast", [&] { return expect_visit(context, message_of(tls::errc::expired)); },
                   {.clock_skew = 365 * 24h});
  world.add_client("slow",
                   [&] { return expect_visit(context, message_of(tls::errc::not_yet_valid)); },
                   {.clock_skew = -365 * 24h});
  world.run();
}

TEST(simulated_tls, tickets_last_two_hours_on_the_clock_of_the_server) {
  const tls::client_context context = trusting("ca.pem");
  tls_world world;
  world.add_client("client", [&]() -> task<> {
    co_await expect_visit(context, "CN=server");
    co_await sleep_for(119min);
    co_await expect_visit(context, "resumed");
    world.front.step_clock(121min);
    co_await expect_visit(context, "CN=server");
  });
  world.run();
}

TEST(simulated_tls, a_host_reads_no_real_file) {
  const tls::client_context outside = trusting("ca.pem");
  tls_world world;
  world.add_client("client", [&]() -> task<> {
    EXPECT_THROW(trusting("ca.pem"), std::system_error);
    EXPECT_EQ(outside.reload().error(), std::errc::no_such_file_or_directory);
    co_await expect_visit(outside, "CN=server");
    sim::this_host().write_file("ca.pem", real_file("stranger.pem"));
    outside.reload().value();
    co_await expect_visit(outside, message_of(tls::errc::unknown_issuer));
  });
  world.run();
  world.add_client("another", [&] { return expect_visit(outside, "CN=server"); });
  world.run();
}

TEST(simulated_tls, the_trust_store_is_that_of_the_host) {
  setenv("SSL_CERT_FILE", "ca.pem", 1);
  const tls::client_context context;
  tls_world world;
  world.add_client("bare",
                   [&] { return expect_visit(context, message_of(tls::errc::unknown_issuer)); });
  world.add_client("equipped", [&] { return expect_visit(context, "CN=server"); })
      .write_file("/etc/ssl/certs/ca-certificates.crt", real_file("ca.pem"));
  world.run();
  unsetenv("SSL_CERT_FILE");
}

task<std::string> greeting_of(tls::client_context context) {
  auto ends = make_connection_pair().value();
  const auto outcome = co_await any_of(tls::connect(std::ref(ends.first), context, "localhost"),
                                       read_once(ends.second));
  co_return std::get<1>(outcome).value();
}

TEST(simulated_tls, a_context_that_leaves_a_simulation_has_real_randomness) {
  const auto greetings = [](std::uint64_t seed) {
    std::optional<tls::client_context> context;
    std::string inside;
    run_alone([&]() -> task<> { inside = co_await greeting_of(context.emplace()); },
              {.seed = seed});
    return std::pair(inside, run(greeting_of(*context)));
  };
  const auto [inside, outside] = greetings(1);
  const auto [inside_again, outside_again] = greetings(1);
  EXPECT_EQ(inside, inside_again);
  EXPECT_NE(inside, greetings(2).first);
  EXPECT_NE(outside, outside_again);
}

}  // namespace
}  // namespace evloom
