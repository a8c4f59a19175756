/* The library under test is a copy of libev.a in which each fallible libc function is renamed, so
 * that only its own calls come through here. */
#pragma once

#include <stdbool.h>

typedef struct seam {
  const char* name;
  /* What its man page lists, leaving out what only a wrong argument causes. Ends with 0. */
  int errnos[8];
} seam;

extern struct plan {
  const seam* target;
  int errnum;
  /* This many calls succeed, and then this many fail. */
  int successes;
  int failures;
  /* While the test prepares what it needs. */
  bool paused;
  bool struck;
} plan;

/* Fails each call in turn, and runs the workload each time. */
void sweep(const seam* target);
