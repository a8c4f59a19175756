#pragma once

#include <cstddef>
#include <utility>

#include "evloom/detail/export.hpp"

namespace evloom::lowlevel {

// Uninitialised bytes from this thread's pool. Taking and returning them is cheap enough to do for
// each message, so that an idle connection need hold none. Any thread may destroy the object.
class EVLOOM_API pooled_buffer {
 public:
  pooled_buffer() noexcept = default;
  // size() may be larger. Throws std::bad_alloc.
  explicit pooled_buffer(std::size_t least_size);
  pooled_buffer(pooled_buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  pooled_buffer& operator=(pooled_buffer other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~pooled_buffer() { reset(); }

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

  void reset() noexcept {
    if (data_ != nullptr) give_back();
  }

 private:
  void give_back() noexcept;

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace evloom::lowlevel
