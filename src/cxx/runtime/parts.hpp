// Where the parts of one loop find each other. Each user includes only the parts that it needs.
#pragma once

#include <ev.h>

#include <exception>

#include "evloom/detail/link.hpp"
#include "evloom/loop.hpp"
#include "task/executor.hpp"

namespace evloom::detail {

class driver;
class io_engine;
class mailbox;
class ready_queue;
class runner;
class timers;
class world;

struct loop_parts {
  static loop_parts& of(const loop& handle) noexcept { return *handle.parts_; }
  static loop_parts& of(const operation& started) noexcept { return started.runs_on->parts; }

  // The loop that is running on this thread, or else its newest. Null if it has none.
  static loop_parts* current() noexcept;

  // For parts that a driver has put together. They stay the driver's.
  loop make_handle() noexcept { return {std::in_place, *this}; }

  // `native`, for whatever starts watchers that a driver must know of, or reads its cached time.
  struct ev_loop* use_native() const noexcept;

  struct ev_loop* native = nullptr;
  loop_options options{};
  ready_queue* ready = nullptr;
  mailbox* mail = nullptr;
  timers* time = nullptr;
  runner* runs = nullptr;
  world* outside = nullptr;
  io_engine* io = nullptr;
  // Set only in a simulation, where there is no `mail`.
  driver* driven_by = nullptr;
  // What the handle's destructor does. Null where the parts are a driver's.
  void (*dispose)(loop_parts&) noexcept = nullptr;
  // Of `resident`: what refers to the loop and may outlive it.
  link residents{};
};

// While it lives, its loop is among this thread's.
class thread_membership {
 public:
  explicit thread_membership(loop_parts& member) noexcept;
  thread_membership(const thread_membership&) = delete;
  thread_membership& operator=(const thread_membership&) = delete;
  ~thread_membership();

  bool is_this_thread() const noexcept;

 private:
  friend loop_parts;

  loop_parts& member_;
  thread_membership* older_;
};

// While it lives, its loop is the current one.
class running_here {
 public:
  explicit running_here(loop_parts& running) noexcept : outer_(std::exchange(running_, &running)) {}
  running_here(const running_here&) = delete;
  running_here& operator=(const running_here&) = delete;
  ~running_here() { running_ = outer_; }

 private:
  friend loop_parts;

  __attribute__((tls_model(
      "initial-exec"))) static inline constinit thread_local loop_parts* running_ = nullptr;
  loop_parts* outer_;
};

// The reason for the EV_ERROR that a callback has just received.
std::exception_ptr last_loop_error(struct ev_loop* loop) noexcept;

template <class Part, class Watcher>
Part& owner_of(Watcher* watcher) noexcept {
  return *static_cast<Part*>(watcher->data);
}

}  // namespace evloom::detail
