// How other threads hand operations back to a loop.
#pragma once

#include <mutex>

#include "runtime/parts.hpp"

namespace evloom::detail {

class mailbox {
 public:
  // Throws std::system_error if the loop cannot be woken.
  explicit mailbox(loop_parts& parts);
  mailbox(const mailbox&) = delete;
  mailbox& operator=(const mailbox&) = delete;
  ~mailbox();

  // The loop stays alive until each expectation has been settled.
  void expect(awaited what) noexcept;
  void settle(awaited what) noexcept;
  // From any thread.
  void post(operation& returned) noexcept;

  // Work that returns by some other way than a post.
  void begin_work() noexcept { ++work_; }
  void end_work() noexcept { --work_; }
  bool awaits_work() const noexcept { return work_ != 0; }

  // The mailbox's own watcher, if nothing is expected through it.
  const void* unused_watcher() const noexcept { return expected_ == 0 ? &arrived_ : nullptr; }

 private:
  void deliver() noexcept;

  loop_parts& parts_;
  std::mutex mutex_;
  operation_queue posted_;
  std::size_t expected_ = 0;
  std::size_t work_ = 0;
  ev_async arrived_{};
};

}  // namespace evloom::detail
