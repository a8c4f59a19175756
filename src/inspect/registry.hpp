// The loops of this process, and the thread that wakes them when a viewer has a question.
#pragma once

#include <evx.h>

#include "inspect/recorder.hpp"
#include "inspect/virtual_time.hpp"

namespace evloom::inspect {

struct observed_loop {
  observed_loop(session& shared, struct ev_loop* subject)
      : loop(subject), record(shared, subject) {}

  // From any thread, under the registry's lock.
  void wake();

  struct ev_loop* loop;
  recorder record;
  time_share time;
  // Holds no reference, so the loop ends when it would have.
  ev_async wake_up{};
  bool in_own_callback = false;
  // False in a forked child until it runs the loop: a wake-up could reach the parent's.
  std::atomic<bool> used_here = true;
  observed_loop* next = nullptr;
};

// Holds the registry's lock.
class all_loops {
 public:
  all_loops();
  ~all_loops();
  all_loops(const all_loops&) = delete;
  all_loops& operator=(const all_loops&) = delete;

  observed_loop* first() const;
  void add(observed_loop& loop);
  void remove(observed_loop& loop);
};

// For exit(), which a signal handler may call while its own thread holds the lock.
void visit_loops_unless_locked(void (*visit)(observed_loop&));

void start_registry(session& shared);

// The waking thread lives only while some thread that has run a loop does. So a program is still
// single-threaded while it sets up, and still ends when its last own thread does.
void note_loop_thread();

}  // namespace evloom::inspect
