// libuv: streams with uv_read_start and uv_try_write, and uv_poll_t only where readiness is asked.
#pragma once

#include <uv.h>

#include <cmath>

#include "adapter.hpp"

namespace bench::lib {

inline void check_setup() {}

inline void succeed(int status) {
  if (status < 0) [[unlikely]] {
    fail(uv_strerror(status));
  }
}

template <class Handle>
void close_handle(Handle& handle, uv_close_cb closed = nullptr) {
  uv_close(reinterpret_cast<uv_handle_t*>(&handle), closed);
}

// libuv counts whole milliseconds.
using timeout = std::uint64_t;
inline timeout timeout_of(double seconds) { return static_cast<timeout>(std::ceil(seconds * 1e3)); }

class loop {
 public:
  explicit loop(needs = {}) { succeed(uv_loop_init(&raw)); }
  loop(const loop&) = delete;
  ~loop() {
    // Closing a handle takes one more iteration.
    run();
    succeed(uv_loop_close(&raw));
  }

  void run() { uv_run(&raw, UV_RUN_DEFAULT); }
  void stop() { uv_stop(&raw); }
  void poll() { uv_run(&raw, UV_RUN_NOWAIT); }
  void invoke_pending() { poll(); }
  void update_time() { uv_update_time(&raw); }
  timeout shared_timeout(double seconds) { return timeout_of(seconds); }

  uv_loop_t raw{};
};

class timer {
 public:
  template <auto OnTimeout, class Owner>
  void open(loop& on, Owner* owner) {
    uv_timer_init(&on.raw, &handle_);
    handle_.data = owner;
    callback_ = [](uv_timer_t* fired) { call<OnTimeout, Owner>(fired->data); };
  }
  void start(loop&, timeout after) { uv_timer_start(&handle_, callback_, after, 0); }
  void again(loop& on, timeout after) { start(on, after); }
  void stop(loop&) { uv_timer_stop(&handle_); }
  void close(loop&) { close_handle(handle_); }

 private:
  uv_timer_cb callback_ = nullptr;
  uv_timer_t handle_{};
};

// A descriptor may have only one uv_poll_t, so this serves both directions.
class readiness {
 public:
  template <auto OnReadable, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    succeed(uv_poll_init(&on.raw, &handle_, fd));
    handle_.data = this;
    owner_ = owner;
    callback_ = [](uv_poll_t* fired, int status, int events) {
      succeed(status);
      auto* self = static_cast<readiness*>(fired->data);
      if (events & UV_WRITABLE) self->on_writable_(self->owner_);
      if (events & UV_READABLE) call<OnReadable, Owner>(self->owner_);
    };
  }
  void start_reading(loop&) { watch(UV_READABLE); }
  void close(loop&) { close_handle(handle_); }

 private:
  friend class write_readiness;
  void watch(int events) { succeed(uv_poll_start(&handle_, events, callback_)); }

  uv_poll_t handle_{};
  uv_poll_cb callback_ = nullptr;
  void (*on_writable_)(void*) = nullptr;
  void* owner_ = nullptr;
};

class write_readiness {
 public:
  template <auto OnWritable, class Owner>
  void open(loop&, Owner*, readiness& reader, int) {
    reader_ = &reader;
    reader.on_writable_ = call<OnWritable, Owner>;
  }
  void start(loop&) { reader_->watch(UV_READABLE | UV_WRITABLE); }
  void stop(loop&) { reader_->watch(UV_READABLE); }

 private:
  readiness* reader_ = nullptr;
};

class listener {
 public:
  template <auto OnConnection, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    succeed(uv_tcp_init(&on.raw, &handle_));
    succeed(uv_tcp_open(&handle_, fd));
    handle_.data = owner;
    succeed(uv_listen(raw(), SOMAXCONN, [](uv_stream_t* server, int status) {
      succeed(status);
      call<OnConnection, Owner>(server->data);
    }));
  }
  uv_stream_t* raw() { return reinterpret_cast<uv_stream_t*>(&handle_); }

 private:
  uv_tcp_t handle_{};
};

class stream {
 public:
  template <auto OnData, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    succeed(uv_pipe_init(&on.raw, &handle_.pipe, 0));
    succeed(uv_pipe_open(&handle_.pipe, fd));
    start_reading<OnData>(owner);
  }
  template <auto OnData, class Owner>
  void accept(loop& on, Owner* owner, listener& from) {
    succeed(uv_tcp_init(&on.raw, &handle_.tcp));
    succeed(uv_accept(from.raw(), &handle_.stream));
    start_reading<OnData>(owner);
  }
  void send(std::size_t bytes) {
    const uv_buf_t data = uv_buf_init(scratch, bytes);
    require(uv_try_write(&handle_.stream, &data, 1) == static_cast<int>(bytes), "a write failed");
  }
  template <class Owner>
  void close_and_delete(loop&, Owner*) {
    close_handle(handle_, [](uv_handle_t* closed) { delete static_cast<Owner*>(closed->data); });
  }

 private:
  template <auto OnData, class Owner>
  void start_reading(Owner* owner) {
    handle_.stream.data = owner;
    succeed(uv_read_start(
        &handle_.stream,
        [](uv_handle_t*, std::size_t, uv_buf_t* into) {
          *into = uv_buf_init(scratch, sizeof scratch);
        },
        [](uv_stream_t* from, ssize_t count, const uv_buf_t*) {
          succeed(static_cast<int>(count));
          if (count > 0) call<OnData, Owner>(from->data, static_cast<std::size_t>(count));
        }));
  }

  union {
    uv_pipe_t pipe;
    uv_tcp_t tcp;
    uv_stream_t stream;
  } handle_{};
};

class wakeup {
 public:
  template <auto OnWakeup, class Owner>
  void open(loop& on, Owner* owner) {
    handle_.data = owner;
    succeed(uv_async_init(&on.raw, &handle_,
                          [](uv_async_t* fired) { call<OnWakeup, Owner>(fired->data); }));
  }
  void send(loop&) { uv_async_send(&handle_); }
  void close(loop&) { close_handle(handle_); }

 private:
  uv_async_t handle_{};
};

// libuv has no other way to queue a callback.
struct event : wakeup {
  void feed(loop& to) { send(to); }
};

}  // namespace bench::lib
