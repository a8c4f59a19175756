#include "proxy/serve.hpp"

#include <csignal>

namespace example {
namespace {

task<> forward(serving::client& client, const upstream_server& target) {
  connection upstream = co_await target.connect();
  if (!upstream.is_open()) co_return client.peer().reset();
  limit_unsent_bytes(upstream);
  client.peer().read_ahead();
  upstream.read_ahead();
  (void)co_await client.relay(upstream);
}

}  // namespace

task<> serve_proxy(const char* where, upstream_server target, duration idle_limit) {
  (co_await resolve(target.where)).value(target.where);
  listener door = (co_await listen(where)).value(where);
  limit_unsent_bytes(door);
  serving::server server(std::move(door), {.idle_limit = idle_limit, .drain_signals = {SIGTERM}});
  announce(server);
  co_await server.run(forward, target);
}

}  // namespace example
