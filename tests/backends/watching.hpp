// What the backends' own tests share.
#pragma once

#include <evx.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "support/support.hpp"

namespace evloom::test {

// An io watcher that gathers its events. Declare it after its loop.
class probe {
 public:
  probe(struct ev_loop* loop, int fd, int events) : loop_(loop) {
    ev_init(&watcher_, [](struct ev_loop*, ev_io* watcher, int revents) {
      static_cast<probe*>(watcher->data)->seen_ |= revents;
    });
    watcher_.data = this;
    watch(fd, events);
  }
  probe(const probe&) = delete;
  probe& operator=(const probe&) = delete;
  ~probe() { stop(); }

  void watch(int fd, int events) {
    stop();
    ev_io_set(&watcher_, fd, events);
    ev_io_start(loop_, &watcher_);
  }

  // Unlike watch, this tells the loop that the file is the same.
  void modify(int events) {
    stop();
    ev_io_modify(&watcher_, events);
    ev_io_start(loop_, &watcher_);
  }

  void stop() { ev_io_stop(loop_, &watcher_); }

  // The events since the last time.
  int take() { return std::exchange(seen_, 0); }

  // The same, after one more iteration.
  int after(int run_flags) {
    ev_run(loop_, run_flags);
    return take();
  }

 private:
  struct ev_loop* loop_;
  ev_io watcher_{};
  int seen_ = 0;
};

struct terminal {
  descriptor keyboard{posix_openpt(O_RDWR | O_NOCTTY)};
  descriptor line{unlockpt(keyboard) == 0 ? open(ptsname(keyboard), O_RDWR | O_NOCTTY) : -1};

  void type() const { ASSERT_EQ(write(keyboard, "\n", 1), 1); }
};

inline constexpr int failed = EV_ERROR | EV_READ | EV_WRITE;

// Waits as an outer loop would, and returns false if that wait would have gone on.
inline bool wakes_an_outer_loop(struct ev_loop* loop, ev_tstamp within) {
  if (evx_next_timeout(loop) == 0) return true;
  pollfd set{evx_backend_fd(loop), POLLIN, 0};
  return poll(&set, 1, static_cast<int>(within * 1e3)) > 0;
}

}  // namespace evloom::test
