#pragma once

#include <evx.h>

#include "inspect/session.hpp"

namespace evloom::inspect {

// Writes what one loop does into its slot. Only the thread that uses the loop may call it.
//
// Time is charged to the innermost callback, in unbroken stretches: a callback that runs a nested
// loop does not hold the loop while that one waits or calls others.
class recorder {
 public:
  recorder(session& shared, struct ev_loop* loop) : session_(shared), loop_(loop) {}

  // Takes a slot, once in each process. Without one, the other calls do nothing.
  void attach() {
    if (!attached_) claim_slot();
  }
  void detach();
  // In a forked child: the slot is still the parent's.
  void disown();
  // Ends the stretch of a callback that is leaving through exit().
  void process_exiting();

  // `stack` is the hook's frame address, which reveals callbacks that were left by a jump.
  void before_wait(bool may_block, const void* stack);
  void after_wait();
  void before_callback(const evx_watcher_info& info, const void* stack);
  void after_callback();

  // Counts the watchers other than `own`, and lists them if a viewer has asked for that.
  void answer_viewer(const void* own);

 private:
  struct call {
    const void* stack;
    function_record* function;
  };

  void claim_slot();
  void end_stretch(std::uint64_t now);
  void drop_abandoned_calls(const void* stack);
  function_record* find_function(const watcher_record& watcher);
  void publish_module(std::uint64_t address);
  void trace(const trace_record& record);
  void trace_counters(std::uint64_t now);

  session& session_;
  struct ev_loop* loop_;
  loop_slot* slot_ = nullptr;
  bool attached_ = false;
  bool may_block_ = false;
  pthread_t thread_{};
  std::uint32_t depth_ = 0;
  call calls_[max_nesting]{};
  std::uint64_t lag_ns_ = 0;
  std::uint64_t worst_untraced_lag_ns_ = 0;
  std::uint64_t counters_traced_ns_ = 0;
};

}  // namespace evloom::inspect
