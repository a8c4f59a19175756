#include "core/loop/inspection.hpp"

namespace evloom::core {
namespace {

// Hidden watchers too.
template <class Visit>
void for_each_watcher(loop& owner, Visit visit) {
  const visitor each{[](void* context, kind type, ev_watcher* watcher) {
                       (*static_cast<Visit*>(context))(type, watcher);
                     },
                     &visit};
  owner.io.visit(each);
  owner.timers.for_each([&](ev_watcher_time* watcher) { each(kind::timer, watcher); });
  owner.extensions.for_each([&](extension& watchers) { watchers.visit(each); });
  owner.phases.visit(each);
}

}  // namespace

evx_watcher_info describe_watcher(const loop& owner, kind type, ev_watcher* watcher) {
  evx_watcher_info info{event_bit(type), watcher,
                        reinterpret_cast<extension::any_function>(watcher->cb)};
  owner.extensions.for_each([&](extension& each) {
    if (const extension::any_function hidden = each.callback_behind(watcher))
      info.callback = hidden;
  });
  return info;
}

void walk(loop& owner, void (*visit)(void* context, const evx_watcher_info* info), void* context) {
  for_each_watcher(owner, [&](kind type, ev_watcher* watcher) {
    if (is_hidden(watcher)) return;
    const evx_watcher_info info = describe_watcher(owner, type, watcher);
    visit(context, &info);
  });
}

size_t count_active(loop& owner, int types) {
  size_t count = 0;
  for_each_watcher(owner, [&](kind type, const ev_watcher* watcher) {
    count += !is_hidden(watcher) && (event_bit(type) & types);
  });
  return count;
}

void verify(loop& owner) {
  require(owner.paths == slow_paths(owner), "the slow paths follow from the settings");
  owner.pending.verify();
  owner.io.verify();
  owner.timers.verify();
  owner.extensions.tell_all(&extension::verify);
  owner.phases.verify();
  for_each_watcher(owner, [&](kind type, ev_watcher* watcher) {
    require(type != kind::io || !(as<ev_io>(watcher)->events & ~(io_events | EV__IOFDSET)),
            "a started ev_io asks only for EV_READ, EV_WRITE and EVX_URGENT");
    require(has_valid_priority(watcher), "an active watcher's priority is in range");
    require(!watcher->pending || owner.pending.holds(watcher), "a pending watcher is queued");
  });
}

}  // namespace evloom::core
