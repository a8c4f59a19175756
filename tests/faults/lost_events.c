/* Events that a careless loop drops when two things happen at once. */
#include <setjmp.h>
#include <sys/mman.h>

#include "kit/probe.h"

static int readable, timed_out;
static void count_once(int revents, void* unused) { revents& EV_READ ? readable++ : timed_out++; }

FAULT(lost_events, no_timeout_beats_a_ready_descriptor, every_backend) {
  enum { count = 5000 };
  need_fds(count + 64);
  static int fds[count];
  for (int i = 0; i < count; i++) NEED((fds[i] = eventfd(0, 0)) >= 0);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    use_metered_heap();
    struct ev_loop* loop = new_loop(0);
    readable = timed_out = 0;
    /* Watchers that the kernel knows of already, or new ones; then a fork, or no memory. */
    for (int i = 0; i < count && round; i++) watch_io(loop, fds[i], EV_READ)->then = stop;
    settle(loop);
    for (int i = 0; i < count; i++) ev_once(loop, fds[i], EV_READ, 0., count_once, NULL);
    for (int i = 0; i < count; i++) NEED(!eventfd_write(fds[i], 1));
    if (round == 2) ev_loop_fork(loop);
    if (round == 3) heap.budget = 0;
    RUN_UNTIL(loop, readable + timed_out == count);
    CHECK_EQ(timed_out, 0);
    heap.budget = unlimited;
    ev_loop_destroy(loop);
    for (int i = 0; i < count; i++) NEED(!eventfd_read(fds[i], &(eventfd_t){0}));
  }
}

FAULT(lost_events, a_new_ready_descriptor_hides_no_older_one, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* older = new_specimen(loop, EV_IO);
  start(older);
  for (int round = 0; round < 100; round++) {
    for (int i = 0; i < round; i++) ev_run(loop, EVRUN_NOWAIT);
    provoke(older);
    probe* newer = watch_io(loop, eventfd(1, 0), EV_READ);
    probe* timeout = watch_timer(loop, -1., 0.);
    ev_run(loop, EVRUN_ONCE);
    CHECK(timeout->events == 1 && newer->events == 1 && older->events == round + 1);
    stop(newer);
  }
}

static int late_writer;
static void write_then_stall(struct ev_loop* loop) { put_byte(late_writer), usleep(30000); }

FAULT(lost_events, a_stall_before_the_poll_makes_no_false_timeout, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const channel ends = make_pipe();
  late_writer = ends.writer;
  ev_once(loop, ends.reader, EV_READ, 0.02, count_once, NULL);
  ev_set_loop_release_cb(loop, write_then_stall, NULL);
  ev_run(loop, 0);
  CHECK(readable == 1 && timed_out == 0);
}

static ev_tstamp on_the_hour(ev_periodic* periodic, ev_tstamp now) {
  return now < periodic->offset ? periodic->offset : periodic->offset + 3600.;
}

FAULT(lost_events, what_is_due_survives_a_fork, every_backend) {
  struct ev_loop* loop = new_loop(0);
  ev_now_update(loop);
  const double due = ev_now(loop) + 0.05;
  probe* watchers[] = {watch_periodic(loop, due, 0., NULL),
                       watch_periodic(loop, fmod(due, 3600.), 3600., NULL),
                       watch_periodic(loop, due, 0., on_the_hour), watch_timer(loop, 0.05, 3600.),
                       watch(loop, EV_ASYNC)};
  provoke(watchers[4]);
  usleep(70000);
  for (int round = 0; round < 3; round++) {
    IN_CHILD {
      note("round %d", round);
      if (round == 1) ev_loop_fork(loop);
      if (round == 2) ev_now_update(loop), ev_loop_fork(loop);
      for (int i = 0; i < COUNT(watchers); i++) RUN_UNTIL(loop, watchers[i]->events == 1);
    }
  }
}

FAULT(lost_events, a_due_periodic_survives_the_start_of_another, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* due = watch_periodic(loop, fmod(ev_now(loop) + 0.02, 3600.), 3600., NULL);
  usleep(30000);
  watch_periodic(loop, 0., 1e6, NULL);
  ev_now_update(loop);
  expect_event(due);
}

FAULT(lost_events, a_clock_step_brings_a_periodic_forward, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* absolute = watch_periodic(loop, ev_now(loop) + 5000., 0., NULL);
  probe* repeating = watch_periodic(loop, 0., 0.01, NULL);
  probe* timer = watch_timer(loop, 1000., 0.);
  settle(loop);
  wall_shift_seconds = 6000;
  expect_event(absolute);
  wall_shift_seconds = -6000;
  for (int i = 0; i < 3; i++) expect_event(repeating);
  CHECK_EQ(timer->events, 0);
}

FAULT(lost_events, fed_signals_arrive_however_signals_are_read, every_backend) {
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    probe* watcher = watch_signal(new_loop(round & 1 ? EVFLAG_SIGNALFD : 0), SIGUSR1);
    if (round & 2) settle(watcher->loop), ev_loop_fork(watcher->loop);
    ev_feed_signal(SIGUSR1);
    expect_event(watcher);
    ev_feed_signal_event(watcher->loop, SIGUSR1);
    expect_event(watcher);
    raise(SIGUSR1);
    ev_loop_fork(watcher->loop);
    expect_event(watcher);
    ev_loop_destroy(watcher->loop);
  }
}

static void send_again(probe* self) {
  if (self->events < 100) provoke(self);
}

FAULT(lost_events, sent_or_raised_inside_its_own_callback, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watchers[] = {watch(loop, EV_ASYNC), watch_signal(loop, SIGUSR1)};
  for (int i = 0; i < COUNT(watchers); i++) {
    watchers[i]->then = send_again;
    provoke(watchers[i]);
    RUN_UNTIL(loop, watchers[i]->events == 100);
  }
}

static probe* bell;
static void ring(struct ev_loop* loop) { provoke(bell); }

FAULT(lost_events, sent_on_the_way_into_the_wait, every_backend) {
  bell = watch(new_loop(0), EV_ASYNC);
  ev_set_loop_release_cb(bell->loop, ring, NULL);
  expect_event(bell);
}

static jmp_buf escape;
static void jump_out(probe* self) {
  stop(self);
  longjmp(escape, 1);
}

FAULT(lost_events, every_type_survives_a_jump_out_of_every_callback, every_backend) {
  static zoo all;
  all = new_zoo(new_loop(0));
  for (int i = 0; i < provokable_count; i++) all.members[i]->then = jump_out;
  start_zoo(&all);
  provoke_zoo(&all);
  setjmp(escape);
  ev_verify(all.loop);
  while (ev_run(all.loop, 0)) continue;
  for (int i = 0; i < provokable_count; i++) CHECK_EQ(all.members[i]->events, 1);
}

static void run_nested(probe* self) {
  stop(self);
  ev_run(self->loop, EVRUN_NOWAIT);
}

FAULT(lost_events, nested_runs_deliver_each_event_once, every_backend) {
  zoo all = new_zoo(new_loop(0));
  for (int i = 0; i < provokable_count; i++) all.members[i]->then = run_nested;
  start_zoo(&all);
  provoke_zoo(&all);
  while (ev_run(all.loop, 0)) continue;
  for (int i = 0; i < provokable_count; i++) CHECK_EQ(all.members[i]->events, 1);
}

static int unmapped;
static void unmap_self(probe* self) {
  stop(self);
  unmapped++;
  NEED(!mprotect(self, sizeof *self, PROT_NONE));
}

FAULT(lost_events, every_type_may_free_itself_in_its_callback, every_backend) {
  enum { copies = 3 };
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < type_count; i++) {
    note("%s", type_name(all_types[i]));
    probe* model = new_specimen(loop, all_types[i]);
    model->then = unmap_self;
    for (int k = 0; k < copies; k++) {
      probe* copy =
          mmap(NULL, sizeof *copy, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      *copy = *model;
      start(copy);
      if (k == copies - 1 || model->type == EV_ASYNC) provoke(copy);
    }
    if (model->type == EV_CLEANUP) break;
    settle(loop);
    RUN_UNTIL(loop, unmapped == (i + 1) * copies);
    settle(loop);
  }
  ev_loop_destroy(loop);
  CHECK_EQ(unmapped, type_count * copies);
}

FAULT(lost_events, a_busy_source_starves_no_other, every_backend) {
  zoo all = new_zoo(new_loop(0));
  /* An idle watcher is meant to starve. */
  all.members[zoo_idle]->type = EV_CHECK;
  start_zoo(&all);
  probe* hogs[] = {watch_io(all.loop, eventfd(1, 0), EV_READ), watch_timer(all.loop, 0., 1e-9),
                   watch(all.loop, EV_ASYNC)};
  hogs[2]->then = provoke;
  provoke(hogs[2]);
  expect_zoo_served(&all);
}

static int timer_calls;
static void count_timer(struct ev_loop* loop, ev_timer* timer, int revents) { timer_calls++; }

FAULT(lost_events, a_few_timers_outlive_a_multitude, once) {
  enum { count = 300000, spacing = 10000 };
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  ev_timer* timers = calloc(count, sizeof *timers);
  NEED(timers);
  for (int i = 0; i < count; i++) {
    ev_timer_init(&timers[i], count_timer, 1000. + i * 1e-3, 5000.);
    ev_timer_start(loop, &timers[i]);
  }
  /* Postponing and stopping leave the loop with bounds to repair, and then with a sparse table. */
  for (int i = 0; i < count; i++) ev_timer_again(loop, &timers[i]);
  run_through(loop, 0.05);
  for (int i = 0; i < count; i++)
    if (i % spacing) ev_timer_stop(loop, &timers[i]);
  probe* ticker = watch_timer(loop, 0., 1e-9);
  for (int round = 0; round < 2; round++) {
    heap.budget = round ? unlimited : 0;
    for (int i = 0; i < 2000; i++) expect_event(ticker);
    ev_verify(loop);
  }
  CHECK_EQ(timer_calls, 0);
  monotonic_shift_seconds = 6000;
  settle(loop);
  CHECK_EQ(timer_calls, count / spacing);
}

FAULT(lost_events, a_long_idle_spell_after_a_busy_one, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* distant = watch_timer(loop, 1000., 0.);
  probe* input = new_specimen(loop, EV_IO);
  start(input);
  for (int i = 0; i < 200; i++) provoke(input), expect_event(input);
  ev_timer_again(loop, &distant->as.timer);
  probe* near = watch_timer(loop, 0.15, 0.);
  usleep(20000);
  provoke(input);
  expect_event(input);
  /* On a loaded machine it may have fired beside the input. */
  await_calls(near, 1);
  CHECK_EQ(near->events, 1);
}
