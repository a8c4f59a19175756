#pragma once

#include <utility>

#include "evloom/detail/operation.hpp"

namespace evloom::detail {

// First in, first out, through operation::next.
class operation_queue {
 public:
  bool empty() const noexcept { return first_ == nullptr; }

  void push(operation& added) noexcept {
    added.next = nullptr;
    (empty() ? first_ : last_->next) = &added;
    last_ = &added;
  }

  operation* pop() noexcept { return empty() ? nullptr : std::exchange(first_, first_->next); }

  // Empties `other`.
  void append(operation_queue& other) noexcept {
    if (other.empty()) return;
    (empty() ? first_ : last_->next) = std::exchange(other.first_, nullptr);
    last_ = other.last_;
  }

  std::size_t count() const noexcept {
    std::size_t found = 0;
    for (const operation* each = first_; each != nullptr; each = each->next) ++found;
    return found;
  }

 private:
  operation* first_ = nullptr;
  operation* last_ = nullptr;
};

}  // namespace evloom::detail
