// Living inside another loop, which sleeps on this one's descriptor.
//
// While ev_run is running, nobody else sleeps on that descriptor, so the loop keeps its fast paths:
// it probes new interest, and a send writes nothing. Only when control goes back to a program that
// has the descriptor is the loop handed over, so that the descriptor shows all there is to do.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Puts all interest into the kernel. Returns true if there is work that the descriptor does not
// show. That is enough for an embedded loop, which always counts as asleep.
bool prepare_for_outside_wait(loop& owner);
// At the end of ev_run, if the program has the descriptor.
[[gnu::noinline]] void return_to_host(loop& owner);

// evx_backend_fd and evx_next_timeout.
int descriptor_for_host(loop& owner);
double timeout_for_host(loop& owner);

}  // namespace evloom::core
