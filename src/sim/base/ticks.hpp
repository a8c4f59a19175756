// Virtual time is whole nanoseconds, so that no compiler or processor rounds it differently.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "evloom/time.hpp"

namespace evloom::detail::simulated {

using ticks = std::int64_t;

inline constexpr ticks microsecond = 1000;
inline constexpr ticks millisecond = 1000 * microsecond;
inline constexpr ticks second = 1000 * millisecond;
// 63 years. A sum of four such times still fits.
inline constexpr ticks never = 2'000'000'000 * second;

// NaN becomes 0.
inline ticks to_ticks(duration time) noexcept {
  constexpr auto longest = static_cast<double>(never);
  if (std::isnan(time.count())) return 0;
  return std::llround(std::clamp(time.count() * 1e9, -longest, longest));
}

inline double to_seconds(ticks time) noexcept { return static_cast<double>(time) / 1e9; }

// Seconds, with six decimals.
inline std::string describe_time(ticks time) {
  const ticks size = std::abs(time) / microsecond;
  std::string text(time < 0 ? "-" : "");
  text.append(std::to_string(size / 1'000'000)).push_back('.');
  return text.append(std::to_string(1'000'000 + size % 1'000'000), 1);
}

}  // namespace evloom::detail::simulated
