// Asio: plain completion handlers, no locks unless there are threads, and the io_context's own
// executor type in place of the polymorphic default.
#pragma once

#include <asio/basic_socket_acceptor.hpp>
#include <asio/basic_stream_socket.hpp>
#include <asio/basic_waitable_timer.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <chrono>
#include <optional>

#include "adapter.hpp"

namespace bench::lib {

inline void check_setup() {}

using executor = asio::io_context::executor_type;
using protocol = asio::generic::stream_protocol;
using socket = asio::basic_stream_socket<protocol, executor>;

// Whether an operation finished, as against being cancelled.
inline bool finished(const asio::error_code& error) {
  if (error && error != asio::error::operation_aborted) fail(error.message());
  return !error;
}

using timeout = std::chrono::steady_clock::duration;
inline timeout timeout_of(double seconds) {
  return std::chrono::ceil<timeout>(std::chrono::duration<double>(seconds));
}

// Asio looks at its timers only when its timerfd fires. Wait traits are its means to shorten that
// wait for a clock that jumps.
struct wait_traits {
  static inline bool never_wait = false;

  static timeout to_wait_duration(timeout left) { return never_wait ? timeout() : left; }
  static timeout to_wait_duration(std::chrono::steady_clock::time_point end) {
    return to_wait_duration(end - std::chrono::steady_clock::now());
  }
};

class loop {
 public:
  explicit loop(needs needed = {})
      : raw(needed.other_threads ? 1 : ASIO_CONCURRENCY_HINT_UNSAFE), work_(raw.get_executor()) {
    wait_traits::never_wait = needed.expiry_in_frozen_time;
  }

  void run() {
    raw.run();
    raw.restart();
  }
  void stop() { raw.stop(); }
  void poll() { raw.poll(); }
  void invoke_pending() { poll(); }
  void update_time() {}
  timeout shared_timeout(double seconds) { return timeout_of(seconds); }

  asio::io_context raw;

 private:
  asio::executor_work_guard<executor> work_;
};

// For an operation that is started long after its callback was named.
class callback {
 protected:
  template <auto Method, class Owner>
  void bind(Owner* owner) {
    function_ = call<Method, Owner>;
    owner_ = owner;
  }
  void invoke() { function_(owner_); }
  auto invoke_if_finished() {
    return [this](const asio::error_code& error) {
      if (finished(error)) invoke();
    };
  }

 private:
  void (*function_)(void*) = nullptr;
  void* owner_ = nullptr;
};

class timer : callback {
 public:
  template <auto OnTimeout, class Owner>
  void open(loop& on, Owner* owner) {
    bind<OnTimeout>(owner);
    timer_.emplace(on.raw);
  }
  void start(loop&, timeout after) {
    timer_->expires_after(after);
    timer_->async_wait(invoke_if_finished());
  }
  void again(loop& on, timeout after) { start(on, after); }
  void stop(loop&) { timer_->cancel(); }
  void close(loop&) { timer_.reset(); }

 private:
  std::optional<asio::basic_waitable_timer<std::chrono::steady_clock, wait_traits, executor>>
      timer_;
};

class readiness : callback {
 public:
  template <auto OnReadable, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    bind<OnReadable>(owner);
    descriptor_.emplace(on.raw, fd);
  }
  void start_reading(loop& on) {
    descriptor_->async_wait(descriptor::wait_read, [this, &on](const asio::error_code& error) {
      if (!finished(error)) return;
      invoke();
      start_reading(on);
    });
  }
  void close(loop&) {
    descriptor_->release();
    descriptor_.reset();
  }

 private:
  friend class write_readiness;
  using descriptor = asio::posix::basic_stream_descriptor<executor>;
  std::optional<descriptor> descriptor_;
};

class write_readiness : callback {
 public:
  template <auto OnWritable, class Owner>
  void open(loop&, Owner* owner, readiness& reader, int) {
    bind<OnWritable>(owner);
    descriptor_ = &*reader.descriptor_;
  }
  void start(loop&) {
    descriptor_->async_wait(readiness::descriptor::wait_write, invoke_if_finished());
  }
  // A wait ends by itself.
  void stop(loop&) {}

 private:
  readiness::descriptor* descriptor_ = nullptr;
};

class listener {
 public:
  template <auto OnConnection, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    acceptor_.emplace(on.raw, protocol(AF_INET, IPPROTO_TCP), fd);
    accept<OnConnection>(owner);
  }
  socket& accepted() { return *accepted_; }

 private:
  template <auto OnConnection, class Owner>
  void accept(Owner* owner) {
    acceptor_->async_accept([this, owner](const asio::error_code& error, socket peer) {
      if (!finished(error)) return;
      accepted_.emplace(std::move(peer));
      call<OnConnection, Owner>(owner);
      accept<OnConnection>(owner);
    });
  }

  std::optional<asio::basic_socket_acceptor<protocol, executor>> acceptor_;
  std::optional<socket> accepted_;
};

class stream {
 public:
  template <auto OnData, class Owner>
  void open(loop& on, Owner* owner, int fd) {
    socket_.emplace(on.raw, protocol(AF_UNIX, 0), fd);
    read<OnData>(owner);
  }
  template <auto OnData, class Owner>
  void accept(loop&, Owner* owner, listener& from) {
    socket_.emplace(std::move(from.accepted()));
    read<OnData>(owner);
  }
  void send(std::size_t bytes) {
    require(socket_->send(asio::buffer(scratch, bytes)) == bytes, "a send was cut short");
  }
  // Only from the stream's own callback.
  template <class Owner>
  void close_and_delete(loop&, Owner*) {
    socket_.reset();
  }

 private:
  template <auto OnData, class Owner>
  void read(Owner* owner) {
    socket_->async_read_some(asio::buffer(scratch),
                             [this, owner](const asio::error_code& error, std::size_t count) {
                               if (!finished(error)) return;
                               call<OnData, Owner>(owner, count);
                               if (socket_) return read<OnData>(owner);
                               delete owner;
                             });
  }

  std::optional<socket> socket_;
};

class wakeup : callback {
 public:
  template <auto OnWakeup, class Owner>
  void open(loop&, Owner* owner) {
    bind<OnWakeup>(owner);
  }
  void send(loop& to) {
    asio::post(to.raw, [this] { invoke(); });
  }
  void close(loop&) {}
};

struct event : wakeup {
  void feed(loop& to) { send(to); }
};

}  // namespace bench::lib
