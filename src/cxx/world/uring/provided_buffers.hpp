// Blocks that the kernel picks from when bytes arrive, so that a waiting read holds none.
#pragma once

#include <array>
#include <memory>

#include "evloom/lowlevel/pooled_buffer.hpp"
#include "world/descriptor_state.hpp"
#include "world/uring/ring.hpp"

namespace evloom::detail {

class provided_buffers {
 public:
  static constexpr std::uint16_t group = 0;
  static constexpr std::size_t block_bytes = bulk_bytes;

  // Null if the kernel refuses or there is no memory.
  static std::unique_ptr<provided_buffers> make(ring& owner) noexcept;

  // The block that a completion names. Another takes its place.
  lowlevel::pooled_buffer take(unsigned completion_flags) noexcept;
  // After the kernel has run out.
  void grow() noexcept;

 private:
  static constexpr std::size_t first_count = 16;
  static constexpr std::size_t most_count = 512;

  void provide(std::size_t index) noexcept;

  // Shared with the kernel, which reads the tail from the first entry's spare field.
  alignas(4096) std::array<io_uring_buf, most_count> entries_{};
  std::array<lowlevel::pooled_buffer, most_count> blocks_;
  std::size_t count_ = first_count / 2;
  std::uint16_t tail_ = 0;
};

}  // namespace evloom::detail
