#include "io/idleness.hpp"

#include "io/requests.hpp"

namespace evloom::detail {
namespace {

// The first sweep may come just after a byte has moved. The last lets a handler's own time limit
// of the same length come first.
constexpr int sweeps_until_idle = 1 + sweeps_in_idle_limit + 1;
// Busy connections never get this far, and so cost no system call.
constexpr int first_asking_sweep = 2;

using sides = std::span<descriptor_state* const>;

std::uint32_t undelivered_by(sides all) noexcept {
  outcome total = 0;
  for (descriptor_state* const side : all) {
    total += std::max<outcome>(side->home->undelivered(*side), 0);
  }
  return static_cast<std::uint32_t>(total);
}

}  // namespace

bool sweep_finds_idle(client_record& client) noexcept {
  if (!client.socket.is_open()) return false;
  const std::array both{state_of(client.socket),
                        client.partner != nullptr ? state_of(*client.partner) : nullptr};
  const sides all(both.data(), both[1] != nullptr ? 2 : 1);

  int quiet = sweeps_until_idle;
  bool waiting = false;
  bool writing = false;
  for (const descriptor_state* const side : all) {
    quiet = std::min(quiet, side->quiet_sweeps + 1);
    waiting |= side->first[descriptor_state::reading] != nullptr;
    writing |= side->first[descriptor_state::writing] != nullptr;
  }
  // A handler that is busy elsewhere is not kept waiting by its client.
  if (!waiting && !writing) quiet = 0;

  // The kernel queues megabytes and takes no more until a third of them have gone, so a slow
  // reader shows only in the size of that queue.
  const bool has_queue = quiet > first_asking_sweep && client.undelivered_bytes != 0;
  if (quiet == first_asking_sweep || has_queue) {
    const std::uint32_t before = std::exchange(client.undelivered_bytes, undelivered_by(all));
    if (has_queue && client.undelivered_bytes < before) quiet = 1;
  }

  for (descriptor_state* const side : all) side->quiet_sweeps = static_cast<std::uint8_t>(quiet);
  if (quiet < sweeps_until_idle) return false;
  client.idle_with_all_written = !writing;
  return true;
}

}  // namespace evloom::detail
