#include "kv/start.hpp"

#include <csignal>

#include "common.hpp"
#include "kv/session.hpp"

namespace example {

task<> start_kv(const char* where, const char* log_path) {
  // First, so that a second server on the same address fails before it touches the log.
  listener door = (co_await listen(where)).value(where);
  kv::database data;
  if (log_path != nullptr) co_await data.log.open(log_path, data.items);
  serving::server server(std::move(door), {.drain_signals = {SIGTERM, SIGINT}});
  announce(server);
  co_await kv::serve(server, data);
}

}  // namespace example
