#pragma once

#include <evx.h>

#include "inspect/session.hpp"

namespace evloom::inspect {

// Writes what one loop does into its slot. Only the thread that uses the loop may call it.
//
// Time is charged to the innermost callback, in unbroken stretches: a callback that runs a nested
// loop does not hold the loop while that one waits or calls others. Tasks cut a
// callback's stretch into several, which together are one hold.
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

  // From now on libevloom says which task runs.
  void add_tasks(probe::task_source& source);

  // Counts the tasks and the watchers other than `own`, and lists them if a viewer has asked for
  // that.
  void answer_viewer(const void* own);

 private:
  struct call {
    const void* stack;
    function_record* function;
    bool is_task;
  };

  // Leaves out the stretches that were stalls by themselves.
  struct hold {
    std::uint64_t began_ns;
    std::uint64_t duration_ns;
    std::int32_t steps;
    const function_record* busiest_task;
  };

  void claim_slot();
  std::uint64_t switch_task(const probe::task_site* task, bool resumed, const void* stack);
  // Ends the hold too.
  void end_stretch(std::uint64_t now);
  void charge_stretch(std::uint64_t now);
  void end_hold();
  void note_stall(const stall_record& stall);
  void drop_abandoned_calls(const void* stack);
  function_record* find_function(const watcher_record& watcher,
                                 const probe::task_site* task = nullptr);
  void publish_task_function(const probe::task_site& task, function_record& function);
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
  hold hold_{};
  probe::task_source* task_sources_ = nullptr;
  // Offset 0 means none.
  std::uint32_t text_used_ = 1;
  std::uint64_t lag_ns_ = 0;
  std::uint64_t worst_untraced_lag_ns_ = 0;
  std::uint64_t counters_traced_ns_ = 0;
};

}  // namespace evloom::inspect
