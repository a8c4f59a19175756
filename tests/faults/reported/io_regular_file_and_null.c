/* Standard input is a regular file or /dev/null, which epoll refuses; later the number is a silent
 * pipe. Right: the files are always ready with no EV_ERROR, and the pipe inherits none of that. */
#include "kit/case.h"

static int calls, errors;
static void cb(struct ev_loop* l, ev_io* w, int e) {
  errors += !!(e & EV_ERROR);
  if (++calls == 3) ev_break(l, EVBREAK_ONE);
}
static int watch(struct ev_loop* l, int fd, double seconds) {
  ev_io w;
  NEED(fd >= 0 && dup2(fd, 0) == 0);
  calls = 0;
  ev_io_init(&w, cb, 0, EV_READ);
  ev_io_start(l, &w);
  run_for(l, seconds);
  ev_io_stop(l, &w);
  return calls;
}

FAULT(reported, io_regular_file_and_null, every_backend) {
  struct ev_loop* l = ev_loop_new(0);
  int p[2];
  FILE* f = tmpfile();
  NEED(f && !pipe(p));
  int file = watch(l, fileno(f), 1.), null = watch(l, open("/dev/null", O_RDONLY), 1.),
      silent = watch(l, p[0], 0.1);
  DONE(file == 3 && null == 3 && !silent && !errors,
       "callbacks: file %d, null %d, pipe %d; errors %d", file, null, silent, errors);
}
