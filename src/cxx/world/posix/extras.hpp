// What the operating system's descriptors get once they need it.
#pragma once

#include <ev.h>

#include <new>

#include "world/posix/private_fd.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

struct posix_extras final : descriptor_extras, ev_io {
  explicit posix_extras(descriptor_state& state) noexcept : ev_io(), owner(state) {}

  // Null if there is no memory.
  static posix_extras* of(descriptor_state& state) noexcept {
    if (state.extras == nullptr) state.extras.reset(new (std::nothrow) posix_extras(state));
    return existing(state);
  }
  static posix_extras* existing(const descriptor_state& state) noexcept {
    return static_cast<posix_extras*>(state.extras.get());
  }

  // The ev_io is active only while a request waits for it. Its `data` is the loop_parts that used
  // it last.
  descriptor_state& owner;
  // Counts down after a full read had left nothing, as when messages fit the buffer exactly.
  std::uint8_t full_reads_to_doubt = 0;
  // An errno that a batch of datagrams met after its first, and that the next one reports.
  int deferred_error = 0;
  // For a file, the pool's proxy for the head of its line.
  job* file_job = nullptr;
  // The same pipe or terminal, opened again with O_NONBLOCK.
  std::unique_ptr<private_fd> twin;
  // Where the kernel forgets it at a reset.
  std::unique_ptr<address> peer;
  // An epoll set that holds only this descriptor, edge-triggered.
  std::unique_ptr<private_fd> edges;
};

}  // namespace evloom::detail
