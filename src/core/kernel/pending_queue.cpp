#include "core/kernel/pending_queue.hpp"

#include <climits>

#include "core/base/random.hpp"

namespace evloom::core {
namespace {

// A watcher's address is a multiple of 4, which makes room for the sign bit that marks it spilled.
void set_spill_link(ev_watcher* watcher, const ev_watcher* next) {
  const uint64_t address = reinterpret_cast<uintptr_t>(next);
  watcher->pending = INT_MIN | static_cast<int>(static_cast<uint32_t>(address) >> 2);
  set_spare_word(watcher, static_cast<uint32_t>(address >> 32));
}

ev_watcher* spill_link(const ev_watcher* watcher) {
  const uint64_t address =
      uint64_t{spare_word(watcher)} << 32 | static_cast<uint32_t>(watcher->pending) << 2;
  return reinterpret_cast<ev_watcher*>(static_cast<uintptr_t>(address));
}

}  // namespace

// The token may be stale: the watcher can have been left pending on a loop that is gone.
pending_event* pending_queue::find(const ev_watcher* watcher) const {
  const unsigned level = watcher->pending & 7;
  const auto index = static_cast<uint32_t>(watcher->pending >> 3) - 1;
  if (level > held_level || index >= stacks_[level].size()) return nullptr;
  pending_event& event = stacks_[level][index];
  return event.watcher == watcher ? &event : nullptr;
}

void pending_queue::append(unsigned level, ev_watcher* watcher, int events, event_note note) {
  sys::array<pending_event>& stack = stacks_[level];
  if (!stack.reserve_more()) return spill(level, watcher, events);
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
  ev_watcher* previous = nullptr;
  if (pending_event* event = find(watcher)) {
    events = event->events;
    const unsigned level = watcher->pending & 7;
    sys::array<pending_event>& stack = stacks_[level];
    if (event == &stack.back()) {
      stack.pop();
    } else {
      event->watcher = nullptr;
      withdrawn_ += level != held_level;
    }
  } else if (spill_list* list = find_spilled(watcher, previous)) {
    events = list->events;
    unspill(*list, previous, watcher);
  }
  if (stacks_[held_level].empty() && !spill_count_) has_held_ = false;
  watcher->pending = 0;
  return events;
}

void pending_queue::withdraw_failure(ev_watcher* watcher) {
  ev_watcher* previous = nullptr;
  const pending_event* event = find(watcher);
  const spill_list* list = event ? nullptr : find_spilled(watcher, previous);
  const bool is_real =
      event ? event->note.failure == cause::none : list && !(list->events & EV_ERROR);
  if (!is_real) remove(watcher);
}

void pending_queue::release_held() {
  has_held_ = false;
  // Newest first, so that the oldest runs first.
  for (sys::array<pending_event>& held = stacks_[held_level]; !held.empty();) {
    const pending_event event = held.pop();
    if (event.watcher) append(level_of(event.watcher), event.watcher, event.events, event.note);
  }
  for (unsigned index = 0; index < spill_count_; ++index) {
    spill_list& list = spills_[index];
    if (list.level == held_level) list.level = level_of(list.head);
  }
}

// A list shares its events and level. When the lists run out, the level gives way, then the bits.
void pending_queue::spill(unsigned level, ev_watcher* watcher, int events) {
  spill_list* best = nullptr;
  int best_fit = spill_count_ < spill_capacity ? 14 : -1;
  for (unsigned index = 0; index < spill_count_; ++index) {
    spill_list& list = spills_[index];
    const int fit =
        8 * ((list.events & EV_ERROR) == (events & EV_ERROR)) + 4 * (list.events == events) +
        2 * ((list.level == held_level) == (level == held_level)) + (list.level == level);
    if (fit <= best_fit) continue;
    best = &list;
    best_fit = fit;
  }
  if (!best) *(best = &spills_[spill_count_++]) = {nullptr, events, level};
  best->events |= events;
  set_spill_link(watcher, best->head);
  best->head = watcher;
  occupied_ |= spilled_bit;
}

// Spilled events were queued after those in the stack of their level, so they run before them.
bool pending_queue::pop_beside_spills(pending_event& next) {
  for (unsigned level = priority_levels; level-- > 0;) {
    next = {};
    for (unsigned index = spill_count_; !next.watcher && index-- > 0;) {
      if (spills_[index].level != level) continue;
      next = {spills_[index].head, spills_[index].events, {}};
      unspill(spills_[index], nullptr, next.watcher);
    }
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

pending_queue::spill_list* pending_queue::find_spilled(const ev_watcher* watcher,
                                                       ev_watcher*& previous) {
  for (unsigned index = 0; index < spill_count_ && is_spilled(watcher); ++index) {
    previous = nullptr;
    for (ev_watcher* each = spills_[index].head; each; previous = each, each = spill_link(each)) {
      if (each == watcher) return &spills_[index];
    }
  }
  return nullptr;
}

void pending_queue::unspill(spill_list& list, ev_watcher* previous, ev_watcher* watcher) {
  if (previous) return set_spill_link(previous, spill_link(watcher));
  list.head = spill_link(watcher);
  if (list.head) return;
  --spill_count_;
  memmove(&list, &list + 1, (spills_ + spill_count_ - &list) * sizeof list);
  if (!spill_count_) occupied_ &= ~spilled_bit;
}

bool pending_queue::has_any_at(unsigned level) const {
  for (unsigned index = 0; index < spill_count_; ++index) {
    if (spills_[index].level == level) return true;
  }
  return !stacks_[level].empty();
}

unsigned pending_queue::count() const {
  unsigned total = 0;
  for (unsigned level = 0; level < held_level; ++level) total += stacks_[level].size();
  for (unsigned index = 0; index < spill_count_; ++index) {
    if (spills_[index].level == held_level) continue;
    for (const ev_watcher* each = spills_[index].head; each; each = spill_link(each)) ++total;
  }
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
  unsigned occupied = spill_count_ ? spilled_bit : 0;
  for (unsigned level = 0; level <= held_level; ++level) {
    for (uint32_t index = 0; index < stacks_[level].size(); ++index) {
      const ev_watcher* watcher = stacks_[level][index].watcher;
      withdrawn += !watcher && level != held_level;
      require(!watcher || watcher->pending == token_for(level, index),
              "a queued watcher is pending");
      if (level != held_level) occupied |= 1U << level;
    }
  }
  for (unsigned index = 0; index < spill_count_; ++index) {
    for (const ev_watcher* each = spills_[index].head; each; each = spill_link(each)) {
      require(is_spilled(each), "a spilled watcher is pending");
    }
  }
  require(withdrawn == withdrawn_ && !(occupied & ~occupied_) &&
              (has_held_ || stacks_[held_level].empty()),
          "the queue's summaries match its contents");
}

}  // namespace evloom::core
