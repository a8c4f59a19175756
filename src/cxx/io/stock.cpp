#include "world/stock.hpp"

#include <algorithm>
#include <cstring>

#include "world/seam.hpp"

namespace evloom::detail {

stock::~stock() {
  for (; first_ != items_.size(); ++first_) {
    if (items_[first_].block.data() == nullptr) close_connection(items_[first_].end);
  }
}

void stock::close_connection(std::size_t number) noexcept {
  const descriptor unwanted(home_.own_accepted(static_cast<int>(number)).value_or(nullptr));
}

bool stock::add(item added) noexcept {
  try {
    items_.push_back(std::move(added));
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void stock::add_bytes(lowlevel::pooled_buffer block, std::size_t count) noexcept {
  if (has_gap_) return;
  if (first_ != items_.size() && items_.back().block.size() - items_.back().end >= count) {
    item& last = items_.back();
    std::memcpy(last.block.data() + last.end, block.data(), count);
    last.end += count;
  } else if (!add({std::move(block), 0, count})) {
    has_gap_ = true;
    error_ = ENOMEM;
  }
}

void stock::add_connection(int number) noexcept {
  if (!add({{}, 0, static_cast<std::size_t>(number)})) close_connection(number);
}

void stock::add_error(int error) noexcept {
  if (error_ == 0) error_ = error;
}

void stock::drop_first() noexcept {
  items_[first_++].block.reset();
  if (2 * first_ < items_.size()) return;
  items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(first_));
  first_ = 0;
}

std::size_t stock::take_bytes(transfer& read) noexcept {
  item& oldest = items_[first_];
  const std::byte* const bytes = oldest.block.data() + oldest.begin;
  std::size_t count = oldest.end - oldest.begin;
  if (read.kind == io_kind::read_pooled) {
    if (oldest.begin != 0) std::memmove(oldest.block.data(), bytes, count);
    *static_cast<lowlevel::pooled_buffer*>(read.data) = std::move(oldest.block);
  } else {
    count = std::min(count, read.size);
    std::memcpy(read.data, bytes, count);
  }
  oldest.begin += count;
  if (oldest.begin == oldest.end) drop_first();
  return count;
}

void stock::serve(io_request& request) noexcept {
  if (request.kind == io_kind::until_readable) return;
  if (first_ == items_.size()) {
    request.account(-error_);
    if (!has_gap_) error_ = 0;
  } else if (request.kind == io_kind::accept) {
    request.account(static_cast<outcome>(items_[first_].end));
    drop_first();
  } else {
    request.account(static_cast<outcome>(take_bytes(static_cast<transfer&>(request))));
  }
}

}  // namespace evloom::detail
