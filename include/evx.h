/* evx.h: what evloom adds to libev's interface. SPDX-License-Identifier: BSD-2-Clause
 *
 * These functions are in libev.so.4 and libev.a. Like the ev_* functions, those that take a loop
 * must be called from the thread that currently uses that loop.
 *
 * A structure that starts with `size` may gain members at its end. Set `size` to its sizeof. The
 * library touches nothing beyond it, and takes a function that lies there to be NULL.
 */
#ifndef EVX_H_
#define EVX_H_

#include <stddef.h>
#include <stdint.h>

#include "ev.h"

#ifdef __cplusplus
extern "C" {
#endif

/* evloom's own version, such as "1.0.0". ev_version_major and ev_version_minor give libev's. */
const char* evx_version(void) EV_NOEXCEPT;

/* ---- Flags and events ---- */

/* Two flags for ev_default_loop and ev_loop_new. LIBEV_FLAGS leaves them on. */

/* The default loop treats children as the others do: it handles SIGCHLD only while it has an
 * ev_child, and reaps only those that are watched. */
#define EVX_FLAG_WATCHED_CHILDREN 0x10000000
/* Timers count the time that the machine is suspended (CLOCK_BOOTTIME, where the system has it).
 * One that fell due meanwhile fires within a second of waking: while there are deadlines, the loop
 * looks at the clock that often. Other waits may end a millisecond late. */
#define EVX_FLAG_COUNT_SUSPEND 0x20000000

/* For an ev_io, beside EV_READ and EV_WRITE: urgent data or another exceptional condition
 * (POLLPRI). A hang-up or an error may count as one. */
#define EVX_URGENT 0x08

/* ---- Errors ----
 *
 * Inside a callback that received EV_ERROR, the last error is the one that stopped its watcher.
 * Elsewhere it is the loop's most recent. With a NULL loop, it is the reason why ev_loop_new or
 * ev_default_loop last returned NULL in this process. Reading it needs no memory.
 *
 * With EVLOOM_ABORT=1 in the environment, every error is printed and then aborts the process. */

/* The last error's errno value, or 0 if there has been none. */
int evx_last_errno(struct ev_loop* loop) EV_NOEXCEPT;

/* Writes a sentence that names the watcher and the cause, or "" if there has been no error.
 * Truncates and returns the full length, as snprintf does. 256 bytes are always enough. */
size_t evx_last_error(struct ev_loop* loop, char* text, size_t size) EV_NOEXCEPT;

/* Receives every error in the process as it is found, in place of the line on stderr. `loop` and
 * `watcher` are NULL where there is none. The hook must return, and must not change the loop.
 * NULL removes it. */
typedef void (*evx_error_cb)(struct ev_loop* loop, void* watcher, int errnum, const char* text);
void evx_set_error_cb(evx_error_cb hook) EV_NOEXCEPT;

/* ---- Living inside another loop ----
 *
 * Before each of the outer loop's waits, call evx_next_timeout and then evx_backend_fd. When the
 * descriptor is readable or the time is up, call ev_run(loop, EVRUN_NOWAIT). */

/* A descriptor that is readable while the loop has events to collect, or -1 if the backend has
 * none (poll and select). It stays the loop's. The loop replaces it on rare occasions, such as a
 * fork, so ask again before each wait.
 * Inside ev_run, having asked costs nothing. Between runs the loop keeps the descriptor truthful,
 * so a send then costs a write. To learn only whether there is a descriptor, test
 * ev_backend(loop) & ev_embeddable_backends(). */
int evx_backend_fd(struct ev_loop* loop) EV_NOEXCEPT;

/* Hands outstanding changes to the kernel and returns the seconds until the loop must run again:
 * 0 if it has work now, -1 if only the descriptor can bring any. It may be early, never late. */
ev_tstamp evx_next_timeout(struct ev_loop* loop) EV_NOEXCEPT;

/* Makes the loop wait in `hook` instead of in its backend, so that one system call can serve both
 * the loop and, say, an io_uring of yours. The hook is called once in every iteration, between the
 * release and acquire callbacks, and must not call into the loop. It returns when `backend_fd` is
 * readable, when `timeout` seconds have passed (-1: no limit), or earlier for its own reasons.
 * Its result is non-zero if `backend_fd` may be readable. NULL removes the hook.
 * `backend_fd` can change between calls, and is -1 while the kernel denies the loop one.
 * Returns 0, or -1 if the backend has no descriptor. */
typedef int (*evx_wait_cb)(void* context, int backend_fd, ev_tstamp timeout);
int evx_set_wait_cb(struct ev_loop* loop, evx_wait_cb hook, void* context) EV_NOEXCEPT;

/* ---- Living inside an interpreter ---- */

/* Makes the loop call `wrapper` for each poll that may block, on any backend. The wrapper calls
 * wait(argument) and returns; the signature of `wait` suits rb_thread_call_without_gvl2. If it does
 * not call `wait`, the iteration goes on as if a signal had interrupted the poll. `timeout` is the
 * longest that the wait can take, or -1 if it is not known.
 * The wrapper runs between the release and acquire callbacks. As there, another thread may use the
 * loop while `wait` runs, under a lock of yours. NULL removes it. */
typedef void (*evx_wait_wrapper)(void* context, void* (*wait)(void* argument), void* argument,
                                 ev_tstamp timeout);
void evx_set_wait_wrapper(struct ev_loop* loop, evx_wait_wrapper wrapper,
                          void* context) EV_NOEXCEPT;

/* ---- Trading CPU for latency ---- */

/* Lets the loop poll for up to `seconds` before it sleeps; 0, the default, turns that off. The loop
 * backs off by itself while spinning does not pay, as when the sender shares its core. */
void evx_set_spin(struct ev_loop* loop, ev_tstamp seconds) EV_NOEXCEPT;

/* ---- Looking inside ---- */

typedef struct evx_watcher_info {
  /* EV_IO, EV_TIMER, EV_PERIODIC and so on. */
  int type;
  /* The ev_io, ev_timer and so on. For ev_once, the loop's own watcher. */
  void* watcher;
  /* The program's function: the watcher's callback, or the one given to ev_once. */
  void (*callback)(void);
} evx_watcher_info;

/* Calls `visit` for each active watcher that the program started. It must not change the loop. */
void evx_walk(struct ev_loop* loop, void (*visit)(void* context, const evx_watcher_info* info),
              void* context) EV_NOEXCEPT;

/* How many watchers evx_walk would visit whose type is among `types`, such as EV_IO | EV_TIMER, or
 * -1 for all. It takes linear time. */
size_t evx_active_count(struct ev_loop* loop, int types) EV_NOEXCEPT;

/* The cached time on the clock of timers: the moment that ev_now gives on the wall clock. An active
 * timer's `at` is on this clock. */
ev_tstamp evx_monotonic_now(struct ev_loop* loop) EV_NOEXCEPT;

/* A loop that watches the signal, or NULL. Of several, it is the last that began to watch signals.
 * Safe in any thread; whether that loop still exists afterwards is up to you. */
struct ev_loop* evx_signal_loop(int signum) EV_NOEXCEPT;

/* Non-zero if `pid` is among the last 1,024 children that this process's loops have reaped, with
 * or without a watcher. `status` is then set as by waitpid. Safe in any thread. */
int evx_child_status(int pid, int* status) EV_NOEXCEPT;

typedef struct evx_loop_info {
  size_t size;
  /* As the loop was created: after LIBEV_FLAGS, and with the backends that it could choose from. */
  unsigned flags;
  /* ev_run goes on while this is positive. */
  int references;
  /* The backend's descriptor and the signalfd, or -1. To wait on the first, use evx_backend_fd. */
  int backend_fd;
  int signal_fd;
  /* Non-zero if a watched signal has been caught, and its watchers are not pending yet. */
  int signal_pending;
} evx_loop_info;

/* Changes nothing in the loop. Lowers `size` as evx_read_counters does. */
void evx_describe_loop(struct ev_loop* loop, evx_loop_info* info) EV_NOEXCEPT;

typedef struct evx_counters {
  size_t size;
  /* ev_run goes on while this is positive. */
  int64_t references;
  uint64_t iterations;
  /* Callbacks invoked from the queue. */
  uint64_t callbacks;
  uint64_t errors;
  /* Seconds spent in waits that were allowed to block. Timing every wait costs a little, so it is
   * complete only from the first evx_read_counters on, and while there is an observer. */
  ev_tstamp waited;
  /* How far past its deadline the earliest timer was when timers last fell due, and the worst. */
  ev_tstamp lag;
  ev_tstamp worst_lag;
} evx_counters;

/* Lowers `size` to the number of bytes that it filled, if the library knows fewer members. */
void evx_read_counters(struct ev_loop* loop, evx_counters* counters) EV_NOEXCEPT;

/* Any member may be NULL. All are called on the loop's thread, outside the release and acquire
 * callbacks, and may use evx_walk and evx_read_counters. */
typedef struct evx_observer {
  size_t size;
  /* Around each iteration's poll. `may_block` is 0 if the poll is known to return at once. */
  void (*before_wait)(void* context, struct ev_loop* loop, int may_block);
  void (*after_wait)(void* context, struct ev_loop* loop);
  /* Around each callback from the queue. They nest when ev_run does. The type is 0 if only
   * ev_feed_event queued the watcher. The callback may free its watcher.
   * after_callback is skipped if the callback leaves by longjmp or an exception. */
  void (*before_callback)(void* context, struct ev_loop* loop, const evx_watcher_info* info,
                          int revents);
  void (*after_callback)(void* context, struct ev_loop* loop);
  /* The last call: after the cleanup watchers, before the loop is freed. */
  void (*destroyed)(void* context, struct ev_loop* loop);
  /* The last call if evx_set_observer replaces or removes the observer first. */
  void (*replaced)(void* context, struct ev_loop* loop);
} evx_observer;

/* A loop has one observer, which must outlive it or be removed with NULL. */
void evx_set_observer(struct ev_loop* loop, const evx_observer* observer,
                      void* context) EV_NOEXCEPT;

/* Any member may be NULL. Both are called on the thread that creates the loop. */
typedef struct evx_creation_hooks {
  size_t size;
  /* Has the last word on a new loop's flags, after LIBEV_FLAGS and despite EVFLAG_NOENV. */
  unsigned (*choose_flags)(void* context, unsigned flags);
  /* The loop is complete, and the program has not seen it yet. */
  void (*created)(void* context, struct ev_loop* loop);
} evx_creation_hooks;

/* For every loop that the process creates from now on. Call it before starting threads. */
void evx_set_creation_hooks(const evx_creation_hooks* hooks, void* context) EV_NOEXCEPT;

/* ---- Testing ---- */

/* Varies the orders that libev's manual leaves open: among watchers of one priority that become
 * pending together. Check watchers still come first, and timers and periodics still run earliest
 * first. The same seed gives the same choices. */
void evx_shuffle(struct ev_loop* loop, uint64_t seed) EV_NOEXCEPT;

/* For a member that is NULL, the system's clock and a real sleep stand in. */
typedef struct evx_clock {
  size_t size;
  /* Seconds on the clock of timers, which never goes back, and on that of periodics and ev_now. */
  ev_tstamp (*monotonic)(void* context);
  ev_tstamp (*wall)(void* context);
  /* Nothing is ready, and the loop would sleep until `monotonic` reads `deadline` (-1: for ever).
   * Returns the real seconds to wait for I/O now (-1: no limit). Unless an event then arrives, the
   * deadline is reached or ev_break was called, it is called again with `attempt` one higher.
   * To skip the sleep, move the clock to `deadline` and return 0. It runs between the release and
   * acquire callbacks. For ev_sleep, `loop` is NULL. */
  ev_tstamp (*idle)(void* context, struct ev_loop* loop, ev_tstamp deadline, int attempt);
} evx_clock;

/* Replaces a loop's clock; NULL brings the system's back. Active timers keep their remaining time.
 * With a NULL loop, sets the clock of ev_time, of ev_sleep and of loops created from now on; do
 * that before starting threads. The clock must outlive its users. */
void evx_set_clock(struct ev_loop* loop, const evx_clock* clock, void* context) EV_NOEXCEPT;

/* Reads the clock of the loop's timers afresh, and leaves the cached loop time alone. */
ev_tstamp evx_monotonic_time(struct ev_loop* loop) EV_NOEXCEPT;

/* Starts or restarts a timer so that it falls due when evx_monotonic_time passes `deadline`,
 * however stale the cached loop time is. Clears a pending event, as ev_timer_again does. */
void evx_timer_start_at(struct ev_loop* loop, ev_timer* timer, ev_tstamp deadline) EV_NOEXCEPT;

#ifdef __cplusplus
}
#endif

#endif
