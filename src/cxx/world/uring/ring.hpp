// An io_uring that belongs to one thread, and knows nothing of what it is asked to do.
#pragma once

#include <liburing.h>

#include <optional>

#include "runtime/forks.hpp"
#include "world/posix/private_fd.hpp"

namespace evloom::detail {

class ring {
 public:
  static constexpr unsigned entry_count = 256;

  struct completion {
    std::uint64_t tag;
    int outcome;
    unsigned flags;
  };

  ring() = default;
  ring(const ring&) = delete;
  ring& operator=(const ring&) = delete;
  ~ring();

  bool open() noexcept;
  // A forked child shares the ring's memory with its parent, and must not touch it.
  bool is_usable() const noexcept { return error_ == 0 && !made_.is_inherited(); }
  // Why it is no longer usable.
  int error() const noexcept { return error_ != 0 ? error_ : ECANCELED; }
  // Gives an errno.
  int register_with(unsigned opcode, const void* argument) noexcept;

  // Null if the queue is full and the kernel will take nothing just now.
  io_uring_sqe* next_entry() noexcept {
    if (io_uring_sq_space_left(&ring_) == 0) enter(0, nullptr, 0);
    return io_uring_get_sqe(&ring_);
  }
  std::size_t index_of(const io_uring_sqe& entry) const noexcept { return &entry - ring_.sq.sqes; }
  // Whether the kernel has taken every entry but the newest.
  bool has_one_entry() const noexcept { return io_uring_sq_ready(&ring_) == 1; }

  // Submits, and waits up to `seconds` (-1: no limit) for a completion. Returns whether the kernel
  // has left requests that are ready for another call.
  bool submit_and_wait(double seconds) noexcept;
  // Submits, and lets the kernel finish all that is ready.
  void submit_and_finish(std::size_t in_flight) noexcept;
  // How many calls it takes, at most, until what is ready now has finished.
  static std::size_t calls_to_finish(std::size_t in_flight) noexcept {
    // Since Linux 6.13 (IO_LOCAL_TW_DEFAULT_MAX; liburing's report 1474).
    constexpr std::size_t finished_by_each_call = 20;
    return in_flight / finished_by_each_call + 2;
  }

  bool has_completions() const noexcept { return io_uring_cq_ready(&ring_) != 0; }
  std::size_t completion_count() const noexcept { return io_uring_cq_ready(&ring_); }
  // The kernel holds completions for which the queue had no room.
  bool has_overflow() const noexcept { return (flags() & IORING_SQ_CQ_OVERFLOW) != 0; }
  bool has_completion(std::uint64_t tag) noexcept;
  std::optional<completion> take() noexcept;

 private:
  unsigned flags() const noexcept { return __atomic_load_n(ring_.sq.kflags, __ATOMIC_RELAXED); }
  void enter(unsigned awaited, const __kernel_timespec* limit, unsigned mode) noexcept;

  io_uring ring_{};
  private_fd descriptor_;
  unsigned enter_flags_ = IORING_ENTER_EXT_ARG;
  int error_ = 0;
  fork_mark made_;
};

}  // namespace evloom::detail
