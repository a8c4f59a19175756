// Events that wait for their callbacks: a stack for each priority, so the last queued runs first.
//
// A sixth stack holds events back until after the next poll. Errors go there, so that a callback
// which keeps retrying a failing start starves nothing.
//
// Queueing cannot fail. When a stack cannot grow, the watcher is spilled: linked into a list
// through its own `pending` field and spare word.
#pragma once

#include "core/errors.hpp"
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
    if (watcher->pending) [[unlikely]]
      return merge(watcher, events, type);
    append(level_of(watcher), {watcher, events, {type}});
  }

  // Replaces the watcher's event, if it has one, and keeps its bits.
  void requeue(ev_watcher* watcher, int events, event_note note, bool held);
  void release_held();

  // Takes event after event, clears its watcher's `pending`, and passes it to `invoke`, which may
  // do anything to the queue.
  template <class Invoke>
  void drain(Invoke invoke) {
    while (occupied_) {
      pending_event spilled;
      if (occupied_ & spilled_bit) [[unlikely]] {
        if (pop_spilled(spilled)) {
          invoke(spilled.watcher, spilled.events, spilled.note);
          continue;
        }
        if (occupied_ == spilled_bit) return;
      }
      const unsigned level = 31 - __builtin_clz(occupied_ & ~spilled_bit);
      sys::array<pending_event>& stack = stacks_[level];
      do {
        const pending_event next = stack.pop();
        if (stack.empty()) occupied_ &= ~(1U << level);
        if (next.watcher) [[likely]] {
          next.watcher->pending = 0;
          invoke(next.watcher, next.events, next.note);
        } else {
          --withdrawn_;
        }
      } while (occupied_ >> level == 1);
    }
  }

  // Returns the bits that were pending.
  int withdraw(ev_watcher* watcher) { return watcher->pending ? remove(watcher) : 0; }
  // An error must not reach a watcher that has since been started successfully.
  void withdraw_failure(ev_watcher* watcher);

  static bool is_spilled(const ev_watcher* watcher) { return watcher->pending < 0; }
  bool may_have_ready() const { return occupied_ != 0; }
  bool has_held() const { return has_held_; }
  bool has_any_at(unsigned level) const;
  // Leaves held events out: invoke hooks wait for this to reach 0.
  unsigned count() const;
  // For ev_verify, which checks the spilled ones separately.
  bool holds(const ev_watcher* watcher) const {
    return find(watcher) || (is_spilled(watcher) && spill_count_);
  }

  void shuffle(uint64_t& random_state);
  void verify() const;

 private:
  static constexpr unsigned held_level = priority_levels;
  static constexpr unsigned spilled_bit = 1U << 7;
  static constexpr unsigned spill_capacity = 16;

  struct spill_list {
    ev_watcher* head;
    int events;
    unsigned level;
  };

  static int token_for(unsigned level, uint32_t index) {
    return static_cast<int>((index + 1) << 3 | level);
  }

  void append(unsigned level, const pending_event& event) {
    sys::array<pending_event>& stack = stacks_[level];
    if (stack.full()) [[unlikely]]
      return append_slowly(level, event.watcher, event.events, event.note);
    const uint32_t index = stack.size();
    if (index == 0) occupied_ |= 1U << level;
    stack[index] = event;
    stack.set_size(index + 1);
    event.watcher->pending = token_for(level, index);
  }

  [[gnu::noinline]] void append_slowly(unsigned level, ev_watcher* watcher, int events,
                                       event_note note);
  [[gnu::noinline]] void merge(ev_watcher* watcher, int events, kind type);
  [[gnu::noinline]] int remove(ev_watcher* watcher);
  pending_event* find(const ev_watcher* watcher) const;

  void spill(unsigned level, ev_watcher* watcher, int events);
  [[gnu::noinline]] bool pop_spilled(pending_event& next);
  spill_list* find_spilled(const ev_watcher* watcher, ev_watcher*& previous);
  void unspill(spill_list& list, ev_watcher* previous, ev_watcher* watcher);

  // A bit for each non-empty stack but the held one, and spilled_bit.
  unsigned occupied_ = 0;
  // Entries without a watcher, outside the held stack.
  unsigned withdrawn_ = 0;
  bool has_held_ = false;
  uint8_t spill_count_ = 0;
  sys::array<pending_event> stacks_[priority_levels + 1];
  // Oldest first; none is empty.
  spill_list spills_[spill_capacity];
};

}  // namespace evloom::core
