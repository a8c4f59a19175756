#include "evloom/scope.hpp"

#include "task/executor.hpp"

namespace evloom::detail {

phase scope_child::on_start() noexcept {
  operation& inner = *next_child(nullptr);
  return launch(inner, pressure) == phase::running ? phase::running : on_child_end(inner);
}

phase scope_child::on_child_end(operation& child) noexcept {
  inherit_failure(child);
  return child.state;
}

std::string scope_child::label() const { return {}; }

void scope_child::add_facts(operation_facts& facts) const noexcept {
  facts.block = dynamic_cast<const void*>(this);
}

void scope_base::enrol(scope_child& child) noexcept {
  children_.push_back(child);
  runs_on->schedule(this, child, pressure);
}

void scope_base::add(scope_child* child) noexcept {
  ++child_count;
  enrol(*child);
}

void scope_base::add_body(scope_child* body) noexcept {
  body_ = body;
  enrol(*body);
}

void scope_base::cancel_children() noexcept {
  if (cancelling()) return;
  cancelled_itself_ = true;
  request_cancel();
}

void scope_base::take_failure(scope_child& ended) noexcept {
  if (&ended != body_ && report_failure) {
    try {
      report_failure(std::exchange(ended.failure, nullptr));
      return;
    } catch (...) {
      add_failure(std::current_exception());
    }
  } else {
    inherit_failure(ended);
  }
  request_cancel();
}

phase scope_base::on_child_end(operation& child) noexcept {
  auto* const ended = static_cast<scope_child*>(&child);
  ended->unlink();
  if (child.state == phase::failed) take_failure(*ended);
  if (ended != body_) {
    delete ended;
    if (--child_count == 0) wake_all<no_lock>(joiners);
  }
  if (!children_.alone()) return phase::running;
  delete std::exchange(body_, nullptr);
  // A destructor among the body's arguments may have spawned one more.
  if (!children_.alone()) return phase::running;
  if (failure) return phase::failed;
  return cancelling() && !cancelled_itself_ ? phase::cancelled : phase::done;
}

operation* scope_base::next_child(operation* previous) noexcept {
  link* const found =
      (previous == nullptr ? &children_ : static_cast<scope_child*>(previous))->after();
  return found == &children_ ? nullptr : static_cast<scope_child*>(found);
}

std::string scope_base::label() const { return "scope"; }

void join_operation::start() noexcept {
  if (joined_->child_count == 0) return finish();
  wait_in(joined_->joiners);
}

std::string join_operation::describe() const { return "scope.join"; }

void task_join::start() noexcept {
  if (record_ == nullptr || record_->running == nullptr) return finish();
  wait_in(record_->joiners);
}

std::string task_join::describe() const { return "handle.join"; }

}  // namespace evloom::detail
