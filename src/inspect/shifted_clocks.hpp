// What the observer shares with libevloom-clocks.so, which is loaded only for --all-clocks.
#pragma once

#include <atomic>
#include <ctime>

namespace evloom::inspect {

// Weak, so that they are null in the observer without that library.
extern "C" {

// How many seconds the program's clocks are ahead of the kernel's. It only grows.
[[gnu::weak, gnu::visibility("default")]] extern std::atomic<double> evloom_clock_shift;

// clock_gettime as it was.
[[gnu::weak, gnu::visibility("default")]] int evloom_read_real_clock(clockid_t clock,
                                                                     timespec* now) noexcept;
}

}  // namespace evloom::inspect
