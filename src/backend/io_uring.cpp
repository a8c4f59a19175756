// The io_uring backend: an epoll set, and a ring that watches it.
//
// A ring's poll holds its file open, so a socket that the program has closed would stay connected
// and bound. The program's descriptors therefore go into epoll, which holds nothing. What the ring
// adds is a poll without a system call: while its flags are clear, the set has nothing to report.
// Posting the ring costs about as much as a dozen polls, so that follows only a run of empty ones.
#include "backend/epoll.hpp"
#include "backend/io_uring_sentry.hpp"

#if EVLOOM_HAVE_IO_URING

#include "backend/poll_events.hpp"

namespace evloom::backend {
namespace {

class io_uring_poller final : public epoll_poller {
 public:
  using epoll_poller::epoll_poller;

  [[gnu::cold]] int reopen() override {
    const bool first = !opened_before_;
    opened_before_ = true;
    posted_ = false;
    sentry_.recall();
    if (const int error = epoll_poller::reopen()) return error;
    // Only a new loop can turn to another backend. An old one carries on without a ring.
    const int error = first ? sentry_.open() : 0;
    note(error);
    // ENOMEM is usually the limit on locked memory, and the ring can wait until that eases.
    return error == EINVAL || error == ENOMEM ? 0 : error;
  }

  [[gnu::cold]] void destroy() override {
    sentry_.recall();
    sys::destroy(this);
  }

  // A number that the program closed may have gone to the ring since.
  int change(int fd, bool fresh) override {
    if (sentry_.has_number(fd) && host_.descriptors[fd].wanted) [[unlikely]]
      return EBADF;
    return epoll_poller::change(fd, fresh);
  }

  int wait(double timeout) override {
    if (posted_ && timeout == 0 && !has_detour() && sentry_.all_quiet()) {
      ++polls_saved_;
      return ETIMEDOUT;
    }
    return wait_in_kernel(timeout);
  }

 private:
  static constexpr uint32_t least_patience = 8;
  static constexpr uint32_t most_patience = 4096;
  static constexpr uint64_t polls_that_pay_for_a_post = 16;

  [[gnu::noinline]] int wait_in_kernel(double timeout) {
    if (posted_ && !sentry_.all_quiet()) stand_down();
    const bool may_be_interrupted =
        timeout != 0 && io_uring_sentry::teardown_is_pending() && !has_detour();
    const int result = may_be_interrupted ? sleep_in_poll(timeout) : epoll_poller::wait(timeout);
    if (timeout != 0 || result != ETIMEDOUT) {
      empty_polls_ = 0;
    } else if (!posted_ && !ring_refused_ && ++empty_polls_ >= patience_) {
      post();
    }
    return result;
  }

  // A ring's teardown ends epoll_wait with EINTR, whereas the kernel restarts poll.
  [[gnu::cold]] int sleep_in_poll(double timeout) {
    int result = epoll_poller::wait(0);
    if (result != ETIMEDOUT) return result;
    pollfd set{fd(), POLLIN, 0};
    result = wait_result(poll_for(&set, 1, timeout));
    if (result == ETIMEDOUT || result == EINTR) return result;
    return epoll_poller::wait(result == 0 ? 0 : timeout);
  }

  [[gnu::cold]] void post() {
    const int error = sentry_.post(fd());
    empty_polls_ = 0;
    polls_saved_ = 0;
    posted_ = !error;
    if (error) patience_ = most_patience;
    note(error);
  }

  void stand_down() {
    posted_ = false;
    if (polls_saved_ >= polls_that_pay_for_a_post) {
      patience_ = least_patience;
    } else if (patience_ < most_patience) {
      patience_ *= 2;
    }
  }

  // A shortage passes, but an old kernel or a sandbox will never say yes.
  void note(int error) {
    ring_refused_ |= error == EINVAL || error == EPERM || error == EACCES || error == ENOSYS;
  }

  io_uring_sentry sentry_;
  uint64_t polls_saved_ = 0;
  uint32_t empty_polls_ = 0;
  // The empty polls in a row that lead to a post.
  uint32_t patience_ = least_patience;
  bool posted_ = false;
  bool opened_before_ = false;
  bool ring_refused_ = false;
};

}  // namespace

poller* create_io_uring(poller_host& host) { return sys::create<io_uring_poller>(host); }

}  // namespace evloom::backend

#endif
