// The roots of a loop's tasks, and how a run ends: by finishing, stopping, failing or deadlock.
#pragma once

#include "runtime/parts.hpp"
#include "task/watch.hpp"

namespace evloom::detail {

class runner {
 public:
  explicit runner(loop_parts& parts) noexcept;
  runner(const runner&) = delete;
  runner& operator=(const runner&) = delete;
  ~runner();

  void run();
  void run_to_end(operation& root);
  void stop() noexcept;
  void spawn(scope_child* child) noexcept;
  // Cancels the spawned tasks, and runs until they have ended.
  void end_spawned() noexcept { unwind(spawned_); }
  // Hands an exception to run. Without a run to receive it, it is thrown from a callback.
  void fail(std::exception_ptr failure) noexcept;
  // Ends the run that is in progress as a deadlock. False if there is none.
  bool give_up() noexcept;
  bool is_running() const noexcept { return run_depth_ != 0; }
  bool is_inside_run_to_end() const noexcept { return root_ != nullptr; }
  std::string dump(bool fold = false) const;

  // For a driver, which runs the loop itself.
  void cancel_spawned(cancellation level) noexcept { spawned_.request_cancel(level); }
  bool has_spawned() const noexcept { return spawned_.live(); }
  bool was_stopped() const noexcept { return stopped_; }
  bool has_failure() const noexcept { return failure_ != nullptr; }
  std::exception_ptr take_failure() noexcept { return std::exchange(failure_, nullptr); }

 private:
  // The parent of a whole tree.
  class anchor final : public operation {
   public:
    anchor(runner& owner, bool ends_run) noexcept;
    phase on_start() noexcept override { return phase::running; }
    phase on_child_end(operation& child) noexcept override;
    std::string label() const override { return {}; }

   private:
    runner& owner_;
    bool ends_run_;
  };

  class root_scope final : public scope_base {
   public:
    phase on_start() noexcept override { return phase::running; }
  };

  void enter_run() const;
  void run_native() noexcept;
  void note_deadlock() noexcept;
  void unwind(operation& root) noexcept;
  void rethrow_failure();

  loop_parts& parts_;
  // Never started, only fed.
  ev_check failure_request_{};
  // ev_depth inside the run that is in progress, or 0.
  unsigned run_depth_ = 0;
  bool stopped_ = false;
  bool stuck_ = false;
  bool unwinding_ = false;
  std::exception_ptr failure_;
  operation* root_ = nullptr;
  anchor root_anchor_{*this, true};
  anchor spawned_anchor_{*this, false};
  root_scope spawned_;
  task_watch watch_;
};

}  // namespace evloom::detail
