// Started watchers in an array. A watcher's `active` is its position plus 1. Programs can observe
// the order, so it is libev's: starting appends, and stopping moves the last member into the gap.
#pragma once

#include "core/base/verify.hpp"
#include "core/base/watcher.hpp"
#include "sys/array.hpp"

namespace evloom::core {

// An entry is the watcher itself, or a record that points to it with `watcher`.
template <class Entry>
class roster {
 public:
  bool empty() const { return entries_.empty(); }
  Entry* const* begin() const { return entries_.begin(); }
  Entry* const* end() const { return entries_.end(); }

  [[nodiscard]] bool reserve_one() { return entries_.reserve_more(); }
  void add_reserved(Entry* entry) {
    entries_.push_reserved(entry);
    watcher_of(entry)->active = static_cast<int>(entries_.size());
  }

  // Null if the watcher is not a member.
  Entry* find(const ev_watcher* watcher) const {
    const uint32_t index = static_cast<uint32_t>(watcher->active) - 1;
    const bool is_member = index < entries_.size() && watcher_of(entries_[index]) == watcher;
    return is_member ? entries_[index] : nullptr;
  }

  // The same, and the watcher is then no member and not active.
  Entry* remove(ev_watcher* watcher) {
    Entry* entry = find(watcher);
    if (!entry) return nullptr;
    entries_[watcher->active - 1] = entries_.back();
    watcher_of(entries_.pop())->active = watcher->active;
    watcher->active = 0;
    return entry;
  }

  void visit(const visitor& each, kind type) const {
    for (Entry* entry : entries_) each(type, watcher_of(entry));
  }

  // Returns the number of members.
  uint32_t verify(const char* invariant) const {
    for (Entry* entry : entries_) require(find(watcher_of(entry)) == entry, invariant);
    return entries_.size();
  }

 private:
  static ev_watcher* watcher_of(Entry* entry) {
    if constexpr (std::is_same_v<Entry, ev_watcher>) {
      return entry;
    } else {
      return base(entry->watcher);
    }
  }

  sys::array<Entry*> entries_;
};

}  // namespace evloom::core
