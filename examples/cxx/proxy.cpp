// A TCP proxy with back-pressure, half-close, and connect and idle timeouts.
#include <csignal>

#include "common.hpp"

using namespace example;

namespace {

task<> forward(serving::client& client, const upstream_server& target) {
  connection upstream = co_await target.connect();
  if (!upstream.is_open()) co_return client.peer().reset();
  limit_unsent_bytes(upstream);
  client.peer().read_ahead();
  upstream.read_ahead();
  (void)co_await client.relay(upstream);
}

task<> serve(const char* where, const upstream_server& target, duration idle_limit) {
  (co_await resolve(target.where)).value(target.where);
  listener door = (co_await listen(where)).value(where);
  limit_unsent_bytes(door);
  serving::server server(std::move(door), {.idle_limit = idle_limit, .drain_signals = {SIGTERM}});
  announce(server);
  co_await server.run(forward, target);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 5) {
    throw std::invalid_argument("usage: proxy LISTEN UPSTREAM [IDLE_SECONDS [CONNECT_SECONDS]]");
  }
  upstream_server target{argv[2]};
  const duration idle_limit = argc > 3 ? parse_seconds(argv[3]) : duration(60);
  if (argc > 4) target.connect_limit = parse_seconds(argv[4]);
  // The reader of the log may leave.
  std::signal(SIGPIPE, SIG_IGN);
  run(serve(argv[1], target, idle_limit));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "proxy: %s\n", failure.what());
  return 1;
}
