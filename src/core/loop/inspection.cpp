#include "core/loop/inspection.hpp"

#include <initializer_list>

#include "core/watchers/async.hpp"
#include "core/watchers/child.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/stat.hpp"

namespace evloom::core {
namespace {

void visit_tree(timer_tree& tree, kind type, const visitor& each) {
  tree.settle();
  for (uint32_t slot = 0; slot < tree.slots(); ++slot) {
    if (ev_watcher_time* watcher = tree.at_slot(slot)) each(type, watcher);
  }
}

void visit_lists(const keyed_lists& lists, kind type, const visitor& each) {
  for (keyed_lists::handle position = 1; position <= lists.last_handle(); ++position) {
    if (void* watcher = lists.item(position)) each(type, watcher);
  }
}

template <class Watcher>
void verify_lists(const keyed_lists& lists, int Watcher::*key, const char* invariant) {
  lists.verify();
  for (keyed_lists::handle position = 1; position <= lists.last_handle(); ++position) {
    const auto* watcher = as<Watcher>(lists.item(position));
    require(!watcher || (watcher->active == position &&
                         static_cast<uint32_t>(watcher->*key) == lists.key(position)),
            invariant);
  }
}

void verify_signals(const signal_state& state) {
  verify_lists(state.watchers, &ev_signal::signum,
               "a started ev_signal is active and keeps its signal");
  for (int signum = 1; signum <= max_signal; ++signum) {
    require(state.inbox.wanted.has(signum) == (state.watchers.first(signum) != 0),
            "exactly the watched signals are wanted");
  }
}

void verify_stats(loop& owner) {
  owner.stats->notifier.verify();
  for (uint32_t index = 0; index < owner.stats->paths.size(); ++index) {
    ev_stat* watcher = owner.stats->paths[index]->watcher;
    require(static_cast<uint32_t>(watcher->active) == index + 1 &&
                owner.timers.holds(as<ev_watcher_time>(&watcher->timer)),
            "a started ev_stat is active and has its timer");
  }
}

}  // namespace

evx_watcher_info describe_watcher(kind type, ev_watcher* watcher) {
  using any_function = void (*)();
  const once_callback once = once_callback_of(watcher);
  return {
      event_bit(type), watcher,
      once ? reinterpret_cast<any_function>(once) : reinterpret_cast<any_function>(watcher->cb)};
}

void visit_watchers(loop& owner, const visitor& each) {
  owner.io.visit(each);
  visit_tree(owner.timers, kind::timer, each);
  if (owner.periodics) visit_tree(owner.periodics->tree, kind::periodic, each);
  if (owner.signals) visit_lists(owner.signals->watchers, kind::signal, each);
  if (owner.children) visit_lists(owner.children->watchers, kind::child, each);
  if (owner.stats) {
    for (const watched_path* path : owner.stats->paths) each(kind::stat, path->watcher);
  }
  for (const roster& idles : owner.idles) idles.visit(each, kind::idle);
  owner.prepares.visit(each, kind::prepare);
  owner.checks.visit(each, kind::check);
  for (const embed_link* link : owner.embeds) each(kind::embed, link->watcher);
  owner.forks.visit(each, kind::fork);
  owner.cleanups.visit(each, kind::cleanup);
  if (owner.asyncs) {
    for (const uint32_t slot : owner.asyncs->roster)
      each(kind::async, owner.asyncs->slots[slot].watcher);
  }
}

void verify(loop& owner) {
  owner.pending.verify();
  owner.io.verify();
  owner.timers.verify();
  if (owner.periodics) owner.periodics->tree.verify();
  if (owner.signals) verify_signals(*owner.signals);
  if (owner.children)
    verify_lists(owner.children->watchers, &ev_child::pid,
                 "a started ev_child is active and keeps its pid");
  if (owner.stats) verify_stats(owner);
  if (owner.asyncs) verify_asyncs(*owner.asyncs);
  uint32_t idle_count = 0;
  for (const roster& idles : owner.idles) idle_count += idles.verify();
  require(idle_count == owner.idle_count, "the count of idle watchers matches their rosters");
  for (const roster* each : {&owner.prepares, &owner.checks, &owner.forks, &owner.cleanups})
    each->verify();
  for (uint32_t index = 0; index < owner.embeds.size(); ++index) {
    const embed_link& link = *owner.embeds[index];
    require(static_cast<uint32_t>(link.watcher->active) == index + 1 &&
                (!link.inner || link.inner == link.watcher->other),
            "a started ev_embed is active and keeps its loop");
  }
  const auto verify_watcher = [](void* context, kind type, ev_watcher* watcher) {
    require(type != kind::io || !(as<ev_io>(watcher)->events & ~(io_events | EV__IOFDSET)),
            "a started ev_io asks only for EV_READ and EV_WRITE");
    require(watcher->priority >= EV_MINPRI && watcher->priority <= EV_MAXPRI,
            "an active watcher's priority is in range");
    require(!watcher->pending || static_cast<const pending_queue*>(context)->holds(watcher),
            "a pending watcher is queued");
  };
  visit_watchers(owner, {verify_watcher, &owner.pending});
}

}  // namespace evloom::core
