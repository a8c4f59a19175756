// libevent: no locks unless there are threads, the epoll changelist, common timeouts where timers
// share one, and the coarse clock unless precision is asked.
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <event2/thread.h>

#include <cmath>

#include "libraries/sockets_on_readiness.hpp"

namespace bench::lib {

inline void check_setup() {}

using timeout = timeval;
inline timeout timeout_of(double seconds) {
  const auto microseconds = static_cast<long>(std::ceil(seconds * 1e6));
  return {microseconds / 1'000'000, microseconds % 1'000'000};
}

class loop {
 public:
  explicit loop(needs needed = {}) {
    if (needed.other_threads) evthread_use_pthreads();
    event_config* config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    if (!needed.other_threads) event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
    if (needed.precise_timers) event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    raw = event_base_new_with_config(config);
    event_config_free(config);
    require(raw != nullptr, "event_base_new_with_config failed");
  }
  loop(const loop&) = delete;
  ~loop() { event_base_free(raw); }

  void run() { event_base_loop(raw, EVLOOP_NO_EXIT_ON_EMPTY); }
  void stop() { event_base_loopbreak(raw); }
  void poll() { event_base_loop(raw, EVLOOP_ONCE | EVLOOP_NONBLOCK); }
  void invoke_pending() { poll(); }
  void update_time() { event_base_update_cache_time(raw); }
  timeout shared_timeout(double seconds) {
    const timeout duration = timeout_of(seconds);
    return *event_base_init_common_timeout(raw, &duration);
  }

  event_base* raw;
};

// Embedded with event_assign, which saves event_new's allocation and a pointer to follow.
class watcher {
 public:
  void close(loop&) { event_del(&event_); }

 protected:
  template <auto Method, class Owner>
  void assign(loop& on, Owner* owner, int fd, short events) {
    const event_callback_fn callback = [](int, short, void* data) { call<Method, Owner>(data); };
    require(event_assign(&event_, on.raw, fd, events, callback, owner) == 0, "event_assign failed");
  }
  void add(const timeout* after = nullptr) {
    require(event_add(&event_, after) == 0, "event_add failed");
  }
  void activate() { event_active(&event_, 0, 0); }

 private:
  ::event event_{};
};

struct timer : watcher {
  template <auto OnTimeout, class Owner>
  void open(loop& on, Owner* owner) {
    assign<OnTimeout>(on, owner, -1, 0);
  }
  void start(loop&, timeout after) { add(&after); }
  void again(loop&, timeout after) { add(&after); }
  void stop(loop& on) { close(on); }
};

struct readiness : watcher {
  template <auto OnReadable, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    assign<OnReadable>(on, owner, fd, EV_READ | EV_PERSIST);
  }
  void start_reading(loop&) { add(); }
};

struct write_readiness : watcher {
  template <auto OnWritable, class Owner>
  void open(loop& on, Owner* owner, readiness&, int fd) {
    assign<OnWritable>(on, owner, fd, EV_WRITE | EV_PERSIST);
  }
  void start(loop&) { add(); }
  void stop(loop& on) { close(on); }
};

using stream = readiness_stream<loop, readiness>;
using listener = readiness_listener<loop, readiness>;

struct wakeup : watcher {
  template <auto OnWakeup, class Owner>
  void open(loop& on, Owner* owner) {
    assign<OnWakeup>(on, owner, -1, 0);
  }
  void send(loop&) { activate(); }
};

struct event : wakeup {
  void feed(loop& to) { send(to); }
};

}  // namespace bench::lib
