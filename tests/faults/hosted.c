/* A program that asks for the loop's descriptor once, and from then on only polls it. */
#include <poll.h>

#include "kit/probe.h"

static int descriptor;

static struct ev_loop* new_hosted_loop(void) {
  struct ev_loop* loop = new_loop(0);
  CHECK((descriptor = evx_backend_fd(loop)) >= 0);
  return loop;
}

static bool is_readable(int milliseconds) {
  return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, milliseconds) > 0;
}

static void host_until(probe* watcher, int events) {
  for (awaiting("a readable descriptor", __LINE__); watcher->events < events;) {
    if (is_readable(-1)) ev_run(watcher->loop, EVRUN_NOWAIT);
  }
}

static void* ring_later(void* bell) {
  usleep(2000);
  provoke(bell);
  return NULL;
}

static void ring_again_once(probe* self) {
  self->then = NULL;
  provoke(self);
}

FAULT(hosted, every_send_shows_on_the_descriptor, kernel_backends) {
  probe* bell = watch(new_hosted_loop(), EV_ASYNC);
  ev_run(bell->loop, EVRUN_NOWAIT);
  for (int round = 0; round < 2; round++) {
    provoke(bell);
    host_until(bell, bell->events + 1);
    const int events = bell->events;
    const pthread_t sender = start_thread(ring_later, bell);
    host_until(bell, events + 1);
    pthread_join(sender, NULL);
    bell->then = ring_again_once;
    provoke(bell);
    host_until(bell, bell->events + 2);
    settle(bell->loop);
    CHECK(!is_readable(0));
    /* A spell of running by itself changes nothing. */
    run_for(bell->loop, 1e-3);
  }
}

FAULT(hosted, interest_that_was_ready_at_once_stays_watched, kernel_backends) {
  probe* input = new_specimen(new_hosted_loop(), EV_IO);
  start(input);
  provoke(input);
  ev_run(input->loop, EVRUN_NOWAIT);
  CHECK_EQ(input->events, 1);
  provoke(input);
  host_until(input, 2);
}
