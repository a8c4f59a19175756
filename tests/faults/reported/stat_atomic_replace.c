/* A file with two watchers is replaced by rename three times; one watcher is stopped after the
 * first. Right: the remaining watcher sees every replacement. */
#include "kit/case.h"

static void cb(struct ev_loop* l, ev_stat* w, int e) { ev_break(l, EVBREAK_ONE); }

FAULT(reported, stat_atomic_replace, every_backend) {
  const char *path = enter_scratch("conf"), *text[] = {"22", "333", "4444"};
  struct ev_loop* l = ev_loop_new(0);
  ev_stat a, b;
  int seen = 0;
  put(path, "1");
  ev_stat_init(&a, cb, path, 0.1);
  ev_stat_start(l, &a);
  ev_stat_init(&b, cb, path, 0.1);
  ev_stat_start(l, &b);
  for (int i = 0; i < 3; i++) {
    run_for(l, 0.03);
    put("new", text[i]);
    NEED(!rename("new", path));
    run_for(l, 0.8);
    seen += a.attr.st_size == i + 2;
    ev_stat_stop(l, &b);
  }
  DONE(seen == 3, "%d of 3 replacements seen", seen);
}
