/* Configuring, starting and stopping watchers, their callbacks, and running the loop. */
#include "trace.h"

int random_io_events(void) {
  static const int masks[] = {
      EV_READ, EV_READ, EV_READ, EV_WRITE, EV_READ | EV_WRITE, EV_READ | EV_WRITE, 0};
  return masks[draw(COUNT(masks))];
}

static ev_tstamp reschedule(ev_periodic* w, ev_tstamp now) {
  slot* s = w->data;
  if (!SIMULATED) return 3e10 + 100 * s->index;
  long long next = ((long long)now / s->stride + 1) * s->stride;
  return (double)next + (s->index + 1) / 64.;
}

double random_repeat(void) {
  if (one_in(2)) return 0;
  return SIMULATED ? (1 + draw(24)) / 4. : 1e5 * (1 + draw(3));
}

void configure(slot* s) {
  if (s->kind == IO) {
    int events = random_io_events();
    ev_io_set(&s->u.io, channel_for(ev_priority(&s->u.w))->fd, events);
  } else if (s->kind == TIMER) {
    double after, repeat = random_repeat();
    if (SIMULATED)
      after = (draw(32) - 8) / 4.;
    else {
      after = 100. * (draw(8) * kind_slots[TIMER] + s->index + 1);
      if (!one_in(4)) after = -after;
    }
    ev_timer_set(&s->u.timer, after, repeat);
  } else if (s->kind == PERIODIC) {
    int mode = draw(4), k = draw(8);
    double own = SIMULATED ? (s->index + 1) / 64. : 100. * (s->index + 1);
    s->stride = k + 1;
    if (mode == 0)
      ev_periodic_set(&s->u.periodic, 0, 0, reschedule);
    else if (mode == 1)
      ev_periodic_set(&s->u.periodic, own, SIMULATED ? k + 1 : 1e10 * (k + 1), 0);
    else if (SIMULATED)
      ev_periodic_set(&s->u.periodic, EPOCH + ticks + k - 3 + own, 0, 0);
    else
      ev_periodic_set(&s->u.periodic, (k ? 1000. * k : 2e10) + own, 0, 0);
  } else if (s->kind == SIGNAL) {
    int signum = signums[draw(COUNT(signums))];
    ev_signal_set(&s->u.signal, signum);
  }
}

void random_priority(slot* s) {
  int priority = flat_priorities && !one_in(8) ? 0 : draw(s->kind == IO ? 4 : 5) - 2;
  if (s->kind == IO && priority == embed_priority) priority = 0;
  ev_set_priority(&s->u.w, priority);
  if (s->kind == IO) configure(s); /* the descriptor follows the priority */
}

#define DISPATCH(verb, s)                                             \
  switch ((s)->kind) {                                                \
    case IO: ev_io_##verb(loop, &(s)->u.io); break;                   \
    case TIMER: ev_timer_##verb(loop, &(s)->u.timer); break;          \
    case PERIODIC: ev_periodic_##verb(loop, &(s)->u.periodic); break; \
    case IDLE: ev_idle_##verb(loop, &(s)->u.idle); break;             \
    case PREPARE: ev_prepare_##verb(loop, &(s)->u.prepare); break;    \
    case CHECK: ev_check_##verb(loop, &(s)->u.check); break;          \
    case ASYNC: ev_async_##verb(loop, &(s)->u.async); break;          \
    case SIGNAL: ev_signal_##verb(loop, &(s)->u.signal); break;       \
    case FORK: ev_fork_##verb(loop, &(s)->u.fork); break;             \
    case CLEANUP: ev_cleanup_##verb(loop, &(s)->u.cleanup); break;    \
  }

int signal_watchers(int signum) {
  int n = 0;
  for (slot* s = slots; s < slots + SLOTS; s++)
    n += s->kind == SIGNAL && active(s) && s->u.signal.signum == signum;
  return n;
}

void start(slot* s) {
  DISPATCH(start, s)
  say("start %s", describe(s));
}

/* Refuses to stop a signal's last watcher while a raise may be uncollected. */
int stop(slot* s) {
  if (s->kind == SIGNAL && active(s) && signal_watchers(s->u.signal.signum) == 1)
    for (int i = 0; i < COUNT(signums); i++)
      if (signums[i] == s->u.signal.signum && signal_settles_at[i]) return 0;
  if (s->weak) ev_ref(loop);
  s->weak = 0;
  cancelled |= pending(s);
  DISPATCH(stop, s)
  say("stop %s", describe(s));
  return 1;
}

void stop_kind(int kind) {
  for (slot* s = slots; s < slots + SLOTS; s++)
    if (s->kind == kind && (active(s) || pending(s))) stop(s);
}

/* Simulated clock: move timers apart whenever two share a deadline. */
void separate_deadlines(void) {
  if (!SIMULATED) return;
again:
  for (slot* a = slots; a < slots + SLOTS; a++) {
    if (a->kind != TIMER || !active(a)) continue;
    long long due = quantise(ev_timer_remaining(loop, &a->u.timer));
    for (slot* b = a + 1; b->kind == TIMER; b++) {
      if (!active(b) || quantise(ev_timer_remaining(loop, &b->u.timer)) != due) continue;
      int was_pending = pending(b), events = ev_clear_pending(loop, &b->u.w);
      double repeat = b->u.timer.repeat;
      cancelled |= was_pending;
      ev_timer_stop(loop, &b->u.timer);
      ev_timer_set(&b->u.timer, (due + 8) / 512., repeat);
      ev_timer_start(loop, &b->u.timer);
      if (was_pending) ev_feed_event(loop, &b->u.w, events);
      say("untie %s", describe(b));
      goto again;
    }
  }
}

/* ---- callbacks ---- */

static void improvise(void) {
  nesting++;
  separate_deadlines();
  if (!frozen)
    for (int n = one_in(2) ? 0 : 1 + draw(3); n > 0 && budget > 0; n--) step();
  nesting--;
}

void on_event(struct ev_loop* l, ev_watcher* w, int revents) {
  slot* s = w->data;
  int restricted = s->kind == PREPARE || s->kind == CHECK;
  say("CB %s revents=%x iter=%u depth=%u hook=%d%s", describe(s), revents, ev_iteration(l),
      ev_depth(l), hooked > 0, l == loop ? "" : " WRONG-LOOP");
  if (s->kind == CLEANUP) {
    separate_deadlines();
    return;
  }
  if (s->kind == IO && one_in(2)) empty_fd(s->u.io.fd);
  no_run += restricted;
  improvise();
  no_run -= restricted;
}

void on_once(int revents, void* arg) {
  int i = (int)(intptr_t)arg;
  memset(onces + i, 0, sizeof *onces);
  say("CB once%d revents=%x iter=%u", i, revents, ev_iteration(loop));
  improvise();
}

void on_inner(struct ev_loop* l, ev_io* w, int revents) {
  say("CB inner%d revents=%x depth=%u%s", (int)(w - inner_io), revents, ev_depth(l),
      l == inner ? "" : " WRONG-LOOP");
  empty_fd(w->fd);
}

void on_embed(struct ev_loop* l, ev_embed* w, int revents) {
  say("CB embed revents=%x iter=%u", revents, ev_iteration(l));
  if (!one_in(3)) ev_embed_sweep(l, w);
  improvise();
}

void on_kick(struct ev_loop* l, ev_async* w, int revents) {
  (void)w;
  say("CB kick revents=%x break=%d", revents, want_break);
  if (want_break) ev_break(l, EVBREAK_ONE);
  want_break = 0;
}

/* True when the contract forbids the coming poll to sleep. */
static int must_not_sleep(void) {
  int refs = extra_refs + (ev_is_active(&embed) != 0);
  for (int i = 0; i < COUNT(onces); i++) refs += onces[i].refs;
  for (slot* s = slots; s < slots + SLOTS; s++) {
    if (!active(s)) continue;
    refs += s->kind != CLEANUP && !s->weak;
    if (s->kind == IDLE) return 1;
    if (s->kind == ASYNC && ev_async_pending(&s->u.async)) return 1;
    if (s->kind == TIMER && ev_timer_remaining(loop, &s->u.timer) < 0) return 1;
    if (s->kind == PERIODIC && ev_periodic_at(&s->u.periodic) < ev_now(loop)) return 1;
    if (s->kind == IO) {
      struct pollfd p = {s->u.io.fd,
                         (short)((s->u.io.events & EV_READ ? POLLIN : 0) |
                                 (s->u.io.events & EV_WRITE ? POLLOUT : 0)),
                         0};
      if (poll(&p, 1, 0) > 0 && p.revents & p.events) return 1;
    }
  }
  return !refs;
}

void on_release(struct ev_loop* l) {
  int flags = runs[run_depth].flags;
  want_break = !flags && ev_iteration(l) >= runs[run_depth].limit;
  int kick =
      want_break || ev_iteration(l) == fork_ends_at || (flags != EVRUN_NOWAIT && !must_not_sleep());
  say("poll iter=%u kick=%d", ev_iteration(l), kick);
  if (ev_iteration(l) > 100000) on_alarm(0);
  if (kick) ev_async_send(l, &kicker);
  if (!SIMULATED) /* let a zero timeout elapse however coarse the clock is */
    for (ev_tstamp t = ev_time(); ev_time() == t;) {
    }
}

void on_acquire(struct ev_loop* l) { (void)l; }

void on_invoke(struct ev_loop* l) {
  hooked++;
  ev_invoke_pending(l);
  hooked--;
}

void run(int flags) {
  say("run flags=%d", flags);
  run_depth++;
  runs[run_depth].flags = flags;
  runs[run_depth].limit = ev_iteration(loop) + 2 + draw(4);
  int alive = ev_run(loop, flags);
  run_depth--;
  say("ran alive=%d iter=%u depth=%u now=%lld", alive != 0, ev_iteration(loop), ev_depth(loop),
      SIMULATED ? quantise(ev_now(loop) - EPOCH) : 0);
  if (!top_level()) return;
  cancelled = 0;
  for (int i = 0; i < COUNT(signums); i++)
    if (ev_iteration(loop) >= signal_settles_at[i]) signal_settles_at[i] = 0;
}
