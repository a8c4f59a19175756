/* Uses every macro of ev.h, evx.h and event.h. It is compiled as each version of C and of C++. */
#include <ev.h>
#include <evx.h>
#include <libev/event.h>

/* Each header may be included twice. */
#include <ev.h>
#include <evx.h>
#include <libev/event.h>

#ifndef EVLOOM
#error "this <ev.h> is not evloom's"
#endif

#define CALLBACK(type)                        \
  static EV_CB(type, on_##type) {             \
    if (revents & EV_ERROR) w->data = (EV_A); \
  }

CALLBACK(io)
CALLBACK(timer)
CALLBACK(periodic)
CALLBACK(signal)
CALLBACK(child)
CALLBACK(stat)
CALLBACK(idle)
CALLBACK(prepare)
CALLBACK(check)
CALLBACK(fork)
CALLBACK(cleanup)
CALLBACK(embed)
CALLBACK(async)

static ev_tstamp tomorrow(ev_periodic* w, ev_tstamp now) EV_NOEXCEPT { return now + w->interval; }
static void on_syserr(const char* message) EV_THROW { (void)message; }
static void on_event(int fd, short what, void* arg) { *(int*)arg = fd + what; }

struct own_watcher {
  EV_WATCHER(own_watcher)
};
struct own_listed_watcher {
  EV_WATCHER_LIST(own_listed_watcher)
};
struct own_timed_watcher {
  EV_WATCHER_TIME(own_timed_watcher)
};

struct watchers {
  ev_io io;
  ev_timer timer;
  ev_periodic periodic;
  ev_signal signal;
  ev_child child;
  ev_stat stat;
  ev_idle idle;
  ev_prepare prepare;
  ev_check check;
  ev_fork fork;
  ev_cleanup cleanup;
  ev_embed embed;
  ev_async async;
  union ev_any_watcher any;
  struct event event;
};

static struct watchers all;

EV_INLINE void initialise(EV_P) {
  ev_io_init(&all.io, on_io, 0, EV_READ | EV_WRITE);
  ev_timer_init(&all.timer, on_timer, 1., 0.);
  ev_periodic_init(&all.periodic, on_periodic, 0., 86400., tomorrow);
  ev_signal_init(&all.signal, on_signal, SIGINT);
  ev_child_init(&all.child, on_child, 0, 1);
  ev_stat_init(&all.stat, on_stat, "/", 0.);
  ev_idle_init(&all.idle, on_idle);
  ev_prepare_init(&all.prepare, on_prepare);
  ev_check_init(&all.check, on_check);
  ev_fork_init(&all.fork, on_fork);
  ev_cleanup_init(&all.cleanup, on_cleanup);
  ev_embed_init(&all.embed, 0, EV_A);
  ev_async_init(&all.async, on_async);
  ev_init(&all.any.w, 0);
}

/* Each macro must be one statement. */
EV_INLINE void reconfigure(EV_P_ int which) {
  if (which == 0)
    ev_io_set(&all.io, 1, EV_WRITE);
  else if (which == 1)
    ev_io_modify(&all.io, EV_READ);
  else if (which == 2)
    ev_timer_set(&all.timer, 2., 1.);
  else if (which == 3)
    ev_periodic_set(&all.periodic, 0., 60., 0);
  else if (which == 4)
    ev_signal_set(&all.signal, SIGTERM);
  else if (which == 5)
    ev_child_set(&all.child, 1, 0);
  else if (which == 6)
    ev_stat_set(&all.stat, ".", 1.);
  else if (which == 7)
    ev_embed_set(&all.embed, EV_A);
  else if (which == 8)
    ev_set_cb(&all.embed, on_embed);
  else
    ev_set_priority(&all.io, EV_MAXPRI);
  ev_idle_set(&all.idle);
  ev_prepare_set(&all.prepare);
  ev_check_set(&all.check);
  ev_fork_set(&all.fork);
  ev_cleanup_set(&all.cleanup);
  ev_async_set(&all.async);
}

EV_INLINE int query(void) {
  return ev_is_active(&all.io) + ev_is_pending(&all.timer) + ev_priority(&all.idle) +
         (ev_cb(&all.io) == on_io) + (ev_periodic_at(&all.periodic) > 0) +
         ev_async_pending(&all.async) + ev_is_default_loop(EV_DEFAULT_UC);
}

EV_INLINE int emulate(struct event* ev, struct timeval* when) {
  static int seen;
  evtimer_set(ev, on_event, &seen);
  timeout_set(ev, on_event, &seen);
  signal_set(ev, SIGINT, on_event, &seen);
  event_set(ev, 0, EV_READ | EV_TIMEOUT | EV_PERSIST | EV_ET, on_event, &seen);
  return evtimer_add(ev, when) + timeout_add(ev, when) + signal_add(ev, when) +
         evtimer_pending(ev, when) + timeout_pending(ev, when) + signal_pending(ev, when) +
         evtimer_initialized(ev) + timeout_initialized(ev) + signal_initialized(ev) +
         evtimer_del(ev) + timeout_del(ev) + signal_del(ev) + EVENT_FD(ev) + EVENT_SIGNAL(ev) +
         event_loop(EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

#if EV_COMPAT3
EV_INLINE void use_version_names(EV_P) {
  ev_loop(EV_A_ EVLOOP_NONBLOCK | EVLOOP_ONESHOT);
  ev_unloop(EV_A_ ev_loop_count(EV_A) > ev_loop_depth(EV_A) ? EVUNLOOP_ONE : EVUNLOOP_ALL);
  ev_unloop(EV_A_ EVUNLOOP_CANCEL);
  ev_loop_verify(ev_default_loop(EVFLAG_NOSIGFD));
  ev_default_fork();
  ev_default_destroy();
}
#else
EV_INLINE void use_version_names(ev_loop* loop) { ev_run(loop, 0); }
#endif

int main(int argc, char** argv) {
  struct timeval when = {0, 0};
  ev_set_syserr_cb(on_syserr);
  initialise(ev_loop_new(EVFLAG_NOENV | EVBACKEND_POLL));
  reconfigure(EV_DEFAULT_ argc);
  ev_io_start(EV_DEFAULT_UC_ & all.io);
  EV_CPP(ev_run(ev_default_loop()); ev_break(ev_loop_new());)
  use_version_names(EV_DEFAULT);
  return query() + emulate(&all.event, &when) + (strcmp(argv[0], evx_version()) == 0);
}
