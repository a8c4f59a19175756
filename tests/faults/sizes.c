/* A program may have been built against an evx.h whose structures are shorter or longer. */
#include <stddef.h>

#include "kit/probe.h"

/* It stands in every member that lies beyond a table's size. */
static void forbidden(void) { DONE(false, "a member beyond the size was called"); }

/* Room for any table, as a later release might lengthen it. */
typedef union table {
  struct {
    size_t size;
    void (*functions[10])(void);
  };
  evx_observer observer;
  evx_creation_hooks hooks;
  evx_clock clock;
} table;

/* Keeps `count` functions, of which this release knows at most `known`. */
static void cut(table* subject, int count, int known) {
  note("%d functions", count);
  subject->size = offsetof(table, functions) + count * sizeof *subject->functions;
  for (int i = count < known ? count : known; i < COUNT(subject->functions); i++)
    subject->functions[i] = forbidden;
}

/* A bit for each function that was called, in the table's order. */
static int called;

static int first_bits(int count, int known) { return (1 << (count < known ? count : known)) - 1; }

static void before_wait(void* context, struct ev_loop* loop, int may_block) { called |= 1; }
static void after_wait(void* context, struct ev_loop* loop) { called |= 2; }
static void before_callback(void* context, struct ev_loop* loop, const evx_watcher_info* info,
                            int revents) {
  called |= 4;
}
static void after_callback(void* context, struct ev_loop* loop) { called |= 8; }
static void destroyed(void* context, struct ev_loop* loop) { called |= 16; }
static void replaced(void* context, struct ev_loop* loop) { called |= 32; }

static const table whole_observer = {
    .observer = {0, before_wait, after_wait, before_callback, after_callback, destroyed, replaced}};

static int observe(const table* subject) {
  called = 0;
  struct ev_loop* loop = new_loop(0);
  evx_set_observer(loop, &subject->observer, NULL);
  evx_set_observer(loop, &subject->observer, NULL);
  expect_event(watch_timer(loop, 0., 0.));
  ev_loop_destroy(loop);
  return called;
}

FAULT(sizes, an_observer_of_any_length, once) {
  for (int count = 0; count <= 8; count++) {
    table subject = whole_observer;
    cut(&subject, count, 6);
    CHECK_EQ(observe(&subject), first_bits(count, 6));
  }
}

static unsigned choose_flags(void* context, unsigned flags) { return called |= 1, flags; }
static void created(void* context, struct ev_loop* loop) { called |= 2; }

static const table whole_hooks = {.hooks = {0, choose_flags, created}};

static int create(const table* subject) {
  called = 0;
  evx_set_creation_hooks(&subject->hooks, NULL);
  ev_loop_destroy(new_loop(0));
  evx_set_creation_hooks(NULL, NULL);
  return called;
}

FAULT(sizes, creation_hooks_of_any_length, once) {
  for (int count = 0; count <= 4; count++) {
    table subject = whole_hooks;
    cut(&subject, count, 2);
    CHECK_EQ(create(&subject), first_bits(count, 2));
  }
}

static ev_tstamp monotonic(void* context) { return called |= 1, mono(); }
static ev_tstamp wall(void* context) { return called |= 2, mono() + 1e9; }
static ev_tstamp idle(void* context, struct ev_loop* loop, ev_tstamp deadline, int attempt) {
  return called |= 4, 1e-3;
}

static const table whole_clock = {.clock = {0, monotonic, wall, idle}};

static int keep_time(const table* subject) {
  called = 0;
  evx_set_clock(NULL, &subject->clock, NULL);
  struct ev_loop* loop = new_loop(0);
  const double began = mono();
  ev_now_update(loop);
  expect_event(watch_timer(loop, 0.02, 0.));
  ev_sleep(0.02);
  CHECK(mono() - began > 0.039 && ev_time() > 1e9);
  evx_set_clock(NULL, NULL, NULL);
  ev_loop_destroy(loop);
  return called;
}

FAULT(sizes, a_clock_of_any_length, once) {
  for (int count = 0; count <= 5; count++) {
    table subject = whole_clock;
    cut(&subject, count, 3);
    CHECK_EQ(keep_time(&subject), first_bits(count, 3));
  }
}

FAULT(sizes, a_size_of_zero_means_the_first_release, once) {
  CHECK_EQ(observe(&whole_observer), 63);
  CHECK_EQ(create(&whole_hooks), 3);
  CHECK_EQ(keep_time(&whole_clock), 7);
}

FAULT(sizes, counters_of_any_length, once) {
  struct ev_loop* loop = new_loop(0);
  expect_event(watch_timer(loop, 0., 0.));
  enum { untouched = 0x5a };
  union {
    evx_counters counters;
    unsigned char bytes[sizeof(evx_counters) + 32];
  } room;
  for (size_t size = offsetof(evx_counters, callbacks); size <= sizeof room; size += 8) {
    note("%zu bytes", size);
    memset(&room, untouched, sizeof room);
    room.counters.size = size;
    evx_read_counters(loop, &room.counters);
    const size_t filled = size < sizeof(evx_counters) ? size : sizeof(evx_counters);
    CHECK_EQ(room.counters.size, filled);
    CHECK_EQ(room.counters.iterations, ev_iteration(loop));
    for (size_t i = filled; i < sizeof room; i++) CHECK_EQ(room.bytes[i], untouched);
  }
}
