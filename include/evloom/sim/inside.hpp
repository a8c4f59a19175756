// For the tasks of a simulated host. A program may keep random_source, note and check in its real
// build too.
#pragma once

#include "evloom/net.hpp"
#include "evloom/sim/simulation.hpp"

namespace evloom::sim {

// Throws std::logic_error outside a host.
EVLOOM_API host this_host();

// A standard random bit generator. On a host it follows the seed, and elsewhere it gives the
// system's entropy. All of a host's objects draw from one sequence.
class EVLOOM_API random_source {
 public:
  using result_type = std::uint64_t;
  static constexpr result_type min() noexcept { return 0; }
  static constexpr result_type max() noexcept { return UINT64_MAX; }
  result_type operator()() const;

  // Unlike the standard's distributions, these give the same values with every standard library.

  // From 0 to bound - 1. Throws std::invalid_argument for 0.
  std::uint64_t below(std::uint64_t bound) const;
  duration between(duration least, duration most) const;
};

// Adds a line to the history. Outside a host it does nothing.
EVLOOM_API void note(std::string_view text);

// Throws std::logic_error unless `holds`. On a host the simulation then fails, even if that is
// caught, and its report shows the tasks as they were at this call.
EVLOOM_API void check(bool holds, std::string_view what);

struct pair_options {
  // The most bytes that one read or write moves.
  std::size_t chunk = SIZE_MAX;
  // The most unread bytes in each direction.
  std::size_t capacity = std::size_t{64} << 10;
  // Once either end has written this many bytes, every write gives `error`, and so does every read
  // that finds no more bytes.
  std::uint64_t fail_after = UINT64_MAX;
  std::errc error = std::errc::connection_reset;
};

// As make_connection_pair, on this host. Throws std::logic_error outside a host.
EVLOOM_API std::pair<connection, connection> make_stream_pair(const pair_options& settings = {});

}  // namespace evloom::sim

namespace evloom::detail {

// Where libevloom-tls keeps what must end with this run of the host. Null outside a host.
EVLOOM_API std::shared_ptr<void>* tls_state_of_host() noexcept;

}  // namespace evloom::detail
