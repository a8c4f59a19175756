// A loop is its parts. Each keeps its state private, and is told at construction which others it
// may use. The few steps that join several parts, and that watcher types need, are here too.
//
// Exceptions and longjmp skip the destructors in the core's frames. So nothing is held across a
// callback, and the state is consistent before one is invoked.
#pragma once

#include "core/kernel/extension.hpp"
#include "core/kernel/instruments.hpp"
#include "core/kernel/io_table.hpp"
#include "core/kernel/ledger.hpp"
#include "core/kernel/loop_clock.hpp"
#include "core/kernel/phase_table.hpp"
#include "core/kernel/poller_slot.hpp"
#include "core/kernel/wait_hooks.hpp"
#include "core/kernel/wait_plan.hpp"
#include "core/kernel/wake_channel.hpp"
#include "sys/process.hpp"

namespace evloom::core {

// The slower ways through a wait that the loop's settings call for at present.
class slow_paths {
 public:
  slow_paths() = default;
  explicit slow_paths(const loop& owner);
  bool operator==(const slow_paths&) const = default;

  // The clock is read before every wait that may block.
  bool read_clock_first() const { return read_clock_first_; }
  // The program's functions run around the wait, or in its place.
  bool call_program() const { return call_program_; }

 private:
  bool read_clock_first_ = false;
  bool call_program_ = false;
};

struct loop {
  loop(unsigned loop_flags, bool is_default_loop);

  struct ev_loop* handle();
  bool reaps_every_child() const { return is_default && !(flags & EVX_FLAG_WATCHED_CHILDREN); }
  bool counts_suspend() const { return flags & EVX_FLAG_COUNT_SUSPEND; }

  // ---- Used in every iteration ----
  run_state run;
  slow_paths paths;
  sys::process_stamp process;
  outer_loops outer;
  chore_list chores{outer};
  loop_clock clock;
  core::instruments instruments;
  wait_plan plan;
  timer_tree timers;
  pending_queue pending;
  core::ledger ledger{handle(), pending, run, outer};
  io_table io{pending, ledger, chores, outer};
  poller_slot poller{io, chores};
  phase_table phases;

  // gevent stores here just after ev_loop_destroy. Far from both ends of the block, that misses
  // what malloc keeps in a free one.
  void* userdata = nullptr;

  extension_slots extensions;
  // Other threads write its word, so it is kept away from what the loop writes often.
  wake_channel wake;
  wait_hooks hooks;
  const unsigned flags;
  const bool is_default;
};

}  // namespace evloom::core

struct ev_loop final : evloom::core::loop {
  using loop::loop;
};

namespace evloom::core {

inline struct ev_loop* loop::handle() { return static_cast<struct ev_loop*>(this); }

// The one place where settings become behaviour. Nothing is latched: taking a hook or an
// instrument away, and calling this, brings the fast paths back.
void derive_paths(loop& owner);

// ---- Time ----

[[gnu::cold, gnu::noinline]] void note_clock_step(loop& owner);

inline void update_time(loop& owner) {
  if (owner.clock.update()) [[unlikely]]
    note_clock_step(owner);
}

// ---- Forks ----

// ev_loop_fork.
inline void announce_fork(loop& owner) { owner.chores.add(chore::rebuild | chore::announce_fork); }

[[gnu::cold, gnu::noinline]] void adopt_process_if_new(loop& owner);

// Costs no system call.
inline void check_for_fork(loop& owner) {
  if (!owner.process.is_certainly_current()) [[unlikely]]
    adopt_process_if_new(owner);
}

// While this is true, the loop's descriptors may be a parent's or the program's.
inline bool kernel_state_is_stale(loop& owner) {
  check_for_fork(owner);
  return owner.chores.has(chore::rebuild);
}

// ---- Starting and stopping. Every watcher type overloads `start` and `stop`. ----

inline void start(loop& owner, ev_io* watcher) { owner.io.start(watcher); }
inline void stop(loop& owner, ev_io* watcher) { owner.io.stop(watcher); }

// Returns 0 or an errno value.
template <class Watcher>
[[nodiscard]] int start_hidden(loop& owner, Watcher* watcher) {
  debug_require(is_hidden(base(watcher)), "start_hidden is given a hidden watcher");
  if (watcher->active) return 0;
  start(owner, watcher);
  if (watcher->active) {
    owner.ledger.unref();
    return 0;
  }
  owner.pending.withdraw(base(watcher));
  return owner.ledger.hidden_errno();
}

template <class Watcher>
void stop_hidden(loop& owner, Watcher* watcher) {
  if (watcher->active) owner.ledger.ref();
  stop(owner, watcher);
}

}  // namespace evloom::core
