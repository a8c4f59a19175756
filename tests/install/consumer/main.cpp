#include <evx.h>

#include <chrono>
#include <cstdio>
#include <evloom/evloom.hpp>

evloom::task<> nap() {
  co_await evloom::sleep_for(std::chrono::milliseconds(1));
  std::printf("timer fired on evloom %s\n", evx_version());
}

int main() try { evloom::run(nap()); } catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
