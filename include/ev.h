/* ev.h: evloom's C interface, compatible in source and binary with libev 4.33.
 * SPDX-License-Identifier: BSD-2-Clause
 *
 * A watcher is a struct that you own. Initialise it, start it on a loop and run the loop; its
 * callback is then invoked as cb(loop, watcher, revents).
 *
 *   active   from its start to its stop. Do not move, free, initialise or set it meanwhile.
 *   pending  while an event waits for its callback. Do not move, free or initialise it meanwhile.
 *
 * Stopping a watcher ends both states, and is always allowed. A watcher that cannot be started, or
 * whose descriptor turns out to be unusable, is left stopped and receives EV_ERROR; evx.h tells
 * why.
 *
 * One thread at a time may use a loop. ev_async_send and ev_feed_signal are the exceptions.
 * A callback may start and stop any watcher, run the loop again, throw, or leave by longjmp.
 */
#ifndef EV_H_
#define EV_H_

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

/* Defined by evloom's header and not by libev's. */
#define EVLOOM 1

/* The version of libev whose interface this is. */
#define EV_VERSION_MAJOR 4
#define EV_VERSION_MINOR 33

/* ---- Build switches ----
 *
 * libev lets a program reshape its structures. A shared library cannot follow, so a setting that
 * would not match is refused here. A vendored evloom (scripts/amalgamate) honours most. */

#ifndef EV_FEATURES
#define EV_FEATURES 0x7f
#endif
#define EV_FEATURE_CODE ((EV_FEATURES)&0x01)
#define EV_FEATURE_DATA ((EV_FEATURES)&0x02)
#define EV_FEATURE_CONFIG ((EV_FEATURES)&0x04)
#define EV_FEATURE_API ((EV_FEATURES)&0x08)
#define EV_FEATURE_WATCHERS ((EV_FEATURES)&0x10)
#define EV_FEATURE_BACKENDS ((EV_FEATURES)&0x20)
#define EV_FEATURE_OS ((EV_FEATURES)&0x40)
#if !EV_FEATURE_CONFIG || !EV_FEATURE_API || !EV_FEATURE_WATCHERS
#error "evloom cannot honour this EV_FEATURES"
#endif

/* 0 drops the names from before libev 4, and makes `ev_loop` a type. */
#ifndef EV_COMPAT3
#define EV_COMPAT3 1
#endif
/* 0 drops the function declarations. */
#ifndef EV_PROTOTYPES
#define EV_PROTOTYPES 1
#endif

#ifndef EV_MULTIPLICITY
#define EV_MULTIPLICITY 1
#elif !(EV_MULTIPLICITY)
#error "evloom cannot honour this EV_MULTIPLICITY"
#endif
#ifndef EV_MINPRI
#define EV_MINPRI (-2)
#elif (EV_MINPRI) != -2
#error "evloom cannot honour this EV_MINPRI"
#endif
#ifndef EV_MAXPRI
#define EV_MAXPRI 2
#elif (EV_MAXPRI) != 2
#error "evloom cannot honour this EV_MAXPRI"
#endif
#ifndef EV_IO_ENABLE
#define EV_IO_ENABLE 1
#elif !(EV_IO_ENABLE)
#error "evloom cannot honour this EV_IO_ENABLE"
#endif
#ifndef EV_TIMER_ENABLE
#define EV_TIMER_ENABLE 1
#elif !(EV_TIMER_ENABLE)
#error "evloom cannot honour this EV_TIMER_ENABLE"
#endif
#ifndef EV_PERIODIC_ENABLE
#define EV_PERIODIC_ENABLE 1
#elif !(EV_PERIODIC_ENABLE)
#error "evloom cannot honour this EV_PERIODIC_ENABLE"
#endif
#ifndef EV_SIGNAL_ENABLE
#define EV_SIGNAL_ENABLE 1
#elif !(EV_SIGNAL_ENABLE)
#error "evloom cannot honour this EV_SIGNAL_ENABLE"
#endif
#ifndef EV_CHILD_ENABLE
#define EV_CHILD_ENABLE 1
#elif !(EV_CHILD_ENABLE)
#error "evloom cannot honour this EV_CHILD_ENABLE"
#endif
#ifndef EV_STAT_ENABLE
#define EV_STAT_ENABLE 1
#elif !(EV_STAT_ENABLE)
#error "evloom cannot honour this EV_STAT_ENABLE"
#endif
#ifndef EV_IDLE_ENABLE
#define EV_IDLE_ENABLE 1
#elif !(EV_IDLE_ENABLE)
#error "evloom cannot honour this EV_IDLE_ENABLE"
#endif
#ifndef EV_PREPARE_ENABLE
#define EV_PREPARE_ENABLE 1
#elif !(EV_PREPARE_ENABLE)
#error "evloom cannot honour this EV_PREPARE_ENABLE"
#endif
#ifndef EV_CHECK_ENABLE
#define EV_CHECK_ENABLE 1
#elif !(EV_CHECK_ENABLE)
#error "evloom cannot honour this EV_CHECK_ENABLE"
#endif
#ifndef EV_FORK_ENABLE
#define EV_FORK_ENABLE 1
#elif !(EV_FORK_ENABLE)
#error "evloom cannot honour this EV_FORK_ENABLE"
#endif
#ifndef EV_CLEANUP_ENABLE
#define EV_CLEANUP_ENABLE 1
#elif !(EV_CLEANUP_ENABLE)
#error "evloom cannot honour this EV_CLEANUP_ENABLE"
#endif
#ifndef EV_EMBED_ENABLE
#define EV_EMBED_ENABLE 1
#elif !(EV_EMBED_ENABLE)
#error "evloom cannot honour this EV_EMBED_ENABLE"
#endif
#ifndef EV_ASYNC_ENABLE
#define EV_ASYNC_ENABLE 1
#elif !(EV_ASYNC_ENABLE)
#error "evloom cannot honour this EV_ASYNC_ENABLE"
#endif
#ifndef EV_WALK_ENABLE
#define EV_WALK_ENABLE 0
#elif (EV_WALK_ENABLE) != 0
#error "evloom cannot honour this EV_WALK_ENABLE"
#endif

#ifdef EV_COMMON
#error "evloom cannot honour EV_COMMON"
#endif
#ifdef EV_CB_DECLARE
#error "evloom cannot honour EV_CB_DECLARE"
#endif
#ifdef EV_CB_INVOKE
#error "evloom cannot honour EV_CB_INVOKE"
#endif
#ifdef EV_DECL_PRIORITY
#error "evloom cannot honour EV_DECL_PRIORITY"
#endif
#ifdef EV_TSTAMP_T
#error "evloom cannot honour EV_TSTAMP_T"
#endif
#ifdef EV_ATOMIC_T
#error "evloom cannot honour EV_ATOMIC_T"
#endif
#ifdef EV_API_STATIC
#error "evloom cannot honour EV_API_STATIC"
#endif
#define EV_COMMON void* data;
#define EV_OWN_DATA_ data
#define EV_MEMBERS_ EV_COMMON
#define EV_CB_DECLARE(type) void (*cb)(EV_P_ struct type * w, int revents);
#define EV_CB_INVOKE(watcher, revents) (watcher)->cb(EV_A_(watcher), (revents))
#define EV_DECL_PRIORITY int priority;
#define EV_TSTAMP_T double
#define EV_ATOMIC_T sig_atomic_t volatile
#define EV_API_DECL extern

/* ---- Spelling ---- */

/* The macros below reach any watcher through the shared prefixes. */
#ifdef __GNUC__
#define EV_MAY_ALIAS_ __attribute__((__may_alias__))
#else
#define EV_MAY_ALIAS_
#endif

#ifdef __cplusplus
#define EV_CPP(x) x
#if __cplusplus >= 201103L
#define EV_NOEXCEPT noexcept
#else
#define EV_NOEXCEPT
#endif
#define EV_INLINE static inline
extern "C" {
#else
#define EV_CPP(x)
#define EV_NOEXCEPT
#if defined(__GNUC__)
#define EV_INLINE static __inline__
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L
#define EV_INLINE static inline
#else
#define EV_INLINE static
#endif
#endif
#define EV_THROW EV_NOEXCEPT

/* Seconds: a duration, or a point in time. */
typedef double ev_tstamp;

struct ev_loop;

#if EV_MULTIPLICITY
/* The loop as a parameter (P) and as an argument (A). A trailing underscore adds a comma. */
#define EV_P struct ev_loop* loop
#define EV_P_ EV_P,
#define EV_A loop
#define EV_A_ EV_A,
/* The default loop, created on first use. The UC ("unchecked") form does not create it. */
#define EV_DEFAULT ev_default_loop(0)
#define EV_DEFAULT_ EV_DEFAULT,
#define EV_DEFAULT_UC ev_default_loop_uc_()
#define EV_DEFAULT_UC_ EV_DEFAULT_UC,
#else
#define EV_P void
#define EV_P_
#define EV_A
#define EV_A_
#define EV_DEFAULT
#define EV_DEFAULT_
#define EV_DEFAULT_UC
#define EV_DEFAULT_UC_
#endif

/* ---- Constants ---- */

/* The bits of a callback's `revents`. */
enum {
  EV_UNDEF = -1,
  EV_NONE = 0x00,
  EV_READ = 0x01,
  EV_WRITE = 0x02,
  EV__IOFDSET = 0x80, /* Private: marks an ev_io whose descriptor may be a new file. */
  EV_IO = EV_READ,
  EV_TIMER = 0x100,
#if EV_COMPAT3
  EV_TIMEOUT = EV_TIMER,
#endif
  EV_PERIODIC = 0x200,
  EV_SIGNAL = 0x400,
  EV_CHILD = 0x800,
  EV_STAT = 0x1000,
  EV_IDLE = 0x2000,
  EV_PREPARE = 0x4000,
  EV_CHECK = 0x8000,
  EV_EMBED = 0x10000,
  EV_FORK = 0x20000,
  EV_CLEANUP = 0x40000,
  EV_ASYNC = 0x80000,
  EV_CUSTOM = 0x1000000,     /* Never sent by the loop: yours, for ev_feed_event. */
  EV_ERROR = -0x7fffffff - 1 /* The watcher was stopped. An ev_io also gets READ and WRITE. */
};

/* Flags for ev_default_loop and ev_loop_new. */
enum {
  EVFLAG_AUTO = 0,
#if EV_COMPAT3
  EVFLAG_NOSIGFD = 0,
#endif
  EVFLAG_NOINOTIFY = 0x100000,  /* ev_stat only polls. */
  EVFLAG_SIGNALFD = 0x200000,   /* Block watched signals and read them from a signalfd. */
  EVFLAG_NOSIGMASK = 0x400000,  /* Never unblock a signal that the program blocked. */
  EVFLAG_NOTIMERFD = 0x800000,  /* Open no timerfd, for short waits or for clock steps. */
  EVFLAG_NOENV = 0x1000000,     /* Ignore the LIBEV_FLAGS environment variable. */
  EVFLAG_FORKCHECK = 0x2000000, /* Act as if ev_loop_fork were called in every forked child. */

  /* Backends, to be added to the flags. The highest that works is used; naming none picks from
   * ev_recommended_backends. */
  EVBACKEND_SELECT = 0x01,
  EVBACKEND_POLL = 0x02,
  EVBACKEND_EPOLL = 0x04,
  EVBACKEND_KQUEUE = 0x08,
  EVBACKEND_DEVPOLL = 0x10, /* Never available. */
  EVBACKEND_PORT = 0x20,
  EVBACKEND_LINUXAIO = 0x40, /* Never available. */
  EVBACKEND_IOURING = 0x80,
  EVBACKEND_ALL = 0xff,
  EVBACKEND_MASK = 0xffff
};

/* Flags for ev_run. */
enum {
  EVRUN_NOWAIT = 1, /* One iteration that does not wait. */
  EVRUN_ONCE = 2    /* One iteration that waits for an event or a signal. */
};

/* Arguments for ev_break. */
enum { EVBREAK_CANCEL = 0, EVBREAK_ONE = 1, EVBREAK_ALL = 2 };

/* ---- Watchers ----
 *
 * Every watcher has `data`, which is yours. Members that no comment mentions are the loop's. */

/* Declares a callback, as in EV_CB(io, on_readable). */
#define EV_CB(type, name) void name(EV_P_ struct ev_##type* w, int revents)

#define EV_WATCHER(type) \
  int active;            \
  int pending;           \
  EV_DECL_PRIORITY       \
  EV_MEMBERS_            \
  EV_CB_DECLARE(type)
#define EV_WATCHER_LIST(type) \
  EV_WATCHER(type)            \
  struct ev_watcher_list* next;
#define EV_WATCHER_TIME(type) \
  EV_WATCHER(type)            \
  ev_tstamp at;

/* The prefixes that the watcher types share. */
typedef struct EV_MAY_ALIAS_ ev_watcher {
  EV_WATCHER(ev_watcher)
} ev_watcher;

typedef struct EV_MAY_ALIAS_ ev_watcher_list {
  EV_WATCHER_LIST(ev_watcher_list)
} ev_watcher_list;

typedef struct EV_MAY_ALIAS_ ev_watcher_time {
  EV_WATCHER_TIME(ev_watcher_time)
} ev_watcher_time;

/* Fires in every iteration in which `fd` is ready for one of `events` (EV_READ, EV_WRITE). A
 * hang-up counts as ready, and a regular file always is. When a number comes to mean another file,
 * call ev_io_set again. Both members are read-only. */
typedef struct ev_io {
  EV_WATCHER_LIST(ev_io)
  int fd;
  int events;
} ev_io;

/* Fires once a delay has passed, counted from ev_now on a clock that never jumps, and then every
 * `repeat` seconds unless that is 0. You may change `repeat` at any time. Timers fire earliest
 * first; those with one deadline fire in the order in which they were armed. */
typedef struct ev_timer {
  EV_WATCHER_TIME(ev_timer)
  ev_tstamp repeat;
} ev_timer;

/* Fires by the wall clock: at the time that `reschedule_cb` returns, if there is one; else at every
 * offset + N * interval; else, with an interval of 0, once at `offset`. You may change the three at
 * any time. `reschedule_cb` returns a time not before `now`, and must not use the loop. */
typedef struct ev_periodic {
  EV_WATCHER_TIME(ev_periodic)
  ev_tstamp offset;
  ev_tstamp interval;
  ev_tstamp (*reschedule_cb)(struct ev_periodic* w, ev_tstamp now);
} ev_periodic;

/* Fires after the process received `signum` (read-only) once or more. Any number of loops may watch
 * a signal. Stopping its last watcher brings the earlier disposition back. */
typedef struct ev_signal {
  EV_WATCHER_LIST(ev_signal)
  int signum;
} ev_signal;

/* Fires when child `pid` (read-only; 0: any) ends and, if tracing, when it stops or continues.
 * `rpid` and `rstatus` are then as from waitpid. It stays active. The default loop reaps every
 * child; other loops reap only those that they watch. */
typedef struct ev_child {
  EV_WATCHER_LIST(ev_child)
  int flags;
  int pid;
  int rpid;
  int rstatus;
} ev_child;

typedef struct stat ev_statdata;

/* Fires when lstat(path) changes from `prev` to `attr`. An st_nlink of 0 means that the path is
 * missing. `path` must stay valid. Where the kernel gives no notice, the loop looks every
 * `interval` seconds (0: about 5; at least about 0.1). All four members are read-only. */
typedef struct ev_stat {
  EV_WATCHER_LIST(ev_stat)
  ev_timer timer;
  ev_tstamp interval;
  const char* path;
  ev_statdata prev;
  ev_statdata attr;
  int wd;
} ev_stat;

/* Fires in every iteration that has no event of its priority or higher. The loop does not sleep
 * while one is active. */
typedef struct ev_idle {
  EV_WATCHER(ev_idle)
} ev_idle;

/* Fires before every poll. */
typedef struct ev_prepare {
  EV_WATCHER(ev_prepare)
} ev_prepare;

/* Fires after every poll, before the descriptors and timers of its priority. */
typedef struct ev_check {
  EV_WATCHER(ev_check)
} ev_check;

/* Fires at the start of the first iteration after ev_loop_fork. */
typedef struct ev_fork {
  EV_WATCHER(ev_fork)
} ev_fork;

/* Fires in ev_loop_destroy. It does not keep the loop running. */
typedef struct ev_cleanup {
  EV_WATCHER(ev_cleanup)
} ev_cleanup;

/* Fires while the loop `other` (read-only) has descriptor events; call ev_embed_sweep then. With a
 * NULL callback the sweep is automatic. The timers of `other` wake nothing, and its backend must be
 * one of ev_embeddable_backends. */
typedef struct ev_embed {
  EV_WATCHER(ev_embed)
  struct ev_loop* other;
  ev_io io;
  ev_prepare prepare;
  ev_check check;
  ev_timer timer;
  ev_periodic periodic;
  ev_idle idle;
  ev_fork fork;
  ev_cleanup cleanup;
} ev_embed;

/* Fires after one or more calls of ev_async_send. */
typedef struct ev_async {
  EV_WATCHER(ev_async)
  EV_ATOMIC_T sent;
} ev_async;

/* Room for a watcher of any type. */
union ev_any_watcher {
  struct ev_watcher w;
  struct ev_watcher_list wl;
  struct ev_io io;
  struct ev_timer timer;
  struct ev_periodic periodic;
  struct ev_signal signal;
  struct ev_child child;
  struct ev_stat stat;
  struct ev_idle idle;
  struct ev_prepare prepare;
  struct ev_check check;
  struct ev_fork fork;
  struct ev_cleanup cleanup;
  struct ev_embed embed;
  struct ev_async async;
};

/* ---- Setting watchers up ----
 *
 * ev_T_init is ev_init followed by ev_T_set. Use ev_T_set alone to reuse a stopped watcher. */

#define EV_BASE_(ev) ((ev_watcher*)(void*)(ev))

#define ev_init(ev, cb_)       \
  do {                         \
    EV_BASE_(ev)->active = 0;  \
    EV_BASE_(ev)->pending = 0; \
    ev_set_priority((ev), 0);  \
    ev_set_cb((ev), cb_);      \
  } while (0)

#define ev_is_active(ev) (0 + EV_BASE_(ev)->active)
#define ev_is_pending(ev) (0 + EV_BASE_(ev)->pending)
#define ev_cb(ev) ((ev)->cb)
#define ev_cb_(ev) ((ev)->cb)
#define ev_set_cb(ev, cb_) ((ev)->cb = (cb_))
/* From EV_MINPRI to EV_MAXPRI; higher runs first. Set it while the watcher is stopped. */
#define ev_priority(ev) (0 + EV_BASE_(ev)->priority)
#define ev_set_priority(ev, pri) (EV_BASE_(ev)->priority = (pri))
/* The wall-clock time at which an active periodic fires next. */
#define ev_periodic_at(ev) (+((ev_watcher_time*)(void*)(ev))->at)
/* True from ev_async_send until the loop has noticed it. */
#define ev_async_pending(ev) (+(ev)->sent)

/* Changes a stopped ev_io's events but not its file, which is cheaper than ev_io_set. */
#define ev_io_modify(ev, events_)                            \
  do {                                                       \
    (ev)->events = ((ev)->events & EV__IOFDSET) | (events_); \
  } while (0)
#define ev_io_set(ev, fd_, events_)         \
  do {                                      \
    (ev)->fd = (fd_);                       \
    (ev)->events = (events_) | EV__IOFDSET; \
  } while (0)
#define ev_timer_set(ev, after_, repeat_)           \
  do {                                              \
    ((ev_watcher_time*)(void*)(ev))->at = (after_); \
    (ev)->repeat = (repeat_);                       \
  } while (0)
#define ev_periodic_set(ev, offset_, interval_, reschedule_) \
  do {                                                       \
    (ev)->offset = (offset_);                                \
    (ev)->interval = (interval_);                            \
    (ev)->reschedule_cb = (reschedule_);                     \
  } while (0)
#define ev_signal_set(ev, signum_) \
  do {                             \
    (ev)->signum = (signum_);      \
  } while (0)
#define ev_child_set(ev, pid_, trace_) \
  do {                                 \
    (ev)->pid = (pid_);                \
    (ev)->flags = !!(trace_);          \
  } while (0)
#define ev_stat_set(ev, path_, interval_) \
  do {                                    \
    (ev)->path = (path_);                 \
    (ev)->interval = (interval_);         \
    (ev)->wd = -2;                        \
  } while (0)
#define ev_embed_set(ev, other_) \
  do {                           \
    (ev)->other = (other_);      \
  } while (0)
#define ev_idle_set(ev)
#define ev_prepare_set(ev)
#define ev_check_set(ev)
#define ev_fork_set(ev)
#define ev_cleanup_set(ev)
#define ev_async_set(ev)

#define EV_INIT_(ev, cb_, set_) \
  do {                          \
    ev_init((ev), (cb_));       \
    set_;                       \
  } while (0)
#define ev_io_init(ev, cb_, fd_, events_) EV_INIT_(ev, cb_, ev_io_set((ev), (fd_), (events_)))
#define ev_timer_init(ev, cb_, after_, repeat_) \
  EV_INIT_(ev, cb_, ev_timer_set((ev), (after_), (repeat_)))
#define ev_periodic_init(ev, cb_, offset_, interval_, reschedule_) \
  EV_INIT_(ev, cb_, ev_periodic_set((ev), (offset_), (interval_), (reschedule_)))
#define ev_signal_init(ev, cb_, signum_) EV_INIT_(ev, cb_, ev_signal_set((ev), (signum_)))
#define ev_child_init(ev, cb_, pid_, trace_) EV_INIT_(ev, cb_, ev_child_set((ev), (pid_), (trace_)))
#define ev_stat_init(ev, cb_, path_, interval_) \
  EV_INIT_(ev, cb_, ev_stat_set((ev), (path_), (interval_)))
#define ev_embed_init(ev, cb_, other_) EV_INIT_(ev, cb_, ev_embed_set((ev), (other_)))
#define ev_idle_init(ev, cb_) ev_init((ev), (cb_))
#define ev_prepare_init(ev, cb_) ev_init((ev), (cb_))
#define ev_check_init(ev, cb_) ev_init((ev), (cb_))
#define ev_fork_init(ev, cb_) ev_init((ev), (cb_))
#define ev_cleanup_init(ev, cb_) ev_init((ev), (cb_))
#define ev_async_init(ev, cb_) ev_init((ev), (cb_))

typedef void (*ev_loop_callback)(EV_P);

#if EV_PROTOTYPES

/* ---- The process ---- */

int ev_version_major(void) EV_NOEXCEPT;
int ev_version_minor(void) EV_NOEXCEPT;

/* Sets of EVBACKEND_* bits: those built in, those tried by default, and those for ev_embed. */
unsigned int ev_supported_backends(void) EV_NOEXCEPT;
unsigned int ev_recommended_backends(void) EV_NOEXCEPT;
unsigned int ev_embeddable_backends(void) EV_NOEXCEPT;

/* The wall clock, read afresh. */
ev_tstamp ev_time(void) EV_NOEXCEPT;
/* Blocks the thread for `delay` seconds, or until a signal arrives. */
void ev_sleep(ev_tstamp delay) EV_NOEXCEPT;

/* Replaces realloc for all of the library's memory; a size of 0 frees. Set it before the first
 * loop. It may return NULL. */
void ev_set_allocator(void* (*cb)(void* ptr, long size)) EV_NOEXCEPT;
/* Called, with errno set, when a poll fails. The loop carries on afterwards. */
void ev_set_syserr_cb(void (*cb)(const char* message)) EV_NOEXCEPT;

/* ---- Loops ---- */

/* Both return NULL if no requested backend works, or for want of memory or descriptors.
 * The default loop is created once, and later flags are ignored. It handles SIGCHLD. */
#if EV_MULTIPLICITY
struct ev_loop* ev_default_loop(unsigned int flags EV_CPP(= 0)) EV_NOEXCEPT;
struct ev_loop* ev_loop_new(unsigned int flags EV_CPP(= 0)) EV_NOEXCEPT;
#else
int ev_default_loop(unsigned int flags EV_CPP(= 0)) EV_NOEXCEPT;
#endif
/* Invokes the cleanup watchers and frees the loop. Other watchers are not touched. */
void ev_loop_destroy(EV_P);
/* Call it in a forked child that goes on using the loop. The next iteration fires the fork watchers
 * and makes new kernel objects. */
void ev_loop_fork(EV_P) EV_NOEXCEPT;

extern struct ev_loop* ev_default_loop_ptr;
EV_INLINE struct ev_loop* ev_default_loop_uc_(void) EV_NOEXCEPT { return ev_default_loop_ptr; }
#if EV_MULTIPLICITY
EV_INLINE int ev_is_default_loop(EV_P) EV_NOEXCEPT { return EV_A == EV_DEFAULT_UC; }
#else
EV_INLINE int ev_is_default_loop(void) EV_NOEXCEPT { return 1; }
#endif

/* Handles events until no references remain, ev_break is called, or `flags` say so. Returns
 * non-zero if references remain. */
int ev_run(EV_P_ int flags EV_CPP(= 0));
/* Ends the innermost ev_run, or all of them, once the pending callbacks have run. */
void ev_break(EV_P_ int how EV_CPP(= EVBREAK_ONE)) EV_NOEXCEPT;
/* Each active watcher holds a reference. To keep one from holding the loop, call ev_unref after
 * starting it and ev_ref before stopping it. */
void ev_ref(EV_P) EV_NOEXCEPT;
void ev_unref(EV_P) EV_NOEXCEPT;

/* The wall-clock time of the last poll, from which timers count, and a way to refresh it. */
ev_tstamp ev_now(EV_P) EV_NOEXCEPT;
void ev_now_update(EV_P) EV_NOEXCEPT;
/* The time between these two does not count for timers. Leave the loop alone meanwhile. */
void ev_suspend(EV_P) EV_NOEXCEPT;
void ev_resume(EV_P) EV_NOEXCEPT;

/* The EVBACKEND_* in use, the number of polls so far, and how many ev_run calls are under way. */
unsigned int ev_backend(EV_P) EV_NOEXCEPT;
unsigned int ev_iteration(EV_P) EV_NOEXCEPT;
unsigned int ev_depth(EV_P) EV_NOEXCEPT;
/* Checks the loop's invariants in linear time. If one is broken, names it and aborts. */
void ev_verify(EV_P) EV_NOEXCEPT;

/* Trade latency for fewer iterations: the least time between polls, and the shortest wait. */
void ev_set_io_collect_interval(EV_P_ ev_tstamp interval) EV_NOEXCEPT;
void ev_set_timeout_collect_interval(EV_P_ ev_tstamp interval) EV_NOEXCEPT;

/* A pointer of yours, kept with the loop. */
void ev_set_userdata(EV_P_ void* data) EV_NOEXCEPT;
void* ev_userdata(EV_P) EV_NOEXCEPT;

/* Makes ev_run call `invoke` wherever it would call ev_invoke_pending. */
void ev_set_invoke_pending_cb(EV_P_ ev_loop_callback invoke) EV_NOEXCEPT;
/* Called just before and just after each poll, to give up and retake a lock around the loop. */
void ev_set_loop_release_cb(EV_P_ ev_loop_callback release, ev_loop_callback acquire) EV_NOEXCEPT;

/* ---- Events ---- */

/* Makes an initialised watcher pending, whether it is active or not. */
void ev_feed_event(EV_P_ void* w, int revents) EV_NOEXCEPT;
/* Feeds each watcher of `fd` those of `revents` that it asked for. */
void ev_feed_fd_event(EV_P_ int fd, int revents) EV_NOEXCEPT;
/* Acts as if the signal had arrived. Safe in any thread and in signal handlers. */
void ev_feed_signal(int signum) EV_NOEXCEPT;
/* Feeds this loop's watchers of the signal. */
void ev_feed_signal_event(EV_P_ int signum) EV_NOEXCEPT;
/* Withdraws a watcher's pending event and returns its bits, or 0. */
int ev_clear_pending(EV_P_ void* w) EV_NOEXCEPT;
unsigned int ev_pending_count(EV_P) EV_NOEXCEPT;
/* Invokes one callback now, or all that are pending. */
void ev_invoke(EV_P_ void* w, int revents);
void ev_invoke_pending(EV_P);

/* Calls `cb` once, when `fd` is ready or `timeout` has passed. A negative `fd` or `timeout` leaves
 * that half out. Without memory, `cb` may receive EV_ERROR before ev_once returns. */
void ev_once(EV_P_ int fd, int events, ev_tstamp timeout, void (*cb)(int revents, void* arg),
             void* arg);

/* ---- Starting and stopping ----
 *
 * Starting an active watcher does nothing. Stopping also withdraws a pending event. */

void ev_io_start(EV_P_ ev_io* w) EV_NOEXCEPT;
void ev_io_stop(EV_P_ ev_io* w) EV_NOEXCEPT;
void ev_timer_start(EV_P_ ev_timer* w) EV_NOEXCEPT;
void ev_timer_stop(EV_P_ ev_timer* w) EV_NOEXCEPT;
void ev_periodic_start(EV_P_ ev_periodic* w) EV_NOEXCEPT;
void ev_periodic_stop(EV_P_ ev_periodic* w) EV_NOEXCEPT;
void ev_signal_start(EV_P_ ev_signal* w) EV_NOEXCEPT;
void ev_signal_stop(EV_P_ ev_signal* w) EV_NOEXCEPT;
void ev_child_start(EV_P_ ev_child* w) EV_NOEXCEPT;
void ev_child_stop(EV_P_ ev_child* w) EV_NOEXCEPT;
void ev_stat_start(EV_P_ ev_stat* w) EV_NOEXCEPT;
void ev_stat_stop(EV_P_ ev_stat* w) EV_NOEXCEPT;
void ev_idle_start(EV_P_ ev_idle* w) EV_NOEXCEPT;
void ev_idle_stop(EV_P_ ev_idle* w) EV_NOEXCEPT;
void ev_prepare_start(EV_P_ ev_prepare* w) EV_NOEXCEPT;
void ev_prepare_stop(EV_P_ ev_prepare* w) EV_NOEXCEPT;
void ev_check_start(EV_P_ ev_check* w) EV_NOEXCEPT;
void ev_check_stop(EV_P_ ev_check* w) EV_NOEXCEPT;
void ev_fork_start(EV_P_ ev_fork* w) EV_NOEXCEPT;
void ev_fork_stop(EV_P_ ev_fork* w) EV_NOEXCEPT;
void ev_cleanup_start(EV_P_ ev_cleanup* w) EV_NOEXCEPT;
void ev_cleanup_stop(EV_P_ ev_cleanup* w) EV_NOEXCEPT;
void ev_embed_start(EV_P_ ev_embed* w) EV_NOEXCEPT;
void ev_embed_stop(EV_P_ ev_embed* w) EV_NOEXCEPT;
void ev_async_start(EV_P_ ev_async* w) EV_NOEXCEPT;
void ev_async_stop(EV_P_ ev_async* w) EV_NOEXCEPT;

/* Withdraws a pending event, then restarts the timer with `repeat` as its delay, or stops it if
 * that is 0. It is the cheapest way to push a timeout back. */
void ev_timer_again(EV_P_ ev_timer* w) EV_NOEXCEPT;
/* The seconds from ev_now until it fires; if it is stopped, the delay that a start would use. */
ev_tstamp ev_timer_remaining(EV_P_ ev_timer* w) EV_NOEXCEPT;
/* Stops and starts it, so that changed members take effect. */
void ev_periodic_again(EV_P_ ev_periodic* w) EV_NOEXCEPT;
/* Refreshes `attr` without firing. */
void ev_stat_stat(EV_P_ ev_stat* w) EV_NOEXCEPT;
/* Runs one iteration of the embedded loop, without waiting. */
void ev_embed_sweep(EV_P_ ev_embed* w);
/* Wakes the loop and fires `w`. Safe in any thread and in signal handlers. */
void ev_async_send(EV_P_ ev_async* w) EV_NOEXCEPT;

/* ---- Names from before libev 4 ---- */

#if EV_COMPAT3
#define EVLOOP_NONBLOCK EVRUN_NOWAIT
#define EVLOOP_ONESHOT EVRUN_ONCE
#define EVUNLOOP_CANCEL EVBREAK_CANCEL
#define EVUNLOOP_ONE EVBREAK_ONE
#define EVUNLOOP_ALL EVBREAK_ALL
EV_INLINE void ev_loop(EV_P_ int flags) { ev_run(EV_A_ flags); }
EV_INLINE void ev_unloop(EV_P_ int how) { ev_break(EV_A_ how); }
EV_INLINE void ev_default_destroy(void) { ev_loop_destroy(EV_DEFAULT); }
EV_INLINE void ev_default_fork(void) { ev_loop_fork(EV_DEFAULT); }
EV_INLINE unsigned int ev_loop_count(EV_P) { return ev_iteration(EV_A); }
EV_INLINE unsigned int ev_loop_depth(EV_P) { return ev_depth(EV_A); }
EV_INLINE void ev_loop_verify(EV_P) { ev_verify(EV_A); }
#endif

#endif

#if !EV_COMPAT3
typedef struct ev_loop ev_loop;
#endif

#ifdef __cplusplus
}
#endif

#endif
