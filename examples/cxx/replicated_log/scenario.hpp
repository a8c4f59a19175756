// Three replicas and their clients in a simulation, and what must hold among them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace replicated_log {

inline constexpr std::chrono::seconds fault_time{10};

struct totals {
  std::atomic<std::uint64_t> seeds;
  std::atomic<std::uint64_t> writes;
  std::atomic<std::uint64_t> retries;
  std::atomic<std::uint64_t> crashes;
};

// Throws evloom::sim::failure, or adds to `counted`.
void run_scenario(totals& counted);

}  // namespace replicated_log
