#pragma once

#include <csignal>

#include "world/seam.hpp"

namespace evloom::detail {

// For the writes that have no MSG_NOSIGNAL: the signal is held back, and then taken.
class sigpipe_held {
 public:
  sigpipe_held() noexcept;
  sigpipe_held(const sigpipe_held&) = delete;
  sigpipe_held& operator=(const sigpipe_held&) = delete;
  ~sigpipe_held();

  // Passes on the outcome of a write of `offered` bytes.
  outcome after(outcome written, std::size_t offered) const noexcept;

 private:
  sigset_t only_sigpipe_{};
  bool was_blocked_;
  bool was_pending_;
};

}  // namespace evloom::detail
