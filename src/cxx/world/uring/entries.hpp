// What a ring is asked for each kind of request, and what its answer means.
#pragma once

#include <sys/socket.h>

#include "world/seam.hpp"
#include "world/uring/provided_buffers.hpp"

namespace evloom::detail {

class entry_writer {
 public:
  explicit entry_writer(ring& owner) noexcept : ring_(owner) {}

  // Whether a plain call is likelier to succeed at once than to be wasted.
  static bool should_try_first(const io_request& request) noexcept;

  // Sets the request's place: `ring` if the ring makes the call, `ring_poll` if it only waits.
  void prepare(io_uring_sqe& entry, io_request& request) noexcept;

  enum class verdict : std::uint8_t {
    finished,
    // It has done a part, and goes on in the same way.
    unfinished,
    // The descriptor is ready, and the call is still to be made.
    ready,
    // The ring did nothing.
    declined,
  };
  verdict judge(io_request& request, io_place place, const ring::completion& answer) noexcept;

  // Made on first use. Null if the kernel refuses.
  provided_buffers* buffers() noexcept;

 private:
  bool prepare_call(io_uring_sqe& entry, io_request& request) noexcept;
  void prepare_write(io_uring_sqe& entry, const transfer& write) noexcept;
  const_buffer join(std::span<const const_buffer> parts) noexcept;

  ring& ring_;
  std::unique_ptr<provided_buffers> buffers_;
  bool asked_for_buffers_ = false;
  // One for each entry. The kernel has copied it once it has taken that entry.
  std::array<msghdr, ring::entry_count> messages_{};
  // The small gathered writes of the entries that the kernel has yet to take.
  std::size_t joined_bytes_ = 0;
  std::array<std::byte, 64 << 10> joined_;
};

}  // namespace evloom::detail
