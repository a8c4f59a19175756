// The watchers that fire because the loop reached a point: idle, prepare, check, fork and cleanup.
#pragma once

#include "core/kernel/pending_queue.hpp"

namespace evloom::core {

struct visitor;

// `active` is a member's position plus 1. Programs can observe the order, so it is libev's:
// starting appends, and stopping moves the last member into the gap.
class roster {
 public:
  bool empty() const { return members_.empty(); }
  [[nodiscard]] bool add(ev_watcher* watcher);
  // False if it is not a member.
  bool remove(ev_watcher* watcher);

  void queue(pending_queue& pending, kind type) const {
    for (ev_watcher* member : members_) pending.push(member, event_bit(type), type);
  }

  void visit(const visitor& each, kind type) const;
  // Returns the number of members.
  uint32_t verify() const;

 private:
  sys::array<ev_watcher*> members_;
};

void start_listed(loop& owner, ev_watcher* watcher, kind type);
void stop_listed(loop& owner, ev_watcher* watcher, kind type);
void queue_idle_watchers(loop& owner);

}  // namespace evloom::core
