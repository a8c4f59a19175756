#pragma once

#include "runtime/ready_queue.hpp"
#include "sim/base/fifo.hpp"
#include "sim/host/scheduler.hpp"

namespace evloom::detail::simulated {

// A host's ready operations, which run in a seeded order and only when its turn says so.
class task_queue final : public ready_queue {
 public:
  task_queue(loop& owner, loop_parts& its_parts, incarnation& host,
             std::shared_ptr<thread_guard> guard) noexcept
      : ready_queue(owner, its_parts), host_(host), guard_(std::move(guard)) {}

  void begin_turn() noexcept;
  // Gives the number of steps that it took. `order` may be null.
  int run(dice* order) noexcept;
  void end_turn() noexcept { in_turn_ = false; }
  bool has_ready() const noexcept;

  // From now on no task is given the result that it was waiting for.
  void withhold_results() noexcept { withholds_results_ = true; }
  std::size_t expected_returns() const noexcept { return expected_; }
  std::size_t expected_work() const noexcept { return expected_work_; }

 private:
  void request_turn() noexcept override;
  void defer(operation& ready) noexcept override;
  void expect_return(awaited what) noexcept override;
  void settle_return(awaited what) noexcept override;
  void post_return(operation& returned) noexcept override;
  void gather() noexcept;

  incarnation& host_;
  fifo<operation*> choices_;
  operation_queue next_turn_;
  operation_queue returned_;
  std::size_t expected_ = 0;
  std::size_t expected_work_ = 0;
  bool withholds_results_ = false;
  std::shared_ptr<thread_guard> guard_;
};

}  // namespace evloom::detail::simulated
