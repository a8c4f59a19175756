#include "runtime/mailbox.hpp"

#include "runtime/ready_queue.hpp"

namespace evloom::detail {

mailbox::mailbox(loop_parts& parts) : parts_(parts) {
  arrived_.data = this;
  arrived_.cb = [](struct ev_loop*, ev_async* async, int) { owner_of<mailbox>(async).deliver(); };
  // Started once and for all, since a later start could find no descriptor left.
  ev_async_start(parts_.native, &arrived_);
  if (arrived_.active == 0) {
    const std::exception_ptr refusal = last_loop_error(parts_.native);
    ev_async_stop(parts_.native, &arrived_);
    std::rethrow_exception(refusal);
  }
  ev_unref(parts_.native);
}

mailbox::~mailbox() {
  ev_ref(parts_.native);
  ev_async_stop(parts_.native, &arrived_);
}

void mailbox::expect(awaited what) noexcept {
  if (what == awaited::work) begin_work();
  if (expected_++ == 0) ev_ref(parts_.native);
}

void mailbox::settle(awaited what) noexcept {
  if (what == awaited::work) end_work();
  if (--expected_ == 0) ev_unref(parts_.native);
}

void mailbox::post(operation& returned) noexcept {
  // Sending under the lock keeps the loop from taking this last return and going away meanwhile.
  const std::lock_guard held(mutex_);
  const bool first = posted_.empty();
  posted_.push(returned);
  if (first) ev_async_send(parts_.native, &arrived_);
}

void mailbox::deliver() noexcept {
  operation_queue arrived;
  {
    const std::lock_guard held(mutex_);
    arrived.append(posted_);
  }
  parts_.ready->take_turn([&] {
    while (operation* returned = arrived.pop()) returned->on_return();
  });
}

}  // namespace evloom::detail
