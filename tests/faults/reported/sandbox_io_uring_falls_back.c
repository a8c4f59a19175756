/* A program asks for io_uring or epoll where io_uring is refused with EPERM.
 * Right: it gets a working epoll loop, and no descriptor is leaked or wrongly closed. */
#include "kit/case.h"

FAULT(reported, sandbox_io_uring_falls_back, once) {
  deny(SYS_io_uring_setup, SECCOMP_RET_ERRNO | EPERM);
  int before = count_fds();
  struct ev_loop* l = ev_loop_new(EVBACKEND_IOURING | EVBACKEND_EPOLL | EVFLAG_NOENV);
  if (!l) DONE(0, "no loop");
  unsigned backend = ev_backend(l);
  run_for(l, 0.01);
  ev_loop_destroy(l);
  int change = count_fds() - before;
  DONE(backend == EVBACKEND_EPOLL && !change, "backend %u, descriptor count changed by %d", backend,
       change);
}
