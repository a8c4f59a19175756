// The operations that have children, and the semaphore.
#include "evloom/compose.hpp"

#include "evloom/scope.hpp"
#include "evloom/sync.hpp"
#include "scheduler.hpp"

namespace evloom {
namespace detail {

phase group_base::on_start() noexcept {
  for (operation* child = next_child(nullptr); child != nullptr && !decided_;
       child = next_child(child)) {
    if (launch(*child, pressure) == phase::running) {
      ++unfinished_;
    } else {
      note_end(*child);
    }
  }
  return outcome();
}

phase group_base::on_child_end(operation& child) noexcept {
  --unfinished_;
  note_end(child);
  return outcome();
}

void group_base::note_end(operation& child) noexcept {
  inherit_failure(child);
  any_cancelled_ |= child.state == phase::cancelled;
  const bool decides = child.state == phase::failed || (child.state == phase::done && !needs_all_);
  if (!decides || std::exchange(decided_, true)) return;
  for (operation* other = next_child(nullptr); other != nullptr; other = next_child(other)) {
    other->cancel(cancellation::requested);
  }
}

phase group_base::outcome() const noexcept {
  if (unfinished_ != 0) return phase::running;
  if (failure) return phase::failed;
  return (needs_all_ ? !any_cancelled_ : decided_) ? phase::done : phase::cancelled;
}

std::string group_base::label() const { return needs_all_ ? "all_of" : "any_of"; }

phase protection_base::on_start() noexcept {
  operation* const first = body();
  has_body_ = first != nullptr;
  if (!has_body_) return start_ending();
  return launch(*first, pressure) == phase::running ? phase::running : on_child_end(*first);
}

phase protection_base::start_ending() noexcept {
  in_ending_ = true;
  const cancellation passed = pressure == cancellation::forced ? pressure : cancellation::none;
  return launch(ending(), passed) == phase::running ? phase::running : outcome();
}

bool protection_base::on_cancel() noexcept {
  return !in_ending_ || pressure == cancellation::forced;
}

phase protection_base::on_child_end(operation& child) noexcept {
  if (in_ending_) return outcome();
  inherit_failure(child);
  return start_ending();
}

phase protection_base::outcome() noexcept {
  inherit_failure(ending());
  if (failure) return phase::failed;
  return has_body_ && body()->state == phase::cancelled ? phase::cancelled : ending().state;
}

operation* protection_base::next_child(operation* previous) noexcept {
  if (previous != nullptr) return nullptr;
  return in_ending_ ? &ending() : body();
}

std::string protection_base::label() const { return has_body_ ? "with_cleanup" : "shield"; }

phase scope_child::on_start() noexcept {
  operation& inner = *next_child(nullptr);
  return launch(inner, pressure) == phase::running ? phase::running : on_child_end(inner);
}

phase scope_child::on_child_end(operation& child) noexcept {
  inherit_failure(child);
  return child.state;
}

std::string scope_child::label() const { return {}; }

void scope_base::enrol(scope_child& child) noexcept {
  children_.push_back(child);
  host->schedule(this, child, pressure);
}

void scope_base::add(scope_child* child) noexcept {
  ++child_count;
  enrol(*child);
}

void scope_base::add_body(scope_child* body) noexcept {
  body_ = body;
  body->next_child(nullptr)->keeps_frame = true;
  enrol(*body);
}

void scope_base::cancel_children() noexcept {
  if (cancelling()) return;
  cancelled_itself_ = true;
  cancel(cancellation::requested);
}

phase scope_base::on_child_end(operation& child) noexcept {
  auto* const ended = static_cast<scope_child*>(&child);
  ended->unlink();
  inherit_failure(child);
  if (failure) cancel(cancellation::requested);
  if (ended != body_) {
    delete ended;
    if (--child_count == 0) wake_all<no_lock>(joiners);
  }
  if (!children_.alone()) return phase::running;
  delete std::exchange(body_, nullptr);
  // A destructor among the body's locals may have spawned one more.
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

phase join_operation::on_start() noexcept {
  return joined_->child_count == 0 ? phase::done : wait_in(joined_->joiners);
}

std::string join_operation::label() const { return "scope.join"; }

}  // namespace detail

detail::phase semaphore::acquire_operation::on_start() noexcept {
  if (source_->available_ == 0) return wait_in(source_->waiters_);
  --source_->available_;
  granted = permit(*source_);
  return detail::phase::done;
}

std::string semaphore::acquire_operation::label() const { return "semaphore.acquire"; }

std::optional<semaphore::permit> semaphore::try_acquire() noexcept {
  if (available_ == 0) return std::nullopt;
  --available_;
  return permit(*this);
}

void semaphore::take_back() noexcept {
  if (waiters_.alone()) {
    ++available_;
    return;
  }
  auto* first = static_cast<acquire_operation*>(waiters_.after());
  first->granted = permit(*this);
  first->wake();
}

}  // namespace evloom
