// Finding a seed that fails, and the fewest of its faults with which it still does.
#include <cstdio>
#include <cstdlib>

#include "evloom/threads.hpp"
#include "sim/explore/worker.hpp"
#include "sim/validate.hpp"

namespace evloom::detail {
namespace simulated {
namespace {

constexpr std::size_t most_jobs = 256;

// Two failures are the same if they differ only in numbers.
std::string without_numbers(std::string reason) {
  std::erase_if(reason, [](char letter) { return letter >= '0' && letter <= '9'; });
  return reason;
}

std::string printable_lines(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    safe += "  " + printable(line) + '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return safe;
}

std::string list_of(const std::map<unsigned, std::string>& faults) {
  std::string text;
  for (const auto& [number, each] : faults) {
    text += "  " + std::to_string(number) + ". " + each + '\n';
  }
  return text;
}

class explorer {
 public:
  explorer(const std::function<void()>& scenario, const sim::explore_options& settings) noexcept
      : scenario_(scenario), settings_(settings) {}

  std::optional<verdict> find_failure() const {
    const std::size_t jobs =
        std::min(settings_.jobs != 0 ? settings_.jobs : core_count(), most_jobs);
    std::optional<verdict> lowest;
    std::list<worker> running;
    for (std::uint64_t begun = 0; !running.empty() || (!lowest && begun != settings_.seeds);) {
      if (!lowest && begun != settings_.seeds && running.size() < jobs) {
        running.emplace_back(scenario_, settings_, replay{settings_.first_seed + begun++}, false);
        continue;
      }
      verdict found = worker::next_of(running);
      if (found.reason && (!lowest || found.wanted.seed < lowest->wanted.seed)) {
        lowest = std::move(found);
      }
    }
    return lowest;
  }

  // Leaves out runs of faults, ever shorter ones, until no single fault can go.
  verdict reduce(verdict best) const {
    const auto end = std::chrono::steady_clock::now() +
                     std::chrono::nanoseconds(to_ticks(settings_.real_time_limit));
    for (std::size_t width = best.faults.size(); width != 0;) {
      const std::size_t before = best.faults.size();
      for (std::size_t first = 0; first < best.faults.size();) {
        if (std::chrono::steady_clock::now() > end) return best;
        verdict found = try_once(without(best, first, width), false);
        if (is_same_failure(found, best)) {
          best = std::move(found);
        } else {
          first += width;
        }
      }
      width = width == 1 && best.faults.size() != before ? 1 : width / 2;
    }
    return best;
  }

  std::string report(const verdict& first) const {
    const verdict reduced = reduce(first);
    verdict last = try_once(reduced.wanted, true);
    const bool repeats = is_same_failure(last, reduced);
    if (!repeats) last = first;
    std::string text = last.reason.value_or("") + "\nseed " + std::to_string(first.wanted.seed) +
                       "; EVLOOM_SEED=" + last.wanted.to_string() + " replays it\n";
    if (!repeats) text += "it did not fail in the same way again; try sim::check_determinism\n";
    if (last.faults.empty()) {
      text += "it needs no fault\n";
    } else {
      text += "the faults that matter, " + std::to_string(last.faults.size()) + " of " +
              std::to_string(first.faults.size()) + ":\n" + list_of(last.faults);
    }
    text += last.circumstances;
    if (!last.output.empty()) text += "it printed:\n" + printable_lines(last.output);
    return text;
  }

 private:
  static bool is_same_failure(const verdict& one, const verdict& other) {
    return one.reason && other.reason &&
           without_numbers(*one.reason) == without_numbers(*other.reason);
  }

  static replay without(const verdict& from, std::size_t first, std::size_t count) {
    std::set<unsigned> kept;
    std::size_t index = 0;
    for (const auto& [number, text] : from.faults) {
      if (index < first || index >= first + count) kept.insert(number);
      ++index;
    }
    return {from.wanted.seed, std::move(kept)};
  }

  verdict try_once(replay wanted, bool is_detailed) const {
    std::list<worker> one;
    one.emplace_back(scenario_, settings_, std::move(wanted), is_detailed);
    return worker::next_of(one);
  }

  const std::function<void()>& scenario_;
  const sim::explore_options& settings_;
};

void replay_here(const std::function<void()>& scenario, const sim::explore_options& settings,
                 const replay& wanted) {
  std::map<unsigned, std::string> faults;
  std::string ending;
  std::exception_ptr trace_refusal;
  trial attempt{wanted, settings};
  attempt.on_fault = [&](unsigned number, const std::string& text) { faults[number] = text; };
  attempt.on_event = [](const std::string& line, std::uint64_t) {
    std::puts(line.c_str());
    // It must be there when a debugger stops, or the process dies.
    std::fflush(stdout);
  };
  attempt.on_end = [&](const history& events, const std::string& circumstances) {
    ending = circumstances;
    const char* const path = std::getenv("EVLOOM_SIM_TRACE");
    try {
      if (path != nullptr && *path != '\0') write_trace(events, path);
    } catch (const std::system_error&) {
      trace_refusal = std::current_exception();
    }
  };
  attempt.keeps_all_events = true;
  const std::optional<std::string> reason = attempt.run(scenario);
  if (trace_refusal) std::rethrow_exception(trace_refusal);
  if (!reason) {
    // Or a stale or mistyped replay would look like a mended bug.
    for (const unsigned number : wanted.faults.value_or(std::set<unsigned>())) {
      require(number != 0 && number <= attempt.faults_planned, "EVLOOM_SEED=" + wanted.to_string(),
              "names a fault that this seed does not have");
    }
    return;
  }
  throw sim::failure(*reason + "\nseed " + wanted.to_string() + '\n' +
                         (faults.empty() ? "" : "its faults:\n" + list_of(faults)) + ending,
                     wanted.seed, attempt.thrown);
}

}  // namespace
}  // namespace simulated

void explore(const std::function<void()>& scenario, const sim::explore_options& settings) {
  simulated::validate(settings);
  if (const auto wanted = simulated::replay_from_environment()) {
    return simulated::replay_here(scenario, settings, *wanted);
  }
  const simulated::explorer seeds(scenario, settings);
  if (const auto found = seeds.find_failure()) {
    throw sim::failure(seeds.report(*found), found->wanted.seed);
  }
}

}  // namespace evloom::detail
