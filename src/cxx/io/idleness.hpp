// Finding idle clients by periodic sweeps, so that a request costs no timer and no clock.
#pragma once

#include "evloom/detail/relay.hpp"

namespace evloom::detail {

inline constexpr int sweeps_in_idle_limit = 8;

// Counts one sweep, and tells whether the client has now been idle for its limit.
bool sweep_finds_idle(client_record& client) noexcept;

}  // namespace evloom::detail
