#pragma once

#include <span>
#include <vector>

namespace evloom::detail::simulated {

// A queue in one piece of memory, which takes none until it is used.
template <class T>
class fifo {
 public:
  bool empty() const noexcept { return first_ == items_.size(); }
  std::size_t size() const noexcept { return items_.size() - first_; }
  T& front() noexcept { return items_[first_]; }
  T& back() noexcept { return items_.back(); }

  void push(T item) { items_.push_back(std::move(item)); }
  void append(std::span<const T> more) { items_.insert(items_.end(), more.begin(), more.end()); }

  void drop(std::size_t count) noexcept {
    first_ += count;
    if (2 * first_ < items_.size()) return;
    items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(first_));
    first_ = 0;
  }

  T pop() noexcept {
    T taken = std::move(front());
    drop(1);
    return taken;
  }

  void keep_first(std::size_t count) noexcept {
    items_.erase(items_.begin() + static_cast<std::ptrdiff_t>(first_ + count), items_.end());
  }

 private:
  std::vector<T> items_;
  std::size_t first_ = 0;
};

}  // namespace evloom::detail::simulated
