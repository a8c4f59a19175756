// Serves the files under a folder over HTTP/1.1, with one loop on each core.
#include <csignal>
#include <evloom/file_system.hpp>

#include "common.hpp"
#include "httpd/site.hpp"

using namespace example;

namespace {

task<> start(const char* where, const char* folder, duration patience) {
  const file_system::directory root = (co_await file_system::directory::open(folder)).value(folder);
  listener door = (co_await listen(where)).value(where);
  limit_unsent_bytes(door);
  serving::server server(std::move(door),
                         {.idle_limit = patience, .drain_signals = {SIGTERM, SIGINT}});
  announce(server);
  co_await server.on_loops(core_count(), httpd::serve, root, patience);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 4) {
    throw std::invalid_argument("usage: httpd ADDRESS FOLDER [TIMEOUT_SECONDS]");
  }
  run(start(argv[1], argv[2], argc == 4 ? parse_seconds(argv[3]) : duration(10)));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "httpd: %s\n", failure.what());
  return 1;
}
