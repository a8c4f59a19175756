// A ring with one job: to show in memory whether a descriptor may have become readable.
//
//   closed --open--> idle --post--> posted --readable--> stirred --post--> posted
//
// It holds at most one poll and its cancellation, so its completion queue has room to spare. The
// kernel defers all of the ring's work until its own thread asks, and only raises a flag meanwhile.
// A ring of any other kind would interrupt the program's system calls with EINTR.
#pragma once

#include "sys/platform.hpp"

#if EVLOOM_HAVE_IO_URING

#include <liburing.h>

#include <cstdint>

#include "sys/owned_fd.hpp"
#include "sys/process.hpp"

namespace evloom::backend {

class io_uring_sentry {
 public:
  io_uring_sentry() = default;
  io_uring_sentry(const io_uring_sentry&) = delete;
  io_uring_sentry& operator=(const io_uring_sentry&) = delete;
  ~io_uring_sentry() { close(); }

  // Returns 0 or an errno value: EINVAL before Linux 6.1, which cannot defer a ring's work.
  int open();

  bool has_number(int fd) const { return fd == fd_.get() && fd_.is_still_ours(); }

  // Watches `fd`, which must stay the same until recall. Returns 0 or an errno value.
  int post(int fd);

  // After a successful post, true while the descriptor has not been readable. Any thread may ask.
  bool all_quiet() const {
    constexpr unsigned work_waits = IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW;
    return !(__atomic_load_n(ring_.sq.kflags, __ATOMIC_ACQUIRE) & work_waits) &&
           io_uring_cq_ready(&ring_) == 0;
  }

  // Ends the watch. A poll holds its file open, whatever becomes of the descriptor.
  void recall();

  // The kernel dismantles a closed ring some tens of milliseconds later, and then interrupts the
  // thread that used it. True while that may still happen somewhere in this process.
  static bool teardown_is_pending();

 private:
  bool is_usable() const;
  int enter();
  int reap();
  void close();

  io_uring ring_{};
  sys::owned_fd fd_;
  sys::process_stamp opened_in_;
  bool polling_ = false;
};

}  // namespace evloom::backend

#endif
