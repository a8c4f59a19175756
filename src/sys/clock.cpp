#include "sys/clock.hpp"

namespace evloom::sys {
namespace {

constexpr double longest_wait_seconds = 2e6;
constexpr int64_t nanoseconds_per_second = 1'000'000'000;

int64_t to_nanoseconds(double seconds) {
  if (!(seconds > 0)) return 0;
  return static_cast<int64_t>((seconds < longest_wait_seconds ? seconds : longest_wait_seconds) *
                              1e9) +
         1;
}

}  // namespace

timespec to_timespec(double seconds) {
  const int64_t total = to_nanoseconds(seconds);
  timespec result{};
  result.tv_sec = static_cast<time_t>(total / nanoseconds_per_second);
  result.tv_nsec = static_cast<long>(total % nanoseconds_per_second);
  return result;
}

int to_milliseconds(double seconds) {
  return seconds < 0 ? -1 : static_cast<int>((to_nanoseconds(seconds) + 999'999) / 1'000'000);
}

void sleep_for(double seconds) {
  if (!(seconds > 0)) return;
  const timespec duration = to_timespec(seconds);
  nanosleep(&duration, nullptr);
}

}  // namespace evloom::sys
