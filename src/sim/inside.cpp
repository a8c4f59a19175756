#include <random>

#include "sim/host/incarnation.hpp"
#include "sim/validate.hpp"

namespace evloom::sim {
namespace {

using detail::simulated::incarnation;

incarnation& running_host(const char* caller) {
  incarnation* const found = incarnation::current();
  if (found != nullptr) return *found;
  throw std::logic_error(std::string("evloom::sim: ") + caller + " needs a simulated host's task");
}

}  // namespace

host this_host() { return host(running_host("this_host").host()); }

std::uint64_t random_source::operator()() const {
  if (incarnation* const running = incarnation::current()) {
    return running->host().program_random.next();
  }
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

std::uint64_t random_source::below(std::uint64_t bound) const {
  detail::simulated::require(bound != 0, "the bound of a random number", "must not be 0");
  // The lowest values would make the small results more likely.
  const std::uint64_t unfair = (0 - bound) % bound;
  for (;;) {
    if (const std::uint64_t drawn = (*this)(); drawn >= unfair) return drawn % bound;
  }
}

duration random_source::between(duration least, duration most) const {
  using detail::simulated::to_ticks;
  detail::simulated::require(least <= most, "the least time", "must not be above the most");
  const auto span = static_cast<std::uint64_t>(to_ticks(most) - to_ticks(least));
  return std::chrono::nanoseconds(to_ticks(least) + static_cast<std::int64_t>(below(span + 1)));
}

void note(std::string_view text) {
  const incarnation* const running = incarnation::current();
  if (running != nullptr && !running->is_cut_off()) running->host().kernel.tell(std::string(text));
}

void check(bool holds, std::string_view what) {
  if (holds) return;
  const std::string reason = "a check failed: " + detail::simulated::printable(what);
  const incarnation* const running = incarnation::current();
  if (running != nullptr && !running->is_cut_off()) {
    running->host().turns.fail(running->host().name() + ": " + reason);
  }
  throw std::logic_error(reason);
}

std::pair<connection, connection> make_stream_pair(const pair_options& settings) {
  using detail::simulated::stream_socket;
  detail::simulated::validate(settings);
  const incarnation& running = running_host("make_stream_pair");
  if (running.is_cut_off()) return {};
  const auto ends = running.its_world()
                        .own_pair(stream_socket::make_pair(running.host().kernel, settings),
                                  detail::medium::socket)
                        .value("make_stream_pair");
  return {connection(ends[0]), connection(ends[1])};
}

}  // namespace evloom::sim

std::shared_ptr<void>* evloom::detail::tls_state_of_host() noexcept {
  simulated::incarnation* const running = simulated::incarnation::current();
  return running != nullptr ? &running->tls_state : nullptr;
}
