/* The watched path leads through a symbolic link that is switched to a new release directory.
 * Right: the change is reported within a few polling intervals, as it is without inotify. */
#include "kit/case.h"

static int calls;
static void cb(struct ev_loop* l, ev_stat* w, int e) {
  calls++;
  ev_break(l, EVBREAK_ONE);
}

FAULT(reported, stat_symlink_dir_swapped, every_backend) {
  const char* path = enter_scratch("current/conf");
  struct ev_loop* l = ev_loop_new(0);
  ev_stat w;
  NEED(!mkdir("v1", 0700) && !mkdir("v2", 0700) && !symlink("v1", "current"));
  put("v1/conf", "old");
  put("v2/conf", "much newer");
  ev_stat_init(&w, cb, path, 0.1);
  ev_stat_start(l, &w);
  run_for(l, 0.05);
  NEED(!symlink("v2", "new") && !rename("new", "current"));
  run_for(l, 1.5);
  DONE(calls && w.attr.st_size == 10, "%d callbacks, size %ld", calls, (long)w.attr.st_size);
}
