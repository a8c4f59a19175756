// Feeds the fuzz target seeded random programs, for compilers that have no libFuzzer.
// usage: api_random FIRST_SEED COUNT
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {
long seed = 0;
}

int main(int argc, char** argv) {
  const long count = argc == 3 ? std::strtol(argv[2], nullptr, 0) : 0;
  if (count <= 0) {
    std::fputs("usage: api_random FIRST_SEED COUNT\n", stderr);
    return 2;
  }
  const long first = std::strtol(argv[1], nullptr, 0);
  std::signal(SIGABRT, [](int) { dprintf(2, "seed %ld\n", seed); });
  for (seed = first; seed < first + count; ++seed) {
    uint8_t program[4096];
    srandom(seed);
    for (uint8_t& byte : program) byte = random();
    LLVMFuzzerTestOneInput(program, seed % 250 == 0 ? sizeof program : 1024);
  }
  std::printf("seeds %ld to %ld agree with the model\n", first, seed - 1);
}
