#include "core/kernel/pending_queue.hpp"

#include "core/base/random.hpp"
#include "core/base/verify.hpp"

namespace evloom::core {

// The token may be stale: the watcher can have been left pending on a loop that is gone.
pending_event* pending_queue::find(const ev_watcher* watcher) const {
  const unsigned level = level_in(watcher->pending);
  const uint32_t index = index_in(watcher->pending);
  if (level > held_level || index >= stacks_[level].size()) return nullptr;
  pending_event& event = stacks_[level][index];
  return event.watcher == watcher ? &event : nullptr;
}

void pending_queue::append(unsigned level, ev_watcher* watcher, int events, event_note note) {
  sys::array<pending_event>& stack = stacks_[level];
  if (!stack.reserve_more()) [[unlikely]] {
    spills_.add(watcher, events, level);
    return note_spills();
  }
  watcher->pending = token_for(level, stack.size());
  stack.push_reserved({watcher, events, note});
  if (level != held_level) occupied_ |= 1U << level;
}

void pending_queue::push_in_general(ev_watcher* watcher, int events, kind type) {
  if (!watcher->pending) return append(level_of(watcher), watcher, events, {type});
  if (pending_event* event = find(watcher)) {
    event->events |= events;
    if (type != kind::unknown) event->note.type = type;
  } else {
    requeue(watcher, events, {type}, false);
  }
}

void pending_queue::requeue(ev_watcher* watcher, int events, event_note note, bool held) {
  events |= withdraw(watcher);
  has_held_ |= held;
  append(held ? held_level : level_of(watcher), watcher, events, note);
}

int pending_queue::remove(ev_watcher* watcher) {
  int events = 0;
  if (pending_event* event = find(watcher)) {
    events = event->events;
    const unsigned level = level_in(watcher->pending);
    sys::array<pending_event>& stack = stacks_[level];
    if (event == &stack.back()) {
      stack.pop();
    } else {
      event->watcher = nullptr;
      withdrawn_ += level != held_level;
    }
  } else if (spills_.remove(watcher, events)) {
    note_spills();
  }
  if (stacks_[held_level].empty() && spills_.empty()) has_held_ = false;
  watcher->pending = 0;
  return events;
}

void pending_queue::withdraw_failure(ev_watcher* watcher) {
  const pending_event* event = find(watcher);
  int events = 0;
  const bool is_real = event ? event->note.failure == cause::none
                             : spills_.find(watcher, events) && !(events & EV_ERROR);
  if (!is_real) remove(watcher);
}

void pending_queue::release_held() {
  has_held_ = false;
  // Newest first, so that the oldest runs first.
  for (sys::array<pending_event>& held = stacks_[held_level]; !held.empty();) {
    const pending_event event = held.pop();
    if (event.watcher) append(level_of(event.watcher), event.watcher, event.events, event.note);
  }
  spills_.release_held();
}

void pending_queue::note_spills() {
  occupied_ = spills_.empty() ? occupied_ & ~spilled_bit : occupied_ | spilled_bit;
}

// Spilled events were queued after those in the stack of their level, so they run before them.
bool pending_queue::pop_beside_spills(pending_event& next) {
  for (unsigned level = priority_levels; level-- > 0;) {
    next = {};
    next.watcher = spills_.pop(level, next.events);
    note_spills();
    while (!next.watcher && !stacks_[level].empty()) {
      next = stacks_[level].pop();
      withdrawn_ -= !next.watcher;
    }
    if (!next.watcher) continue;
    next.watcher->pending = 0;
    return true;
  }
  return false;
}

unsigned pending_queue::count() const {
  unsigned total = 0;
  for (unsigned level = 0; level < held_level; ++level)
    total += stacks_[level].size() + spills_.count_at(level);
  return total - withdrawn_;
}

void pending_queue::shuffle(uint64_t& random_state) {
  sys::array<pending_event> original;
  for (unsigned level = 0; level < held_level; ++level) {
    sys::array<pending_event>& stack = stacks_[level];
    const uint32_t size = stack.size();
    if (size < 2 || !original.reserve(size)) continue;
    memcpy(original.begin(), stack.begin(), size * sizeof(pending_event));
    // Check watchers trade places only with each other. They are queued in one run.
    for (uint32_t index = 1, run_start = 0; index < size; ++index) {
      if ((stack[index].note.type == kind::check) != (stack[run_start].note.type == kind::check))
        run_start = index;
      const uint32_t other = run_start + next_random(random_state) % (index - run_start + 1);
      const pending_event moved = stack[index];
      stack[index] = stack[other];
      stack[other] = moved;
    }
    // Timers keep their order among themselves, and so do periodics.
    uint32_t next_original[2] = {};
    for (uint32_t index = 0; index < size; ++index) {
      pending_event& event = stack[index];
      if (const kind type = event.note.type; type == kind::timer || type == kind::periodic) {
        uint32_t& from = next_original[type == kind::timer];
        while (original[from].note.type != type) ++from;
        event = original[from++];
      }
      if (event.watcher) event.watcher->pending = token_for(level, index);
    }
  }
}

void pending_queue::verify() const {
  unsigned withdrawn = 0;
  unsigned occupied = spills_.empty() ? 0 : spilled_bit;
  for (unsigned level = 0; level <= held_level; ++level) {
    for (uint32_t index = 0; index < stacks_[level].size(); ++index) {
      const ev_watcher* watcher = stacks_[level][index].watcher;
      withdrawn += !watcher && level != held_level;
      require(!watcher || watcher->pending == token_for(level, index),
              "a queued watcher is pending");
      if (level != held_level) occupied |= 1U << level;
    }
  }
  spills_.verify();
  require(withdrawn == withdrawn_ && !(occupied & ~occupied_) &&
              (has_held_ || stacks_[held_level].empty()),
          "the queue's summaries match its contents");
}

}  // namespace evloom::core
