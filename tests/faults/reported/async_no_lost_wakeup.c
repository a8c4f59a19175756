/* Two threads bounce an async event between two loops for half a second.
 * Right: no wake-up is ever lost, which would leave both asleep. */
#include <stdatomic.h>

#include "kit/case.h"

static struct ev_loop* loops[2];
static ev_async bell[2];
static atomic_int finished;
static long rounds;
static double end;
static void cb(struct ev_loop* l, ev_async* w, int e) {
  int me = w == &bell[1];
  if (!me && (rounds++, mono() > end)) atomic_store(&finished, 1);
  if (atomic_load(&finished)) ev_break(l, EVBREAK_ONE);
  ev_async_send(loops[!me], &bell[!me]);
}
static void* second(void* arg) {
  ev_run(loops[1], 0);
  return 0;
}

FAULT(reported, async_no_lost_wakeup, every_backend) {
  pthread_t th;
  for (int i = 0; i < 2; i++) {
    loops[i] = ev_loop_new(0);
    ev_async_init(&bell[i], cb);
    ev_async_start(loops[i], &bell[i]);
  }
  end = mono() + 0.5;
  NEED(!pthread_create(&th, 0, second, 0));
  ev_async_send(loops[1], &bell[1]);
  ev_run(loops[0], 0);
  pthread_join(th, 0);
  DONE(rounds > 0, "%ld round trips", rounds);
}
