/* A forked child stops every inherited watcher and destroys the loop without running it.
 * Right: the parent's I/O, async and stat watchers all keep working. */
#include "kit/case.h"

static int seen;
static void mark(struct ev_loop* l, int bit) {
  if ((seen |= bit) == 7) ev_break(l, EVBREAK_ONE);
}
static void on_io(struct ev_loop* l, ev_io* w, int e) {
  ev_io_stop(l, w);
  mark(l, 1);
}
static void on_async(struct ev_loop* l, ev_async* w, int e) { mark(l, 2); }
static void on_stat(struct ev_loop* l, ev_stat* w, int e) { mark(l, 4); }

FAULT(reported, fork_child_tears_down, every_backend) {
  const char* path = enter_scratch("file");
  struct ev_loop* l = ev_loop_new(0);
  int p[2];
  ev_io i;
  ev_async a;
  ev_stat s;
  NEED(!pipe(p));
  put(path, "1");
  ev_io_init(&i, on_io, p[0], EV_READ);
  ev_io_start(l, &i);
  ev_async_init(&a, on_async);
  ev_async_start(l, &a);
  ev_stat_init(&s, on_stat, path, 0.1);
  ev_stat_start(l, &s);
  run_for(l, 0.02);
  pid_t pid = fork();
  NEED(pid >= 0);
  if (!pid) {
    alarm(2);
    ev_io_stop(l, &i);
    ev_async_stop(l, &a);
    ev_stat_stop(l, &s);
    ev_loop_destroy(l);
    _exit(0);
  }
  waitpid(pid, 0, 0);
  run_for(l, 0.02);
  NEED(write(p[1], "x", 1) == 1);
  ev_async_send(l, &a);
  put(path, "22");
  run_for(l, 1.);
  DONE(seen == 7, "io %d, async %d, stat %d", seen & 1, seen >> 1 & 1, seen >> 2);
}
