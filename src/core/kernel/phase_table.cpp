#include "core/kernel/phase_table.hpp"

#include <algorithm>

namespace evloom::core {

bool phase_table::add(phase point, ev_watcher* watcher) {
  roster<ev_watcher>& members = rosters_[index_of(point, level_of(watcher))];
  if (!members.reserve_one()) return false;
  members.add_reserved(watcher);
  idle_count_ += point == phase::when_idle;
  return true;
}

bool phase_table::remove(phase point, ev_watcher* watcher) {
  // The priority may have been changed since the start.
  for (unsigned step = 0; step < priority_levels; ++step) {
    const unsigned level = (level_of(watcher) + step) % priority_levels;
    if (!rosters_[index_of(point, level)].remove(watcher)) continue;
    idle_count_ -= point == phase::when_idle;
    return true;
  }
  return false;
}

void phase_table::queue_idle(pending_queue& pending) const {
  for (unsigned level = priority_levels; level-- > 0 && !pending.has_any_at(level);) {
    if (!rosters_[index_of(phase::when_idle, level)].empty())
      return queue_roster(phase::when_idle, level, pending);
  }
}

void phase_table::visit(const visitor& each) const {
  for (unsigned index = 0; index < roster_count; ++index)
    rosters_[index].visit(each, kind_of(static_cast<phase>(std::min(index, +first_idle_roster))));
}

void phase_table::verify() const {
  uint32_t idle_count = 0;
  for (unsigned index = 0; index < roster_count; ++index) {
    const uint32_t members =
        rosters_[index].verify("a started idle, prepare, check, fork or cleanup watcher is active");
    if (index >= first_idle_roster) idle_count += members;
  }
  require(idle_count == idle_count_, "the count of idle watchers matches their rosters");
}

}  // namespace evloom::core
