/* 400 sockets wait with a timeout. All receive data in time, but the process stalls past the
 * deadline. Right: every wait reports EV_READ; none reports a bare timeout for data that had
 * arrived. */
#include "kit/case.h"

enum { N = 400 };
static int readable, timed_out;
static void cb(int e, void* arg) {
  if (e & EV_READ)
    readable++;
  else
    timed_out++;
}

FAULT(reported, io_ready_beats_timeout, every_backend) {
  need_fds(2 * N + 32);
  struct ev_loop* l = ev_loop_new(0);
  static int s[N][2];
  for (int i = 0; i < N; i++) NEED(!socketpair(AF_UNIX, SOCK_STREAM, 0, s[i]));
  ev_now_update(l);
  for (int i = 0; i < N; i++) ev_once(l, s[i][0], EV_READ, 0.3, cb, 0);
  ev_run(l, EVRUN_NOWAIT);
  for (int i = 0; i < N; i++) NEED(write(s[i][1], "x", 1) == 1);
  usleep(400000);
  ev_run(l, 0);
  DONE(readable == N, "%d readable, %d false timeouts", readable, timed_out);
}
