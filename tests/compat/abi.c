/* abi.c - prints the binary interface that an ev.h describes, one fact a line.
 *
 *   cc -I OLD abi.c -o a && ./a > old.txt      (no library is needed)
 *   cc -I NEW abi.c -o b && ./b > new.txt
 *   diff old.txt new.txt
 *
 * Add -DABI_EVENT_H to cover the libevent emulation header too. Default header
 * configuration only. Needs C11 with GNU extensions (gcc or clang).
 */
#include <ev.h>
#ifdef ABI_EVENT_H
#include <event.h>
#endif
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* The macros take types, which cannot be parenthesised, and measure pointers on purpose. */
/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-sizeof-expression) */

#define SAME(a, b) (__builtin_types_compatible_p(a, b) ? "as-expected" : "DIFFERENT")
#define VALUE(x) printf("const %s %lld\n", #x, (long long)(x))
#define ENUM(x) printf("const %s %lld size %zu\n", #x, (long long)(x), sizeof(x))
#define SWITCH(x) printf("config %s %d\n", #x, (x) != 0)
#define TYPE(t) printf("type %s size %zu align %zu\n", #t, sizeof(t), _Alignof(t))
#define FIELD(t, f, ft)                                                                         \
  printf("field %s.%s offset %zu size %zu type %s\n", #t, #f, offsetof(t, f), sizeof((t*)0)->f, \
         SAME(__typeof__(&((t*)0)->f), __typeof__(ft)*))
#define FUNCTION(result, name, ...) \
  printf("function %s %s\n", #name, SAME(__typeof__(name), result(__VA_ARGS__)))

typedef struct ev_loop* L;

#define WATCHER(t)         \
  TYPE(t);                 \
  FIELD(t, active, int);   \
  FIELD(t, pending, int);  \
  FIELD(t, priority, int); \
  FIELD(t, data, void*);   \
  FIELD(t, cb, void (*)(L, struct t*, int))
#define LISTED(t) \
  WATCHER(t);     \
  FIELD(t, next, struct ev_watcher_list*)
#define TIMED(t) \
  WATCHER(t);    \
  FIELD(t, at, double)
#define START_STOP(t)               \
  FUNCTION(void, t##_start, L, t*); \
  FUNCTION(void, t##_stop, L, t*)
#define MEMBER(f, t) FIELD(union ev_any_watcher, f, t)

static void layouts(void) {
  TYPE(ev_tstamp);
  TYPE(ev_statdata);
  TYPE(ev_loop_callback);
  WATCHER(ev_watcher);
  LISTED(ev_watcher_list);
  TIMED(ev_watcher_time);
  LISTED(ev_io);
  FIELD(ev_io, fd, int);
  FIELD(ev_io, events, int);
  TIMED(ev_timer);
  FIELD(ev_timer, repeat, double);
  TIMED(ev_periodic);
  FIELD(ev_periodic, offset, double);
  FIELD(ev_periodic, interval, double);
  FIELD(ev_periodic, reschedule_cb, double (*)(ev_periodic*, double));
  LISTED(ev_signal);
  FIELD(ev_signal, signum, int);
  LISTED(ev_child);
  FIELD(ev_child, flags, int);
  FIELD(ev_child, pid, int);
  FIELD(ev_child, rpid, int);
  FIELD(ev_child, rstatus, int);
  LISTED(ev_stat);
  FIELD(ev_stat, timer, ev_timer);
  FIELD(ev_stat, interval, double);
  FIELD(ev_stat, path, const char*);
  FIELD(ev_stat, prev, struct stat);
  FIELD(ev_stat, attr, struct stat);
  FIELD(ev_stat, wd, int);
  WATCHER(ev_idle);
  WATCHER(ev_prepare);
  WATCHER(ev_check);
  WATCHER(ev_fork);
  WATCHER(ev_cleanup);
  WATCHER(ev_embed);
  FIELD(ev_embed, other, L);
  FIELD(ev_embed, io, ev_io);
  FIELD(ev_embed, prepare, ev_prepare);
  FIELD(ev_embed, check, ev_check);
  FIELD(ev_embed, timer, ev_timer);
  FIELD(ev_embed, periodic, ev_periodic);
  FIELD(ev_embed, idle, ev_idle);
  FIELD(ev_embed, fork, ev_fork);
  FIELD(ev_embed, cleanup, ev_cleanup);
  WATCHER(ev_async);
  FIELD(ev_async, sent, volatile int);
  TYPE(union ev_any_watcher);
  MEMBER(w, ev_watcher);
  MEMBER(wl, ev_watcher_list);
  MEMBER(io, ev_io);
  MEMBER(timer, ev_timer);
  MEMBER(periodic, ev_periodic);
  MEMBER(signal, ev_signal);
  MEMBER(child, ev_child);
  MEMBER(stat, ev_stat);
  MEMBER(idle, ev_idle);
  MEMBER(prepare, ev_prepare);
  MEMBER(check, ev_check);
  MEMBER(fork, ev_fork);
  MEMBER(cleanup, ev_cleanup);
  MEMBER(embed, ev_embed);
  MEMBER(async, ev_async);
}

static void constants(void) {
  VALUE(EV_VERSION_MAJOR);
  VALUE(EV_VERSION_MINOR);
  VALUE(EV_MINPRI);
  VALUE(EV_MAXPRI);
  ENUM(EV_UNDEF);
  ENUM(EV_NONE);
  ENUM(EV_READ);
  ENUM(EV_WRITE);
  ENUM(EV__IOFDSET);
  ENUM(EV_IO);
  ENUM(EV_TIMER);
  ENUM(EV_TIMEOUT);
  ENUM(EV_PERIODIC);
  ENUM(EV_SIGNAL);
  ENUM(EV_CHILD);
  ENUM(EV_STAT);
  ENUM(EV_IDLE);
  ENUM(EV_PREPARE);
  ENUM(EV_CHECK);
  ENUM(EV_EMBED);
  ENUM(EV_FORK);
  ENUM(EV_CLEANUP);
  ENUM(EV_ASYNC);
  ENUM(EV_CUSTOM);
  ENUM(EV_ERROR);
  ENUM(EVFLAG_AUTO);
  ENUM(EVFLAG_NOENV);
  ENUM(EVFLAG_FORKCHECK);
  ENUM(EVFLAG_NOINOTIFY);
  ENUM(EVFLAG_NOSIGFD);
  ENUM(EVFLAG_SIGNALFD);
  ENUM(EVFLAG_NOSIGMASK);
  ENUM(EVFLAG_NOTIMERFD);
  ENUM(EVBACKEND_SELECT);
  ENUM(EVBACKEND_POLL);
  ENUM(EVBACKEND_EPOLL);
  ENUM(EVBACKEND_KQUEUE);
  ENUM(EVBACKEND_DEVPOLL);
  ENUM(EVBACKEND_PORT);
  ENUM(EVBACKEND_LINUXAIO);
  ENUM(EVBACKEND_IOURING);
  ENUM(EVBACKEND_ALL);
  ENUM(EVBACKEND_MASK);
  ENUM(EVRUN_NOWAIT);
  ENUM(EVRUN_ONCE);
  ENUM(EVBREAK_CANCEL);
  ENUM(EVBREAK_ONE);
  ENUM(EVBREAK_ALL);
  ENUM(EVLOOP_NONBLOCK);
  ENUM(EVLOOP_ONESHOT);
  ENUM(EVUNLOOP_CANCEL);
  ENUM(EVUNLOOP_ONE);
  ENUM(EVUNLOOP_ALL);
  VALUE(EV_FEATURES);
  SWITCH(EV_FEATURE_CODE);
  SWITCH(EV_FEATURE_DATA);
  SWITCH(EV_FEATURE_CONFIG);
  SWITCH(EV_FEATURE_API);
  SWITCH(EV_FEATURE_WATCHERS);
  SWITCH(EV_FEATURE_BACKENDS);
  SWITCH(EV_FEATURE_OS);
  SWITCH(EV_COMPAT3);
  SWITCH(EV_MULTIPLICITY);
  SWITCH(EV_PROTOTYPES);
  SWITCH(EV_IO_ENABLE);
  SWITCH(EV_PERIODIC_ENABLE);
  SWITCH(EV_STAT_ENABLE);
  SWITCH(EV_PREPARE_ENABLE);
  SWITCH(EV_CHECK_ENABLE);
  SWITCH(EV_IDLE_ENABLE);
  SWITCH(EV_FORK_ENABLE);
  SWITCH(EV_CLEANUP_ENABLE);
  SWITCH(EV_SIGNAL_ENABLE);
  SWITCH(EV_CHILD_ENABLE);
  SWITCH(EV_ASYNC_ENABLE);
  SWITCH(EV_EMBED_ENABLE);
  SWITCH(EV_WALK_ENABLE);
}

static void prototypes(void) {
  START_STOP(ev_io);
  START_STOP(ev_timer);
  START_STOP(ev_periodic);
  START_STOP(ev_signal);
  START_STOP(ev_child);
  START_STOP(ev_stat);
  START_STOP(ev_idle);
  START_STOP(ev_prepare);
  START_STOP(ev_check);
  START_STOP(ev_fork);
  START_STOP(ev_cleanup);
  START_STOP(ev_embed);
  START_STOP(ev_async);
  FUNCTION(void, ev_timer_again, L, ev_timer*);
  FUNCTION(double, ev_timer_remaining, L, ev_timer*);
  FUNCTION(void, ev_periodic_again, L, ev_periodic*);
  FUNCTION(void, ev_stat_stat, L, ev_stat*);
  FUNCTION(void, ev_embed_sweep, L, ev_embed*);
  FUNCTION(void, ev_async_send, L, ev_async*);
  FUNCTION(int, ev_version_major, void);
  FUNCTION(int, ev_version_minor, void);
  FUNCTION(unsigned, ev_supported_backends, void);
  FUNCTION(unsigned, ev_recommended_backends, void);
  FUNCTION(unsigned, ev_embeddable_backends, void);
  FUNCTION(double, ev_time, void);
  FUNCTION(void, ev_sleep, double);
  FUNCTION(void, ev_set_allocator, void* (*)(void*, long));
  FUNCTION(void, ev_set_syserr_cb, void (*)(const char*));
  FUNCTION(L, ev_default_loop, unsigned);
  FUNCTION(L, ev_loop_new, unsigned);
  FUNCTION(void, ev_loop_destroy, L);
  FUNCTION(void, ev_loop_fork, L);
  FUNCTION(unsigned, ev_backend, L);
  FUNCTION(double, ev_now, L);
  FUNCTION(void, ev_now_update, L);
  FUNCTION(int, ev_run, L, int);
  FUNCTION(void, ev_break, L, int);
  FUNCTION(void, ev_ref, L);
  FUNCTION(void, ev_unref, L);
  FUNCTION(void, ev_once, L, int, int, double, void (*)(int, void*), void*);
  FUNCTION(unsigned, ev_iteration, L);
  FUNCTION(unsigned, ev_depth, L);
  FUNCTION(void, ev_verify, L);
  FUNCTION(void, ev_set_io_collect_interval, L, double);
  FUNCTION(void, ev_set_timeout_collect_interval, L, double);
  FUNCTION(void, ev_set_userdata, L, void*);
  FUNCTION(void*, ev_userdata, L);
  FUNCTION(void, ev_set_invoke_pending_cb, L, void (*)(L));
  FUNCTION(void, ev_set_loop_release_cb, L, void (*)(L), void (*)(L));
  FUNCTION(unsigned, ev_pending_count, L);
  FUNCTION(void, ev_invoke_pending, L);
  FUNCTION(void, ev_suspend, L);
  FUNCTION(void, ev_resume, L);
  FUNCTION(void, ev_feed_event, L, void*, int);
  FUNCTION(void, ev_feed_fd_event, L, int, int);
  FUNCTION(void, ev_feed_signal, int);
  FUNCTION(void, ev_feed_signal_event, L, int);
  FUNCTION(void, ev_invoke, L, void*, int);
  FUNCTION(int, ev_clear_pending, L, void*);
  /* inline in the header */
  FUNCTION(L, ev_default_loop_uc_, void);
  FUNCTION(int, ev_is_default_loop, L);
  FUNCTION(void, ev_loop, L, int);
  FUNCTION(void, ev_unloop, L, int);
  FUNCTION(void, ev_default_destroy, void);
  FUNCTION(void, ev_default_fork, void);
  FUNCTION(unsigned, ev_loop_count, L);
  FUNCTION(unsigned, ev_loop_depth, L);
  FUNCTION(void, ev_loop_verify, L);
}

/* What the macros store is compiled into clients, so it is ABI as well. Each is
   applied to a watcher filled with 0xa5, and the changed 32-bit words are listed. */
static union ev_any_watcher any;

static void changed_words(const char* what) {
  printf("macro %s writes", what);
  for (size_t at = 0; at < sizeof any; at += 4) {
    unsigned word;
    memcpy(&word, (char*)&any + at, 4);
    if (word != 0xa5a5a5a5) printf(" %zu=%x", at, word);
  }
  putchar('\n');
}

#define WRITES(...)                 \
  do {                              \
    memset(&any, 0xa5, sizeof any); \
    __VA_ARGS__;                    \
    changed_words(#__VA_ARGS__);    \
  } while (0)
#define READS(x) printf("macro %s gives %.17g\n", #x, (double)(x))
#define FAKE(n) ((void*)n)

L ev_default_loop_ptr = FAKE(0x700); /* stands in for the library's variable */

static void macros(void) {
  WRITES(ev_init(&any.w, FAKE(16)));
  WRITES(ev_set_cb(&any.io, FAKE(16)));
  WRITES(ev_set_priority(&any.io, 9));
  WRITES(ev_io_set(&any.io, 7, EV_READ));
  WRITES(any.io.events = 0x81; ev_io_modify(&any.io, EV_WRITE));
  WRITES(any.io.events = 0x01; ev_io_modify(&any.io, EV_WRITE));
  WRITES(ev_timer_set(&any.timer, 1.5, 2.5));
  WRITES(ev_periodic_set(&any.periodic, 1.5, 2.5, FAKE(32)));
  WRITES(ev_signal_set(&any.signal, 10));
  WRITES(ev_child_set(&any.child, 99, 5));
  WRITES(ev_stat_set(&any.stat, FAKE(32), 1.5));
  WRITES(ev_embed_set(&any.embed, FAKE(32)));
  WRITES(ev_idle_set(&any.idle));
  WRITES(ev_prepare_set(&any.prepare));
  WRITES(ev_check_set(&any.check));
  WRITES(ev_fork_set(&any.fork));
  WRITES(ev_cleanup_set(&any.cleanup));
  WRITES(ev_async_set(&any.async));
  WRITES(ev_io_init(&any.io, FAKE(16), 7, EV_WRITE));
  WRITES(ev_timer_init(&any.timer, FAKE(16), 1.5, 2.5));
  WRITES(ev_periodic_init(&any.periodic, FAKE(16), 1.5, 2.5, FAKE(32)));
  WRITES(ev_signal_init(&any.signal, FAKE(16), 10));
  WRITES(ev_child_init(&any.child, FAKE(16), 99, 0));
  WRITES(ev_stat_init(&any.stat, FAKE(16), FAKE(32), 1.5));
  WRITES(ev_embed_init(&any.embed, FAKE(16), FAKE(32)));
  WRITES(ev_idle_init(&any.idle, FAKE(16)));
  WRITES(ev_prepare_init(&any.prepare, FAKE(16)));
  WRITES(ev_check_init(&any.check, FAKE(16)));
  WRITES(ev_fork_init(&any.fork, FAKE(16)));
  WRITES(ev_cleanup_init(&any.cleanup, FAKE(16)));
  WRITES(ev_async_init(&any.async, FAKE(16)));

  for (size_t at = 0; at < sizeof any; at++) ((unsigned char*)&any)[at] = (unsigned char)at;
  READS(ev_is_active(&any.io));
  READS(ev_is_pending(&any.io));
  READS(ev_priority(&any.io));
  READS((size_t)ev_cb(&any.io));
  READS(ev_periodic_at(&any.periodic));
  READS(ev_async_pending(&any.async));
  READS((size_t)EV_DEFAULT_UC);
  READS(ev_is_default_loop(FAKE(0x700)));
  READS(ev_is_default_loop(FAKE(0x800)));
}

#ifdef ABI_EVENT_H
static void emulation(void) {
  typedef struct event* E;
  typedef struct event_base* B;
  typedef struct timeval* T;
  typedef void (*C)(int, short, void*);
  TYPE(struct event);
  FIELD(struct event, iosig.io, ev_io);
  FIELD(struct event, iosig.sig, ev_signal);
  FIELD(struct event, to, ev_timer);
  FIELD(struct event, ev_base, B);
  FIELD(struct event, ev_callback, C);
  FIELD(struct event, ev_arg, void*);
  FIELD(struct event, ev_fd, int);
  FIELD(struct event, ev_pri, int);
  FIELD(struct event, ev_res, int);
  FIELD(struct event, ev_flags, int);
  FIELD(struct event, ev_events, short);
  VALUE(EV_PERSIST);
  VALUE(EV_ET);
  VALUE(EVLOOP_ONCE);
  VALUE(EVLIST_TIMEOUT);
  VALUE(EVLIST_INSERTED);
  VALUE(EVLIST_SIGNAL);
  VALUE(EVLIST_ACTIVE);
  VALUE(EVLIST_INTERNAL);
  VALUE(EVLIST_INIT);
  VALUE(_EVENT_LOG_DEBUG);
  VALUE(_EVENT_LOG_MSG);
  VALUE(_EVENT_LOG_WARN);
  VALUE(_EVENT_LOG_ERR);
  FUNCTION(void*, event_init, void);
  FUNCTION(B, event_base_new, void);
  FUNCTION(void, event_base_free, B);
  FUNCTION(int, event_base_set, B, E);
  FUNCTION(const char*, event_get_version, void);
  FUNCTION(const char*, event_get_method, void);
  FUNCTION(const char*, event_base_get_method, const struct event_base*);
  FUNCTION(C, event_get_callback, const struct event*);
  FUNCTION(void, event_set, E, int, short, C, void*);
  FUNCTION(int, event_add, E, T);
  FUNCTION(int, event_del, E);
  FUNCTION(void, event_active, E, int, short);
  FUNCTION(int, event_pending, E, short, T);
  FUNCTION(int, event_loop, int);
  FUNCTION(int, event_base_loop, B, int);
  FUNCTION(int, event_loopexit, T);
  FUNCTION(int, event_base_loopexit, B, T);
  FUNCTION(int, event_dispatch, void);
  FUNCTION(int, event_base_dispatch, B);
  FUNCTION(int, event_once, int, short, C, void*, T);
  FUNCTION(int, event_base_once, B, int, short, C, void*, T);
  FUNCTION(int, event_priority_init, int);
  FUNCTION(int, event_base_priority_init, B, int);
  FUNCTION(int, event_priority_set, E, int);
}
#endif

/* NOLINTEND(bugprone-macro-parentheses,bugprone-sizeof-expression) */

int main(void) {
  layouts();
  constants();
  prototypes();
  macros();
#ifdef ABI_EVENT_H
  emulation();
#endif
  return 0;
}
