// Sizes are rounded up to a power of two, and each has a free list.
#include "evloom/lowlevel/pooled_buffer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <vector>

#include "task/memory.hpp"

namespace evloom {
namespace {

constexpr std::size_t smallest_bytes = 256;
constexpr std::size_t largest_kept_bytes = std::size_t{256} << 10;
constexpr std::size_t most_kept_bytes = std::size_t{3} << 20;

class buffer_cache {
 public:
  buffer_cache() noexcept = default;
  buffer_cache(const buffer_cache&) = delete;
  buffer_cache& operator=(const buffer_cache&) = delete;

  ~buffer_cache() {
    for (const std::vector<void*>& bin : bins_) {
      for (void* const block : bin) ::operator delete(block);
    }
  }

  void* take(std::size_t size) noexcept {
    std::vector<void*>& bin = bins_[std::countr_zero(size)];
    if (bin.empty()) return nullptr;
    kept_bytes_ -= size;
    void* const block = bin.back();
    bin.pop_back();
    return block;
  }

  bool keep(void* block, std::size_t size) noexcept {
    if (size > largest_kept_bytes || kept_bytes_ + size > most_kept_bytes) return false;
    try {
      bins_[std::countr_zero(size)].push_back(block);
    } catch (const std::bad_alloc&) {
      return false;
    }
    kept_bytes_ += size;
    return true;
  }

 private:
  // Not linked through the blocks, which have often left the processor's cache.
  std::array<std::vector<void*>, std::bit_width(largest_kept_bytes)> bins_{};
  std::size_t kept_bytes_ = 0;
};

__attribute__((tls_model("initial-exec"))) constinit thread_local buffer_cache* buffers = nullptr;

}  // namespace

void detail::start_caching_buffers() noexcept {
  if (may_reuse_memory()) buffers = new (std::nothrow) buffer_cache;
}

void detail::stop_caching_buffers() noexcept { delete std::exchange(buffers, nullptr); }

lowlevel::pooled_buffer::pooled_buffer(std::size_t least_size) : size_(least_size) {
  void* bytes = nullptr;
  if (least_size <= largest_kept_bytes) {
    size_ = std::bit_ceil(std::max(least_size, smallest_bytes));
    if (buffers != nullptr) bytes = buffers->take(size_);
  }
  data_ = static_cast<std::byte*>(bytes != nullptr ? bytes : ::operator new(size_));
}

void lowlevel::pooled_buffer::give_back() noexcept {
  if (buffers == nullptr || !buffers->keep(data_, size_)) ::operator delete(data_);
  data_ = nullptr;
  size_ = 0;
}

}  // namespace evloom
