#include "core/loop.hpp"

#include "core/embed.hpp"
#include "core/inspection.hpp"
#include "core/recovery.hpp"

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

void dispatch(loop& owner) {
  if (owner.invoke_hook) [[unlikely]]
    return owner.invoke_hook(owner.handle());
  if (owner.pending.may_have_ready()) drain(owner);
}

void fire(loop& owner, const roster& watchers, kind type) {
  if (watchers.empty()) return;
  watchers.queue(owner.pending, type);
  vary_order(owner);
  dispatch(owner);
}

[[gnu::noinline]] void fire_fork_watchers(loop& owner) {
  // Cleared before, for a nested run, and after, for a callback that calls ev_loop_fork itself.
  owner.chores &= ~chore::announce_fork;
  pass_fork_to_embeds(owner, true);
  fire(owner, owner.forks, kind::fork);
  owner.chores &= ~chore::announce_fork;
}

[[gnu::noinline]] void tell_observer_of_wait(loop& owner, bool before, bool may_block) {
  const evx_observer& observer = *owner.observer;
  if (before && observer.before_wait)
    observer.before_wait(owner.observer_context, owner.handle(), may_block);
  if (!before && observer.after_wait) observer.after_wait(owner.observer_context, owner.handle());
}

void iterate(loop& owner, bool may_block) {
  check_for_fork(owner);
  if (owner.chores & chore::announce_fork) [[unlikely]]
    fire_fork_watchers(owner);
  fire(owner, owner.prepares, kind::prepare);
  if (!owner.embeds.empty()) [[unlikely]] {
    check_for_fork(owner);
    settle_embeds(owner);
    if (owner.pending.may_have_ready()) dispatch(owner);
  }
  // A callback can destroy the default loop, whose memory stays.
  if (owner.break_request || !owner.poller) [[unlikely]]
    return;

  may_block = may_block && owner.references > 0 && owner.idle_count == 0;
  ++owner.iterations;
  if (owner.observer) [[unlikely]]
    tell_observer_of_wait(owner, true, may_block);
  poll_for_events(owner, may_block);
  if (owner.observer) [[unlikely]]
    tell_observer_of_wait(owner, false, may_block);

  if (owner.idle_count) queue_idle_watchers(owner);
  owner.checks.queue(owner.pending, kind::check);
  vary_order(owner);
  dispatch(owner);
}

// An error that has yet to be delivered keeps the loop running, as its watcher would have.
int remaining_work(const loop& owner) {
  return owner.references > 0 ? owner.references : owner.pending.has_held();
}

}  // namespace

void run_hidden(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  --owner->callbacks;
  reinterpret_cast<hidden_handler>(watcher->data)(*owner, watcher, revents);
}

void drain(loop& owner) {
  owner.pending.drain([&owner](ev_watcher* watcher, int events, event_note note) {
    ++owner.callbacks;
    if (note.failure != cause::none || owner.observer) [[unlikely]]
      return invoke_carefully(owner, watcher, events, note);
    watcher->cb(owner.handle(), watcher, events);
  });
}

int run(loop& owner, int flags) {
  ++owner.depth;
  owner.break_request = EVBREAK_CANCEL;
  const bool once = flags & (EVRUN_NOWAIT | EVRUN_ONCE);
  // Daemons close every descriptor between creating a loop and running it.
  if (!once && owner.depth == 1 && owner.poller && !owner.poller->is_intact())
    add_chore(owner, chore::rebuild);
  dispatch(owner);
  do {
    iterate(owner, !(flags & EVRUN_NOWAIT));
  } while (!once && !owner.break_request && remaining_work(owner));
  if (owner.break_request == EVBREAK_ONE) owner.break_request = EVBREAK_CANCEL;
  if (owner.depth) --owner.depth;
  return remaining_work(owner);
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
