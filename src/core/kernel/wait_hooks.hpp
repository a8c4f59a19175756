// The program's functions that run around a wait, or in its place.
#pragma once

#include "evx.h"

namespace evloom::core {

class wait_hooks {
 public:
  struct sleeper {
    evx_wait_cb function = nullptr;
    void* context = nullptr;
  };

  struct wrapper {
    evx_wait_wrapper function = nullptr;
    void* context = nullptr;
  };

  // Call derive_paths after each.
  void set_lock(ev_loop_callback release, ev_loop_callback acquire) {
    release_ = release;
    acquire_ = acquire;
  }
  void set_sleeper(sleeper replacement) { sleeper_ = replacement; }
  void set_wrapper(wrapper replacement) { wrapper_ = replacement; }

  // Between release and acquire, and inside the wrapper, another thread may use the loop.
  bool have_lock() const { return release_ || acquire_ || wrapper_.function; }
  void release(struct ev_loop* handle) const {
    if (release_) release_(handle);
  }
  void acquire(struct ev_loop* handle) const {
    if (acquire_) acquire_(handle);
  }

  bool have_sleeper() const { return sleeper_.function != nullptr; }
  sleeper current_sleeper() const { return sleeper_; }
  wrapper current_wrapper() const { return wrapper_; }

 private:
  sleeper sleeper_;
  wrapper wrapper_;
  ev_loop_callback release_ = nullptr;
  ev_loop_callback acquire_ = nullptr;
};

}  // namespace evloom::core
