// Where events wait when there is no memory to queue them: in lists that are linked through the
// watchers' own `pending` field and spare word. The members of a list share its events and level.
//
// Those 62 bits hold either the distances to both neighbours, so that the watcher can leave at
// once, or only the address of the next. The second form is for neighbours that are far apart, and
// for 32-bit machines, which have no spare word. Leaving then takes a search.
#pragma once

#include "core/base/watcher.hpp"

namespace evloom::core {

// The level of events that are held back. The others are the priorities.
inline constexpr unsigned held_level = priority_levels;

class spill_lists {
 public:
  bool empty() const { return count_ == 0; }

  [[gnu::cold]] void add(ev_watcher* watcher, int events, unsigned level);
  // Each is false for a watcher that is not here. It may have been spilled on another loop.
  [[gnu::cold]] bool find(const ev_watcher* watcher, int& events) const;
  [[gnu::cold]] bool remove(ev_watcher* watcher, int& events);
  // The newest at this level, or null.
  [[gnu::cold]] ev_watcher* pop(unsigned level, int& events);

  // Moves the held events to their priorities.
  void release_held();
  uint32_t count_at(unsigned level) const;
  [[gnu::cold]] void verify() const;

 private:
  static constexpr unsigned capacity = 16;

  struct list {
    ev_watcher* head;
    int events;
    uint32_t size;
    // Its members name it by this, which recent lists of other loops do not have.
    uint16_t serial;
    uint8_t level;
  };

  // Where a watcher is. `index` is count_ if it is not here.
  struct place {
    unsigned index;
    ev_watcher* previous;
  };

  list& list_for(int events, unsigned level);
  uint16_t unused_serial() const;
  unsigned index_of(uint16_t serial) const;
  place locate(const ev_watcher* watcher) const;
  void unlink(place found, ev_watcher* watcher);

  unsigned count_ = 0;
  // Oldest first; none is empty.
  list lists_[capacity];
};

}  // namespace evloom::core
