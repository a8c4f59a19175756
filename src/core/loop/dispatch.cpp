#include "core/loop/dispatch.hpp"

#include "core/loop/inspection.hpp"

namespace evloom::core {
namespace {

// For errors, and for every event of a loop that is observed.
[[gnu::noinline]] void invoke_in_general(loop& owner, ev_watcher* watcher, int events,
                                         event_note note) {
  if (events & EV_ERROR) owner.ledger.note_error_delivery(watcher, note);
  const evx_observer* table = is_hidden(watcher) ? nullptr : owner.instruments.observer().table;
  if (table) {
    const evx_watcher_info info = describe_watcher(owner, note.type, watcher);
    owner.instruments.observer().tell(&evx_observer::before_callback, owner.handle(), &info,
                                      events);
  }
  invoke(owner.handle(), watcher, events);
  if (table && table == owner.instruments.observer().table)
    owner.instruments.observer().tell(&evx_observer::after_callback, owner.handle());
}

}  // namespace

[[gnu::flatten, gnu::noinline]] void drain(loop& owner) {
  owner.pending.drain([&owner](const pending_event& next) {
    owner.instruments.count_callback();
    if ((next.events & EV_ERROR) || owner.instruments.is_observed()) [[unlikely]]
      return invoke_in_general(owner, next.watcher, next.events, next.note);
    invoke(owner.handle(), next.watcher, next.events);
  });
}

void invoke_pending(loop& owner) {
  const bool is_nested = owner.run.set_invoking(true);
  if (owner.pending.has_held() && !is_nested && !owner.run.depth()) [[unlikely]]
    owner.pending.release_held();
  drain(owner);
  owner.run.set_invoking(is_nested);
}

}  // namespace evloom::core
