#include "core/kernel/loop.hpp"

namespace evloom::core {

loop::loop(unsigned loop_flags, bool is_default_loop)
    : flags(loop_flags), is_default(is_default_loop) {
  process.renew();
}

void run_hidden(struct ev_loop* owner, ev_watcher* watcher, int revents) {
  owner->instruments.discount_hidden_callback();
  reinterpret_cast<hidden_handler>(own_data(watcher))(*owner, watcher, revents);
}

slow_paths::slow_paths(const loop& owner) {
  const bool wraps_waits = owner.hooks.have_lock() || owner.clock.source().is_replaced();
  call_program_ = wraps_waits || owner.hooks.have_sleeper();
  read_clock_first_ = wraps_waits || owner.instruments.time_every_wait() || owner.plan.collects() ||
                      owner.plan.spins();
}

void derive_paths(loop& owner) {
  owner.paths = slow_paths(owner);
  const bool is_embedded = owner.outer.embed_it();
  owner.wake.word().set_always_asleep(is_embedded);
  owner.poller.set_exposure(
      is_embedded || owner.outer.may_be_foreign() || owner.hooks.have_sleeper(), is_embedded);
}

void note_clock_step(loop& owner) { owner.extensions.tell_all(&extension::note_clock_step); }

void adopt_process_if_new(loop& owner) {
  if (owner.process.is_current()) return;
  owner.process.renew();
  owner.chores.add(chore::rebuild | (owner.flags & EVFLAG_FORKCHECK ? chore::announce_fork : 0));
  owner.extensions.for_each([](extension& each) { each.note_fork(false); });
}

}  // namespace evloom::core
