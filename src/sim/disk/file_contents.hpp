#pragma once

#include <string>

#include "evloom/sim/options.hpp"
#include "sim/base/dice.hpp"
#include "sim/base/fifo.hpp"

namespace evloom::detail::simulated {

// A file's bytes as reads see them, as the disk has them, and the changes that lead from the one
// to the other.
class file_contents {
 public:
  const std::string& bytes() const noexcept { return current_; }

  void write(std::uint64_t offset, std::string_view bytes);
  void resize(std::uint64_t size);

  // Stands for all changes so far.
  std::uint64_t mark() const noexcept { return settled_ + unsynced_.size(); }
  void make_durable(std::uint64_t mark);
  // After a failed sync Linux counts the pages as clean, so no later sync writes them.
  void forget_changes() noexcept;

  // Gives what became of the unsynced changes, or null if there were none.
  const char* crash(dice& fate, const sim::disk_options& settings);

 private:
  struct change {
    // The new size, for a change without bytes.
    std::uint64_t offset;
    std::string bytes;
  };

  void record(change made);
  change take_oldest() noexcept;
  void keep_prefix(dice& fate, std::size_t atomic_bytes);
  void keep_scattered(dice& fate, std::size_t atomic_bytes);

  std::string current_;
  std::string durable_;
  fifo<change> unsynced_;
  std::uint64_t unsynced_bytes_ = 0;
  std::uint64_t settled_ = 0;
};

}  // namespace evloom::detail::simulated
