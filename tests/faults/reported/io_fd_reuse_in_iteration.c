/* Two sockets are ready in one iteration; the first callback closes the other and reuses its number
 * and watcher for a silent pipe. Right: the old event is dropped and the pipe's own data is seen.
 */
#include "kit/case.h"

static ev_io w[2];
static int p[2], swapped, new_calls;
static void fresh(struct ev_loop* l, ev_io* x, int e) {
  new_calls++;
  ev_break(l, EVBREAK_ONE);
}
static void first(struct ev_loop* l, ev_io* x, int e) {
  ev_io* o = x == w ? w + 1 : w;
  int fd = o->fd;
  swapped++;
  ev_io_stop(l, x);
  ev_io_stop(l, o);
  NEED(dup2(p[0], fd) == fd);
  ev_io_init(o, fresh, fd, EV_READ);
  ev_io_start(l, o);
}

FAULT(reported, io_fd_reuse_in_iteration, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  NEED(!pipe(p));
  for (int i = 0; i < 2; i++) {
    int s[2];
    NEED(!socketpair(AF_UNIX, SOCK_STREAM, 0, s) && write(s[1], "x", 1) == 1);
    ev_io_init(&w[i], first, s[0], EV_READ);
    ev_io_start(l, &w[i]);
  }
  run_for(l, 0.1);
  int stale = new_calls;
  NEED(write(p[1], "x", 1) == 1);
  run_for(l, 1.);
  DONE(swapped == 1 && !stale && new_calls == 1, "%d stale and %d real events", stale,
       new_calls - stale);
}
