/* The classic first program: waits for a line on standard input, for 5.5 seconds at most. */
#include <ev.h>
#include <stdio.h>
#include <unistd.h>

static void on_input(struct ev_loop* loop, ev_io* watcher, int revents) {
  (void)watcher;
  puts(revents & EV_ERROR ? "stdin cannot be watched" : "stdin ready");
  ev_break(loop, EVBREAK_ALL);
}

static void on_timeout(struct ev_loop* loop, ev_timer* watcher, int revents) {
  (void)watcher;
  (void)revents;
  puts("timeout");
  ev_break(loop, EVBREAK_ALL);
}

int main(void) {
  struct ev_loop* loop = ev_default_loop(0);
  if (!loop) {
    fputs("cannot create the event loop\n", stderr);
    return 1;
  }

  ev_io input;
  ev_io_init(&input, on_input, STDIN_FILENO, EV_READ);
  ev_io_start(loop, &input);

  ev_timer limit;
  ev_timer_init(&limit, on_timeout, 5.5, 0.);
  ev_timer_start(loop, &limit);

  ev_run(loop, 0);
  ev_loop_destroy(loop);
  return 0;
}
