// Events that wait for their callbacks: a stack for each priority, so the last queued runs first.
//
// One more stack holds events back until after the next poll. Errors go there, so that a callback
// which keeps retrying a failing start starves nothing.
//
// Queueing cannot fail. When a stack cannot grow, the watcher goes to spill_lists.
#pragma once

#include <algorithm>
#include <bit>

#include "core/base/spill_lists.hpp"
#include "core/kernel/errors.hpp"
#include "sys/array.hpp"

namespace evloom::core {

struct pending_event {
  // Null once withdrawn.
  ev_watcher* watcher;
  int events;
  event_note note;
};

class pending_queue {
 public:
  // Merges the bits if the watcher is pending already.
  void push(ev_watcher* watcher, int events, kind type) {
    if (!(watcher->pending | (watcher->priority ^ usual_priority))) [[likely]] {
      constexpr unsigned level = usual_priority - lowest_priority;
      sys::array<pending_event>& stack = stacks_[level];
      if (const uint32_t index = stack.size(); index != stack.capacity()) [[likely]] {
        stack[index] = {watcher, events, {type}};
        stack.set_size(index + 1);
        watcher->pending = token_for(level, index);
        occupied_ |= 1U << level;
        return;
      }
    }
    push_in_general(watcher, events, type);
  }

  // Replaces the watcher's event, if it has one, and keeps its bits.
  [[gnu::noinline]] void requeue(ev_watcher* watcher, int events, event_note note, bool held);
  [[gnu::cold]] void release_held();

  // Takes event after event, clears its watcher's `pending`, and passes it to `invoke`, which may
  // do anything to the queue once it has read the event.
  template <class Invoke>
  void drain(Invoke invoke) {
    while (occupied_) {
      if (occupied_ & spilled_bit) [[unlikely]] {
        pending_event next;
        if (!pop_beside_spills(next)) return;
        invoke(next);
        continue;
      }
      const unsigned level = 31 - __builtin_clz(occupied_);
      sys::array<pending_event>& stack = stacks_[level];
      const unsigned higher = 2U << level;
      while (!stack.empty() && occupied_ < higher) {
        const uint32_t top = stack.size() - 1;
        stack.set_size(top);
        const pending_event& next = stack[top];
        if (next.watcher) [[likely]] {
          next.watcher->pending = 0;
          invoke(next);
        } else {
          --withdrawn_;
        }
      }
      if (stack.empty()) occupied_ &= ~(1U << level);
    }
  }

  // Returns the bits that were pending.
  int withdraw(ev_watcher* watcher) { return watcher->pending ? remove(watcher) : 0; }
  // An error must not reach a watcher that has since been started successfully.
  [[gnu::cold]] void withdraw_failure(ev_watcher* watcher);

  bool may_have_ready() const { return occupied_ != 0; }
  bool has_held() const { return has_held_; }
  bool has_any_at(unsigned level) const {
    return !stacks_[level].empty() || ((occupied_ & spilled_bit) && spills_.count_at(level));
  }
  // Leaves held events out: invoke hooks wait for this to reach 0.
  unsigned count() const;
  // For ev_verify, which checks the spilled ones separately.
  bool holds(const ev_watcher* watcher) const {
    return find(watcher) || (is_spilled(watcher) && !spills_.empty());
  }

  [[gnu::cold]] void shuffle(uint64_t& random_state);
  [[gnu::cold]] void verify() const;

 private:
  static constexpr int usual_priority = std::clamp(0, lowest_priority, EV_MAXPRI);
  static constexpr unsigned spilled_bit = 1U << priority_levels;

  // A queued watcher's `pending` is its index plus 1, and below that its level.
  static constexpr int level_bits = std::bit_width(held_level);
  static int token_for(unsigned level, uint32_t index) {
    return static_cast<int>((index + 1) << level_bits | level);
  }
  static unsigned level_in(int token) { return token & ((1 << level_bits) - 1); }
  static uint32_t index_in(int token) { return static_cast<uint32_t>(token >> level_bits) - 1; }

  void append(unsigned level, ev_watcher* watcher, int events, event_note note);
  [[gnu::noinline]] void push_in_general(ev_watcher* watcher, int events, kind type);
  [[gnu::noinline]] int remove(ev_watcher* watcher);
  pending_event* find(const ev_watcher* watcher) const;

  [[gnu::cold, gnu::noinline]] bool pop_beside_spills(pending_event& next);
  void note_spills();

  // A bit for each stack but the held one that may have entries, and spilled_bit.
  unsigned occupied_ = 0;
  // Entries without a watcher, outside the held stack.
  unsigned withdrawn_ = 0;
  bool has_held_ = false;
  sys::array<pending_event> stacks_[priority_levels + 1];
  spill_lists spills_;
};

}  // namespace evloom::core
