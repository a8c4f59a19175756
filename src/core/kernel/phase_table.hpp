// The watchers that fire because the loop has reached a point, by that point.
#pragma once

#include "core/base/roster.hpp"
#include "core/kernel/pending_queue.hpp"

namespace evloom::core {

// when_idle is last, because it has a roster for each priority.
enum class phase : uint8_t { before_poll, after_poll, after_fork, at_destroy, when_idle };

constexpr kind kind_of(phase point) {
  constexpr kind kinds[] = {kind::prepare, kind::check, kind::fork, kind::cleanup, kind::idle};
  return kinds[static_cast<int>(point)];
}

class phase_table {
 public:
  bool has(phase point) const {
    return point == phase::when_idle ? idle_count_ != 0 : !rosters_[index_of(point, 0)].empty();
  }

  [[nodiscard]] bool add(phase point, ev_watcher* watcher);
  // False if it is not there.
  bool remove(phase point, ev_watcher* watcher);

  // when_idle queues only the highest priority that has watchers, and only if nothing is pending at
  // that priority or above.
  void queue(phase point, pending_queue& pending) const {
    if (point != phase::when_idle) return queue_roster(point, 0, pending);
    if (idle_count_) queue_idle(pending);
  }

  [[gnu::cold]] void visit(const visitor& each) const;
  [[gnu::cold]] void verify() const;

 private:
  static constexpr unsigned first_idle_roster = static_cast<unsigned>(phase::when_idle);
  static constexpr unsigned roster_count = first_idle_roster + priority_levels;

  static constexpr unsigned index_of(phase point, unsigned level) {
    return static_cast<unsigned>(point) + (point == phase::when_idle ? level : 0);
  }

  void queue_roster(phase point, unsigned level, pending_queue& pending) const {
    for (ev_watcher* member : rosters_[index_of(point, level)])
      pending.push(member, event_bit(kind_of(point)), kind_of(point));
  }
  void queue_idle(pending_queue& pending) const;

  uint32_t idle_count_ = 0;
  roster<ev_watcher> rosters_[roster_count];
};

}  // namespace evloom::core
