// How the loop is being run: how deeply, whether it is to stop, and who invokes its callbacks.
#pragma once

#include <utility>

#include "ev.h"

namespace evloom::core {

class run_state {
 public:
  void enter() {
    ++depth_;
    break_request_ = EVBREAK_CANCEL;
  }

  void leave() {
    if (break_request_ == EVBREAK_ONE) break_request_ = EVBREAK_CANCEL;
    // A callback can destroy the default loop, which leaves a new state in its place.
    if (depth_) --depth_;
  }

  unsigned depth() const { return depth_; }
  void request_break(int how) { break_request_ = how; }
  bool is_breaking() const { return break_request_ != EVBREAK_CANCEL; }

  // True once: for the first run that goes on until it is stopped.
  bool begins_first_free_run() { return !std::exchange(has_run_freely_, true); }

  ev_loop_callback invoke_hook() const { return invoke_hook_; }
  void set_invoke_hook(ev_loop_callback hook) { invoke_hook_ = hook; }

  // Around callbacks that are invoked other than by ev_run. Returns the earlier setting.
  bool set_invoking(bool invoking) { return std::exchange(invoking_, invoking); }
  // False if the caller is certainly not one of the loop's callbacks.
  bool may_be_in_callback() const { return depth_ || invoking_ || invoke_hook_; }

 private:
  int break_request_ = EVBREAK_CANCEL;
  unsigned depth_ = 0;
  ev_loop_callback invoke_hook_ = nullptr;
  bool invoking_ = false;
  bool has_run_freely_ = false;
};

}  // namespace evloom::core
