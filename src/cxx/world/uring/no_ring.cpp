// Takes the place of this folder's other sources in a build without liburing.
#include "world/uring/ring_engine.hpp"

namespace evloom::detail {

std::unique_ptr<io_engine> add_ring(std::unique_ptr<io_engine> fallback, loop_parts&) {
  return fallback;
}

}  // namespace evloom::detail
