/* Each of five pending callbacks leaves ev_run by longjmp, as language bindings do for exceptions.
 * Right: running the loop again delivers the rest, each exactly once. */
#include <setjmp.h>

#include "kit/case.h"

static jmp_buf out;
static int calls[5];
static void cb(struct ev_loop* l, ev_timer* w, int e) {
  ++*(int*)w->data;
  longjmp(out, 1);
}

FAULT(reported, callback_longjmp, every_backend) {
  static struct ev_loop* l;
  static ev_timer t[5];
  l = ev_loop_new(0);
  for (int i = 0; i < 5; i++) {
    ev_timer_init(&t[i], cb, 0., 0.);
    ev_set_priority(&t[i], i - 2);
    t[i].data = &calls[i];
    ev_timer_start(l, &t[i]);
  }
  setjmp(out);
  ev_run(l, 0);
  int once = 0;
  for (int i = 0; i < 5; i++) once += calls[i] == 1;
  DONE(once == 5, "%d of 5 delivered exactly once", once);
}
