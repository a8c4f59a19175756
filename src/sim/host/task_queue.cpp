#include "sim/host/task_queue.hpp"

#include "sim/host/incarnation.hpp"

namespace evloom::detail::simulated {

void task_queue::begin_turn() noexcept {
  in_turn_ = true;
  ready_.append(next_turn_);
}

bool task_queue::has_ready() const noexcept {
  return !ready_.empty() || !choices_.empty() || !next_turn_.empty() || !returned_.empty();
}

void task_queue::gather() noexcept {
  while (operation* const back = returned_.pop()) back->on_return();
  while (operation* const ready = ready_.pop()) choices_.push(ready);
}

int task_queue::run(dice* order) noexcept {
  // Enough to carry each result up through its callers and on to another task.
  constexpr std::size_t budget_for_each = 16;
  constexpr std::size_t most_budget = 1 << 24;
  gather();
  const int allowance =
      full_budget + static_cast<int>(std::min(choices_.size() * budget_for_each, most_budget));
  for (budget = allowance; !choices_.empty() && budget > 0 && !host_.is_paused; gather()) {
    if (order != nullptr && choices_.size() > 1) {
      std::swap(choices_.front(), (&choices_.front())[order->below(choices_.size())]);
    }
    operation& chosen = *choices_.pop();
    if (withholds_results_ && chosen.state == phase::done) chosen.state = phase::cancelled;
    --budget;
    advance(chosen);
  }
  return allowance - budget;
}

void task_queue::request_turn() noexcept { host_.request_turn(); }

void task_queue::defer(operation& ready) noexcept { next_turn_.push(ready); }

void task_queue::expect_return(awaited what) noexcept {
  ++expected_;
  if (what == awaited::work) ++expected_work_;
}

void task_queue::settle_return(awaited what) noexcept {
  --expected_;
  if (what == awaited::work) --expected_work_;
}

void task_queue::post_return(operation& returned) noexcept {
  if (guard_->owner != std::this_thread::get_id()) {
    guard_->was_crossed = true;
    return;
  }
  returned_.push(returned);
  if (!in_turn_) request_turn();
}

}  // namespace evloom::detail::simulated
