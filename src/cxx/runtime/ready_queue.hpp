// Runs the operations that are ready, in turns, inside libev callbacks.
#pragma once

#include "runtime/next_poll.hpp"
#include "runtime/parts.hpp"

namespace evloom::detail {

class ready_queue : public executor {
 public:
  ready_queue(loop& owner, loop_parts& its_parts) noexcept;
  virtual ~ready_queue();

  // For libev callbacks: `action` ends operations, and whatever that makes ready is then run.
  template <class Action>
  void take_turn(Action action) noexcept {
    const bool nested = std::exchange(in_turn_, true);
    action();
    if (!nested) run_ready(full_budget);
  }

  // Runs now what earlier turns had no budget for.
  void catch_up() noexcept;
  bool in_turn() const noexcept { return in_turn_; }

  void defer(operation& ready) noexcept override;
  void expect_return(awaited what) noexcept override;
  void settle_return(awaited what) noexcept override;
  void post_return(operation& returned) noexcept override;

 private:
  void request_turn() noexcept override;
  void run_ready(int allowance) noexcept;
  void on_poll() noexcept;

  operation_queue yielded_;
  operation_queue over_budget_;
  // Never started, only fed.
  ev_check turn_request_{};
  next_poll after_poll_;
};

}  // namespace evloom::detail
