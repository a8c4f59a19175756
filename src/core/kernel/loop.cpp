#include "core/kernel/loop.hpp"

#include "core/loop/inspection.hpp"

namespace evloom::core {
namespace {

[[gnu::noinline]] void invoke_carefully(loop& owner, ev_watcher* watcher, int events,
                                        event_note note) {
  if (note.failure != cause::none) {
    if (is_hidden(watcher)) {
      owner.hidden_errno = note.errnum;
    } else {
      owner.last_error = record_error(watcher, note);
    }
  }
  owner.delivered_error |= (events & EV_ERROR) != 0;
  const evx_observer* observer = is_hidden(watcher) ? nullptr : owner.observer;
  if (observer && observer->before_callback) {
    const evx_watcher_info info = describe_watcher(note.type, watcher);
    observer->before_callback(owner.observer_context, owner.handle(), &info, events);
  }
  watcher->cb(owner.handle(), watcher, events);
  if (observer && observer == owner.observer && observer->after_callback) {
    observer->after_callback(owner.observer_context, owner.handle());
  }
}

}  // namespace

void run_hidden(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  --owner->callbacks;
  reinterpret_cast<hidden_handler>(watcher->data)(*owner, watcher, revents);
}

[[gnu::flatten]] void drain(loop& owner) {
  owner.pending.drain([&owner](const pending_event& next) {
    ++owner.callbacks;
    if ((next.events & EV_ERROR) || owner.observer) [[unlikely]]
      return invoke_carefully(owner, next.watcher, next.events, next.note);
    next.watcher->cb(owner.handle(), next.watcher, next.events);
  });
}

void report(loop& owner, ev_watcher* watcher, event_note note) {
  owner.last_error = record_error(watcher, note);
  ++owner.errors;
  announce(owner.handle(), owner.last_error);
}

void fail(loop& owner, ev_watcher* watcher, kind type, cause failure, int errnum) {
  const event_note note{type, failure, static_cast<uint16_t>(errnum)};
  // From outside the loop the error can be delivered by the next drain, whoever makes it.
  const bool held = owner.depth || owner.in_invoke_pending || owner.invoke_hook || owner.embedders;
  owner.pending.requeue(watcher, EV_ERROR | (type == kind::io ? io_events : 0), note, held);
  if (owner.embedders) alert_embedders(owner);
  if (is_hidden(watcher)) {
    owner.hidden_errno = errnum;
  } else {
    report(owner, watcher, note);
  }
}

}  // namespace evloom::core
