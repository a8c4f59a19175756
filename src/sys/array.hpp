// A growable array of plain data. Growth can fail, and then changes nothing.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "sys/diagnostics.hpp"
#include "sys/memory.hpp"

namespace evloom::sys {

class array_storage {
 public:
  // Leaves room to pack an index and three more bits into a positive int.
  static constexpr uint32_t max_size = (1U << 28) - 2;

  array_storage() = default;
  array_storage(const array_storage&) = delete;
  array_storage& operator=(const array_storage&) = delete;
  ~array_storage() { release(block_); }

  uint32_t size() const { return size_; }
  uint32_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == capacity_; }
  void clear() { size_ = 0; }
  void set_size(uint32_t size) {
    debug_require(size <= capacity_, "an array's size is within its capacity");
    size_ = size;
  }

 protected:
  [[gnu::noinline]] bool grow(size_t wanted, size_t element_size);

  void* block_ = nullptr;
  uint32_t size_ = 0;
  uint32_t capacity_ = 0;
};

template <class T>
class array : public array_storage {
  static_assert(std::is_trivially_copyable_v<T>);
  static constexpr size_t element_size = sizeof(T[1]);

 public:
  T* begin() const { return static_cast<T*>(block_); }
  T* end() const { return begin() + size_; }
  T& operator[](size_t index) const { return begin()[index]; }
  T& back() const { return begin()[size_ - 1]; }

  [[nodiscard]] bool reserve(size_t count) {
    return count <= capacity_ || grow(count, element_size);
  }
  [[nodiscard]] bool reserve_more(size_t count = 1) { return reserve(size_ + count); }

  // Makes the array at least `count` long. New elements are all zero bits.
  [[nodiscard]] bool extend(size_t count) {
    if (count <= size_) return true;
    if (!reserve(count)) return false;
    memset(static_cast<void*>(end()), 0, (count - size_) * element_size);
    size_ = count;
    return true;
  }

  [[nodiscard]] bool push(const T& value) {
    if (!reserve_more()) return false;
    push_reserved(value);
    return true;
  }
  void push_reserved(const T& value) {
    debug_require(!full(), "room was reserved");
    begin()[size_++] = value;
  }
  T pop() {
    debug_require(!empty(), "only what is there is popped");
    return begin()[--size_];
  }
};

}  // namespace evloom::sys
