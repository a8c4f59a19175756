// Virtual time is real time plus an offset that the loops of a process share. When all of them have
// nothing to do, the one with the earliest deadline raises the offset to reach it.
#pragma once

#include <pthread.h>

#include "inspect/session.hpp"

namespace evloom::inspect {

struct observed_loop;

// One loop's say in when the clock may jump.
struct time_share {
  void disown();

  // Under the registry's lock.
  bool sleeping = false;
  // It would jump, or has been overtaken by a jump, and waits to be told.
  bool wants_turn = false;
  bool woken_by_us = false;
  double deadline = -1;
  // The real time until which it expects I/O, or 0 if that is not decided yet.
  std::uint64_t patient_until_ns = 0;

  // Written by the loop's thread without the lock.
  std::atomic<bool> in_callback = false;
  std::atomic<std::uint64_t> active_ns = now_ns();
  std::atomic<pthread_t> thread{};

  // The loop's thread alone uses these.
  std::uint64_t patience_ns = 0;
  // A digest of the watchers through which the world can answer; 0 if there are none.
  std::uint64_t sources = 0;
  std::uint32_t waits_until_walk = 0;
};

namespace virtual_time {

void start(const settings& options);
void before_wait(observed_loop& self);
void after_wait(observed_loop& self);
void set_in_callback(observed_loop& self, bool inside);

}  // namespace virtual_time
}  // namespace evloom::inspect
