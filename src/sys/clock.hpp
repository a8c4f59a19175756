// The system's clocks, in seconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace evloom::sys {

// As a timeout: no limit.
inline constexpr double forever = -1;

inline double read_clock(clockid_t id) {
  timespec now{};
  clock_gettime(id, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

// A monotonic clock that runs on while the machine is suspended, as CLOCK_MONOTONIC does on macOS.
#ifdef CLOCK_BOOTTIME
inline constexpr clockid_t clock_with_suspend = CLOCK_BOOTTIME;
#else
inline constexpr clockid_t clock_with_suspend = CLOCK_MONOTONIC;
#endif

inline double monotonic_time() { return read_clock(CLOCK_MONOTONIC); }
inline double wall_time() { return read_clock(CLOCK_REALTIME); }

// These round up, so that a wait never ends before its deadline, and cut a wait to 23 days, which
// every kernel interface accepts.
timespec to_timespec(double seconds);
// -1 for `forever`.
int to_milliseconds(double seconds);

// Ends early if a signal arrives.
void sleep_for(double seconds);

}  // namespace evloom::sys
