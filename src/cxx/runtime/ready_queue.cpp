#include "runtime/ready_queue.hpp"

#include <algorithm>
#include <climits>

#include "runtime/mailbox.hpp"

namespace evloom::detail {

ready_queue::ready_queue(loop& owner, loop_parts& its_parts) noexcept
    : executor(owner, its_parts),
      after_poll_(
          its_parts.native, 0,
          [](struct ev_loop*, ev_check* check, int) { owner_of<ready_queue>(check).on_poll(); },
          this) {
  turn_request_.data = this;
  turn_request_.cb = [](struct ev_loop*, ev_check* fed, int) {
    owner_of<ready_queue>(fed).take_turn([] {});
  };
}

ready_queue::~ready_queue() { ev_clear_pending(parts.native, &turn_request_); }

void ready_queue::request_turn() noexcept {
  ev_feed_event(parts.native, &turn_request_, EV_CUSTOM);
}

void ready_queue::defer(operation& ready) noexcept {
  yielded_.push(ready);
  after_poll_.want();
}

void ready_queue::run_ready(int allowance) noexcept {
  const running_here running(parts);
  for (budget = allowance; !ready_.empty(); advance(*ready_.pop())) {
    if (budget-- > 0) continue;
    over_budget_.append(ready_);
    after_poll_.want();
    break;
  }
  in_turn_ = false;
}

void ready_queue::on_poll() noexcept {
  take_turn([this] {
    ready_.append(over_budget_);
    ready_.append(yielded_);
  });
  if (yielded_.empty() && over_budget_.empty()) after_poll_.dismiss();
}

void ready_queue::catch_up() noexcept {
  // Enough to carry a result up through its callers and on to another task.
  constexpr std::size_t budget_for_each = 16;
  if (over_budget_.empty() || std::exchange(in_turn_, true)) return;
  const std::size_t allowance = over_budget_.count() * budget_for_each;
  ready_.append(over_budget_);
  run_ready(static_cast<int>(std::min<std::size_t>(allowance, INT_MAX)));
}

void ready_queue::expect_return(awaited what) noexcept { parts.mail->expect(what); }
void ready_queue::settle_return(awaited what) noexcept { parts.mail->settle(what); }
void ready_queue::post_return(operation& returned) noexcept { parts.mail->post(returned); }

}  // namespace evloom::detail
