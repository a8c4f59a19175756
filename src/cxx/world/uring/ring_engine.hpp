#pragma once

#include "world/seam.hpp"

namespace evloom::detail {

// An engine that hands what it can to an io_uring, and the rest to `fallback`. In a build without
// liburing it is `fallback` itself.
std::unique_ptr<io_engine> add_ring(std::unique_ptr<io_engine> fallback, loop_parts& parts);

}  // namespace evloom::detail
