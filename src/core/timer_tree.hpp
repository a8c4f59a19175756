// Deadlines, in a tree of minima with stable slots.
//
// A watcher's `active` is its slot plus 1. Level 0 holds each slot's exact deadline. Each entry of
// a higher level is a lower bound of eight entries below it, which fill one cache line. The bounds
// are lazy: stopping or postponing a timer writes its leaf alone, and they are repaired when they
// fall due, before a sleep, and a little at a time in large trees.
#pragma once

#include <bit>

#include "core/due_sort.hpp"
#include "core/pending_queue.hpp"

namespace evloom::core {

// Later deadlines are stored as this.
inline constexpr double never = 1e300;

class timer_tree {
 public:
  timer_tree() = default;
  timer_tree(const timer_tree&) = delete;
  timer_tree& operator=(const timer_tree&) = delete;
  ~timer_tree();

  uint32_t size() const { return size_; }
  // No deadline is earlier.
  double bound() const { return *root_; }

  bool has_room() const { return size_ != capacity_; }
  [[nodiscard]] bool reserve_one() { return has_room() || grow(); }

  // Makes the watcher active, in a slot that must be given a deadline next. There must be room.
  void add(ev_watcher_time* watcher) {
    uint32_t number = first_free_;
    if (number) {
      first_free_ = static_cast<uint32_t>(std::bit_cast<uint64_t>(levels_[0][number - 1]));
    } else {
      number = ++used_;
    }
    owners_[number - 1].watcher = watcher;
    watcher->active = static_cast<int>(number);
    ++size_;
  }

  // `deadline` is at most `never`, and the watcher is not spilled.
  void arm(ev_watcher_time* watcher, double deadline) {
    set_order(watcher, ++armings_);
    set_deadline(watcher, deadline);
  }

  // For any `at` but NaN, and any watcher. `order` comes from take_orders.
  void arm_at(ev_watcher_time* watcher, double at, uint32_t order) {
    watcher->at = at;
    if (!pending_queue::is_spilled(base(watcher))) set_order(watcher, order);
    set_deadline(watcher, at < never ? at : never);
  }
  void arm_at(ev_watcher_time* watcher, double at) { arm_at(watcher, at, take_orders(1)); }
  // The first of `count` consecutive places in the arming order.
  uint32_t take_orders(uint32_t count) { return (armings_ += count) - count + 1; }

  void remove(ev_watcher_time* watcher) {
    const auto number = static_cast<uint32_t>(watcher->active);
    levels_[0][number - 1] = std::bit_cast<double>(vacant_bits | first_free_);
    first_free_ = number;
    watcher->active = 0;
    --size_;
  }

  // True proves that the watcher is in this tree, without touching owners_. False proves nothing.
  bool surely_holds(const ev_watcher_time* watcher) const {
    const uint32_t slot = static_cast<uint32_t>(watcher->active) - 1;
    return slot < used_ &&
           std::bit_cast<uint64_t>(levels_[0][slot]) == std::bit_cast<uint64_t>(watcher->at);
  }
  // False for an active watcher means that it belongs to another loop, perhaps a destroyed one.
  bool holds(const ev_watcher_time* watcher) const {
    return at_slot(static_cast<uint32_t>(watcher->active) - 1) == watcher;
  }

  // For visiting all: null if the slot is free.
  uint32_t slots() const { return used_; }
  ev_watcher_time* at_slot(uint32_t slot) const {
    return slot < used_ && levels_[0][slot] <= never ? owners_[slot].watcher : nullptr;
  }

  // Repairs up to `steps` paths. True if bound() is now the earliest deadline itself.
  bool tighten(int steps);

  // Repairs bounds in step with the armings, so that a million do not fall due in one iteration.
  void groom() {
    if (used_ > groomed_above && armings_ - groomed_at_ >= armings_per_step) [[unlikely]]
      groom_some();
  }

  // Whether at least `count` deadlines lie after bound() and before `limit`. It looks only briefly.
  bool is_crowded(double limit, int count) const;

  // The watchers with a deadline before `now`, by deadline and then arming order, or by chance if
  // `salt` is not 0. Each must be armed again or removed. Without memory, only the earliest few.
  due_batch take_due(double now, uint64_t salt, due_timer (&small_batch)[small_batch_size]);

  // Adds `delta` to every deadline.
  void shift(double delta);
  void verify() const;

 private:
  static constexpr int max_depth = 10;
  static constexpr uint32_t groomed_above = 4096;
  static constexpr uint32_t armings_per_step = 128;
  // A free slot's leaf is a number above `never` that carries the next free slot.
  static constexpr uint64_t vacant_bits = 0x7fe0'0000'0000'0000;

  struct owner {
    ev_watcher_time* watcher;
#if UINTPTR_MAX <= UINT32_MAX
    uint32_t order;
#endif
  };
  static_assert(has_spare_word == (sizeof(owner) == sizeof(void*)));

  struct gathering;

  void set_order(ev_watcher_time* watcher, uint32_t order) {
#if UINTPTR_MAX <= UINT32_MAX
    owners_[watcher->active - 1].order = order;
#else
    set_spare_word(watcher, order);
#endif
  }
  uint32_t order_of(const ev_watcher_time* watcher) const;

  void set_deadline(const ev_watcher_time* watcher, double deadline) {
    const uint32_t slot = static_cast<uint32_t>(watcher->active) - 1;
    levels_[0][slot] = deadline;
    if (deadline < levels_[1][slot / 8]) [[unlikely]]
      lower_bounds(slot, deadline);
  }

  [[gnu::noinline]] void lower_bounds(uint32_t slot, double deadline);
  [[gnu::noinline]] bool grow();
  [[gnu::noinline]] void groom_some();
  void recompute_bounds();
  void recompute_above(int level, uint32_t index);
  double gather(int level, uint32_t index, gathering& due);
  uint32_t gather_earliest(double limit, due_timer* due);
  void order_ties(due_batch batch, uint64_t salt);
  int count_between(int level, uint32_t index, double limit, int& lines_left) const;

  const double* root_ = &never;
  owner* owners_ = nullptr;
  uint32_t first_free_ = 0;
  // Slots from here on are free, and not in the free list.
  uint32_t used_ = 0;
  uint32_t size_ = 0;
  uint32_t capacity_ = 0;
  // It may wrap: only timers that were armed 2^32 armings apart are compared wrongly.
  uint32_t armings_ = 0;
  uint32_t groomed_at_ = 0;
  // Level depth_ is the root alone. The others are padded to whole lines with infinity.
  double* levels_[max_depth + 1] = {};
  int depth_ = 0;
  // The slot that was last found to be the earliest.
  uint32_t witness_ = 0;
  uint32_t groom_cursor_ = 0;
  void* leaf_block_ = nullptr;
  void* bound_block_ = nullptr;
  sys::array<due_timer> scratch_;
};

}  // namespace evloom::core
