// What a loop did between two views.
#pragma once

#include "cli/viewer.hpp"

namespace evloom::cli {

// One loop's totals, less those of the earlier view.
struct activity {
  loop_view loop;
  double seconds;

  double share(std::uint64_t duration_ns) const {
    return std::min(1.0, static_cast<double>(duration_ns) * 1e-9 / seconds);
  }
  // The lag that this fraction of the iterations stayed within, if any ran a callback.
  std::optional<std::uint64_t> lag_ns(double fraction) const;
};

// Since the loop began, if `before` does not have it.
activity activity_since(const program_view& before, const loop_view& now);

}  // namespace evloom::cli
