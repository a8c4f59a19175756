// The operations that have a fixed number of children.
#include "evloom/compose.hpp"

#include "evloom/lowlevel/operation.hpp"

namespace evloom::detail {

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
    other->request_cancel();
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

phase cancel_catcher_base::on_start() noexcept {
  operation& inner = *next_child(nullptr);
  return launch(inner, pressure) == phase::running ? phase::running : on_child_end(inner);
}

phase cancel_catcher_base::on_child_end(operation& child) noexcept {
  inherit_failure(child);
  return failure ? phase::failed : phase::done;
}

std::string cancel_catcher_base::label() const { return {}; }

}  // namespace evloom::detail
