// ev_async. A watcher's `active` is a slot plus 1. A send leaves that as the wake word's tag or, if
// the word holds another, sets the slot's bit in a three-level bitmap. So the loop finds the
// senders without looking at the others.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void start(loop& owner, ev_async* watcher);
void stop(loop& owner, ev_async* watcher);
// Safe in any thread and in signal handlers.
void send(loop& owner, ev_async* watcher);

}  // namespace evloom::core
