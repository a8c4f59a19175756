// The state machine under lowlevel::operation.
#include "evloom/lowlevel/operation.hpp"
#include "task/executor.hpp"

namespace evloom::detail {

phase leaf_operation::on_start() noexcept {
  // `start` may cancel its own task, and must not be interrupted by `cancel`.
  const cancellation earlier = pressure;
  told_to_cancel_ = true;
  try {
    start();
  } catch (...) {
    leave_mailbox();
    add_failure(std::current_exception());
    return phase::failed;
  }
  // Another thread may be writing the outcome just now.
  const bool ends_by_mail = route_ != route::start_returns;
  if (!ends_by_mail && outcome_ != phase::running) return outcome_;
  told_to_cancel_ = false;
  if (pressure != earlier) on_cancel();
  if (ends_by_mail) return phase::running;
  route_ = route::queue;
  return outcome_;
}

bool leaf_operation::on_cancel() noexcept {
  if (!std::exchange(told_to_cancel_, true)) cancel();
  return false;
}

void leaf_operation::announce_end() noexcept {
  if (route_ == route::queue) return end_as(outcome_);
  runs_on->post_return(*this);
}

void leaf_operation::on_return() noexcept {
  leave_mailbox();
  end_as(outcome_);
}

void leaf_operation::expect_other_thread() noexcept {
  leave_mailbox();
  route_ = route::mailbox;
  runs_on->expect_return(awaited::news);
}

void leaf_operation::expect_other_threads_work() noexcept {
  leave_mailbox();
  route_ = route::mailbox_after_work;
  runs_on->expect_return(awaited::work);
}

void leaf_operation::leave_mailbox() noexcept {
  if (route_ == route::mailbox) runs_on->settle_return(awaited::news);
  if (route_ == route::mailbox_after_work) runs_on->settle_return(awaited::work);
}

loop& leaf_operation::owning_loop() const noexcept { return runs_on->handle; }

}  // namespace evloom::detail
