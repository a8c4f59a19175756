// One run of a scenario under one seed.
#pragma once

#include <set>

#include "evloom/sim/explore.hpp"
#include "sim/base/history.hpp"

namespace evloom::detail::simulated {

// What EVLOOM_SEED says: "17" for a seed with all its faults, "17:2,5" for only those two.
struct replay {
  std::string to_string() const;

  std::uint64_t seed = 0;
  std::optional<std::set<unsigned>> faults{};
};

// Throws std::invalid_argument.
std::optional<replay> replay_from_environment();

// The simulations that the scenario makes find this, and report to it. Any listener may be empty.
struct trial {
  // Gives why it failed, in one line, or nothing.
  std::optional<std::string> run(const std::function<void()>& scenario);

  static inline thread_local trial* current = nullptr;

  replay wanted;
  const sim::explore_options& settings;
  std::function<void(unsigned number, const std::string& text)> on_fault{};
  history::listener on_event{};
  // As each simulation ends, with its last events and its hosts' tasks.
  std::function<void(const history& events, const std::string& circumstances)> on_end{};
  // Whatever the simulation's history_limit says.
  bool keeps_all_events = false;
  unsigned simulations = 0;
  bool has_run = false;
  bool blames_framework = false;
  unsigned faults_planned = 0;
  std::exception_ptr thrown{};
};

}  // namespace evloom::detail::simulated
