// A descriptor of the loop's own, with the hidden watcher that is always on it.
#pragma once

#include "core/kernel/hidden.hpp"
#include "sys/owned_fd.hpp"

namespace evloom::core {

class internal_fd {
 public:
  static internal_fd& of(ev_io* watcher) { return *reinterpret_cast<internal_fd*>(watcher); }

  // Takes the result of the call that opened it. Returns 0 or an errno value.
  [[nodiscard, gnu::cold]] int open(loop& owner, int opened, hidden_handler handler);
  // The same, after descriptor() has been opened in some other way.
  [[nodiscard, gnu::cold]] int watch(loop& owner, hidden_handler handler, int events);
  [[gnu::cold]] void close(loop& owner);

  // For the handler: false, with a rebuild asked for, if the number is no longer the loop's.
  bool is_usable(loop& owner);

  sys::owned_fd& descriptor() { return descriptor_; }
  int get() const { return descriptor_.get(); }
  bool is_open() const { return descriptor_.is_open(); }
  ev_watcher* watcher() { return base(&watcher_); }

 private:
  // First, so that the table can find the descriptor from the watcher.
  ev_io watcher_{};
  sys::owned_fd descriptor_;
};

}  // namespace evloom::core
