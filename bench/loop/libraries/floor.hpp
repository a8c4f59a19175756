// No library: raw epoll with a system call for each change, and timers that only store a number and
// never fire. It shows how much of a row is the kernel's and the workload's own.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <iterator>

#include "libraries/sockets_on_readiness.hpp"

namespace bench::lib {

inline void check_setup() {}

using timeout = double;
inline timeout timeout_of(double seconds) { return seconds; }

struct handler {
  void (*on_readable)(void*) = nullptr;
  void (*on_writable)(void*) = nullptr;
  void* owner = nullptr;
};

class loop {
 public:
  explicit loop(needs = {}) : epoll_(checked(epoll_create1(0), "epoll_create1")) {}
  loop(const loop&) = delete;
  ~loop() { ::close(epoll_); }

  void run() {
    for (running_ = true; running_;) dispatch(-1);
  }
  void stop() { running_ = false; }
  void poll() { dispatch(0); }
  void invoke_pending() {}
  void update_time() {}
  timeout shared_timeout(double seconds) { return seconds; }

  void control(int operation, int fd, std::uint32_t events, handler* target) {
    epoll_event interest{events, {target}};
    checked(epoll_ctl(epoll_, operation, fd, &interest), "epoll_ctl");
  }

 private:
  void dispatch(int timeout_ms) {
    epoll_event ready[256];
    const int count = epoll_wait(epoll_, ready, std::size(ready), timeout_ms);
    for (int index = 0; index < count; ++index) {
      const handler& target = *static_cast<handler*>(ready[index].data.ptr);
      if (ready[index].events & EPOLLOUT) target.on_writable(target.owner);
      if (ready[index].events & EPOLLIN) target.on_readable(target.owner);
    }
  }

  int epoll_;
  bool running_ = false;
};

class timer {
 public:
  template <auto OnTimeout, class Owner>
  void open(loop&, Owner*) {}
  // Out of line, as a library's functions are.
  [[gnu::noinline]] void start(loop&, timeout after) { deadline_ = after; }
  [[gnu::noinline]] void stop(loop&) { deadline_ = 0; }
  void again(loop& on, timeout after) { start(on, after); }
  void close(loop&) {}

 private:
  // As large as an ev_timer, so that the same number fit in the caches.
  [[maybe_unused]] char other_fields_[40]{};
  volatile timeout deadline_ = 0;
};

class readiness {
 public:
  template <auto OnReadable, class Owner>
  void open(loop&, Owner* owner, int fd) {
    handler_ = {.on_readable = call<OnReadable, Owner>, .owner = owner};
    fd_ = fd;
  }
  void start_reading(loop& on) { on.control(EPOLL_CTL_ADD, fd_, EPOLLIN, &handler_); }
  // Closing the descriptor or the loop removes the registration.
  void close(loop&) {}

 private:
  friend class write_readiness;
  void change(loop& on, std::uint32_t events) { on.control(EPOLL_CTL_MOD, fd_, events, &handler_); }

  handler handler_;
  int fd_ = -1;
};

class write_readiness {
 public:
  template <auto OnWritable, class Owner>
  void open(loop&, Owner*, readiness& reader, int) {
    reader_ = &reader;
    reader.handler_.on_writable = call<OnWritable, Owner>;
  }
  void start(loop& on) { reader_->change(on, EPOLLIN | EPOLLOUT); }
  void stop(loop& on) { reader_->change(on, EPOLLIN); }

 private:
  readiness* reader_ = nullptr;
};

using stream = readiness_stream<loop, readiness>;
using listener = readiness_listener<loop, readiness>;

// Each write to an eventfd is a new edge, so it need never be read.
class wakeup {
 public:
  template <auto OnWakeup, class Owner>
  void open(loop& on, Owner* owner) {
    handler_ = {.on_readable = call<OnWakeup, Owner>, .owner = owner};
    fd_ = checked(eventfd(0, EFD_NONBLOCK), "eventfd");
    on.control(EPOLL_CTL_ADD, fd_, EPOLLIN | EPOLLET, &handler_);
  }
  void send(loop&) { checked(eventfd_write(fd_, 1), "eventfd_write"); }
  void close(loop&) { ::close(fd_); }

 private:
  handler handler_;
  int fd_ = -1;
};

class event {
 public:
  template <auto OnEvent, class Owner>
  void open(loop&, Owner* owner) {
    handler_ = {.on_readable = call<OnEvent, Owner>, .owner = owner};
  }
  void feed(loop&) { handler_.on_readable(handler_.owner); }

 private:
  handler handler_;
};

}  // namespace bench::lib
