#include "world/posix/posix_world.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>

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

std::size_t posix_world::core_count() noexcept {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  // The machine has more cores than a cpu_set_t can name.
  return std::max(std::thread::hardware_concurrency(), 1U);
}

}  // namespace evloom::detail
