#include <evx.h>

#include <chrono>
#include <cstdio>
#include <evloom/evloom.hpp>

evloom::task<> nap() {
  co_await evloom::sleep_for(std::chrono::milliseconds(1));
  std::printf("timer fired on evloom %s\n", evx_version());
}

// NOLINTNEXTLINE(bugprone-exception-escape): an exception should fail the test.
int main() { evloom::run(nap()); }
