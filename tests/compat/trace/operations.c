/* What one step can do. Each operation does nothing when it would be illegal. */
#include "trace.h"

static void op_start(void) {
  slot* s = pick();
  if (s) start(s);
}
static void op_stop(void) {
  slot* s = one_in(3) ? pick_pending() : pick();
  if (s) stop(s);
}

static void op_restart(void) {
  slot* s = pick();
  if (!s || (active(s) && !stop(s))) return;
  if (!pending(s) && one_in(2)) random_priority(s);
  configure(s);
  say("set %s", describe(s));
  if (!one_in(6)) start(s);
}

static void op_wild_priority(void) {
  slot* s = pick();
  if (!s || s->kind == IO || active(s) || pending(s)) return;
  ev_set_priority(&s->u.w, one_in(2) ? 7 : -7);
  start(s);
}

static void op_modify(void) {
  slot* s = pick_of(IO);
  if (!s) return;
  int events = random_io_events();
  stop(s);
  ev_io_modify(&s->u.io, events);
  start(s);
}

static void op_again(void) {
  slot* s = pick_of(one_in(4) ? PERIODIC : TIMER);
  if (!s) return;
  cancelled |= pending(s);
  if (s->kind == PERIODIC)
    ev_periodic_again(loop, &s->u.periodic);
  else {
    if (one_in(3)) s->u.timer.repeat = random_repeat();
    ev_timer_again(loop, &s->u.timer);
  }
  say("again %s", describe(s));
}

static void op_repeat(void) {
  slot* s = pick_of(TIMER);
  if (!s) return;
  s->u.timer.repeat = random_repeat();
  say("repeat %s", describe(s));
}

void op_feed(void) {
  static const int masks[] = {EV_CUSTOM, EV_CUSTOM, EV_READ, EV_WRITE, EV_TIMER, 0};
  slot* s = one_in(4) ? pick_pending() : pick();
  if (!s) return;
  int events = masks[draw(COUNT(masks))];
  ev_feed_event(loop, &s->u.w, events);
  say("feed %s %x", s->name, events);
}

static void op_feed_fd(void) {
  int c = draw(COUNT(channels)), events = 1 + draw(3);
  ev_feed_fd_event(loop, channels[c].fd, events);
  say("feed-fd %d %x", c, events);
}

static void op_clear(void) {
  slot* s = pick_pending();
  if (!s) return;
  cancelled |= pending(s);
  int events = ev_clear_pending(loop, &s->u.w);
  say("clear %s -> %x", s->name, events);
}

static void op_invoke(void) {
  if (nesting > 3) return;
  if (one_in(2)) {
    slot* s = pick();
    if (!s) return;
    say("invoke %s", s->name);
    ev_invoke(loop, &s->u.w, EV_CUSTOM);
  } else {
    say("invoke-pending");
    ev_invoke_pending(loop);
  }
  say("invoked");
}

static void op_traffic(void) {
  int i = draw(COUNT(channels)), what = draw(16);
  channel* c = channels + i;
  const char* verb;
  if (!enabled[IO] && !enabled[ONCE]) return;
  if (c->peer < 0) return;
  if (what < 9)
    verb = "poke", poke_fd(c->peer);
  else if (what < 11)
    verb = "drain", empty_fd(c->fd);
  else if (what < 13)
    verb = "fill", fill_fd(c->fd);
  else if (what < 15 || c->shape != SOCKET)
    verb = "unfill", empty_fd(c->peer);
  else
    verb = "hangup", close(c->peer), c->peer = -1;
  say("%s %d", verb, i);
}

/* Puts a new file behind a descriptor number the loop already knows. */
static void op_reopen(void) {
  int i = draw(COUNT(channels)), was_active[SLOTS] = {0};
  channel* c = channels + i;
  if (!enabled[IO]) return;
  for (int k = 0; k < COUNT(onces); k++)
    if (onces[k].has_fd && c == channel_for(0)) return;
  for (slot* s = slots; s->kind == IO; s++)
    if (s->u.io.fd == c->fd && (was_active[s - slots] = active(s))) stop(s);
  open_channel(c);
  if (one_in(2)) poke_fd(c->peer);
  say("reopen %d", i);
  for (slot* s = slots; s->kind == IO; s++) {
    if (s->u.io.fd != c->fd) continue;
    int events = s->u.io.events & (EV_READ | EV_WRITE);
    ev_io_set(&s->u.io, c->fd, events);
    if (was_active[s - slots]) start(s);
  }
}

static void op_send(void) {
  slot* s = pick_of(ASYNC);
  if (!s || !active(s)) return;
  ev_async_send(loop, &s->u.async);
  say("send %s", describe(s));
}

static void op_signal(void) {
  int i = draw(COUNT(signums)), how = draw(4);
  if (!enabled[SIGNAL]) return;
  if (how == 0)
    ev_feed_signal_event(loop, signums[i]);
  else {
    if (!signal_watchers(signums[i])) return;
    signal_settles_at[i] = ev_iteration(loop) + 1;
    if (how == 1)
      ev_feed_signal(signums[i]);
    else
      raise(signums[i]);
  }
  say("signal %d via %s", signums[i], how == 0 ? "feed-event" : how == 1 ? "feed" : "raise");
}

static void op_once(void) {
  int i = draw(COUNT(onces)), has_fd = draw(3) != 0, events = 1 + draw(3), k = draw(4);
  int timed = !has_fd || one_in(2), zero = !SIMULATED && timed && (!has_fd || k);
  if (!enabled[ONCE] || onces[i].refs) return;
  for (int j = 0; j < COUNT(onces); j++)
    if (zero && onces[j].zero) return;
  double timeout = !timed ? -1 : SIMULATED ? k + (2 * i + 1) / 512. : zero ? 0 : 1e6;
  onces[i].refs = 1, onces[i].has_fd = has_fd, onces[i].zero = zero;
  ev_once(loop, has_fd ? channel_for(0)->fd : -1, events, timeout, on_once, (void*)(intptr_t)i);
  say("once%d fd=%d events=%x timeout=%g", i, has_fd, events, timeout);
}

static void op_refs(void) {
  slot* s = pick();
  if (one_in(3)) {
    if (extra_refs)
      ev_unref(loop);
    else
      ev_ref(loop);
    extra_refs = !extra_refs;
    say("extra-refs %d", extra_refs);
  } else if (s && active(s) && s->kind != TIMER && s->kind != PERIODIC && s->kind != CLEANUP) {
    if (s->weak)
      ev_ref(loop);
    else
      ev_unref(loop);
    s->weak = !s->weak;
    say("weak %s %d", s->name, s->weak);
  }
}

static void op_break(void) {
  static const int hows[] = {EVBREAK_ONE, EVBREAK_ONE, EVBREAK_ALL, EVBREAK_ALL, EVBREAK_CANCEL};
  int how = hows[draw(COUNT(hows))];
  if (fork_open()) return;
  ev_break(loop, how);
  say("break %d", how);
}

static void op_run(void) {
  static const int modes[] = {EVRUN_NOWAIT, EVRUN_NOWAIT, EVRUN_ONCE, 0};
  if (no_run || run_depth >= 3 || (!top_level() && fork_open())) return;
  run(modes[draw(COUNT(modes))]);
}

static void op_time(void) {
  int what = draw(8), k = SIMULATED ? 1 + draw(one_in(6) ? 20 : 2) : 0;
  if (what == 0) {
    ev_suspend(loop);
    ticks += k;
    ev_resume(loop);
  } else if (what == 1)
    ev_now_update(loop);
  else if (SIMULATED)
    ticks += k;
  else
    return;
  say("%s clock=%ld now=%lld",
      what == 0   ? "suspend"
      : what == 1 ? "now-update"
                  : "advance",
      ticks, SIMULATED ? quantise(ev_now(loop) - EPOCH) : 0);
}

/* The child carries on with the trace; the parent only passes its status up. */
static void hand_over_to_child(void) {
  int gate[2], status;
  char byte;
  fflush(stdout);
  if (pipe(gate)) die("pipe");
  pid_t child = fork();
  if (child < 0) die("fork");
  if (child) {
    alarm(0);
    for (int fd = 3; fd < 256; fd++)
      if (fd != gate[1]) close(fd);
    close(gate[1]);
    while (waitpid(child, &status, 0) < 0)
      if (errno != EINTR) _exit(2);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  }
  alarm(patience());
  close(gate[1]);
  while (read(gate[0], &byte, 1) < 0 && errno == EINTR) {
  }
  close(gate[0]);
}

static void op_fork(void) {
  if (!enabled[FORK] || !top_level() || ev_is_active(&embed)) return;
  int real = real_forks < 2 && one_in(3);
  real_forks += real;
  if (real) hand_over_to_child();
  if (!real || !fork_check) ev_loop_fork(loop);
  fork_ends_at = ev_iteration(loop) + 1;
  say("fork real=%d", real);
  if (real && inner) {
    ev_loop_fork(inner);
    ev_run(inner, EVRUN_NOWAIT);
  }
}

static void op_embed(void) {
  if (!enabled[EMBED]) return;
  if (ev_is_active(&embed) && !one_in(6)) {
    poke_fd(inner_channel.peer);
    say("poke inner");
  } else if (!fork_open()) {
    /* An embed watcher may be built from hidden prepare and fork watchers,
       whose coming and going would reorder ours. */
    stop_kind(PREPARE);
    stop_kind(FORK);
    if (ev_is_active(&embed))
      ev_embed_stop(loop, &embed);
    else
      ev_embed_start(loop, &embed);
    say("embed active=%d", ev_is_active(&embed) != 0);
  }
}

static void op_query(void) {
  slot* s = pick();
  if (s) say("query %s", describe(s));
  if (top_level() && !cancelled) say("pending-count %u", ev_pending_count(loop));
  ev_verify(loop);
}

static void op_stop_many(void) {
  int all = one_in(2), chosen = draw(SLOT_KINDS);
  for (int kind = 0; kind < SLOT_KINDS; kind++)
    if (all || kind == chosen) stop_kind(kind);
}

static const struct {
  void (*act)(void);
  int outside, inside;
} operations[] = {
    {op_start, 14, 10}, {op_stop, 7, 12}, {op_restart, 16, 12}, {op_wild_priority, 1, 1},
    {op_modify, 2, 2},  {op_again, 4, 6}, {op_repeat, 1, 1},    {op_feed, 5, 7},
    {op_feed_fd, 2, 2}, {op_clear, 2, 4}, {op_invoke, 1, 2},    {op_traffic, 8, 5},
    {op_reopen, 1, 1},  {op_send, 6, 6},  {op_signal, 5, 5},    {op_once, 2, 2},
    {op_refs, 3, 2},    {op_break, 1, 4}, {op_run, 16, 3},      {op_time, 8, 6},
    {op_fork, 2, 0},    {op_embed, 4, 2}, {op_query, 3, 2},     {op_stop_many, 1, 1},
};

void step(void) {
  int total = 0, i;
  for (i = 0; i < COUNT(operations); i++)
    total += nesting ? operations[i].inside : operations[i].outside;
  int ticket = draw(total);
  for (i = 0; (ticket -= nesting ? operations[i].inside : operations[i].outside) >= 0; i++) {
  }
  budget--;
  operations[i].act();
  separate_deadlines();
}
