/* A watched socket is stopped and closed, and the loop is not run again.
 * Right: the peer sees end of file at once, so the library holds no reference to the socket. */
#include "kit/case.h"

static void cb(struct ev_loop* l, ev_io* w, int e) {}

FAULT(reported, io_stop_close_sends_eof, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int s[2];
  char c;
  ev_io w;
  NEED(!socketpair(AF_UNIX, SOCK_STREAM, 0, s));
  ev_io_init(&w, cb, s[0], EV_READ);
  ev_io_start(l, &w);
  run_for(l, 0.02);
  ev_io_stop(l, &w);
  close(s[0]);
  ssize_t n = recv(s[1], &c, 1, MSG_DONTWAIT);
  DONE(n == 0, "%s", n == 0 ? "peer saw end of file" : "peer still connected after close");
}
