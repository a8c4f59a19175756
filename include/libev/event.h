/* event.h: the core of libevent 1.4's interface, on evloom. SPDX-License-Identifier: BSD-2-Clause
 *
 * It is source-compatible only. libevent exports the same names with other layouts, so this header
 * has a folder of its own, and a program can link one of the two libraries but not both.
 *
 * A `struct event_base*` is a `struct ev_loop*`: cast it to mix the two interfaces. Functions that
 * take no base use the current one, which is the last that event_init returned. Unless a comment
 * says otherwise, an int result is 0 for success and -1 for failure.
 */
#ifndef EVENT_H_
#define EVENT_H_

#include <sys/time.h>
#include <time.h>

#include "../ev.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Bases ---- */

struct event_base;

/* Makes a base current and returns it, or NULL on failure. The first is the default loop, and each
 * later one is new. */
void* event_init(void);

/* A new base that does not become current, or NULL. */
struct event_base* event_base_new(void);

/* Destroys a base, unless it is the default loop. */
void event_base_free(struct event_base* base);

/* "4.33", the version of libev's interface. */
const char* event_get_version(void);

/* "libev", whatever the backend. */
const char* event_get_method(void);
const char* event_base_get_method(const struct event_base* base);

/* ---- Running ---- */

/* Flags for event_loop, with EVLOOP_NONBLOCK: one iteration, with and without waiting. */
#define EVLOOP_ONCE EVRUN_ONCE
#if !EV_COMPAT3
#define EVLOOP_NONBLOCK EVRUN_NOWAIT
#endif

/* Runs the base as ev_run does. Returns 1 if no events are left, 0 if some are, and -1 if there is
 * no base. */
int event_loop(int flags);
int event_base_loop(struct event_base* base, int flags);

/* The same without flags. */
int event_dispatch(void);
int event_base_dispatch(struct event_base* base);

/* Ends the run after `delay`, or after the next iteration if that is NULL. */
int event_loopexit(struct timeval* delay);
int event_base_loopexit(struct event_base* base, struct timeval* delay);

/* ---- Events ---- */

/* What an event waits for, with EV_READ, EV_WRITE and EV_SIGNAL. */
#if !EV_COMPAT3
#define EV_TIMEOUT EV_TIMER
#endif
/* Readiness leaves the event added. A timeout removes it all the same. */
#define EV_PERSIST 0x10
/* Accepted and ignored: events are level-triggered. */
#define EV_ET 0x20

/* Bits of ev_flags, which is private. */
#define EVLIST_TIMEOUT 0x01
#define EVLIST_INSERTED 0x02
#define EVLIST_SIGNAL 0x04
#define EVLIST_ACTIVE 0x08
#define EVLIST_INTERNAL 0x10
#define EVLIST_INIT 0x80

/* `what` holds those of EV_READ, EV_WRITE, EV_SIGNAL and EV_TIMEOUT that happened. */
typedef void (*event_callback_fn)(int fd, short what, void* arg);

/* Programs may read ev_base, ev_callback, ev_arg, ev_fd, ev_res and ev_events. */
struct event {
  union {
    struct ev_io io;
    struct ev_signal sig;
  } iosig;
  struct ev_timer to;
  struct event_base* ev_base;
  event_callback_fn ev_callback;
  void* ev_arg;
  /* The descriptor, or the signal number. */
  int ev_fd;
  int ev_pri;
  /* What the callback was last given. */
  int ev_res;
  int ev_flags;
  short ev_events;
};

#define EVENT_FD(ev) ((int)(ev)->ev_fd)
#define EVENT_SIGNAL(ev) ((int)(ev)->ev_fd)

/* Prepares an event that is not added, on the current base. With EV_SIGNAL, `fd` is a signal
 * number, and the event stays added after a signal even without EV_PERSIST. */
void event_set(struct event* ev, int fd, short events, event_callback_fn callback, void* arg);

/* Non-zero after event_set, and zero for zeroed memory. */
#define event_initialized(ev) ((ev)->ev_flags & EVLIST_INIT)

event_callback_fn event_get_callback(const struct event* ev);

/* Moves an event that is not added to another base. */
int event_base_set(struct event_base* base, struct event* ev);

/* Starts waiting. `timeout` replaces the event's earlier one, and NULL means none. On failure the
 * event is not added, and evx_last_error has the cause. */
int event_add(struct event* ev, struct timeval* timeout);

/* Stops waiting, and withdraws a callback that is due. */
int event_del(struct event* ev);

/* Queues the callback as if `what` had happened. `ncalls` is ignored. */
void event_active(struct event* ev, int what, short ncalls);

/* Returns those bits of `events` that the event waits for or is about to report. If it has a
 * timeout and `deadline` is not NULL, stores the wall-clock time at which that falls due. */
int event_pending(struct event* ev, short events, struct timeval* deadline);

/* Calls back once, when `fd` is ready for `events` or `timeout` has passed. A negative `fd` or a
 * NULL `timeout` leaves that half out. */
int event_once(int fd, short events, event_callback_fn callback, void* arg,
               struct timeval* timeout);
int event_base_once(struct event_base* base, int fd, short events, event_callback_fn callback,
                    void* arg, struct timeval* timeout);

/* ---- Shorthands for timeouts and signals ---- */

#define evtimer_set(ev, callback, arg) event_set(ev, -1, 0, callback, arg)
#define evtimer_add(ev, timeout) event_add(ev, timeout)
#define evtimer_del(ev) event_del(ev)
#define evtimer_pending(ev, deadline) event_pending(ev, EV_TIMEOUT, deadline)
#define evtimer_initialized(ev) event_initialized(ev)

#define timeout_set(ev, callback, arg) evtimer_set(ev, callback, arg)
#define timeout_add(ev, timeout) evtimer_add(ev, timeout)
#define timeout_del(ev) evtimer_del(ev)
#define timeout_pending(ev, deadline) evtimer_pending(ev, deadline)
#define timeout_initialized(ev) evtimer_initialized(ev)

#define signal_set(ev, signum, callback, arg) \
  event_set(ev, signum, EV_SIGNAL | EV_PERSIST, callback, arg)
#define signal_add(ev, timeout) event_add(ev, timeout)
#define signal_del(ev) event_del(ev)
#define signal_pending(ev, deadline) event_pending(ev, EV_SIGNAL, deadline)
#define signal_initialized(ev) event_initialized(ev)

/* ---- Accepted, without effect ---- */

/* All events have the same priority. event_priority_set only stores ev_pri. */
int event_priority_init(int count);
int event_base_priority_init(struct event_base* base, int count);
int event_priority_set(struct event* ev, int priority);

#define _EVENT_LOG_DEBUG 0
#define _EVENT_LOG_MSG 1
#define _EVENT_LOG_WARN 2
#define _EVENT_LOG_ERR 3
typedef void (*event_log_cb)(int severity, const char* message);

/* As in libev, declared but not defined. evx_set_error_cb receives the library's messages. */
void event_set_log_callback(event_log_cb callback);

#ifdef __cplusplus
}
#endif

#endif
