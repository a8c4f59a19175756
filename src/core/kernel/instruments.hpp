// What a program attaches to a loop in order to study it: an observer, shuffling and counters.
#pragma once

#include "core/base/timer_tree.hpp"
#include "core/kernel/pending_queue.hpp"
#include "core/kernel/sized_table.hpp"

namespace evloom::core {

class instruments {
 public:
  // ---- The observer ----

  struct observer_binding {
    const evx_observer* table = nullptr;
    void* context = nullptr;

    template <class Function, class... Args>
    void tell(Function evx_observer::*member, Args... args) const {
      if (const Function function = function_in(table, member)) function(context, args...);
    }
  };

  bool is_observed() const { return observer_.table != nullptr; }
  const observer_binding& observer() const { return observer_; }
  // Call derive_paths afterwards. Returns the earlier one.
  observer_binding replace_observer(observer_binding next) {
    return std::exchange(observer_, next);
  }

  // ---- Shuffling ----

  void start_shuffling(uint64_t seed);
  // For breaking ties by chance. 0 unless shuffling.
  uint64_t salt() const { return random_state_; }
  // Call it after queueing a batch whose order libev's manual leaves open.
  void vary_order(pending_queue& pending) {
    if (random_state_) [[unlikely]]
      pending.shuffle(random_state_);
  }

  // ---- Counters ----

  uint64_t iterations() const { return iterations_; }
  void count_iteration() { ++iterations_; }
  void count_callback() { ++callbacks_; }
  void discount_hidden_callback() { --callbacks_; }

  void note_lag(double seconds) {
    lag_seconds_ = seconds < never ? seconds : 0;
    if (lag_seconds_ > worst_lag_seconds_) worst_lag_seconds_ = lag_seconds_;
  }

  // A wait is timed if the clock was read before it.
  void begin_timed_wait(double now) { wait_began_ = now; }
  void end_wait(double now) {
    if (wait_began_ < never) waited_seconds_ += now - std::exchange(wait_began_, never);
  }

  // Fills as much as `counters.size` has room for. Call derive_paths afterwards.
  void read_counters(evx_counters& counters, int references, uint64_t errors);

  // True while somebody wants the waits timed.
  bool time_every_wait() const { return counters_have_a_reader_ || is_observed(); }

 private:
  uint64_t iterations_ = 0;
  uint64_t callbacks_ = 0;
  uint64_t random_state_ = 0;
  double wait_began_ = never;
  observer_binding observer_;
  double waited_seconds_ = 0;
  double lag_seconds_ = 0;
  double worst_lag_seconds_ = 0;
  bool counters_have_a_reader_ = false;
};

}  // namespace evloom::core
