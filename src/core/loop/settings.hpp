// Changing how a loop waits and who watches it. Each change ends in derive_paths.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

void set_io_collect_interval(loop& owner, double seconds);
void set_timeout_collect_interval(loop& owner, double seconds);
void set_spin(loop& owner, double seconds);
void set_lock_hooks(loop& owner, ev_loop_callback release, ev_loop_callback acquire);
void set_wait_wrapper(loop& owner, wait_hooks::wrapper wrapper);
// False if the backend has no descriptor for it to sleep on.
[[nodiscard]] bool set_sleeper(loop& owner, wait_hooks::sleeper sleeper);

void set_observer(loop& owner, instruments::observer_binding observer);
void read_counters(loop& owner, evx_counters& counters);

void set_clock(loop& owner, clock_source source);
// ev_resume: reads the clock afresh. The time since the last reading does not count for timers.
void skip_time(loop& owner);

}  // namespace evloom::core
