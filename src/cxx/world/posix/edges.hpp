// For sockets that poll as ready and have nothing to give.
#pragma once

#include "world/posix/extras.hpp"

namespace evloom::detail {

// After a call found nothing although the descriptor polled as ready. If that would go on for ever,
// it sets `edges`. Gives an errno.
int avoid_spinning(posix_extras& extras) noexcept;
void take_edge(const private_fd& edges) noexcept;

}  // namespace evloom::detail
