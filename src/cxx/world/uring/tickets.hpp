#pragma once

#include <cstdint>
#include <new>
#include <vector>

#include "evloom/detail/descriptor.hpp"

namespace evloom::detail {

// Small numbers for the requests that a ring has, so that all can be found if the ring is lost.
class ticket_book {
 public:
  std::size_t count() const noexcept { return requests_.size() - unused_.size(); }

  // Makes the next `issue` possible. False if there is no memory.
  bool reserve() noexcept {
    if (!unused_.empty()) return true;
    try {
      if (unused_.capacity() <= requests_.size()) unused_.reserve(2 * requests_.size() + 1);
      requests_.push_back(nullptr);
    } catch (const std::bad_alloc&) {
      return false;
    }
    unused_.push_back(static_cast<std::uint32_t>(requests_.size() - 1));
    return true;
  }

  std::uint32_t issue(io_request& request) noexcept {
    const std::uint32_t ticket = unused_.back();
    unused_.pop_back();
    requests_[ticket] = &request;
    return ticket;
  }

  io_request& operator[](std::uint32_t ticket) const noexcept { return *requests_[ticket]; }

  // Null if the ticket is not in use.
  io_request* find(std::uint32_t ticket) const noexcept {
    return ticket < requests_.size() ? requests_[ticket] : nullptr;
  }

  io_request& redeem(std::uint32_t ticket) noexcept {
    unused_.push_back(ticket);
    return *std::exchange(requests_[ticket], nullptr);
  }

  template <class Visit>
  void for_each(Visit visit) noexcept {
    for (std::uint32_t ticket = 0; ticket < requests_.size(); ++ticket) {
      if (requests_[ticket] != nullptr) visit(ticket, *requests_[ticket]);
    }
  }

 private:
  std::vector<io_request*> requests_;
  // It has room for every ticket.
  std::vector<std::uint32_t> unused_;
};

}  // namespace evloom::detail
