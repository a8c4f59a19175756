// ev_child. A status can be reaped only once, so the loop that reaps it mails it to every other
// loop that watches the process.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

struct child_status {
  int pid;
  int status;
  // Set when the watchers of any child have had it already.
  bool for_latecomers;
};

struct child_state {
  // Active on the default loop, and on others while they have child watchers.
  ev_signal sigchld{};
  loop* owner = nullptr;
  // SIGCHLD has arrived, and not every status has been reaped since.
  bool signalled = false;
  // A watched process may have a status, and all before `cursor` have been asked.
  bool searching = false;
  keyed_lists::handle cursor = 0;

  // Other loops use the rest, under the process lock.
  child_state* next = nullptr;
  // Stands for the loop in the record of an exit. Every 32nd loop has the same.
  uint32_t bit = 0;
  // By pid. `active` is the handle.
  keyed_lists watchers;
  sys::array<child_status> mail;
  uint32_t mail_read = 0;
};

// Makes the loop handle SIGCHLD. Returns 0 or an errno value.
[[nodiscard]] int handle_sigchld(loop& owner);
void start(loop& owner, ev_child* watcher);
void stop(loop& owner, ev_child* watcher);
void collect_child_mail(loop& owner);
void abandon_children(loop& owner);

}  // namespace evloom::core
