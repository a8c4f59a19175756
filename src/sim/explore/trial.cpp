#include "sim/explore/trial.hpp"

#include <charconv>
#include <climits>
#include <cstdlib>

#include "sim/net/network.hpp"
#include "sim/validate.hpp"

namespace evloom::detail::simulated {
namespace {

std::optional<std::uint64_t> parse_whole(std::string_view written) {
  const std::string text = network::canonical(written);
  const bool is_hex = text.starts_with("0x");
  const char* const end = text.data() + text.size();
  std::uint64_t number = 0;
  const auto [rest, error] =
      std::from_chars(text.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);
  return error == std::errc() && rest == end ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string replay::to_string() const {
  std::string text = std::to_string(seed);
  if (!faults) return text;
  text += ':';
  for (const unsigned each : *faults) text += std::to_string(each) + ',';
  return text.substr(0, text.size() - (faults->empty() ? 0 : 1));
}

std::optional<replay> replay_from_environment() {
  constexpr std::string_view separators = ", \t\r\n";
  const char* const setting = std::getenv("EVLOOM_SEED");
  std::string_view text = setting != nullptr ? setting : "";
  if (network::canonical(text).empty()) return std::nullopt;
  const std::string subject = "EVLOOM_SEED=" + printable(text);
  const std::size_t colon = text.find(':');
  const std::optional<std::uint64_t> seed = parse_whole(text.substr(0, colon));
  require(seed.has_value(), subject,
          "must begin with a whole number below 2^64, such as 17 or 0x11");
  replay found{seed.value_or(0)};
  if (colon == text.npos) return found;
  std::set<unsigned>& faults = found.faults.emplace();
  for (text.remove_prefix(colon + 1); text.find_first_not_of(separators) != text.npos;) {
    text.remove_prefix(text.find_first_not_of(separators));
    const std::string_view word = text.substr(0, text.find_first_of(separators));
    const std::uint64_t fault = parse_whole(word).value_or(UINT64_MAX);
    require(fault <= UINT_MAX, subject,
            "must have numbers of faults after its colon, as in 17:2,5");
    faults.insert(static_cast<unsigned>(fault));
    text.remove_prefix(word.size());
  }
  return found;
}

std::optional<std::string> trial::run(const std::function<void()>& scenario) {
  // A framework does not forget a failure, so an earlier one would hide this seed's.
  const bool can_ask = settings.has_failed && !settings.has_failed();
  std::optional<std::string> reason;
  trial* const outer = std::exchange(current, this);
  try {
    scenario();
  } catch (const sim::failure& known) {
    const std::string_view report = known.what();
    reason = report.substr(0, report.find('\n'));
    thrown = known.cause();
  } catch (const std::exception& known) {
    reason = "the scenario threw: " + printable(known.what());
    thrown = std::current_exception();
  } catch (...) {
    reason = "the scenario threw an exception of an unknown type";
    thrown = std::current_exception();
  }
  current = outer;
  blames_framework = !reason && can_ask && settings.has_failed();
  if (blames_framework) reason = "a check of the test framework failed";
  if (!reason && simulations == 0) reason = "the scenario made no simulation";
  if (!reason && !has_run) reason = "the scenario never ran its simulation";
  return reason;
}

}  // namespace evloom::detail::simulated
