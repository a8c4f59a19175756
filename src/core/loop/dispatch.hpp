// Invoking the callbacks of pending events.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Invokes everything that is pending.
void drain(loop& owner);
// ev_invoke_pending.
void invoke_pending(loop& owner);

// Has everything invoked, by the program's hook if there is one.
inline void dispatch(loop& owner) {
  if (const ev_loop_callback hook = owner.run.invoke_hook()) [[unlikely]]
    return hook(owner.handle());
  if (owner.pending.may_have_ready()) drain(owner);
}

// Queues the watchers of a phase, and dispatches.
[[gnu::always_inline]] inline void fire(loop& owner, phase point) {
  owner.phases.queue(point, owner.pending);
  owner.instruments.vary_order(owner.pending);
  dispatch(owner);
}

}  // namespace evloom::core
