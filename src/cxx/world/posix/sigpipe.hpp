#pragma once

#include <fcntl.h>

#include <csignal>

#include "world/seam.hpp"

namespace evloom::detail {

// Keeps SIGPIPE from the writes to one descriptor that have no MSG_NOSIGNAL.
class sigpipe_held {
 public:
  explicit sigpipe_held(int number) noexcept;
  sigpipe_held(const sigpipe_held&) = delete;
  sigpipe_held& operator=(const sigpipe_held&) = delete;
  ~sigpipe_held();

  // Passes on the outcome of a write of `offered` bytes.
  outcome after(outcome written, std::size_t offered) const noexcept;

 private:
#ifdef F_SETNOSIGPIPE
  int number_;
  bool was_quiet_;
#else
  sigset_t only_sigpipe_{};
  bool was_blocked_;
  bool was_pending_;
#endif
};

}  // namespace evloom::detail
