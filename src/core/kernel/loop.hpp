// A loop's state, and the steps that every watcher type shares. Each type has a file of its own.
//
// Exceptions and longjmp skip the destructors in these frames. So nothing is held across a
// callback, and the state is consistent before one is invoked.
#pragma once

#include <atomic>

#include "core/base/timer_tree.hpp"
#include "core/kernel/internal_fd.hpp"
#include "core/kernel/io.hpp"
#include "core/kernel/loop_clock.hpp"
#include "core/kernel/pending_queue.hpp"
#include "core/kernel/roster.hpp"
#include "core/kernel/waiter.hpp"
#include "core/kernel/wake_word.hpp"
#include "core/watchers/once.hpp"
#include "sys/process.hpp"

namespace evloom::core {

struct async_state;
struct child_state;
struct embed_link;
struct periodic_state;
struct signal_state;
struct stat_state;

// Rare work that is put off until just before the next poll.
namespace chore {
// ev_loop_fork was called, and the fork watchers have yet to fire.
inline constexpr unsigned announce_fork = 1;
// The kernel objects may be a parent's, or closed by the program: use none until they are new.
inline constexpr unsigned rebuild = 2;
inline constexpr unsigned reopen_poller = 4;
inline constexpr unsigned attach_wake_fd = 8;
inline constexpr unsigned retry_children = 16;
// A portable poller stands in for the chosen one.
inline constexpr unsigned restore_poller = 32;
// While one of these keeps failing the loop can miss events, so it sleeps only briefly.
inline constexpr unsigned impairing = reopen_poller | attach_wake_fd | retry_children;
}  // namespace chore

struct loop {
  loop() : io(*this) {}

  // ---- Used in every iteration ----
  int references = 0;
  int break_request = EVBREAK_CANCEL;
  unsigned chores = 0;
  unsigned depth = 0;
  uint64_t iterations = 0;
  uint64_t callbacks = 0;
  loop_clock clock;
  timer_tree timers;
  backend::poller* poller = nullptr;
  io_table io;
  const std::atomic<uint32_t>* current_epoch = nullptr;
  uint32_t epoch = 0;
  unsigned flags = 0;
  ev_loop_callback invoke_hook = nullptr;
  ev_loop_callback release_hook = nullptr;
  ev_loop_callback acquire_hook = nullptr;
  const evx_observer* observer = nullptr;
  // Not 0 after evx_shuffle.
  uint64_t random_state = 0;
  periodic_state* periodics = nullptr;
  // The embed watchers whose inner loop has changed.
  embed_link* restless_embeds = nullptr;
  // Where this loop is the inner one.
  embed_link* embedders = nullptr;
  uint32_t idle_count = 0;
  roster prepares;
  roster checks;
  waiter waits;
  pending_queue pending;

  // ---- Written by other threads, so kept among the rarely used ----
  wake_word wake;
  async_state* asyncs = nullptr;

  // ---- Rarely used. The states are created on first need. ----
  // gevent stores here just after ev_loop_destroy. Far from both ends of the block, that misses
  // what malloc keeps in a free one.
  void* userdata = nullptr;
  void* observer_context = nullptr;
  roster idles[priority_levels];
  roster forks;
  roster cleanups;
  signal_state* signals = nullptr;
  child_state* children = nullptr;
  stat_state* stats = nullptr;
  sys::array<embed_link*> embeds;
  once_pool onces;
  internal_fd wake_fd;
  // The other end, where the wake descriptor is a pipe.
  sys::owned_fd wake_pipe;
  uint32_t wake_fd_epoch = 0;
  // The backend that was chosen, and the one in use.
  unsigned chosen_backend = 0;
  unsigned active_backend = 0;
  // Changes whenever poller->fd() may mean another file.
  unsigned poller_generation = 0;
  float restore_delay = 0;
  double restore_at = 0;
  bool is_default = false;
  bool has_foreign_host = false;
  bool has_run_freely = false;
  bool in_invoke_pending = false;
  bool delivered_error = false;
  // Why a hidden watcher last failed.
  int hidden_errno = 0;
  error_record last_error;
  uint64_t errors = 0;
  double lag = 0;
  double worst_lag = 0;

  struct ev_loop* handle();
};

}  // namespace evloom::core

struct ev_loop final : evloom::core::loop {};

namespace evloom::core {

inline struct ev_loop* loop::handle() { return static_cast<struct ev_loop*>(this); }

// ---- lifecycle.cpp ----

struct ev_loop* create_loop(unsigned flags);
struct ev_loop* create_default_loop(unsigned flags);
void destroy_loop(loop& owner);
void set_creation_hooks(const evx_creation_hooks* hooks, void* context);

// ---- iteration.cpp ----

int run(loop& owner, int flags);
// Readies the loop for another one to wait on its descriptor. Returns true if it has work now.
[[gnu::cold]] bool prepare_for_outside_wait(loop& owner);

// ---- loop.cpp ----

// Invokes everything that is pending.
void drain(loop& owner);
// Call it after queueing a batch whose order libev's manual leaves open.
inline void vary_order(loop& owner) {
  if (owner.random_state) [[unlikely]]
    owner.pending.shuffle(owner.random_state);
}

// Records and announces an error.
[[gnu::cold]] void report(loop& owner, ev_watcher* watcher, event_note note);
// Reports an error, and queues EV_ERROR for the watcher, which is stopped.
[[gnu::cold, gnu::noinline]] void fail(loop& owner, ev_watcher* watcher, kind type, cause failure,
                                       int errnum);

// What every successful start does, besides setting `active`.
inline void admit(loop& owner, ev_watcher* watcher) {
  if (watcher->pending) [[unlikely]]
    owner.pending.withdraw_failure(watcher);
  const int priority = static_cast<int>(level_of(watcher)) + EV_MINPRI;
  if (watcher->priority != priority) [[unlikely]]
    watcher->priority = priority;
  ++owner.references;
}

void replan_periodics(loop& owner);

inline void update_time(loop& owner) {
  if (owner.clock.update()) [[unlikely]]
    replan_periodics(owner);
}

// Tells the loops that embed this one that it has work which its descriptor does not show.
[[gnu::noinline]] void alert_embedders(loop& owner);

inline void add_chore(loop& owner, unsigned chores) {
  owner.chores |= chores;
  if (owner.embedders) alert_embedders(owner);
}

// ---- Starting and stopping ----

void start(loop& owner, ev_io* watcher);
void stop(loop& owner, ev_io* watcher);
void start(loop& owner, ev_timer* watcher);
void stop(loop& owner, ev_timer* watcher);
void start(loop& owner, ev_signal* watcher);
void stop(loop& owner, ev_signal* watcher);

// Returns 0 or an errno value.
template <class Watcher>
[[nodiscard]] int start_hidden(loop& owner, Watcher* watcher) {
  if (watcher->active) return 0;
  start(owner, watcher);
  if (watcher->active) {
    --owner.references;
    return 0;
  }
  owner.pending.withdraw(base(watcher));
  return owner.hidden_errno;
}

template <class Watcher>
void stop_hidden(loop& owner, Watcher* watcher) {
  if (watcher->active) ++owner.references;
  stop(owner, watcher);
}

// Receives each active watcher, hidden ones too.
struct visitor {
  void (*function)(void* context, kind type, ev_watcher* watcher);
  void* context;

  void operator()(kind type, void* watcher) const {
    function(context, type, as<ev_watcher>(watcher));
  }
};

}  // namespace evloom::core
