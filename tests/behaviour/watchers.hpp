// Watchers that start when constructed, record their calls and stop when destroyed.
//
// The cases use ev.h alone, so the same objects also run on libev. Those that libev fails, because
// of a defect or because we differ on purpose, have names that end in _unlike_libev.
#pragma once

#include <cstring>
#include <functional>
#include <string>

#include "support/support.hpp"

namespace evloom::test {

// A wait that is long enough to tell sleeping from not sleeping.
inline constexpr ev_tstamp moment = 0.02;
inline constexpr ev_tstamp overdue = -1;
inline constexpr ev_tstamp distant = 1000;

// The trail is what has happened, in order: the names of the watchers called, and any notes.
void note(const std::string& word);
std::string take_trail();

// One iteration that does not wait. Returns the trail.
std::string step(struct ev_loop* loop);

// Whether ev_run returns without having to be woken.
bool returns_by_itself(struct ev_loop* loop, int flags);

// Whether one iteration waits for a timer that is a moment away.
bool sleeps(struct ev_loop* loop);

class with_loop : public ::testing::Test {
 protected:
  with_loop() { take_trail(); }

  test_loop loop;
};

struct options {
  // A watcher without a name leaves no trail.
  const char* name = nullptr;
  int priority = 0;
  bool started = true;
};

inline constexpr options stopped{.started = false};

struct record {
  void add_call(int events);

  const char* name = nullptr;
  int calls = 0;
  int revents = 0;
  std::function<void()> action;
};

template <class Raw, auto Start, auto Stop>
class recording : public Raw, public record {
 public:
  recording(const recording&) = delete;
  recording& operator=(const recording&) = delete;
  ~recording() {
    if (loop_ != nullptr) stop();
  }

  void start() { Start(loop_, this); }
  void stop() { Stop(loop_, this); }
  void feed(int events = EV_CUSTOM) { ev_feed_event(loop_, static_cast<Raw*>(this), events); }

 protected:
  // Programs need not zero a watcher, so every private field starts as garbage.
  explicit recording(const test_loop& loop) : loop_(loop) {
    std::memset(static_cast<void*>(static_cast<Raw*>(this)), 0xa5, sizeof(Raw));
    ev_init(static_cast<Raw*>(this), on_event);
  }

  void apply(const options& chosen) {
    name = chosen.name;
    this->priority = chosen.priority;
    if (chosen.started) start();
  }

 private:
  static void on_event(struct ev_loop* loop, Raw* raw, int events) {
    auto* self = static_cast<recording*>(raw);
    if (loop != self->loop_) note("wrong-loop");
    self->add_call(events);
  }

  const test_loop& loop_;
};

struct io_watcher : recording<ev_io, ev_io_start, ev_io_stop> {
  io_watcher(const test_loop& loop, int file, int mask, const options& chosen = {})
      : recording(loop) {
    ev_io_set(this, file, mask);
    apply(chosen);
  }
};

struct timer_watcher : recording<ev_timer, ev_timer_start, ev_timer_stop> {
  timer_watcher(const test_loop& loop, ev_tstamp after, ev_tstamp period = 0,
                const options& chosen = {})
      : recording(loop) {
    ev_timer_set(this, after, period);
    apply(chosen);
  }
};

struct periodic_watcher : recording<ev_periodic, ev_periodic_start, ev_periodic_stop> {
  periodic_watcher(const test_loop& loop, ev_tstamp origin, ev_tstamp period = 0,
                   const options& chosen = {})
      : recording(loop) {
    ev_periodic_set(this, origin, period, nullptr);
    apply(chosen);
  }
};

struct signal_watcher : recording<ev_signal, ev_signal_start, ev_signal_stop> {
  signal_watcher(const test_loop& loop, int number, const options& chosen = {}) : recording(loop) {
    ev_signal_set(this, number);
    apply(chosen);
  }
};

struct child_watcher : recording<ev_child, ev_child_start, ev_child_stop> {
  child_watcher(const test_loop& loop, pid_t process, int trace = 0, const options& chosen = {})
      : recording(loop) {
    ev_child_set(this, process, trace);
    apply(chosen);
  }
};

struct stat_watcher : recording<ev_stat, ev_stat_start, ev_stat_stop> {
  stat_watcher(const test_loop& loop, std::string file, ev_tstamp period = 0,
               const options& chosen = {})
      : recording(loop), owned_path(std::move(file)) {
    ev_stat_set(this, owned_path.c_str(), period);
    apply(chosen);
  }

  std::string owned_path;
};

struct embed_watcher : recording<ev_embed, ev_embed_start, ev_embed_stop> {
  embed_watcher(const test_loop& loop, struct ev_loop* inner, const options& chosen = {})
      : recording(loop) {
    ev_embed_set(this, inner);
    apply(chosen);
  }
};

template <class Raw, auto Start, auto Stop>
struct plain_watcher : recording<Raw, Start, Stop> {
  explicit plain_watcher(const test_loop& loop, const options& chosen = {})
      : recording<Raw, Start, Stop>(loop) {
    this->apply(chosen);
  }
};

using idle_watcher = plain_watcher<ev_idle, ev_idle_start, ev_idle_stop>;
using prepare_watcher = plain_watcher<ev_prepare, ev_prepare_start, ev_prepare_stop>;
using check_watcher = plain_watcher<ev_check, ev_check_start, ev_check_stop>;
using fork_watcher = plain_watcher<ev_fork, ev_fork_start, ev_fork_stop>;
using cleanup_watcher = plain_watcher<ev_cleanup, ev_cleanup_start, ev_cleanup_stop>;
using async_watcher = plain_watcher<ev_async, ev_async_start, ev_async_stop>;

// Release and acquire callbacks that can capture. They use the loop's user data.
class poll_hooks {
 public:
  explicit poll_hooks(struct ev_loop* loop);
  poll_hooks(const poll_hooks&) = delete;
  poll_hooks& operator=(const poll_hooks&) = delete;
  ~poll_hooks();

  std::function<void()> release = [] {};
  std::function<void()> acquire = [] {};

 private:
  struct ev_loop* loop_;
};

// The backend under test if it can be embedded, and otherwise one that can.
unsigned embeddable_backend();

}  // namespace evloom::test
