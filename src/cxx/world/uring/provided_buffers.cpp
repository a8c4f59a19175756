#include "world/uring/provided_buffers.hpp"

#include <algorithm>
#include <new>

namespace evloom::detail {

std::unique_ptr<provided_buffers> provided_buffers::make(ring& owner) noexcept {
  std::unique_ptr<provided_buffers> made(new (std::nothrow) provided_buffers);
  if (made == nullptr) return nullptr;
  io_uring_buf_reg wanted{};
  wanted.ring_addr = reinterpret_cast<std::uintptr_t>(made->entries_.data());
  wanted.ring_entries = most_count;
  wanted.bgid = group;
  if (owner.register_with(IORING_REGISTER_PBUF_RING, &wanted) != 0) return nullptr;
  made->grow();
  return made;
}

// Without memory the place stays empty until the next `grow`.
void provided_buffers::provide(std::size_t index) noexcept {
  try {
    blocks_[index] = lowlevel::pooled_buffer(block_bytes);
  } catch (const std::bad_alloc&) {
    return;
  }
  io_uring_buf& entry = entries_[tail_ % most_count];
  entry.addr = reinterpret_cast<std::uintptr_t>(blocks_[index].data());
  entry.len = block_bytes;
  entry.bid = static_cast<std::uint16_t>(index);
  __atomic_store_n(&entries_[0].resv, ++tail_, __ATOMIC_RELEASE);
}

lowlevel::pooled_buffer provided_buffers::take(unsigned completion_flags) noexcept {
  const std::size_t index = completion_flags >> IORING_CQE_BUFFER_SHIFT;
  lowlevel::pooled_buffer taken = std::move(blocks_[index]);
  provide(index);
  return taken;
}

void provided_buffers::grow() noexcept {
  count_ = std::min(count_ + first_count / 2, most_count);
  for (std::size_t index = 0; index < count_; ++index) {
    if (blocks_[index].data() == nullptr) provide(index);
  }
}

}  // namespace evloom::detail
