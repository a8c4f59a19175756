// Sleeps and time limits.
#include "evloom/time.hpp"

#include "runtime/timers.hpp"

namespace evloom {

loop_clock::time_point loop_clock::now() noexcept {
  const detail::loop_parts* const current = detail::loop_parts::current();
  if (current != nullptr) return current->time->now();
  return time_point(std::chrono::steady_clock::now().time_since_epoch());
}

namespace detail {
namespace {

timers& timers_of(const operation& started) noexcept { return *loop_parts::of(started).time; }

}  // namespace

void sleep_operation::start() noexcept {
  timers_of(*this).fix_deadline(*this);
  timers_of(*this).start(*this);
}

void sleep_operation::cancel() noexcept {
  timers_of(*this).stop(*this);
  finish_cancelled();
}

void sleep_operation::on_expiry(std::exception_ptr refusal) noexcept {
  if (refusal) return fail(std::move(refusal));
  finish();
}

std::string sleep_operation::describe() const { return timers_of(*this).describe("sleep", *this); }

void sleep_operation::add_facts(operation_facts& facts) const noexcept {
  facts.watcher_type = EV_TIMER;
}

phase time_limit::on_start() noexcept {
  timers_of(*this).fix_deadline(*this);
  operation& child = *next_child(nullptr);
  if (launch(child, pressure) != phase::running) return outcome_after(child);
  timers_of(*this).start(*this);
  return phase::running;
}

void time_limit::on_expiry(std::exception_ptr refusal) noexcept {
  if (refusal) add_failure(std::move(refusal));
  next_child(nullptr)->request_cancel();
}

phase time_limit::on_child_end(operation& child) noexcept {
  timers_of(*this).stop(*this);
  return outcome_after(child);
}

phase time_limit::outcome_after(operation& child) noexcept {
  inherit_failure(child);
  if (failure) return phase::failed;
  return child.state == phase::cancelled && cancelling() ? phase::cancelled : phase::done;
}

std::string time_limit::label() const { return timers_of(*this).describe("time limit", *this); }

void time_limit::add_facts(operation_facts& facts) const noexcept { facts.watcher_type = EV_TIMER; }

}  // namespace detail
}  // namespace evloom
