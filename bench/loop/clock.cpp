#include "clock.hpp"

#include <dlfcn.h>

#include <cmath>
#include <cstdint>
#include <ctime>

namespace {

constexpr std::int64_t ns_per_second = 1'000'000'000;

bool frozen = false;
timespec frozen_monotonic;
timespec frozen_wall;

int read_real_clock(clockid_t clock, timespec* time) {
  static const auto from_libc =
      reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  return from_libc(clock, time);
}

double seconds_on(clockid_t clock) {
  timespec time{};
  read_real_clock(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

void advance(timespec& time, std::int64_t ns) {
  ns += time.tv_nsec;
  time.tv_sec += ns / ns_per_second;
  time.tv_nsec = ns % ns_per_second;
}

}  // namespace

// The dynamic linker binds every library's calls to this definition.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const int result = read_real_clock(clock, time);
  if (frozen) {
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) *time = frozen_monotonic;
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) *time = frozen_wall;
  }
  return result;
}

namespace bench {

double real_time() { return seconds_on(CLOCK_MONOTONIC); }

double cpu_time() { return seconds_on(CLOCK_PROCESS_CPUTIME_ID); }

void freeze_time() {
  read_real_clock(CLOCK_MONOTONIC, &frozen_monotonic);
  read_real_clock(CLOCK_REALTIME, &frozen_wall);
  frozen = true;
}

void skip_time(double seconds) {
  const std::int64_t ns = std::llround(seconds * ns_per_second);
  advance(frozen_monotonic, ns);
  advance(frozen_wall, ns);
}

}  // namespace bench
