// Waits until standard input is readable, for 5.5 seconds at most.
#include <unistd.h>

#include <cstdio>
#include <evloom/evloom.hpp>

using namespace std::chrono_literals;

int main() try {
  evloom::loop loop;
  evloom::io_watcher input(loop, STDIN_FILENO, evloom::readable, [&] {
    std::puts("stdin ready");
    loop.stop();
  });
  evloom::timer_watcher limit(loop, 5500ms, [&] {
    std::puts("timeout");
    loop.stop();
  });
  loop.run();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "stdin_timeout: %s\n", failure.what());
  return 1;
}
