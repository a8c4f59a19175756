#pragma once

#include <cstdint>

#include "sim/base/ticks.hpp"

namespace evloom::detail::simulated {

// Each part draws from a sequence of its own, so that leaving out one fault changes little else.
enum class purpose : std::uint8_t { tasks, program, sockets, disk, wire, faults };

// SplitMix64. Never draw twice in one expression: compilers evaluate arguments in different orders.
class dice {
 public:
  dice(std::uint64_t seed, purpose use, std::uint64_t owner) noexcept
      : state_(mix(mix(mix(seed) + static_cast<std::uint64_t>(use)) + owner)) {}

  std::uint64_t next() noexcept { return mix(state_ += 0x9e3779b97f4a7c15); }
  // `bound` is not 0.
  std::uint64_t below(std::uint64_t bound) noexcept { return next() % bound; }
  bool one_in(std::uint64_t count) noexcept { return below(count) == 0; }

  bool chance(double probability) noexcept {
    return probability > 0 && static_cast<double>(next() >> 11) * 0x1p-53 < probability;
  }

  ticks up_to(ticks most) noexcept {
    return most <= 0 ? 0 : static_cast<ticks>(below(static_cast<std::uint64_t>(most) + 1));
  }

  // As likely to be near `most` as near a half of it, a quarter, and so on.
  ticks on_any_scale(ticks most, unsigned halvings) noexcept {
    const ticks top = most >> below(halvings + 1);
    return top - up_to(top / 2);
  }

  template <class Items>
  auto& pick(Items& items) noexcept {
    return items[below(items.size())];
  }

 private:
  static std::uint64_t mix(std::uint64_t bits) noexcept {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
};

}  // namespace evloom::detail::simulated
