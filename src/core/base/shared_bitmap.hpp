// A set of small numbers that any thread or signal handler may add to, and one thread empties.
// It has three levels, so emptying it costs only as much as it holds. Its blocks never move.
#pragma once

#include <atomic>
#include <cstdint>

#include "sys/memory.hpp"

namespace evloom::core {

class shared_bitmap {
  using word = uintptr_t;
  static constexpr uint32_t word_bits = 8 * sizeof(word);
  static constexpr uint32_t block_bits = word_bits * word_bits;

 public:
  // Numbers that differ by a multiple of this share a bit.
  static constexpr uint32_t size = block_bits * word_bits;

  shared_bitmap() = default;
  shared_bitmap(const shared_bitmap&) = delete;
  shared_bitmap& operator=(const shared_bitmap&) = delete;
  ~shared_bitmap() {
    for (std::atomic<block*>& each : blocks_) sys::destroy(each.load());
  }

  [[nodiscard]] bool reserve(uint32_t number) {
    std::atomic<block*>& place = blocks_[number % size / block_bits];
    if (!place.load()) place = sys::create<block>();
    return place.load() != nullptr;
  }

  // Bottom up, while take goes top down: a bit that take misses leaves its summaries set.
  void set(uint32_t number) {
    const uint32_t block_index = number % size / block_bits;
    const uint32_t leaf_index = number % block_bits / word_bits;
    block* home = blocks_[block_index].load();
    if (!home) return;
    set_bit(home->leaves[leaf_index], number % word_bits);
    set_bit(home->summary, leaf_index);
    set_bit(summary_, block_index);
  }

  template <class Found>
  void take(Found found) {
    take_bits(summary_, [&](uint32_t block_index) {
      block& each = *blocks_[block_index].load();
      take_bits(each.summary, [&](uint32_t leaf_index) {
        take_bits(each.leaves[leaf_index], [&](uint32_t bit) {
          found(block_index * block_bits + leaf_index * word_bits + bit);
        });
      });
    });
  }

 private:
  struct block {
    std::atomic<word> summary{0};
    std::atomic<word> leaves[word_bits]{};
  };

  static void set_bit(std::atomic<word>& bits, uint32_t index) {
    if (!(bits.load() >> index & 1)) bits.fetch_or(word{1} << index);
  }

  template <class Found>
  static void take_bits(std::atomic<word>& from, Found found) {
    for (word bits = from.exchange(0); bits; bits &= bits - 1)
      found(static_cast<uint32_t>(__builtin_ctzll(bits)));
  }

  std::atomic<word> summary_{0};
  std::atomic<block*> blocks_[word_bits]{};
};

}  // namespace evloom::core
