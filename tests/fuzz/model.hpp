// What a loop owes its watchers, worked out the slow and obvious way. The model is told of each
// call and each callback, and aborts when the library departs from it.
#pragma once

#include <evx.h>

#include <array>
#include <cstdint>
#include <span>

namespace evloom::fuzz {

[[noreturn]] void fail(const char* condition, int line);
#define REQUIRE(condition) ((condition) ? void() : ::evloom::fuzz::fail(#condition, __LINE__))

// A descriptor number with an eventfd behind it, or nothing.
struct file {
  int number = -1;
  bool open = false;
  bool readable = false;
};

struct subject {
  ev_any_watcher watcher;
  int type = EV_TIMER;
  bool active = false;
  // Bits that must arrive before the current or next run ends.
  int owed = 0;
  // Bits that may arrive.
  int allowed = 0;
  // A refusal may wait for the next iteration.
  bool refused = false;
  // An async was sent, or its signal fed, since its last callback.
  bool poked = false;
  // Timers: absolute while active, otherwise the remainder.
  double deadline = 0;
  // Timers: the deadline that fell due and when it had been armed; 0 if fed or not due.
  double fell_due = 0;
  uint64_t armed = 0, was_armed = 0;
  file* target = nullptr;
};

class model {
 public:
  double monotonic = 1024;
  double wall_offset = 1 << 30;
  // An allocation has been refused, so ENOMEM is a fair answer.
  bool starved = false;
  std::span<subject> subjects;

  double wall() const { return monotonic + wall_offset; }

  // Each is called just before the library's function, except `cleared`, which takes its result.
  void start(subject& self);
  void stop(subject& self);
  void again(subject& self);
  void feed(subject& self, int bits);
  void feed_file(const file& target, int bits);
  void feed_signal(int number);
  void send(subject& self);
  void cleared(subject& self, int bits);
  void pause(double seconds);

  void begin_run();
  void polled();
  void end_run(int references);

  // From the error hook.
  void failed(subject& self, int errnum);
  void called(subject& self, int revents, bool shuffled);
  void compare() const;

 private:
  void arm(subject& self, double deadline);
  void poll(subject& self);
  void refuse(subject& self);

  uint64_t armings_ = 0;
  // For each of the two signals: how many more polls may still deliver it.
  std::array<int, 2> signal_polls_{};
};

}  // namespace evloom::fuzz
