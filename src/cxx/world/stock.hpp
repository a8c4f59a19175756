// Part of the seam: bytes or connections that an engine has taken before anybody asked for them.
#pragma once

#include <vector>

#include "evloom/detail/descriptor.hpp"
#include "evloom/lowlevel/pooled_buffer.hpp"

namespace evloom::detail {

class world;

class stock {
 public:
  // With room for one item, so that only a burst can meet a want of memory.
  explicit stock(world& home) : home_(home) { items_.reserve(1); }
  stock(const stock&) = delete;
  stock& operator=(const stock&) = delete;
  ~stock();

  bool empty() const noexcept { return first_ == items_.size() && error_ == 0; }
  // Nobody is taking them, so the engine should stop.
  bool is_full() const noexcept { return items_.size() - first_ >= most_items; }

  // Without memory for these, the reads end with ENOMEM, and the connection is closed.
  void add_bytes(lowlevel::pooled_buffer block, std::size_t count) noexcept;
  void add_connection(int number) noexcept;
  // It is given after all that came before it.
  void add_error(int error) noexcept;

  // Carries out a reading request. The stock must not be empty.
  void serve(io_request& request) noexcept;

  // The engine's own request that adds to this, if there is one now. It is in no line.
  io_request* feeder = nullptr;

 private:
  static constexpr std::size_t most_items = 16;

  struct item {
    // Empty for a connection, whose number is in `end`.
    lowlevel::pooled_buffer block;
    std::size_t begin;
    std::size_t end;
  };

  bool add(item added) noexcept;
  std::size_t take_bytes(transfer& read) noexcept;
  void drop_first() noexcept;
  void close_connection(std::size_t number) noexcept;

  world& home_;
  std::vector<item> items_;
  std::size_t first_ = 0;
  int error_ = 0;
  bool has_gap_ = false;
};

}  // namespace evloom::detail
