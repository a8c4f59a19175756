// A key-value store that speaks enough of Redis's protocol for redis-cli and redis-benchmark.
#include <csignal>
#include <cstdio>
#include <evloom/loop.hpp>

#include "kv/start.hpp"

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("usage: kv ADDRESS [FILE]");
  // Past a limit on the size of files, a write then fails with an error.
  std::signal(SIGXFSZ, SIG_IGN);
  evloom::run(example::start_kv(argv[1], argc == 3 ? argv[2] : nullptr));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "kv: %s\n", failure.what());
  return 1;
}
