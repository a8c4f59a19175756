#include "cli/activity.hpp"

#include <cmath>
#include <numeric>

namespace evloom::cli {
namespace {

// A callback that is still running counts as lag from this length on.
constexpr std::uint64_t noticeable_ns = 10 * inspect::millisecond_ns;

// Figures are read while they change, so a total can appear to dip.
void subtract(std::uint64_t& total, std::uint64_t earlier) { total -= std::min(total, earlier); }

}  // namespace

activity activity_since(const program_view& before, const loop_view& now) {
  activity result{now, static_cast<double>(now.read_ns - now.created_ns) * 1e-9};
  for (const loop_view& earlier : before.loops) {
    if (earlier.id != now.id) continue;
    result.seconds = static_cast<double>(now.read_ns - earlier.read_ns) * 1e-9;
    loop_view& loop = result.loop;
    subtract(loop.iterations, earlier.iterations);
    subtract(loop.callbacks, earlier.callbacks);
    subtract(loop.stalls, earlier.stalls);
    subtract(loop.busy_ns, earlier.busy_ns);
    for (std::size_t i = 0; i < loop.lag.size(); ++i) subtract(loop.lag[i], earlier.lag[i]);
    for (auto& [index, callback] : loop.functions) {
      const auto found = earlier.functions.find(index);
      if (found == earlier.functions.end()) continue;
      subtract(callback.calls, found->second.calls);
      subtract(callback.total_ns, found->second.total_ns);
    }
  }
  if (now.running_ns >= noticeable_ns) ++result.loop.lag[inspect::lag_bucket(now.running_ns)];
  return result;
}

std::optional<std::uint64_t> activity::lag_ns(double fraction) const {
  const std::uint64_t total = std::accumulate(loop.lag.begin(), loop.lag.end(), std::uint64_t{0});
  const double rank = std::ceil(static_cast<double>(total) * fraction);
  std::uint64_t below = 0;
  for (std::uint32_t bucket = 0; total > 0 && bucket < inspect::lag_buckets; ++bucket) {
    below += loop.lag[bucket];
    if (static_cast<double>(below) >= rank) return inspect::lag_bucket_middle_ns(bucket);
  }
  return std::nullopt;
}

}  // namespace evloom::cli
