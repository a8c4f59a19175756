#include "world/uring/ring.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmath>

#include "runtime/timers.hpp"

namespace evloom::detail {
namespace {

// Of Linux 6.15. Without the flag, a thread that sleeps in a ring counts as waiting for the disk.
constexpr unsigned feature_no_iowait = 1U << 17;
constexpr unsigned enter_no_iowait = 1U << 7;

}  // namespace

bool ring::open() noexcept {
  // A daemon makes its loop before it forks, and its ring afterwards.
  made_ = fork_mark();
  io_uring_params parameters{};
  // Without DEFER_TASKRUN (Linux 6.1), completions interrupt the program's own system calls.
  parameters.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                     IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
  parameters.cq_entries = 4096;
  if (io_uring_queue_init_params(entry_count, &ring_, &parameters) != 0) return false;
  descriptor_ = private_fd(ring_.ring_fd);
  ring_.ring_fd = ring_.enter_ring_fd = descriptor_.number();
  if (!descriptor_.is_open()) {
    io_uring_queue_exit(&ring_);
    return false;
  }
  if ((parameters.features & feature_no_iowait) != 0) enter_flags_ |= enter_no_iowait;
  // Entering is then cheaper, and still works if the program closes the descriptor.
  if (io_uring_register_ring_fd(&ring_) == 1) enter_flags_ |= IORING_ENTER_REGISTERED_RING;
  // A sandbox may allow the set-up and refuse this.
  enter(0, nullptr, 0);
  return is_usable();
}

ring::~ring() {
  if (!descriptor_.is_open()) return;
  const bool registered = (enter_flags_ & IORING_ENTER_REGISTERED_RING) != 0;
  if (registered && !made_.is_inherited() && descriptor_.is_intact()) {
    io_uring_unregister_ring_fd(&ring_);
  }
  // liburing only unmaps; descriptor_ closes.
  ring_.ring_fd = -1;
  ring_.int_flags = 0;
  io_uring_queue_exit(&ring_);
}

int ring::register_with(unsigned opcode, const void* argument) noexcept {
  if (!descriptor_.is_intact()) return EBADF;
  return ::syscall(SYS_io_uring_register, descriptor_.number(), opcode, argument, 1) < 0 ? errno
                                                                                         : 0;
}

// liburing can pass enter_no_iowait only since 2.10.
void ring::enter(unsigned awaited, const __kernel_timespec* limit, unsigned mode) noexcept {
  ring_.sq.sqe_head = ring_.sq.sqe_tail;
  io_uring_smp_store_release(ring_.sq.ktail, ring_.sq.sqe_tail);
  io_uring_getevents_arg argument{};
  argument.ts = reinterpret_cast<std::uintptr_t>(limit);
  const long submitted =
      ::syscall(SYS_io_uring_enter, ring_.enter_ring_fd, io_uring_sq_ready(&ring_), awaited,
                enter_flags_ | mode, &argument, sizeof argument);
  const bool passing = submitted >= 0 || errno == EINTR || errno == ETIME || errno == EBUSY ||
                       errno == EAGAIN || errno == ENOMEM;
  if (!passing) error_ = errno;
}

bool ring::submit_and_wait(double seconds) noexcept {
  const auto nanoseconds = static_cast<long long>(std::ceil(clamp_seconds(seconds) * 1e9));
  const __kernel_timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  enter(seconds != 0 ? 1 : 0, seconds > 0 ? &limit : nullptr, IORING_ENTER_GETEVENTS);
  return error_ == 0 && (flags() & IORING_SQ_TASKRUN) != 0;
}

void ring::submit_and_finish(std::size_t in_flight) noexcept {
  std::size_t calls_left = calls_to_finish(in_flight);
  while (submit_and_wait(0) && calls_left != 0) --calls_left;
}

bool ring::has_completion(std::uint64_t tag) noexcept {
  unsigned head = 0;
  io_uring_cqe* each = nullptr;
  io_uring_for_each_cqe(&ring_, head, each) {
    if (each->user_data == tag) return true;
  }
  return false;
}

std::optional<ring::completion> ring::take() noexcept {
  if (is_usable() && !has_completions() && has_overflow())
    enter(0, nullptr, IORING_ENTER_GETEVENTS);
  if (!is_usable() || !has_completions()) return std::nullopt;
  const io_uring_cqe& first = ring_.cq.cqes[*ring_.cq.khead & ring_.cq.ring_mask];
  const completion taken{first.user_data, first.res, first.flags};
  io_uring_cq_advance(&ring_, 1);
  return taken;
}

}  // namespace evloom::detail
