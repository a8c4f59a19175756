/* A differential checker for implementations of the libev 4.33 API: a seeded random program.
 *
 *   cc -O1 *.c -lev -o trace                          real clock
 *   cc -O1 -DVIRTUAL_CLOCK *.c -lev -o trace-vc       simulated clock
 *   ./trace SEED [BACKEND [STEPS [SKIP]]]
 *
 * BACKEND is an EVBACKEND_* number (0: automatic). SKIP is a comma-separated
 * list of watcher kinds to leave out (see kind_name), for partial builds.
 * The output depends on SEED, STEPS, SKIP and the clock variant only. Compare
 * two libraries with diff; only the first differing line means anything.
 * Exit status: 0 finished, 2 set-up failed, 3 the loop blocked or spun.
 * Environment: TRACE_SECONDS (time limit, default 10), TRACE_UNBUFFERED.
 *
 * The real-clock build uses overdue and far-away deadlines only. The simulated
 * build defines clock_gettime and gettimeofday itself, which adds drift, catch-up,
 * cached time and suspend/resume; the library must read time through those two.
 *
 * How unspecified behaviour is kept out of the output:
 *  - each priority has at most one descriptor, and the top priority has none,
 *    so the kernel's reporting order cannot show;
 *  - no two deadlines that can expire are equal;
 *  - only sockets are hung up (select and poll disagree about pipes);
 *  - active, pending and ev_run's result are printed as truth values;
 *  - a poll that could sleep is ended by an async sent from the release hook;
 *  - situations in which libev has a defect (docs/migrating.md) are never entered.
 */
#include "trace.h"

static void set_up(unsigned backend, const char* skip) {
  int sparsity = 2 + draw(6);
  for (int kind = 0; kind < KINDS; kind++)
    enabled[kind] = !one_in(sparsity) && !strstr(skip, kind_name[kind]);
  flat_priorities = one_in(2);
  fork_check = one_in(3);

  /* A timerfd would follow the real clock, not the simulated one. */
  unsigned flags = backend | EVFLAG_NOENV | (fork_check ? EVFLAG_FORKCHECK : 0) |
                   (SIMULATED ? EVFLAG_NOTIMERFD : 0);
  loop = one_in(2) ? ev_default_loop(flags) : ev_loop_new(flags);
  if (!loop || (backend && !(ev_backend(loop) & backend))) die("no such backend");
  ev_set_loop_release_cb(loop, on_release, on_acquire);
  if (one_in(3)) ev_set_invoke_pending_cb(loop, on_invoke);
  ev_async_init(&kicker, on_kick);
  ev_set_priority(&kicker, EV_MINPRI);
  ev_async_start(loop, &kicker);
  ev_unref(loop);

  for (int i = 0; i < COUNT(channels); i++) {
    channels[i].shape = one_in(2) ? SOCKET : one_in(4) ? PIPE_OUT : PIPE_IN;
    open_channel(channels + i);
    channel_at[i] = draw(COUNT(channels));
  }

  if (enabled[EMBED]) {
    static const int spare[] = {-2, -1, 1};
    inner = ev_loop_new(EVFLAG_NOENV | (ev_embeddable_backends() & ev_recommended_backends()));
    if (!inner) die("no embeddable backend");
    open_channel(&inner_channel);
    for (int i = 0; i < COUNT(inner_io); i++) {
      ev_io_init(&inner_io[i], on_inner, inner_channel.fd, EV_READ);
      ev_io_start(inner, &inner_io[i]);
    }
    ev_run(inner, EVRUN_NOWAIT);
    int automatic = one_in(2);
    ev_embed_init(&embed, automatic ? NULL : on_embed, inner);
    embed_priority = spare[draw(COUNT(spare))];
    ev_set_priority(&embed, embed_priority);
  }

  slot* s = slots;
  for (int kind = 0; kind < SLOT_KINDS; kind++)
    for (int i = 0; i < kind_slots[kind]; i++, s++) {
      memset(&s->u, 0xa5, sizeof s->u); /* clients need not zero a watcher */
      s->kind = kind;
      s->index = i;
      sprintf(s->name, "%s%d", kind_name[kind], i);
      ev_init(&s->u.w, on_event);
      s->u.w.data = s;
      if (kind == ASYNC) s->u.async.sent = 0;
      random_priority(s);
      configure(s);
    }

  printf("default=%d kinds:", ev_is_default_loop(loop));
  for (int kind = 0; kind < KINDS; kind++)
    if (enabled[kind]) printf(" %s", kind_name[kind]);
  putchar('\n');
}

static void wind_down(void) {
  frozen = 1;
  say("wind-down");
  ticks += SIMULATED * 10;
  ev_feed_fd_event(loop, channel_for(0)->fd, EV_READ | EV_WRITE); /* ends every ev_once */
  run(EVRUN_NOWAIT);
  for (int kind = 0; kind < CLEANUP; kind++) {
    stop_kind(kind);
    run(EVRUN_NOWAIT);
  }
  if (inner) ev_embed_stop(loop, &embed);
  if (extra_refs) ev_unref(loop);
  extra_refs = 0;
  run(0); /* nothing holds the loop now */
  if (one_in(2)) op_feed();
  say("destroy");
  ev_loop_destroy(loop);
  if (inner) ev_loop_destroy(inner);
  printf("end default=%d\n", EV_DEFAULT_UC != NULL);
}

int main(int argc, char** argv) {
  sigset_t none;
  if (argc < 2) {
    fprintf(stderr, "usage: %s SEED [BACKEND [STEPS [SKIP]]]\n", argv[0]);
    return 2;
  }
  rng = strtoull(argv[1], NULL, 0) * 0x9e3779b97f4a7c15ULL + 1;
  budget = argc > 3 ? atoi(argv[3]) : 1500;
  if (getenv("TRACE_UNBUFFERED")) setvbuf(stdout, NULL, _IOLBF, 0); /* for crashes */
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGALRM, on_alarm); /* NOLINT(bugprone-signal-handler): it only flushes and exits. */
  alarm(patience());
  set_up(argc > 2 ? (unsigned)strtoul(argv[2], NULL, 0) : 0, argc > 4 ? argv[4] : "");
  while (budget > 0) step();
  wind_down();
  return 0;
}
