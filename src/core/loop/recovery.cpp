#include "core/loop/recovery.hpp"

namespace evloom::core {
namespace {

void attach_wake_fd_if_due(loop& owner) {
  if (owner.chores.has(chore::attach_wake_fd) && owner.wake.attach(owner))
    owner.chores.remove(chore::attach_wake_fd);
}

void rebuild(loop& owner) {
  owner.extensions.tell_all(&extension::close_descriptors);
  owner.wake.close_if_stale(owner);
  owner.chores.remove(chore::rebuild);
  owner.chores.add(chore::reopen_poller);
  owner.poller.reopen(owner.clock.now());
  // If descriptors are scarce, this one is needed most.
  attach_wake_fd_if_due(owner);
  owner.extensions.tell_all(&extension::reopen_descriptors);
}

}  // namespace

void do_chores(loop& owner) {
  if (owner.chores.has(chore::rebuild)) {
    rebuild(owner);
  } else if (owner.chores.has(chore::reopen_poller)) {
    owner.poller.reopen(owner.clock.now());
  } else if (owner.chores.has(chore::restore_poller)) {
    owner.poller.restore_if_due(owner.clock.now());
  }
  attach_wake_fd_if_due(owner);
}

void check_own_descriptors(loop& owner) {
  if (!owner.poller.is_open()) return;
  if (!owner.poller.is_intact()) owner.chores.add(chore::rebuild);
  // The loss of the poller's descriptor tells of the others', where it has one.
  if (!owner.poller.has_descriptor()) owner.io.check_own_descriptors();
}

void recover_from_failed_poll(loop& owner, int errnum, int failures) {
  constexpr int failures_per_backend = 3;
  if (failures % failures_per_backend == 0) {
    owner.poller.use_stand_in(owner.clock.now());
  } else if (errnum == EBADF || errnum == EINVAL) {
    // The program has closed the poller's descriptor, and probably the others.
    owner.chores.add(chore::rebuild);
  }
  if (!call_syserr_hook("evloom: the poll for events failed", errnum))
    owner.ledger.report(nullptr,
                        {kind::unknown, cause::poll_failed, static_cast<uint16_t>(errnum)});
}

}  // namespace evloom::core
