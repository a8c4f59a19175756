#include <ev.h>
#include <evx.h>
#include <libev/event.h>
#include <stdio.h>

static void on_timer(struct ev_loop* loop, ev_timer* timer, int revents) {
  (void)loop;
  (void)timer;
  if (revents == EV_TIMER) printf("timer fired on evloom %s\n", evx_version());
}

int main(void) {
  ev_timer timer;
  ev_timer_init(&timer, on_timer, 0.001, 0.);
  ev_timer_start(EV_DEFAULT, &timer);
  return ev_run(EV_DEFAULT, 0);
}
