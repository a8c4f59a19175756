#include "backend/io_uring_sentry.hpp"

#if EVLOOM_HAVE_IO_URING

#include <poll.h>

#include <atomic>
#include <cerrno>

#include "sys/clock.hpp"

namespace evloom::backend {
namespace {

constexpr unsigned ring_entries = 2;
constexpr uint64_t poll_token = 1;
constexpr uint64_t cancel_token = 2;

constexpr uint32_t longest_teardown_seconds = 2;
// In whole seconds of the monotonic clock, or 0.
std::atomic<uint32_t> teardowns_end{0};

uint32_t whole_seconds() { return static_cast<uint32_t>(sys::monotonic_time()); }

}  // namespace

int io_uring_sentry::open() {
  io_uring_params parameters{};
  parameters.flags =
      IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG;
  const int opened = io_uring_setup(ring_entries, &parameters);
  if (opened < 0) return -opened;
  int error = fd_.adopt(opened);
  if (!error) error = -io_uring_queue_mmap(fd_.get(), &parameters, &ring_);
  if (error) {
    fd_.close();
    return error;
  }
  // ThreadSanitizer does not see liburing map memory, which another thread's ring may have had.
  static_cast<void>(teardowns_end.load(std::memory_order_acquire));
  // liburing must never close the descriptor, because the number may be the program's by then.
  ring_.ring_fd = ring_.enter_ring_fd = -1;
  for (unsigned index = 0; index < ring_entries; ++index) ring_.sq.array[index] = index;
  opened_in_.renew();
  return 0;
}

void io_uring_sentry::close() {
  if (!fd_.is_open()) return;
  teardowns_end.exchange(whole_seconds() + longest_teardown_seconds, std::memory_order_release);
  io_uring_queue_exit(&ring_);
  fd_.close();
  polling_ = false;
}

bool io_uring_sentry::teardown_is_pending() {
  uint32_t end = teardowns_end.load(std::memory_order_relaxed);
  if (end == 0) return false;
  return whole_seconds() <= end || !teardowns_end.compare_exchange_strong(end, 0);
}

// A forked child shares the queues' memory with its parent, so it must not even write to them.
bool io_uring_sentry::is_usable() const { return opened_in_.is_current() && fd_.is_still_ours(); }

// Submits what is queued and runs the deferred work. Any thread but the ring's own gets EEXIST.
int io_uring_sentry::enter() {
  __atomic_store_n(ring_.sq.ktail, ring_.sq.sqe_tail, __ATOMIC_RELEASE);
  const int queued = static_cast<int>(io_uring_sq_ready(&ring_));
  const int taken = io_uring_enter(fd_.get(), queued, 0, IORING_ENTER_GETEVENTS, nullptr);
  return taken < 0 ? -taken : taken < queued ? EAGAIN : 0;
}

// A poll that was stirred but finds nothing to report any more goes on without a completion.
int io_uring_sentry::reap() {
  do {
    if (const int error = enter()) return error;
    unsigned head = 0;
    unsigned seen = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      if (completion->user_data == poll_token) polling_ = false;
      ++seen;
    }
    io_uring_cq_advance(&ring_, seen);
  } while (io_uring_cq_has_overflow(&ring_));
  return 0;
}

int io_uring_sentry::post(int fd) {
  if (!is_usable() || reap() != 0) {
    close();
    if (const int error = open()) return error;
  }
  if (polling_) return 0;
  io_uring_sqe* request = io_uring_get_sqe(&ring_);
  io_uring_prep_poll_add(request, fd, POLLIN);
  io_uring_sqe_set_data64(request, poll_token);
  polling_ = true;
  const int error = enter();
  if (error) close();
  return error;
}

void io_uring_sentry::recall() {
  if (!polling_) return;
  if (is_usable()) {
    io_uring_sqe* request = io_uring_get_sqe(&ring_);
    io_uring_prep_poll_remove(request, poll_token);
    io_uring_sqe_set_data64(request, cancel_token);
    if (reap() == 0 && !polling_) return;
  }
  close();
}

}  // namespace evloom::backend

#endif
