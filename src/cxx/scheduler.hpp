// The inside of a loop: it runs operations from its queue, within libev callbacks.
#pragma once

#include <ev.h>

#include <memory>
#include <mutex>

#include "evloom/detail/watcher.hpp"
#include "evloom/loop.hpp"
#include "operation_queue.hpp"

namespace evloom::detail {

class io_engine;
class thread_pool;
class virtual_clock;

class scheduler {
 public:
  // Operations that may end without a wait before the loop must poll again.
  static constexpr int full_budget = 256;
  // Operations that may be starting, one inside the other, on the stack.
  static constexpr int deepest_start = 48;

  scheduler(loop& handle, struct ev_loop* adopted, const loop_options& options);
  scheduler(const scheduler&) = delete;
  scheduler& operator=(const scheduler&) = delete;
  ~scheduler();

  static scheduler& of(loop& handle) noexcept { return *handle.scheduler_; }
  // Null if this thread has no loop.
  static scheduler* current() noexcept;

  loop& handle() const noexcept { return handle_; }
  const loop_options& options() const noexcept { return options_; }
  struct ev_loop* native() const noexcept {
    return native_;
  }

  // Makes `child` start from the queue.
  void schedule(operation* parent, operation& child, cancellation inherited) noexcept;

  void enqueue(operation& ready) noexcept {
    ready_.push(ready);
    if (!in_turn_) ev_feed_event(native_, &turn_request_, EV_CUSTOM);
  }

  // As enqueue, but after the next poll.
  void defer(operation& ready) noexcept;

  // For libev callbacks: `action` finishes operations, and whatever that makes ready is then run.
  template <class Action>
  void take_turn(Action action) noexcept {
    const bool nested = std::exchange(in_turn_, true);
    action();
    if (!nested) run_ready();
  }

  void run();
  void run_to_end(operation& root);
  void stop() noexcept;
  void spawn(scope_child* child) noexcept;
  // Hands an exception to run. Without a run to receive it, it is thrown from a callback.
  void fail(std::exception_ptr failure) noexcept;
  // Ends the run that is in progress as a deadlock. False if there is none.
  bool give_up() noexcept;
  // By something other than a timer.
  bool can_be_woken() const noexcept;
  std::string dump() const;

  void expect_return() noexcept;
  void forget_return() noexcept;
  void post_return(operation& returned) noexcept;

  io_engine& engine() noexcept { return engine_ != nullptr ? *engine_ : choose_engine(); }
  // False if there is a ring already.
  bool insist_on_readiness() noexcept;
  thread_pool& pool();
  void use_virtual_time(duration patience);

  double seconds_now() const noexcept;
  loop_clock::time_point now() const noexcept;
  // A timer has fired that was set for this time.
  void note_reached(double deadline) noexcept;

  int budget = 0;
  int start_depth = 0;
  // Jobs on other threads that will end by themselves. Virtual time waits for them.
  std::size_t real_work = 0;
  link residents;

 private:
  // The parent of a whole tree.
  class anchor final : public operation {
   public:
    anchor(scheduler& owner, bool ends_run) noexcept : ends_run_(ends_run) { host = &owner; }
    phase on_start() noexcept override { return phase::running; }
    phase on_child_end(operation& child) noexcept override;
    std::string label() const override { return {}; }

   private:
    bool ends_run_;
  };

  class root_scope final : public scope_base {
   public:
    phase on_start() noexcept override { return phase::running; }
  };

  void run_ready() noexcept;
  void take_returns() noexcept;
  void enter_run() const;
  void run_native() noexcept;
  void break_native() noexcept;
  void note_deadlock() noexcept;
  void unwind(operation& root) noexcept;
  void rethrow_failure();
  io_engine& choose_engine() noexcept;
  void abandon_inherited_pool() noexcept;

  loop& handle_;
  loop_options options_;
  struct ev_loop* native_;
  bool owns_native_;
  scheduler* older_ = nullptr;

  operation_queue ready_;
  operation_queue deferred_;
  bool in_turn_ = false;
  // Never started, only fed.
  ev_check turn_request_{};
  ev_check failure_request_{};
  // Both are active while anything is deferred: one stops the loop sleeping, the other resumes.
  ev_idle stay_awake_{};
  ev_check after_poll_{};

  // ev_depth inside the run that is in progress, or 0.
  unsigned run_depth_ = 0;
  bool broken_ = false;
  bool stuck_ = false;
  bool unwinding_ = false;
  std::exception_ptr failure_;
  operation* root_ = nullptr;
  anchor root_anchor_{*this, true};
  anchor spawned_anchor_{*this, false};
  root_scope spawned_;

  std::mutex returns_mutex_;
  operation_queue returns_;
  std::size_t expected_returns_ = 0;
  ev_async returns_arrived_{};

  io_engine* engine_ = nullptr;
  std::unique_ptr<io_engine> ring_;
  std::unique_ptr<thread_pool> pool_;
  std::unique_ptr<virtual_clock> virtual_clock_;
};

// operation.cpp
void advance(operation& ready) noexcept;
void dump_tree(operation& root, std::string& text);

// result.cpp
void merge_failure(std::exception_ptr& into, std::exception_ptr another) noexcept;
// The reason for the EV_ERROR that a callback has just received.
std::exception_ptr last_loop_error(struct ev_loop* loop) noexcept;

// frames.cpp: frames are kept for reuse only while the thread has a loop.
void start_caching_frames() noexcept;
void stop_caching_frames() noexcept;

// wait.cpp

// Makes any number of seconds fit loop_clock. NaN becomes 0.
double clamp_seconds(double seconds) noexcept;

}  // namespace evloom::detail
