// What all watcher types share. The loop's watchers are the C structs themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "evx.h"

namespace evloom::core {

// `unknown` is a watcher that the program fed, or a request without one, as ev_once is.
enum class kind : uint8_t {
  unknown,
  io,
  timer,
  periodic,
  signal,
  child,
  stat,
  idle,
  prepare,
  check,
  embed,
  fork,
  cleanup,
  async,
};

inline constexpr unsigned kind_count = static_cast<unsigned>(kind::async) + 1;

// What follows "ev_" in the type's name.
inline const char* name_of(kind type) {
  static constexpr char names[kind_count][9] = {"once",  "io",   "timer",   "periodic", "signal",
                                                "child", "stat", "idle",    "prepare",  "check",
                                                "embed", "fork", "cleanup", "async"};
  return names[static_cast<int>(type)];
}

// The type's EV_* bit.
constexpr int event_bit(kind type) {
  if (type == kind::unknown) return 0;
  return type == kind::io ? EV_IO
                          : EV_TIMER << (static_cast<int>(type) - static_cast<int>(kind::timer));
}
static_assert(event_bit(kind::embed) == EV_EMBED && event_bit(kind::async) == EV_ASYNC);

inline constexpr int io_events = EV_READ | EV_WRITE | EVX_URGENT;
inline constexpr int lowest_priority = EV_MINPRI;
inline constexpr int priority_levels = (EV_MAXPRI)-lowest_priority + 1;

template <class Watcher>
ev_watcher* base(Watcher* watcher) {
  return reinterpret_cast<ev_watcher*>(watcher);
}

template <class Watcher>
Watcher* as(void* watcher) {
  return static_cast<Watcher*>(watcher);
}

// The struct that has `member` at `offset`.
template <class Outer>
Outer* enclosing(void* member, size_t offset) {
  return reinterpret_cast<Outer*>(static_cast<char*>(member) - offset);
}

// In a vendored copy the program chooses a watcher's other members, and whether its callback takes
// a loop. These four are all that the core knows of that.

inline void invoke([[maybe_unused]] struct ev_loop* loop, ev_watcher* watcher, int revents) {
  EV_CB_INVOKE(watcher, revents);
}

using watcher_callback = decltype(ev_watcher::cb);

// A function of the core that takes a loop, a watcher and events, as a callback.
template <auto Function, class = watcher_callback>
inline constexpr auto own_callback = Function;
template <auto Function>
inline constexpr auto own_callback<Function, void (*)(ev_watcher*, int)> = +[](ev_watcher* watcher,
                                                                               int revents) {
  Function(ev_default_loop_ptr, watcher, revents);
};

// A stopped watcher of the core's own.
inline void init_own(ev_watcher* watcher, watcher_callback callback, void* data, int priority = 0) {
  watcher->active = watcher->pending = 0;
  watcher->priority = priority;
  watcher->EV_OWN_DATA_ = data;
  watcher->cb = callback;
}

inline void* own_data(const ev_watcher* watcher) { return watcher->EV_OWN_DATA_; }

// Programs can store any number.
inline bool has_valid_priority(const ev_watcher* watcher) {
  return static_cast<unsigned>(watcher->priority) - lowest_priority < priority_levels;
}

// 0 for the lowest priority.
inline unsigned level_of(const ev_watcher* watcher) {
  if (has_valid_priority(watcher)) [[likely]]
    return static_cast<unsigned>(watcher->priority) - lowest_priority;
  return watcher->priority < lowest_priority ? 0 : priority_levels - 1;
}

// Its event waits in spill_lists.
inline bool is_spilled(const ev_watcher* watcher) { return watcher->pending < 0; }

// With 64-bit pointers, every watcher has four bytes of padding after `priority`. They hold a
// timer's arming order, or the descriptor that an ev_io was started on, until it is spilled.
inline constexpr size_t spare_offset = offsetof(ev_watcher, priority) + sizeof(int);
inline constexpr bool has_spare_word = offsetof(ev_watcher, EV_OWN_DATA_) > spare_offset;

inline uint32_t spare_word(const void* watcher) {
  uint32_t word = 0;
  if constexpr (has_spare_word) memcpy(&word, static_cast<const char*>(watcher) + spare_offset, 4);
  return word;
}

inline void set_spare_word(void* watcher, uint32_t word) {
  if constexpr (has_spare_word) memcpy(static_cast<char*>(watcher) + spare_offset, &word, 4);
}

// Receives each active watcher, hidden ones too.
struct visitor {
  void (*function)(void* context, kind type, ev_watcher* watcher);
  void* context;

  void operator()(kind type, void* watcher) const {
    function(context, type, as<ev_watcher>(watcher));
  }
};

}  // namespace evloom::core
