// Deadlines, in a tree of minima with stable slots.
//
// A watcher's `active` names its slot. Level 0 holds each slot's exact deadline. Each entry of
// a higher level is a lower bound of eight entries below it, which fill one cache line. The bounds
// are lazy: stopping or postponing a timer writes its leaf alone, and they are repaired when they
// fall due, before a sleep, and a little at a time in large trees.
//
// In a tree that outgrows the caches, changes go through a short log. Applying many at once lets
// their cache misses overlap.
#pragma once

#include <bit>
#include <utility>

#include "core/base/due_sort.hpp"
#include "core/base/verify.hpp"
#include "core/base/watcher.hpp"
#include "sys/array.hpp"

namespace evloom::core {

// Later deadlines are stored as this.
inline constexpr double never = 1e300;

class timer_tree {
 public:
  [[gnu::cold]] timer_tree();
  timer_tree(const timer_tree&) = delete;
  timer_tree& operator=(const timer_tree&) = delete;
  ~timer_tree();

  uint32_t size() const { return size_; }
  bool has_room() const { return size_ != capacity_; }
  [[nodiscard]] bool reserve_one() { return has_room() || grow(); }

  // ---- Changes. Here `at` is below `never`, and the watcher is not spilled. ----

  // Makes the watcher active. There must be room.
  void insert(ev_watcher_time* watcher, double at) {
    debug_require(has_room(), "a timer is inserted where there is room");
    uint32_t slot = vacated_;
    const bool logs = log_;
    if (slot == no_slot) {
      slot = first_free_;
      if (slot == no_slot) {
        slot = used_++;
      } else {
        if (log_size_) [[unlikely]]
          return insert_in_general(watcher, at);
        first_free_ = next_free(slot);
      }
      occupy(watcher, slot, at);
    } else {
      vacated_ = no_slot;
      occupy(watcher, slot, at);
      if (logs) [[unlikely]]
        return defer(slot, at, watcher);
    }
    owners_[slot].watcher = watcher;
    write_leaf(slot, at);
  }

  void move(ev_watcher_time* watcher, double at) {
    const uint32_t slot = slot_of(watcher);
    const bool logs = log_;
    stamp(watcher, at, ++armings_);
    if (logs) [[unlikely]]
      return defer(slot, at, nullptr);
    write_leaf(slot, at);
  }

  // A start often follows, so the slot is only set aside.
  void remove(ev_watcher_time* watcher) {
    debug_require(slot_of(watcher) < used_, "a timer that is removed has a slot");
    const uint32_t earlier = vacated_;
    vacated_ = slot_of(watcher);
    watcher->active = 0;
    --size_;
    if (earlier != no_slot) [[unlikely]]
      free_slot(earlier);
  }

  // Cheap, and false for a stopped watcher. A large tree mistakes one in 16 of the watchers that
  // are active on other loops for its own, because asking owners_ would be a cache miss.
  bool seems_to_hold(const ev_watcher_time* watcher) const {
    const uint32_t slot = slot_of(watcher);
    if (slot >= used_) [[unlikely]]
      return false;
    if (log_) [[unlikely]]
      return true;
    return owners_[slot].watcher == watcher;
  }

  // ---- Changes for any `at` but NaN, and any watcher ----

  [[gnu::noinline]] void insert_in_general(ev_watcher_time* watcher, double at);
  // `order` comes from take_orders.
  void move_in_general(ev_watcher_time* watcher, double at, uint32_t order) {
    if (is_spilled(base(watcher))) order = order_of(watcher);
    stamp(watcher, at, order);
    if (log_size_) apply_log();
    write_leaf(slot_of(watcher), at < never ? at : never);
  }
  // The first of `count` consecutive places in the arming order.
  uint32_t take_orders(uint32_t count) { return (armings_ += count) - count + 1; }

  // False for an active watcher means that it belongs to another loop, perhaps a destroyed one.
  bool holds(const ev_watcher_time* watcher) {
    if (!watcher->active) return false;
    settle();
    return at_slot(slot_of(watcher)) == watcher;
  }

  // Completes the changes. Everything below needs that done first.
  void settle() {
    if (vacated_ != no_slot) free_slot(std::exchange(vacated_, no_slot));
    if (log_size_) apply_log();
  }

  // No deadline is earlier.
  double bound() const {
    debug_require(log_size_ == 0, "a tree is settled before its bound is read");
    return *root_;
  }

  // `visit` may move or remove the watcher that it is given.
  template <class Visit>
  void for_each(Visit visit) {
    settle();
    for (uint32_t slot = 0; slot < used_; ++slot) {
      if (ev_watcher_time* watcher = at_slot(slot)) visit(watcher);
    }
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
  [[gnu::cold]] void shift(double delta);
  [[gnu::cold]] void verify();

 private:
  static constexpr int max_depth = 9;
  static constexpr uint32_t no_slot = UINT32_MAX;
  static constexpr uint32_t logged_above = 16384;
  static constexpr uint32_t log_capacity = 128;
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

  struct change {
    uint32_t slot;
    double leaf;
    // Null if the slot keeps its owner.
    ev_watcher_time* owner;
  };

  struct gathering;

  uint32_t slot_of(const ev_watcher_time* watcher) const {
    return static_cast<uint32_t>(watcher->active) - first_number_;
  }

  // Null if the slot is free.
  ev_watcher_time* at_slot(uint32_t slot) const {
    return slot < used_ && levels_[0][slot] <= never ? owners_[slot].watcher : nullptr;
  }

  void stamp(ev_watcher_time* watcher, double at, uint32_t order) {
    watcher->at = at;
#if UINTPTR_MAX <= UINT32_MAX
    owners_[slot_of(watcher)].order = order;
#else
    set_spare_word(watcher, order);
#endif
  }

  uint32_t order_of(const ev_watcher_time* watcher) const {
#if UINTPTR_MAX <= UINT32_MAX
    return owners_[slot_of(watcher)].order;
#else
    return spare_word(watcher);
#endif
  }

  void write_leaf(uint32_t slot, double leaf) {
    levels_[0][slot] = leaf;
    if (leaf < levels_[1][slot / 8]) [[unlikely]]
      lower_bounds(slot, leaf);
  }

  void occupy(ev_watcher_time* watcher, uint32_t slot, double at) {
    ++size_;
    watcher->active = static_cast<int>(first_number_ + slot);
    stamp(watcher, at, ++armings_);
  }

  void defer(uint32_t slot, double leaf, ev_watcher_time* new_owner) {
    const uint32_t position = log_size_++;
    log_[position] = {slot, leaf, new_owner};
    if (position == log_capacity - 1) [[unlikely]]
      apply_log();
  }

  void free_slot(uint32_t slot) {
    const double link = std::bit_cast<double>(vacant_bits | std::exchange(first_free_, slot));
    if (log_size_) return defer(slot, link, nullptr);
    levels_[0][slot] = link;
  }

  uint32_t next_free(uint32_t slot) const {
    return static_cast<uint32_t>(std::bit_cast<uint64_t>(levels_[0][slot]));
  }

  [[gnu::noinline]] void apply_log();
  [[gnu::noinline]] void lower_bounds(uint32_t slot, double deadline);
  [[gnu::cold, gnu::noinline]] bool grow();
  [[gnu::cold, gnu::noinline]] void shrink();
  [[gnu::noinline]] void groom_some();
  void recompute_bounds();
  void recompute_above(int level, uint32_t index);
  [[gnu::noinline]] void gather(int level, const uint32_t* indices, uint32_t count, gathering& due);
  void gather_leaves(const uint32_t* indices, uint32_t count, gathering& due);
  [[gnu::cold]] uint32_t gather_earliest(double limit, due_timer* due);
  [[gnu::noinline]] void order_ties(due_batch batch, uint64_t salt);
  [[gnu::cold]] int count_between(int level, uint32_t index, double limit, int& lines_left) const;

  const double* root_ = &never;
  owner* owners_ = nullptr;
  change* log_ = nullptr;
  uint32_t log_size_ = 0;
  // `active` for slot 0. Its top bits vary between trees.
  uint32_t first_number_;
  // The slot of the watcher that was removed last, until it is reused or joins the free list.
  uint32_t vacated_ = no_slot;
  uint32_t first_free_ = no_slot;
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
  // Expiries in a row that searched a nearly empty tree.
  uint32_t sparse_expiries_ = 0;
  void* owner_block_ = nullptr;
  void* leaf_block_ = nullptr;
  void* bound_block_ = nullptr;
  sys::array<due_timer> scratch_;
};

}  // namespace evloom::core
