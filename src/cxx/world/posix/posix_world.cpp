#include "world/posix/posix_world.hpp"

#include "world/posix/readiness_engine.hpp"
#include "world/uring/ring_engine.hpp"

namespace evloom::detail {

world& real_world() noexcept {
  // It has no destructor to run, so a loop with static storage can use it to the last.
  static constinit posix_world only;
  return only;
}

std::unique_ptr<io_engine> posix_world::make_engine(loop_parts& parts) {
  auto readiness = std::make_unique<readiness_engine>(parts);
  if (parts.options.engine != engine::io_uring) return readiness;
  return add_ring(std::move(readiness), parts);
}

}  // namespace evloom::detail
