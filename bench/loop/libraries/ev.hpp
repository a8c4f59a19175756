// libev's C interface. The dynamic linker decides whether libev or evloom is behind it.
#pragma once

#include <dlfcn.h>
#include <ev.h>

#include <cstdlib>
#include <filesystem>

#include "libraries/sockets_on_readiness.hpp"

namespace bench::lib {

// A request for a library or a backend that was quietly not met would spoil the comparison.
inline void check_setup() {
  if (const char* folder = std::getenv("LD_LIBRARY_PATH")) {
    Dl_info loaded{};
    dladdr(dlsym(RTLD_DEFAULT, "ev_run"), &loaded);
    std::error_code missing;
    if (!std::filesystem::equivalent(loaded.dli_fname, folder + std::string("/libev.so.4"),
                                     missing)) {
      fail(std::string(loaded.dli_fname) + " was loaded, not the libev.so.4 in " + folder);
    }
  }
  if (const char* flags = std::getenv("LIBEV_FLAGS")) {
    const unsigned wanted = std::strtoul(flags, nullptr, 0) & EVBACKEND_MASK;
    struct ev_loop* trial = ev_loop_new(0);
    if (!trial || (wanted && !(ev_backend(trial) & wanted))) {
      unavailable("the backend that LIBEV_FLAGS names does not work here");
    }
    ev_loop_destroy(trial);
  }
}

using timeout = ev_tstamp;
inline timeout timeout_of(double seconds) { return seconds; }

class loop {
 public:
  explicit loop(needs needed = {}) : raw(ev_loop_new(EVFLAG_AUTO)) {
    require(raw != nullptr, "ev_loop_new failed");
    if (needed.spin_seconds > 0) {
      using set_spin = void (*)(struct ev_loop*, ev_tstamp);
      const auto spin = reinterpret_cast<set_spin>(dlsym(RTLD_DEFAULT, "evx_set_spin"));
      if (!spin) unavailable("this libev.so.4 has no evx_set_spin");
      spin(raw, needed.spin_seconds);
    }
  }
  loop(const loop&) = delete;
  ~loop() { ev_loop_destroy(raw); }

  void run() { ev_run(raw, 0); }
  void stop() { ev_break(raw, EVBREAK_ONE); }
  void poll() { ev_run(raw, EVRUN_NOWAIT); }
  void invoke_pending() { ev_invoke_pending(raw); }
  void update_time() { ev_now_update(raw); }
  timeout shared_timeout(double seconds) { return seconds; }

  struct ev_loop* const raw;
};

template <auto Method, class Owner, class Watcher>
void bind(Watcher* watcher, Owner* owner) {
  void (*const callback)(struct ev_loop*, Watcher*, int) = [](auto, auto fired, int revents) {
    require(!(revents & EV_ERROR), "a watcher received EV_ERROR");
    call<Method, Owner>(fired->data);
  };
  ev_init(watcher, callback);
  watcher->data = owner;
}

class timer {
 public:
  template <auto OnTimeout, class Owner>
  void open(loop&, Owner* owner) {
    bind<OnTimeout>(&watcher_, owner);
  }
  void start(loop& on, timeout after) {
    ev_timer_set(&watcher_, after, 0.);
    ev_timer_start(on.raw, &watcher_);
  }
  void again(loop& on, timeout after) {
    watcher_.repeat = after;
    ev_timer_again(on.raw, &watcher_);
  }
  void stop(loop& on) { ev_timer_stop(on.raw, &watcher_); }
  void close(loop& on) { stop(on); }

 private:
  ev_timer watcher_{};
};

class readiness {
 public:
  template <auto OnReadable, class Owner>
  void open(loop&, Owner* owner, int fd) {
    bind<OnReadable>(&reader_, owner);
    ev_io_set(&reader_, fd, EV_READ);
  }
  void start_reading(loop& on) { ev_io_start(on.raw, &reader_); }
  void close(loop& on) { ev_io_stop(on.raw, &reader_); }

 private:
  ev_io reader_{};
};

class write_readiness {
 public:
  template <auto OnWritable, class Owner>
  void open(loop&, Owner* owner, readiness&, int fd) {
    bind<OnWritable>(&writer_, owner);
    ev_io_set(&writer_, fd, EV_WRITE);
  }
  void start(loop& on) { ev_io_start(on.raw, &writer_); }
  void stop(loop& on) { ev_io_stop(on.raw, &writer_); }

 private:
  ev_io writer_{};
};

using stream = readiness_stream<loop, readiness>;
using listener = readiness_listener<loop, readiness>;

class wakeup {
 public:
  template <auto OnWakeup, class Owner>
  void open(loop& on, Owner* owner) {
    bind<OnWakeup>(&watcher_, owner);
    ev_async_start(on.raw, &watcher_);
  }
  void send(loop& to) { ev_async_send(to.raw, &watcher_); }
  void close(loop& on) { ev_async_stop(on.raw, &watcher_); }

 private:
  ev_async watcher_{};
};

class event {
 public:
  template <auto OnEvent, class Owner>
  void open(loop&, Owner* owner) {
    bind<OnEvent>(&watcher_, owner);
  }
  void feed(loop& to) { ev_feed_event(to.raw, &watcher_, EV_CUSTOM); }

 private:
  ev_check watcher_{};
};

}  // namespace bench::lib
