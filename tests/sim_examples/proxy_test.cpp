#include "exchange.hpp"
#include "proxy/serve.hpp"

namespace evloom {
namespace {

task<> front_proxy() { return example::serve_proxy(":443", {"origin:80", 5s}, 60s); }

void exchanges_through_proxy() {
  sim::simulation world(narrow);
  world.add_host("origin", origin);
  world.add_host("front", front_proxy);
  for (const char* const name : {"ann", "bob"}) {
    world.add_client(name, [] { return keep_trying(exchange<connection>); });
  }
  world.run();
}

TEST(simulated_proxy, delivers_a_prefix_and_never_passes_it_off_as_the_whole) {
  sim::explore(exchanges_through_proxy, seeds(100));
}

TEST(simulated_proxy, is_deterministic) {
  sim::check_determinism(exchanges_through_proxy, seeds(3));
}

// The client sends a byte every 50 seconds, and then waits. Gives the time at which `end` comes.
double seconds_until(const std::string& end, int bytes, bool reaches_origin) {
  double seconds = 0;
  sim::simulation world(steady);
  const sim::host behind = world.add_host("origin", echo_server);
  const sim::host front = world.add_host("front", [] {
    return example::serve_proxy(":443", {"origin:7", 5s}, 60s);
  });
  if (!reaches_origin) world.partition(front, behind);
  world.add_client("client", [&]() -> task<> {
    connection peer = (co_await connect("front:443")).value();
    for (int sent = 0; sent != bytes; ++sent) {
      co_await sleep_for(50s);
      const std::string echoed = co_await ask(peer, "x");
      EXPECT_EQ(echoed, "x");
    }
    const std::string last = co_await read_once(peer);
    EXPECT_EQ(last, end);
    seconds = duration(elapsed()).count();
  });
  world.run();
  return seconds;
}

TEST(simulated_proxy, keeps_its_connect_limit) {
  EXPECT_NEAR(seconds_until(bracketed(std::errc::connection_reset), 0, false), 5, 0.01);
}

TEST(simulated_proxy, keeps_its_idle_limit_from_the_last_byte) {
  const std::string in_order = '[' + make_error_code(errc::end_of_stream).message() + ']';
  for (const int bytes : {0, 3}) {
    const double idle_seconds = seconds_until(in_order, bytes, true) - 50 * bytes;
    EXPECT_GE(idle_seconds, 60);
    EXPECT_LE(idle_seconds, 75.1);
  }
}

}  // namespace
}  // namespace evloom
