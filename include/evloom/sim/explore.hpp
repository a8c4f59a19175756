// Running a scenario under many seeds. A scenario is a function that makes a simulation without a
// seed, runs it, and throws if something is wrong.
#pragma once

#include "evloom/sim/simulation.hpp"

// NOLINTBEGIN(readability-identifier-naming): GoogleTest's, whose checks fail without throwing.
namespace testing {
class Test;
}
// NOLINTEND(readability-identifier-naming)

namespace evloom {
namespace sim {

// Which faults exploring may inject. Each seed uses only some of the kinds.
struct fault_kinds {
  // Of one host or of all at once, at any moment or during a sync. Each is restarted.
  bool crashes = true;
  bool pauses = true;
  // Also one-way ones, and held links.
  bool partitions = true;
  bool resets = true;
  // Slow links, and datagrams that are lost, doubled or reordered.
  bool bad_links = true;
  bool short_transfers = true;
  bool clock_steps = true;
  bool slow_disks = true;
  // I/O errors and full disks.
  bool disk_errors = false;
};

struct explore_options {
  std::uint64_t seeds = 1000;
  std::uint64_t first_seed = 1;
  fault_kinds faults{};
  // Faults come in this much virtual time from the start. After it, all but short transfers have
  // been mended, so a scenario can demand progress.
  duration fault_time = std::chrono::seconds(30);
  // How many seeds run at once. 0 means one for each core.
  std::size_t jobs = 0;
  // A seed that takes more real time than this has failed.
  duration real_time_limit = std::chrono::seconds(60);
  // For a test framework whose checks do not throw. GoogleTest is asked without this.
  std::function<bool()> has_failed{};
};

}  // namespace sim

namespace detail {

EVLOOM_API void explore(const std::function<void()>& scenario,
                        const sim::explore_options& settings);
EVLOOM_API void check_determinism(const std::function<void()>& scenario,
                                  const sim::explore_options& settings);

// Scenario is there so that each caller gets its own answer to whether GoogleTest was included.
template <class Scenario, class GoogleTest = ::testing::Test>
sim::explore_options with_known_framework(sim::explore_options settings) {
  if constexpr (requires { GoogleTest::HasFailure(); }) {
    if (!settings.has_failed) settings.has_failed = &GoogleTest::HasFailure;
  }
  return settings;
}

}  // namespace detail

namespace sim {

// Runs each seed in a forked process, so a scenario's changes to variables and its output are not
// seen. Throws `failure` for the lowest seed that fails, with only the faults that matter.
// With EVLOOM_SEED it runs that seed alone, in this process, and prints its history.
template <class Scenario>
void explore(Scenario&& scenario, const explore_options& settings = {}) {
  detail::explore([&] { scenario(); }, detail::with_known_framework<Scenario>(settings));
}

// Runs each seed twice in this process, with the faults that exploring would give it. Throws
// `failure`, which names the first event that differs, or the failure that both runs end in.
// Without settings it tries one seed, and with any it tries their `seeds`.
template <class Scenario>
void check_determinism(Scenario&& scenario, const explore_options& settings = {.seeds = 1}) {
  detail::check_determinism([&] { scenario(); }, detail::with_known_framework<Scenario>(settings));
}

}  // namespace sim
}  // namespace evloom
