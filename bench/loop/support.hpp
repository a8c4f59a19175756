// What the workloads share, whichever library they run on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "clock.hpp"

namespace bench {

[[noreturn]] void fail(const std::string& reason);
// This machine cannot run the workload.
[[noreturn]] void unavailable(const std::string& reason);

inline void require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]] {
    fail(otherwise);
  }
}

// Returns the result of a system call, unless that failed.
int checked(long result, const char* call);

// A workload's NAME=NUMBER arguments.
class settings {
 public:
  // `defaults` has the same form as the arguments, and names all that are allowed.
  settings(const std::string& defaults, std::span<char*> arguments);

  double operator[](const std::string& name) const { return values_.at(name); }
  // A whole number, at least 1.
  std::size_t count(const std::string& name) const;

 private:
  std::map<std::string, double> values_;
};

class stopwatch {
 public:
  // A marked one brackets what it times with getppid calls, which a system-call trace can find.
  explicit stopwatch(bool marked) : marked_(marked) {}

  void start();
  void stop();
  double seconds() const { return total_; }

 private:
  bool marked_;
  double started_ = 0;
  double total_ = 0;
};

struct outcome {
  double value;
  std::size_t events;
};

// Prints the outcome and ends the process, without the seconds that a tidy teardown can take.
[[noreturn]] void report(outcome result);

// Tells the harness that another contender may run, and waits until it is this one's turn again.
void await_turn();

// Warms up, then gives the mean nanoseconds per event. `batch` returns how many events it handled.
// It is called with the stopwatch running, and may stop it around work that is not the loop's.
template <class Batch>
outcome measure(const settings& given, std::size_t least_warm_up_events, std::size_t least_events,
                Batch batch) {
  const auto repeat = [&](stopwatch& watch, double seconds, std::size_t least) {
    const double end = real_time() + seconds;
    std::size_t events = 0;
    watch.start();
    do events += batch(watch);
    while (events < least || real_time() < end);
    watch.stop();
    return events;
  };
  const double seconds = given["seconds"];
  const std::size_t turns = given.count("turns");
  stopwatch warm_up(false);
  stopwatch timed(true);
  std::size_t events = 0;

  repeat(warm_up, seconds / 8, least_warm_up_events);
  for (std::size_t turn = 0; turn < turns; ++turn) {
    if (turns > 1) {
      await_turn();
      // The others have had the caches.
      repeat(warm_up, 0, 0);
    }
    events += repeat(timed, seconds / static_cast<double>(turns), (least_events - 1) / turns + 1);
  }
  if (turns > 1) await_turn();
  return {timed.seconds() * 1e9 / static_cast<double>(events), events};
}

// Knuth's MMIX generator: at one multiplication, it is cheap enough to use inside the timing.
class random_numbers {
 public:
  using result_type = std::uint32_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return UINT32_MAX; }

  result_type operator()() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<result_type>(state_ >> 32);
  }
  double between(double low, double high) { return low + (high - low) * 0x1p-32 * (*this)(); }

 private:
  std::uint64_t state_ = 1;
};

// The numbers below `count`, in a new random order for each pass.
std::vector<std::uint32_t> shuffled_passes(std::size_t count, std::size_t passes);

// Pins the calling thread to the first or the second of the cores that the process was given.
void pin_to_core(std::size_t index);
void raise_descriptor_limit();
// Anonymous memory that is resident, after the allocator has returned what is free.
double resident_bytes();

struct socket_pair {
  int near;
  int far;
};
socket_pair make_socket_pair();
void send_all(int fd, std::size_t bytes);

// Every stream reads into this and sends from it. The bytes mean nothing.
inline char scratch[256];

}  // namespace bench
