// SplitMix64, for hashing and for evx_shuffle.
#pragma once

#include <cstdint>

namespace evloom::core {

constexpr uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

constexpr uint64_t next_random(uint64_t& state) { return scramble(state += 0x9e3779b97f4a7c15); }

}  // namespace evloom::core
