/* Eight watchers are pending; the first callback stops all of them and unmaps their memory.
 * Right: no further callback, and the library never touches them again. */
#include <sys/mman.h>

#include "kit/case.h"

static struct block {
  ev_io io[4];
  ev_timer t[4];
} * b;
static int calls;
static void drop_all(struct ev_loop* l) {
  if (calls++) return;
  for (int i = 0; i < 4; i++) ev_io_stop(l, &b->io[i]), ev_timer_stop(l, &b->t[i]);
  NEED(!mprotect(b, sizeof *b, PROT_NONE));
}
static void on_io(struct ev_loop* l, ev_io* w, int e) { drop_all(l); }
static void on_timer(struct ev_loop* l, ev_timer* w, int e) { drop_all(l); }

FAULT(reported, callback_frees_pending, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  b = mmap(0, sizeof *b, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 4; i++) {
    int fd = eventfd(1, 0);
    ev_io_init(&b->io[i], on_io, fd, EV_READ);
    ev_io_start(l, &b->io[i]);
    ev_timer_init(&b->t[i], on_timer, 0., 0.001);
    ev_timer_start(l, &b->t[i]);
  }
  usleep(5000);
  run_for(l, 0.1);
  ev_loop_destroy(l);
  DONE(calls == 1, "%d callbacks", calls);
}
