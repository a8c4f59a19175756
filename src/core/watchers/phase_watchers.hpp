// ev_prepare, ev_check, ev_idle, ev_fork and ev_cleanup: each is a place in the phase table.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void start(loop& owner, ev_watcher* watcher, phase point);
void stop(loop& owner, ev_watcher* watcher, phase point);

}  // namespace evloom::core
