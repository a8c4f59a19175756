// Running a seed twice. In one process, so that what a first run leaves behind shows too.
#include "sim/explore/trial.hpp"
#include "sim/validate.hpp"

namespace evloom::detail {
namespace simulated {
namespace {

constexpr std::size_t events_before_difference = 10;

struct recording {
  recording(const std::function<void()>& scenario, const sim::explore_options& settings,
            const replay& wanted) {
    trial attempt{wanted, settings};
    attempt.on_event = [this](const std::string& line, std::uint64_t digest) {
      events.emplace_back(line, digest);
    };
    attempt.on_end = [this](const history&, const std::string& last) { circumstances = last; };
    reason = attempt.run(scenario);
    // A framework can tell of a failure only once, so that is no part of what is compared.
    const bool is_own = reason && !attempt.blames_framework;
    events.emplace_back("the end: " + (is_own ? *reason : "no failure"), 0);
  }

  std::vector<std::pair<std::string, std::uint64_t>> events;
  std::optional<std::string> reason;
  std::string circumstances;
};

void compare_two_runs(const std::function<void()>& scenario, const sim::explore_options& settings,
                      const replay& wanted) {
  const recording one(scenario, settings, wanted);
  const recording other(scenario, settings, wanted);
  const std::string seed = "\nseed " + wanted.to_string() + '\n';
  // Both end in a line that no event has, so neither is a prefix of the other.
  const auto [left, right] =
      std::mismatch(one.events.begin(), one.events.end(), other.events.begin(), other.events.end());
  if (left == one.events.end()) {
    const recording& failed = one.reason ? one : other;
    if (failed.reason)
      throw sim::failure(*failed.reason + seed + failed.circumstances, wanted.seed);
    return;
  }
  const auto index = static_cast<std::size_t>(left - one.events.begin());
  std::string text = "two runs of one seed differ at event " + std::to_string(index + 1) +
                     (left->first == right->first ? ", in the bytes that it moves" : "") + seed +
                     "first:  " + left->first + "\nsecond: " + right->first + '\n';
  if (index != 0) text += "the events before it:\n";
  for (std::size_t at = index - std::min(index, events_before_difference); at != index; ++at) {
    text += one.events[at].first + '\n';
  }
  throw sim::failure(text, wanted.seed);
}

}  // namespace
}  // namespace simulated

void check_determinism(const std::function<void()>& scenario,
                       const sim::explore_options& settings) {
  simulated::validate(settings);
  if (const auto wanted = simulated::replay_from_environment()) {
    return simulated::compare_two_runs(scenario, settings, *wanted);
  }
  for (std::uint64_t index = 0; index != settings.seeds; ++index) {
    simulated::compare_two_runs(scenario, settings, {settings.first_seed + index});
  }
}

}  // namespace evloom::detail
