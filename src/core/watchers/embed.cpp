#include "core/watchers/embed.hpp"

namespace evloom::core {
namespace {

// Either loop may be destroyed first, and neither may touch the program's watcher then.
struct embed_link final : outer_link {
  using outer_link::outer_link;

  void alert() override;
  void let_go() override;

  // The hidden watcher on the inner loop's descriptor, with the way back from it.
  struct inner_watch {
    ev_io io;
    embed_link* link;
  } watch{};
  ev_embed* watcher = nullptr;
  // Null once it is destroyed.
  loop* inner = nullptr;
  list_link<embed_link> alerted;
  unsigned poller_generation = 0;
  uint64_t swept_in_iteration = 0;
};

using alerted_links = linked_list<embed_link, &embed_link::alerted>;

void detach_from_inner(embed_link& link) {
  alerted_links::remove(link);
  if (!link.inner) return;
  outer_loops::remove(link);
  derive_paths(*std::exchange(link.inner, nullptr));
}

void fail_embed(loop& owner, ev_embed* watcher, int errnum) {
  if (watcher->active) stop(owner, watcher);
  if (watcher->cb)
    return owner.ledger.fail(base(watcher), kind::embed, cause::not_embeddable, errnum);
  owner.ledger.report(base(watcher), note_of(kind::embed, cause::not_embeddable, errnum));
}

// Returns 0 or an errno value.
int watch_inner_fd(embed_link& link) {
  ev_io& io = link.watch.io;
  const poller_slot& poller = link.inner->poller;
  if (io.active && link.poller_generation == poller.generation()) return 0;
  link.poller_generation = poller.generation();
  stop_hidden(link.outer, &io);
  ev_io_set(&io, poller.fd(), EV_READ);
  return io.fd < 0 ? EINVAL : start_hidden(link.outer, &io);
}

bool is_within(const loop& inner, const loop& outer) {
  return &inner == &outer ||
         inner.outer.any_of([&](const loop& next) { return is_within(next, outer); });
}

class embed_watchers final : public extension {
 public:
  static constexpr kind type = kind::embed;
  using extension::extension;

  static embed_watchers& of(loop& owner) { return *owner.extensions.find<embed_watchers>(); }

  // False for want of memory.
  bool add(ev_embed* watcher, loop_driver driver) {
    auto* link = links_.reserve_one() ? sys::create<embed_link>(owner_) : nullptr;
    if (!link) return false;
    driver_ = driver;
    owner_.ledger.admit(base(watcher));
    init_hidden(base(&link->watch.io), on_inner_ready, watcher->priority);
    link->watch.link = link;
    link->watcher = watcher;
    link->inner = watcher->other;
    link->swept_in_iteration = owner_.instruments.iterations() - 1;
    links_.add_reserved(link);
    owner_.extensions.assign(duty::work_before_poll, type, true);
    link->inner->outer.add(*link);
    derive_paths(*link->inner);
    // A stand-in poller has no descriptor, and the shortage that called for it may be over.
    link->inner->poller.restore_at_next_poll();
    note_alert(*link);
    return true;
  }

  void remove(ev_embed* watcher) {
    embed_link* link = links_.remove(base(watcher));
    if (!link) return;
    link->let_go();
    sys::destroy(link);
    owner_.ledger.retire();
    owner_.extensions.assign(duty::work_before_poll, type, !links_.empty());
  }

  void note_alert(embed_link& link) {
    if (alerted_links::is_listed(link) || !link.inner) return;
    alerted_.add(link);
    owner_.outer.alert();
  }

 private:
  static void on_inner_ready(loop& owner, ev_watcher* io, int revents) {
    using watch = embed_link::inner_watch;
    embed_link& link = *enclosing<watch>(io, offsetof(watch, io))->link;
    if (revents & EV_ERROR) return fail_embed(owner, link.watcher, owner.ledger.hidden_errno());
    link.alert();
    if (link.watcher->cb) return owner.pending.push(base(link.watcher), EV_EMBED, type);
    of(owner).driver_.run(*link.inner, EVRUN_NOWAIT);
  }

  bool has_work() override { return !alerted_.empty(); }

  // An inner callback can destroy the outer default loop, and this object with it.
  void work() override {
    loop& owner = owner_;
    for (auto* self = this; self && self->has_work();
         self = owner.extensions.find<embed_watchers>()) {
      self->bring_up_to_date(*self->alerted_.first());
    }
  }

  void bring_up_to_date(embed_link& link) {
    loop& inner = *link.inner;
    const uint64_t iteration = owner_.instruments.iterations();
    // As in libev, changes cause a sweep. Only one, since its callbacks may make more.
    const bool has_changes = inner.io.has_changes() || inner.extensions.have_work() ||
                             inner.chores.has(chore::announce_fork);
    const bool sweeps = has_changes && link.swept_in_iteration != iteration;
    const bool inner_has_work = driver_.prepare_for_outside_wait(inner);
    alerted_links::remove(link);
    if (const int error = watch_inner_fd(link)) {
      fail_embed(owner_, link.watcher, error);
    } else if (sweeps) {
      link.swept_in_iteration = iteration;
      note_alert(link);
      driver_.run(inner, EVRUN_NOWAIT);
    } else if (inner_has_work) {
      owner_.pending.requeue(base(&link.watch.io), EV_READ, {kind::io}, true);
    }
  }

  // The inner loops need new descriptors too.
  void note_fork(bool announced) override {
    for (embed_link* link : links_) {
      if (link->inner && announced) announce_fork(*link->inner);
      note_alert(*link);
    }
  }

  void destroy() override {
    for (embed_link* link : links_) {
      detach_from_inner(*link);
      sys::destroy(link);
    }
    sys::destroy(this);
  }

  void visit(const visitor& each) override { links_.visit(each, type); }

  void verify() override {
    constexpr const char* invariant = "a started ev_embed is active and keeps its loop";
    links_.verify(invariant);
    for (const embed_link* link : links_)
      require(!link->inner || link->inner == link->watcher->other, invariant);
  }

  roster<embed_link> links_;
  // Those whose inner loop has changed.
  alerted_links alerted_;
  loop_driver driver_{};
};

void embed_link::alert() { embed_watchers::of(outer).note_alert(*this); }

void embed_link::let_go() {
  stop_hidden(outer, &watch.io);
  detach_from_inner(*this);
}

}  // namespace

void start(loop& owner, ev_embed* watcher, loop_driver driver) {
  if (watcher->active) return;
  const loop* inner = watcher->other;
  if (!inner || !inner->poller.is_open() || !inner->poller.is_embeddable())
    return fail_embed(owner, watcher, EINVAL);
  if (is_within(owner, *inner)) return fail_embed(owner, watcher, ELOOP);
  auto* embeds = owner.extensions.obtain<embed_watchers>(owner);
  if (!embeds || !embeds->add(watcher, driver)) fail_embed(owner, watcher, ENOMEM);
}

void stop(loop& owner, ev_embed* watcher) {
  owner.pending.withdraw(base(watcher));
  if (auto* embeds = owner.extensions.find<embed_watchers>()) embeds->remove(watcher);
  watcher->active = 0;
}

}  // namespace evloom::core
