// ev_async. A watcher's `active` is a slot plus 1. A send names the slot in the wake word or, if
// that names another, sets its bit in a three-level bitmap. So the loop finds the senders without
// looking at the others.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

// Senders use it from other threads, so its blocks never move. Slots beyond its size share bits.
class async_bitmap {
 public:
  using word = uintptr_t;
  static constexpr uint32_t word_bits = 8 * sizeof(word);
  static constexpr uint32_t block_bits = word_bits * word_bits;
  static constexpr uint32_t size = block_bits * word_bits;

  async_bitmap() = default;
  async_bitmap(const async_bitmap&) = delete;
  async_bitmap& operator=(const async_bitmap&) = delete;
  ~async_bitmap();

  [[nodiscard, gnu::cold]] bool reserve(uint32_t slot);
  // Bottom up, while take goes top down: a bit that take misses leaves its summaries set.
  void set(uint32_t slot);
  template <class Found>
  void take(Found found);

 private:
  struct block {
    std::atomic<word> summary{0};
    std::atomic<word> leaves[word_bits]{};
  };

  std::atomic<word> summary_{0};
  std::atomic<block*> blocks_[word_bits]{};
};

struct async_state {
  struct slot {
    // Null while the slot is free.
    ev_async* watcher;
    // Its place in the roster, or the next free slot plus 1.
    uint32_t position;
  };

  ~async_state() { sys::destroy(bitmap.load()); }

  sys::array<slot> slots;
  uint32_t first_free = 0;
  // Slots in libev's order, which is the order of the callbacks.
  sys::array<uint32_t> roster;
  // Has room for every watcher, and the two that can be met twice, so that collecting cannot fail.
  sys::array<uint32_t> batch;
  std::atomic<async_bitmap*> bitmap{nullptr};
};

[[gnu::cold]] void start(loop& owner, ev_async* watcher);
[[gnu::cold]] void stop(loop& owner, ev_async* watcher);
void send(loop& owner, ev_async* watcher);
void collect_asyncs(loop& owner, uint32_t reasons);
[[gnu::cold]] void verify_asyncs(const async_state& state);

}  // namespace evloom::core
