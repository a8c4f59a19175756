#include "sim/host/scheduler.hpp"

#include "sim/host/incarnation.hpp"

namespace evloom::detail::simulated {

scheduler::scheduler(timeline& clock, dice order, std::function<std::string()> describe)
    : time(clock), order_(order), describe_(std::move(describe)) {}

// What is left has tasks that could not be cancelled, and whose memory others may still refer to.
scheduler::~scheduler() {
  while (!all_.empty()) all_.pop().outlive_simulation();
}

incarnation& scheduler::adopt(std::unique_ptr<incarnation> born) {
  incarnation& adopted = *born.release();
  all_.add(adopted);
  adopted.request_turn();
  return adopted;
}

void scheduler::enqueue(incarnation& ready) noexcept {
  if (!std::exchange(ready.is_queued, true)) ready_.push_back(&ready);
}

void scheduler::give_turn(incarnation& chosen) {
  in_turn_ = true;
  chosen.take_turn();
  if (chosen.is_finished()) {
    chosen.wind_up();
    if (chosen.is_queued) std::erase(ready_, &chosen);
    dying_.remove(&chosen);
    delete &chosen;
  }
  in_turn_ = false;
}

void scheduler::bury_the_dead() {
  // Bounded, because a task can catch its cancellation and go on.
  constexpr int most_turns = 10000;
  for (int turns = 0; !in_turn_ && !dying_.empty();) {
    incarnation& first = *dying_.front();
    const std::size_t before = dying_.size();
    if (turns++ != 0 && (!first.has_ready_tasks() || turns == most_turns)) {
      dying_.pop_front();
    } else {
      give_turn(first);
    }
    if (dying_.size() < before || dying_.front() != &first) turns = 0;
  }
}

bool scheduler::run_one_turn() {
  if (ready_.empty()) return false;
  if (ready_.size() > 1) std::swap(order_.pick(ready_), ready_.back());
  incarnation& chosen = *ready_.back();
  ready_.pop_back();
  chosen.is_queued = false;
  if (!chosen.is_paused) give_turn(chosen);
  if (!dying_.empty()) bury_the_dead();
  return true;
}

void scheduler::fail(std::string reason, std::exception_ptr cause) noexcept {
  if (!mishap_) mishap_ = {std::move(reason), describe_(), std::move(cause)};
}

bool scheduler::expects_other_threads() const noexcept {
  bool found = false;
  all_.for_each([&](const incarnation& each) { found |= each.expects_other_threads(); });
  return found;
}

}  // namespace evloom::detail::simulated
