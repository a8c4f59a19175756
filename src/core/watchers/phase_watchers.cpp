#include "core/watchers/phase_watchers.hpp"

namespace evloom::core {

void start(loop& owner, ev_watcher* watcher, phase point) {
  if (watcher->active) return;
  if (!owner.phases.add(point, watcher))
    return owner.ledger.fail(watcher, kind_of(point), cause::no_memory, ENOMEM);
  owner.ledger.admit(watcher);
  // A cleanup watcher does not keep the loop running.
  if (point == phase::at_destroy) owner.ledger.unref();
}

void stop(loop& owner, ev_watcher* watcher, phase point) {
  owner.pending.withdraw(watcher);
  if (watcher->active && owner.phases.remove(point, watcher)) {
    if (point == phase::at_destroy) owner.ledger.ref();
    owner.ledger.retire();
  }
  watcher->active = 0;
}

}  // namespace evloom::core
