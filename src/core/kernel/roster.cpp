#include "core/kernel/roster.hpp"

#include "core/kernel/loop.hpp"

namespace evloom::core {
namespace {

roster& roster_for(loop& owner, kind type, unsigned level) {
  switch (type) {
    case kind::prepare: return owner.prepares;
    case kind::check: return owner.checks;
    case kind::fork: return owner.forks;
    case kind::cleanup: return owner.cleanups;
    default: return owner.idles[level];
  }
}

}  // namespace

bool roster::add(ev_watcher* watcher) {
  if (!members_.push(watcher)) return false;
  watcher->active = static_cast<int>(members_.size());
  return true;
}

bool roster::remove(ev_watcher* watcher) {
  const uint32_t index = static_cast<uint32_t>(watcher->active) - 1;
  if (index >= members_.size() || members_[index] != watcher) return false;
  members_[index] = members_.back();
  members_.pop()->active = watcher->active;
  return true;
}

void roster::visit(const visitor& each, kind type) const {
  for (ev_watcher* member : members_) each(type, member);
}

uint32_t roster::verify() const {
  for (uint32_t index = 0; index < members_.size(); ++index) {
    require(static_cast<uint32_t>(members_[index]->active) == index + 1,
            "a started idle, prepare, check, fork or cleanup watcher is active");
  }
  return members_.size();
}

void start_listed(loop& owner, ev_watcher* watcher, kind type) {
  if (watcher->active) return;
  if (!roster_for(owner, type, level_of(watcher)).add(watcher))
    return fail(owner, watcher, type, cause::no_memory, ENOMEM);
  admit(owner, watcher);
  owner.references -= type == kind::cleanup;
  owner.idle_count += type == kind::idle;
}

void stop_listed(loop& owner, ev_watcher* watcher, kind type) {
  owner.pending.withdraw(watcher);
  if (!watcher->active) return;
  // An idle watcher's priority may have been changed since its start.
  for (unsigned step = 0; step < priority_levels; ++step) {
    if (!roster_for(owner, type, (level_of(watcher) + step) % priority_levels).remove(watcher))
      continue;
    owner.references -= type != kind::cleanup;
    owner.idle_count -= type == kind::idle;
    break;
  }
  watcher->active = 0;
}

void queue_idle_watchers(loop& owner) {
  for (unsigned level = priority_levels; level-- > 0 && !owner.pending.has_any_at(level);) {
    if (!owner.idles[level].empty()) return owner.idles[level].queue(owner.pending, kind::idle);
  }
}

}  // namespace evloom::core
