// A key-value store that speaks enough of Redis's protocol for redis-cli and redis-benchmark.
#include <csignal>

#include "common.hpp"
#include "kv/session.hpp"

using namespace example;

namespace {

task<> start(const char* where, const char* log_path) {
  // First, so that a second server on the same address fails before it touches the log.
  listener door = (co_await listen(where)).value(where);
  kv::database data;
  if (log_path != nullptr) co_await data.log.open(log_path, data.items);
  serving::server server(std::move(door), {.drain_signals = {SIGTERM, SIGINT}});
  announce(server);
  co_await kv::serve(server, data);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("usage: kv ADDRESS [FILE]");
  // Past a limit on the size of files, a write then fails with an error.
  std::signal(SIGXFSZ, SIG_IGN);
  run(start(argv[1], argc == 3 ? argv[2] : nullptr));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "kv: %s\n", failure.what());
  return 1;
}
