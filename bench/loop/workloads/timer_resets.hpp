// Timers that are pushed back before they fall due, like the idle timeouts of busy connections.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

// Resets every timer once a pass, in a new random order each time. The clock moves with the resets,
// so far that two passes all but use up a timeout. No timer falls due, yet the deadlines that were
// replaced do go by: a library that put off work at the reset has to do it during the run.
class reset_timers {
 public:
  static constexpr double timeout_seconds = 60;
  static constexpr double pass_seconds = 29;

  reset_timers(std::size_t count, bool mixed, std::size_t per_iteration)
      : timers_(count),
        order_(shuffled_passes(count, std::max<std::size_t>(2, least_order / count))),
        per_iteration_(per_iteration),
        // An iteration may straddle two passes, which lengthens the gap between resets.
        step_seconds_(pass_seconds * static_cast<double>(per_iteration) /
                      static_cast<double>(count + per_iteration)) {
    freeze_time();
    random_numbers random;
    for (lib::timeout& timeout : timeouts_) {
      timeout = mixed ? lib::timeout_of(random.between(1, 2) * timeout_seconds)
                      : loop_.shared_timeout(timeout_seconds);
    }
    for (lib::timer& timer : timers_) timer.open<&counter::add>(loop_, &expired_);
  }

  // Starts them in batches while the clock moves, or all at the same moment.
  void start(bool gradually) {
    loop_.update_time();
    for (std::size_t index = 0; index < timers_.size(); ++index) {
      timers_[index].start(loop_, timeouts_[index % timeouts_.size()]);
      if (gradually && (index + 1) % per_iteration_ == 0) finish_iteration();
    }
    loop_.poll();
  }

  template <bool StopFirst>
  std::size_t iterate() {
    std::size_t next = next_;
    for (std::size_t left = per_iteration_; left > 0; --left) {
      lib::timer& timer = timers_[order_[next]];
      const lib::timeout timeout = timeouts_[next % timeouts_.size()];
      if constexpr (StopFirst) {
        timer.stop(loop_);
        timer.start(loop_, timeout);
      } else {
        timer.again(loop_, timeout);
      }
      if (++next == order_.size()) next = 0;
    }
    next_ = next;
    finish_iteration();
    return per_iteration_;
  }

  // The first deadlines have gone by, so a reset that was lost would have shown as an expiry.
  void check() const { require(expired_.calls == 0, "a timer fell due although it was reset"); }

 private:
  // Long enough that the branch predictor cannot learn the order.
  static constexpr std::size_t least_order = 50'000;

  void finish_iteration() {
    skip_time(step_seconds_);
    loop_.poll();
  }

  lib::loop loop_;
  std::vector<lib::timer> timers_;
  std::vector<std::uint32_t> order_;
  std::array<lib::timeout, 1024> timeouts_{};
  counter expired_;
  std::size_t next_ = 0;
  std::size_t per_iteration_;
  double step_seconds_;
};

template <bool StopFirst>
void timer_resets(const settings& given) {
  const std::size_t count = given.count("timers");
  reset_timers timers(count, given["mixed"] != 0, given.count("batch"));
  timers.start(true);
  const outcome result = measure(given, count, 2 * count, [&](stopwatch&) {
    std::size_t resets = 0;
    while (resets < 5000) resets += timers.iterate<StopFirst>();
    return resets;
  });
  timers.check();
  report(result);
}

// The timers start together, so all that a library put off comes due in the same iteration.
// CPU time leaves out the pauses in which another process had the core.
inline void longest_iteration(const settings& given) {
  const std::size_t count = given.count("timers");
  reset_timers timers(count, false, given.count("batch"));
  timers.start(false);
  double longest = 0;
  std::size_t resets = 0;
  while (resets < 3 * count) {
    const double start = cpu_time();
    resets += timers.iterate<false>();
    longest = std::max(longest, cpu_time() - start);
  }
  timers.check();
  report({longest * 1e6, resets});
}

}  // namespace bench
