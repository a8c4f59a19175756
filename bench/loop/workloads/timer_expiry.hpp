// Timers that fall due.
#pragma once

#include <algorithm>
#include <vector>

#include BENCH_LIBRARY
#include "workloads/counter.hpp"

namespace bench {

// Each timer starts itself again when it fires, and the clock moves so that `batch` fall due in an
// iteration: on average, at random; or exactly, in turn, if the batch is 1.
class expiring_timers {
 public:
  // `crowd` other timers are started among them, and stopped again.
  expiring_timers(std::size_t count, std::size_t batch, std::size_t crowd)
      : members_(count),
        crowd_(crowd),
        period_(step * static_cast<double>(count) / static_cast<double>(batch)),
        in_turn_(batch == 1) {
    freeze_time();
    loop_.update_time();
    const std::vector<std::uint32_t> turns = shuffled_passes(count, 1);
    std::size_t next_other = 0;
    for (std::size_t index = 0; index < count; ++index) {
      member& each = members_[index];
      each.all = this;
      each.timer.open<&member::fire>(loop_, &each);
      each.start(in_turn_ ? (turns[index] + 0.5) * step : random_.between(0, period_));
      for (; next_other < crowd * (index + 1) / count; ++next_other) {
        crowd_[next_other].open<&counter::add>(loop_, &crowd_expired_);
        crowd_[next_other].start(loop_, lib::timeout_of(random_.between(step, period_)));
      }
    }
    loop_.poll();
    for (lib::timer& other : crowd_) other.stop(loop_);
  }

  std::size_t expire(std::size_t least) {
    for (fired_ = 0; fired_ < least;) {
      now_ += step;
      skip_time(step);
      loop_.poll();
    }
    return fired_;
  }

  void check() {
    // Asio sees due timers only once a kernel timer has fired, which can take a few iterations.
    for (int extra = 0; extra < 100; ++extra) loop_.poll();
    for (const member& each : members_) require(each.due > now_ - rounding, "a timer was missed");
    require(crowd_expired_.calls == 0, "a stopped timer fired");
  }

 private:
  static constexpr double step = 0.01;
  // libuv's clock and timeouts are whole milliseconds.
  static constexpr double rounding = 0.002;

  struct member {
    void start(double delay) {
      due = all->now_ + delay;
      timer.start(all->loop_, lib::timeout_of(delay));
    }
    void fire() {
      require(due < all->now_ + rounding, "a timer fired early");
      ++all->fired_;
      start(all->in_turn_ ? all->period_ - step / 2 : all->period_ * all->random_.between(.5, 1.5));
    }

    lib::timer timer;
    expiring_timers* all = nullptr;
    double due = 0;
  };

  lib::loop loop_{{.expiry_in_frozen_time = true}};
  std::vector<member> members_;
  std::vector<lib::timer> crowd_;
  counter crowd_expired_;
  random_numbers random_;
  double period_;
  bool in_turn_;
  double now_ = 0;
  std::size_t fired_ = 0;
};

inline void timer_expiry(const settings& given) {
  const std::size_t count = given.count("timers");
  expiring_timers timers(count, given.count("batch"), static_cast<std::size_t>(given["crowd"]));
  const outcome result =
      measure(given, count / 10, count, [&](stopwatch&) { return timers.expire(1000); });
  timers.check();
  report(result);
}

// All are started with one timeout in one iteration, in an order that changes, and all fire.
inline void shared_deadline(const settings& given) {
  const std::size_t count = given.count("timers");
  freeze_time();
  lib::loop loop({.expiry_in_frozen_time = true});
  counter fired;
  std::vector<lib::timer> timers(count);
  for (lib::timer& timer : timers) timer.open<&counter::add>(loop, &fired);
  const lib::timeout timeout = loop.shared_timeout(0.1);
  constexpr std::size_t passes = 4;
  const std::vector<std::uint32_t> order = shuffled_passes(count, passes);
  std::size_t pass = 0;

  report(measure(given, count, count, [&](stopwatch&) {
    for (const std::uint32_t index : std::span(order).subspan(pass++ % passes * count, count)) {
      timers[index].start(loop, timeout);
    }
    skip_time(0.2);
    for (fired.calls = 0; fired.calls < count;) loop.poll();
    require(fired.calls == count, "a timer fired twice");
    return count;
  }));
}

// Stops the loop after a number of callbacks.
struct countdown {
  void fire() {
    if (--left > 0) return;
    ended = real_time();
    loop.stop();
  }
  lib::loop& loop;
  std::size_t left = 0;
  double ended = 0;
};

// In real time: the median microseconds from a deadline to its callback.
inline void timer_lateness(const settings& given) {
  lib::loop loop({.precise_timers = true, .spin_seconds = given["spin_us"] * 1e-6});
  countdown once{loop};
  lib::timer timer;
  timer.open<&countdown::fire>(loop, &once);
  const double delay = given["delay_us"] * 1e-6;
  std::vector<double> lateness;
  const double end = real_time() + given["seconds"];
  while (lateness.size() < 15 || real_time() < end) {
    once.left = 1;
    const double due = real_time() + delay;
    loop.update_time();
    timer.start(loop, lib::timeout_of(delay));
    loop.run();
    require(once.left == 0, "the timer did not fire");
    lateness.push_back(once.ended - due);
  }
  std::sort(lateness.begin(), lateness.end());
  const double median = lateness[lateness.size() / 2];
  require(median > 0, "the timer fires early");
  report({median * 1e6, lateness.size()});
}

// In real time: CPU nanoseconds for each timer, from its start to its callback.
inline void timer_spread(const settings& given) {
  const std::size_t count = given.count("timers");
  const double span = given["span_ms"] * 1e-3;
  // The first deadline leaves time to start them all.
  constexpr double lead = 0.005;
  lib::loop loop;
  countdown all{loop, count};
  std::vector<lib::timer> timers(count);
  for (lib::timer& timer : timers) timer.open<&countdown::fire>(loop, &all);

  const double began = real_time();
  const double cpu_before = cpu_time();
  loop.update_time();
  for (std::size_t index = 0; index < count; ++index) {
    const double share = static_cast<double>(index + 1) / static_cast<double>(count);
    timers[index].start(loop, lib::timeout_of(lead + span * share));
  }
  loop.run();
  const double cpu = cpu_time() - cpu_before;
  require(all.left == 0 && all.ended - began > 0.95 * span, "the timers did not fire on time");
  report({cpu * 1e9 / static_cast<double>(count), count});
}

}  // namespace bench
