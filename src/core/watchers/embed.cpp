#include "core/watchers/embed.hpp"

#include "core/loop/recovery.hpp"

namespace evloom::core {
namespace {

void mark_restless(embed_link& link) {
  if (link.previous_restless || !link.inner) return;
  loop& outer = *link.outer;
  link.next_restless = outer.restless_embeds;
  if (link.next_restless) link.next_restless->previous_restless = &link.next_restless;
  link.previous_restless = &outer.restless_embeds;
  outer.restless_embeds = &link;
  if (outer.embedders) alert_embedders(outer);
}

void mark_settled(embed_link& link) {
  if (!link.previous_restless) return;
  *link.previous_restless = link.next_restless;
  if (link.next_restless) link.next_restless->previous_restless = link.previous_restless;
  link.previous_restless = nullptr;
}

void detach_from_inner(embed_link& link) {
  mark_settled(link);
  if (!link.inner) return;
  *link.previous_embedder = link.next_embedder;
  if (link.next_embedder) link.next_embedder->previous_embedder = link.previous_embedder;
  update_exposure(*link.inner);
  link.inner = nullptr;
}

void fail_embed(loop& owner, ev_embed* watcher, int errnum) {
  const cause failure = errnum == ENOMEM ? cause::no_memory : cause::not_embeddable;
  if (watcher->active) stop(owner, watcher);
  if (watcher->cb) return fail(owner, base(watcher), kind::embed, failure, errnum);
  report(owner, base(watcher), {kind::embed, failure, static_cast<uint16_t>(errnum)});
}

void on_inner_ready(loop& owner, ev_watcher* io, int revents) {
  embed_link& link = *enclosing<embed_link>(io, offsetof(embed_link, io));
  if (revents & EV_ERROR) return fail_embed(owner, link.watcher, owner.hidden_errno);
  mark_restless(link);
  if (link.watcher->cb) return owner.pending.push(base(link.watcher), EV_EMBED, kind::embed);
  run(*link.inner, EVRUN_NOWAIT);
}

// Returns 0 or an errno value.
int watch_inner_fd(embed_link& link) {
  if (link.io.active && link.poller_generation == link.inner->poller_generation) return 0;
  link.poller_generation = link.inner->poller_generation;
  stop_hidden(*link.outer, &link.io);
  ev_io_set(&link.io, link.inner->poller->fd(), EV_READ);
  return link.io.fd < 0 ? EINVAL : start_hidden(*link.outer, &link.io);
}

bool is_within(const loop& inner, const loop& outer) {
  for (const embed_link* link = inner.embedders; link; link = link->next_embedder) {
    if (is_within(*link->outer, outer)) return true;
  }
  return &inner == &outer;
}

}  // namespace

void alert_embedders(loop& owner) {
  for (embed_link* link = owner.embedders; link; link = link->next_embedder) mark_restless(*link);
}

void start(loop& owner, ev_embed* watcher) {
  if (watcher->active) return;
  loop* inner = watcher->other;
  if (!inner || !inner->poller || !(inner->chosen_backend & backend::embeddable))
    return fail_embed(owner, watcher, EINVAL);
  if (is_within(owner, *inner)) return fail_embed(owner, watcher, ELOOP);
  auto* link = owner.embeds.reserve_more() ? sys::create<embed_link>() : nullptr;
  if (!link) return fail_embed(owner, watcher, ENOMEM);
  admit(owner, base(watcher));
  init_hidden(base(&link->io), on_inner_ready, watcher->priority);
  link->watcher = watcher;
  link->outer = &owner;
  link->inner = inner;
  link->swept_in_iteration = owner.iterations - 1;
  link->next_embedder = inner->embedders;
  if (link->next_embedder) link->next_embedder->previous_embedder = &link->next_embedder;
  link->previous_embedder = &inner->embedders;
  inner->embedders = link;
  owner.embeds.push_reserved(link);
  watcher->active = static_cast<int>(owner.embeds.size());
  // A stand-in poller has no descriptor, and the shortage that called for it may be over.
  inner->restore_at = -never;
  update_exposure(*inner);
  mark_restless(*link);
}

void stop(loop& owner, ev_embed* watcher) {
  owner.pending.withdraw(base(watcher));
  const uint32_t index = static_cast<uint32_t>(watcher->active) - 1;
  if (index < owner.embeds.size() && owner.embeds[index]->watcher == watcher) {
    embed_link* link = owner.embeds[index];
    owner.embeds[index] = owner.embeds.back();
    owner.embeds.pop()->watcher->active = watcher->active;
    stop_hidden(owner, &link->io);
    detach_from_inner(*link);
    sys::destroy(link);
    --owner.references;
  }
  watcher->active = 0;
}

void settle_embeds(loop& owner) {
  while (embed_link* link = owner.restless_embeds) {
    loop& inner = *link->inner;
    // As in libev, changes cause a sweep. Only one, since its callbacks may make more.
    const bool has_changes =
        inner.io.has_changes() || inner.restless_embeds || (inner.chores & chore::announce_fork);
    const bool sweep = has_changes && link->swept_in_iteration != owner.iterations;
    const bool has_work = prepare_for_outside_wait(inner);
    mark_settled(*link);
    if (const int error = watch_inner_fd(*link)) {
      fail_embed(owner, link->watcher, error);
    } else if (sweep) {
      link->swept_in_iteration = owner.iterations;
      mark_restless(*link);
      run(inner, EVRUN_NOWAIT);
    } else if (has_work) {
      owner.pending.requeue(base(&link->io), EV_READ, {kind::io}, true);
    }
  }
}

void pass_fork_to_embeds(loop& owner, bool announced) {
  for (embed_link* link : owner.embeds) {
    if (link->inner && announced) announce_fork(*link->inner);
    mark_restless(*link);
  }
}

void abandon_embeds(loop& owner) {
  while (embed_link* link = owner.embedders) {
    stop_hidden(*link->outer, &link->io);
    detach_from_inner(*link);
  }
  for (embed_link* link : owner.embeds) {
    detach_from_inner(*link);
    sys::destroy(link);
  }
}

}  // namespace evloom::core
