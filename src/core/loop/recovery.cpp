#include "core/loop/recovery.hpp"

#include "core/kernel/wakeup.hpp"
#include "core/watchers/embed.hpp"
#include "core/watchers/periodic.hpp"
#include "core/watchers/signal.hpp"
#include "core/watchers/stat.hpp"

namespace evloom::core {
namespace {

// The poller has no interest, wake descriptor or alarm yet.
void equip_poller(loop& owner) {
  ++owner.poller_generation;
  owner.io.resubmit_all();
  owner.waits.alarm_covers = never;
  if (owner.wake_fd.is_open()) owner.chores |= chore::attach_wake_fd;
  update_exposure(owner);
  if (owner.embedders) alert_embedders(owner);
}

bool switch_poller(loop& owner, unsigned backend) {
  int error = 0;
  backend::poller* replacement = backend::open(backend, owner.io, error);
  if (!replacement) return false;
  owner.poller->destroy();
  owner.poller = replacement;
  owner.active_backend = backend;
  owner.chores &= ~(chore::reopen_poller | chore::restore_poller);
  if (backend != owner.chosen_backend) owner.chores |= chore::restore_poller;
  equip_poller(owner);
  return true;
}

// poll and select need no descriptor, and a sandbox rarely refuses both.
bool use_stand_in(loop& owner) {
  constexpr float longest_restore_delay = 64;
  if (owner.restore_delay < longest_restore_delay)
    owner.restore_delay = 2 * owner.restore_delay + 0.05F;
  owner.restore_at = owner.clock.now() + owner.restore_delay;
  return switch_poller(owner, backend::stand_in_for(owner.active_backend));
}

void reopen_poller(loop& owner) {
  if (owner.poller->reopen() == 0) {
    owner.chores &= ~chore::reopen_poller;
  } else if (use_stand_in(owner)) {
    return;
  }
  equip_poller(owner);
}

// All of the old descriptors go first, so that their numbers are free for the new ones.
void rebuild(loop& owner) {
  if (owner.signals) owner.signals->signal_fd.close(owner);
  if (owner.periodics) owner.periodics->step_fd.close(owner);
  if (owner.stats) close_stats(owner);
  // Without a real fork, other threads may be about to write to the wake descriptor.
  if (owner.wake_fd.is_open() &&
      (owner.wake_fd_epoch != owner.epoch || owner.wake_fd.descriptor().is_lost() ||
       owner.wake_pipe.is_lost())) {
    close_wake_fd(owner);
    owner.chores |= chore::attach_wake_fd;
  }
  owner.chores = (owner.chores & ~chore::rebuild) | chore::reopen_poller;
  reopen_poller(owner);
  if ((owner.chores & chore::attach_wake_fd) && attach_wake_fd(owner))
    owner.chores &= ~chore::attach_wake_fd;
  if (owner.signals) rebuild_signals(owner);
  if (owner.periodics) rebuild_periodics(owner);
  if (owner.stats) rebuild_stats(owner);
}

}  // namespace

void compare_process(loop& owner) {
  const uint32_t epoch = sys::process_epoch();
  if (epoch == owner.epoch) return;
  owner.epoch = epoch;
  add_chore(owner, chore::rebuild | (owner.flags & EVFLAG_FORKCHECK ? chore::announce_fork : 0));
  pass_fork_to_embeds(owner, false);
}

void announce_fork(loop& owner) { add_chore(owner, chore::rebuild | chore::announce_fork); }

void begin_first_free_run(loop& owner) {
  owner.has_run_freely = true;
  if (!owner.poller) return;
  if (!owner.poller->is_intact()) add_chore(owner, chore::rebuild);
  if (owner.active_backend & backend::embeddable) return;
  // This poller has no descriptor whose loss would tell of the others'.
  for (const backend::descriptor& entry : owner.io.descriptors) {
    if (entry.internal) internal_fd::of(entry.watchers).is_usable(owner);
  }
}

void do_chores(loop& owner) {
  if (owner.chores & chore::rebuild) {
    rebuild(owner);
  } else if (owner.chores & chore::reopen_poller) {
    reopen_poller(owner);
  } else if ((owner.chores & chore::restore_poller) && owner.clock.now() >= owner.restore_at) {
    if (!switch_poller(owner, owner.chosen_backend)) owner.restore_at = owner.clock.now() + 1;
  }
  if ((owner.chores & chore::attach_wake_fd) && attach_wake_fd(owner))
    owner.chores &= ~chore::attach_wake_fd;
}

void recover_from_failed_poll(loop& owner, int errnum, int failures) {
  constexpr int failures_per_backend = 3;
  if (failures % failures_per_backend == 0) {
    use_stand_in(owner);
  } else if (errnum == EBADF || errnum == EINVAL) {
    // The program has closed the poller's descriptor, and probably the others.
    add_chore(owner, chore::rebuild);
  }
  if (!call_syserr_hook("evloom: the poll for events failed", errnum)) {
    report(owner, nullptr, {kind::unknown, cause::poll_failed, static_cast<uint16_t>(errnum)});
  }
}

void update_exposure(loop& owner) {
  const bool from_outside = owner.embedders || owner.has_foreign_host;
  owner.wake.set_watched_from_outside(from_outside);
  if (owner.poller) owner.poller->exposed = from_outside || owner.waits.hook;
}

}  // namespace evloom::core
