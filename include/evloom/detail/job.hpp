#pragma once

#include "evloom/detail/link.hpp"

namespace evloom::detail {

// Blocking work for a pool, which calls both functions on one of its threads.
class job : public link {
 public:
  virtual void work() noexcept = 0;
  // The pool's last touch. Its thread counts as free by now.
  virtual void hand_back() noexcept = 0;

 protected:
  job() noexcept = default;
  job(job&&) noexcept = default;
  ~job() = default;
};

}  // namespace evloom::detail
