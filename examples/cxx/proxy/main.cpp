// A TCP proxy with back-pressure, half-close, and connect and idle timeouts.
#include <csignal>

#include "proxy/serve.hpp"

using namespace example;

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 5) {
    throw std::invalid_argument("usage: proxy LISTEN UPSTREAM [IDLE_SECONDS [CONNECT_SECONDS]]");
  }
  upstream_server target{argv[2]};
  const duration idle_limit = argc > 3 ? parse_seconds(argv[3]) : duration(60);
  if (argc > 4) target.connect_limit = parse_seconds(argv[4]);
  // The reader of the log may leave.
  std::signal(SIGPIPE, SIG_IGN);
  run(serve_proxy(argv[1], target, idle_limit));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "proxy: %s\n", failure.what());
  return 1;
}
