#include "core/kernel/instruments.hpp"

#include <algorithm>

#include "core/base/random.hpp"

namespace evloom::core {

void instruments::start_shuffling(uint64_t seed) { random_state_ = scramble(seed) | 1; }

void instruments::read_counters(evx_counters& counters, int references, uint64_t errors) {
  counters_have_a_reader_ = true;
  const size_t size = std::min(counters.size, sizeof counters);
  const evx_counters all{size,   references,      iterations_,  callbacks_,
                         errors, waited_seconds_, lag_seconds_, worst_lag_seconds_};
  memcpy(&counters, &all, size);
}

}  // namespace evloom::core
