/* Some programs define event_* names for purposes of their own. Linked with the archive, they must
 * not collide with the library's. Linked with either form, the library must never call them. */
#include <evx.h>
#include <stdio.h>

static int misdirected;

int event_init(void) { return ++misdirected; }
int event_del(void) { return ++misdirected; }
int event_base_loop(void) { return ++misdirected; }
int event_base_once(void) { return ++misdirected; }
int event_base_dispatch(void) { return ++misdirected; }
int event_base_loopexit(void) { return ++misdirected; }

#ifdef WITH_SHARED_LIBRARY
struct timeval;
int event_dispatch(void);
int event_loopexit(struct timeval* delay);
#endif

static void on_once(int revents, void* fired) { *(int*)fired = revents == EV_TIMER; }

int main(void) {
  int fired = 0;
  struct ev_loop* loop = ev_default_loop(0);
  ev_once(loop, -1, 0, 0, on_once, &fired);
  ev_run(loop, 0);
#ifdef WITH_SHARED_LIBRARY
  event_loopexit(NULL);
  event_dispatch();
#endif
  ev_loop_destroy(loop);
  printf("evloom %s: fired %d, misdirected %d\n", evx_version(), fired, misdirected);
  return fired && misdirected == 0 ? 0 : 1;
}
