// What all watcher types share. The loop's watchers are the C structs themselves.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ev.h"

namespace evloom::core {

struct loop;

// `unknown` is a watcher that the program fed, or no watcher at all.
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

// The type's EV_* bit.
constexpr int event_bit(kind type) {
  if (type == kind::unknown) return 0;
  return type == kind::io ? EV_IO
                          : EV_TIMER << (static_cast<int>(type) - static_cast<int>(kind::timer));
}
static_assert(event_bit(kind::embed) == EV_EMBED && event_bit(kind::async) == EV_ASYNC);

inline constexpr int io_events = EV_READ | EV_WRITE;
inline constexpr int priority_levels = EV_MAXPRI - EV_MINPRI + 1;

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

// 0 for the lowest priority. Programs can store any number.
inline unsigned level_of(const ev_watcher* watcher) {
  const unsigned level = static_cast<unsigned>(watcher->priority) - EV_MINPRI;
  if (level < priority_levels) [[likely]]
    return level;
  return watcher->priority < 0 ? 0 : priority_levels - 1;
}

// With 64-bit pointers, every watcher has four bytes of padding after `priority`. They hold a
// timer's arming order, except while the watcher is spilled (see pending_queue).
inline constexpr size_t spare_offset = offsetof(ev_watcher, priority) + sizeof(int);
inline constexpr bool has_spare_word = offsetof(ev_watcher, data) > spare_offset;

inline uint32_t spare_word(const void* watcher) {
  uint32_t word = 0;
  if constexpr (has_spare_word) memcpy(&word, static_cast<const char*>(watcher) + spare_offset, 4);
  return word;
}

inline void set_spare_word(void* watcher, uint32_t word) {
  if constexpr (has_spare_word) memcpy(static_cast<char*>(watcher) + spare_offset, &word, 4);
}

// The loop's own watchers hold no reference, and the program never sees them. All have run_hidden
// as their callback, and their handler in `data`.
using hidden_handler = void (*)(loop&, ev_watcher*, int revents);
void run_hidden(struct ev_loop* owner, ev_watcher* watcher, int revents);

inline bool is_hidden(const ev_watcher* watcher) { return watcher->cb == run_hidden; }

inline void init_hidden(ev_watcher* watcher, hidden_handler handler, int priority = EV_MAXPRI) {
  *watcher = {0, 0, priority, reinterpret_cast<void*>(handler), run_hidden};
}

}  // namespace evloom::core
