/* Values at and past the edge of what each call accepts. */
#include <float.h>
#include <limits.h>

#include "kit/probe.h"

/* The bad watcher is told, and a good timer beside it still fires. */
static void expect_refusal(probe* bad) {
  probe* good = watch_timer(bad->loop, 0.001, 0.);
  expect_error(bad, EINVAL);
  CHECK_EQ(bad->events, 0);
  RUN_UNTIL(bad->loop, good->events == 1);
}

static void expect_never(probe* watcher) {
  expect_sleep(watcher->loop);
  CHECK(is_active(watcher));
  CHECK_EQ(watcher->events + watcher->errors, 0);
  expect_working(watcher->loop);
}

FAULT(arguments, negative_delays_fire_at_once, every_backend) {
  static const double delays[] = {-0., -DBL_MIN, -1., -1e18, -DBL_MAX, -INFINITY};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(delays); i++) {
    note("delay %g", delays[i]);
    expect_event(watch_timer(loop, delays[i], 0.));
    probe* repeating = watch_timer(loop, delays[i], 1000.);
    expect_event(repeating);
    settle(loop);
    /* An overdue repeat makes one catch-up call. */
    CHECK(repeating->events <= 2 && ev_timer_remaining(loop, &repeating->as.timer) > 900.);
    expect_event(watch_periodic(loop, delays[i], 0., NULL));
  }
}

FAULT(arguments, infinite_delay_never_fires, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* timer = watch_timer(loop, INFINITY, 0.);
  watch_timer(loop, DBL_MAX, DBL_MAX);
  ev_suspend(loop);
  ev_resume(loop);
  expect_never(timer);
  CHECK(ev_timer_remaining(loop, &timer->as.timer) > 1e9);
  stop(timer);
  start(timer);
  expect_never(timer);
}

FAULT(arguments, infinite_timer_alone_keeps_the_loop_alive, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* timer = watch_timer(loop, INFINITY, 0.);
  CHECK(ev_run(loop, EVRUN_NOWAIT));
  stop(timer);
  CHECK(!ev_run(loop, 0));
}

FAULT(arguments, infinite_repeat_fires_once, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < 2; i++) {
    probe* timer = watch_timer(loop, i ? -INFINITY : 0., INFINITY);
    expect_event(timer);
    timer->events = 0;
    expect_never(timer);
    ev_timer_again(loop, &timer->as.timer);
    expect_never(timer);
  }
}

FAULT(arguments, infinite_periodics_never_fire, every_backend) {
  struct ev_loop* loop = new_loop(0);
  expect_never(watch_periodic(loop, INFINITY, 0., NULL));
  expect_never(watch_periodic(loop, 0., INFINITY, NULL));
  expect_never(watch_periodic(loop, 0., DBL_MAX, NULL));
  expect_never(watch_periodic(loop, 1e300, 0., NULL));
}

FAULT(arguments, bad_timers_are_refused, every_backend) {
  static const double values[][2] = {{NAN, 0.}, {-NAN, 1.},     {0., NAN},
                                     {0., -1.}, {0., -DBL_MIN}, {1., -INFINITY}};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(values); i++) {
    note("after %g, repeat %g", values[i][0], values[i][1]);
    expect_refusal(watch_timer(loop, values[i][0], values[i][1]));
  }
}

FAULT(arguments, again_refuses_a_bad_repeat, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    probe* timer = watch_timer(loop, 1000., 0.);
    if (round & 1) stop(timer);
    timer->as.timer.repeat = round & 2 ? NAN : -1.;
    ev_timer_again(loop, &timer->as.timer);
    expect_refusal(timer);
  }
  CHECK(!ev_run(loop, 0));
}

FAULT(arguments, a_period_that_turns_bad_while_active, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    probe* watcher =
        round & 1 ? watch_timer(loop, 0.001, 0.001) : watch_periodic(loop, 0., 0.001, NULL);
    *(round & 1 ? &watcher->as.timer.repeat : &watcher->as.periodic.interval) =
        round & 2 ? NAN : -1.;
    expect_error(watcher, EINVAL);
  }
  CHECK(!ev_run(loop, 0));
}

FAULT(arguments, bad_periodics_are_refused, every_backend) {
  static const double values[][2] = {{NAN, 0.}, {NAN, 1.}, {0., NAN}, {0., -1.}, {0., -INFINITY}};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(values); i++) {
    note("offset %g, interval %g", values[i][0], values[i][1]);
    expect_refusal(watch_periodic(loop, values[i][0], values[i][1], NULL));
    probe* again = watch_periodic(loop, 0., 1e6, NULL);
    again->as.periodic.offset = values[i][0];
    again->as.periodic.interval = values[i][1];
    ev_periodic_again(loop, &again->as.periodic);
    expect_refusal(again);
  }
}

FAULT(arguments, extreme_periods_starve_nothing, every_backend) {
  static const double periods[] = {4.9e-324, 1e-300, 1e-9};
  static const double offsets[] = {0., -1e300, 1e300, INFINITY, -INFINITY};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(periods); i++) {
    probe* timer = watch_timer(loop, 0., periods[i]);
    probe* periodic = watch_periodic(loop, 0., periods[i], NULL);
    RUN_UNTIL(loop, timer->events > 3 && periodic->events > 3);
    for (int k = 0; k < COUNT(offsets); k++) {
      watch_periodic(loop, offsets[k], periods[i], NULL);
      watch_periodic(loop, offsets[k], 1., NULL);
    }
    expect_working(loop);
  }
}

static double answer;
static ev_tstamp answer_fixed(ev_periodic* periodic, ev_tstamp now) { return answer; }
static ev_tstamp answer_now(ev_periodic* periodic, ev_tstamp now) { return now; }

FAULT(arguments, rescheduling_into_the_past_starves_nothing, every_backend) {
  static const double answers[] = {1., 0., -1e300, -INFINITY};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i <= COUNT(answers); i++) {
    note("round %d", i);
    answer = answers[i % COUNT(answers)];
    probe* periodic = watch_periodic(loop, 0., 0., i < COUNT(answers) ? answer_fixed : answer_now);
    const unsigned first = ev_iteration(loop);
    probe* later = watch_periodic(loop, ev_now(loop) + 0.005, 0., NULL);
    expect_event(later);
    expect_working(loop);
    CHECK(periodic->events > 0 && periodic->events <= (int)(ev_iteration(loop) - first));
    stop(periodic);
  }
}

FAULT(arguments, rescheduling_to_nan_or_infinity, every_backend) {
  struct ev_loop* loop = new_loop(0);
  answer = NAN;
  expect_refusal(watch_periodic(loop, 0., 0., answer_fixed));
  for (int round = 0; round < 3; round++) {
    note("round %d", round);
    answer = ev_now(loop) + (round ? 1000. : 0.001);
    probe* periodic = watch_periodic(loop, 0., 0., answer_fixed);
    answer = NAN;
    if (round == 1) ev_suspend(loop), ev_resume(loop);
    if (round == 2) wall_shift_seconds += 500, ev_now_update(loop);
    expect_error(periodic, EINVAL);
  }
  answer = INFINITY;
  expect_never(watch_periodic(loop, 0., 0., answer_fixed));
}

FAULT(arguments, nan_among_many_timers_keeps_their_order, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* timers[300];
  for (int i = 0; i < COUNT(timers); i++)
    timers[i] = watch_timer(loop, i % 3 ? (i % 3 == 1 ? i * 1e-5 : INFINITY) : NAN, 0.);
  RUN_UNTIL(loop, timers[COUNT(timers) - 2]->events);
  for (int i = 0; i < COUNT(timers); i++) {
    CHECK_EQ(timers[i]->errors, i % 3 == 0);
    CHECK_EQ(timers[i]->events, i % 3 == 1);
  }
}

FAULT(arguments, bad_signal_numbers_are_refused, every_backend) {
  /* glibc keeps the two below SIGRTMIN for itself. */
  const int numbers[] = {0, -1, INT_MIN, SIGKILL, SIGSTOP, 32, 33, SIGRTMAX + 1, 128, INT_MAX};
  for (int round = 0; round < 2; round++) {
    struct ev_loop* loop = new_loop(round ? EVFLAG_SIGNALFD : 0);
    for (int i = 0; i < COUNT(numbers); i++) {
      note("signal %d, round %d", numbers[i], round);
      expect_refusal(watch_signal(loop, numbers[i]));
      ev_feed_signal(numbers[i]);
      ev_feed_signal_event(loop, numbers[i]);
    }
    probe* highest = watch_signal(loop, SIGRTMAX);
    raise(SIGRTMAX);
    expect_event(highest);
    ev_loop_destroy(loop);
  }
}

FAULT(arguments, stray_bits_in_an_io_mask_are_refused, every_backend) {
  static const int masks[] = {4, EV_READ | 0x40, EV_READ | EV_TIMER, EV_WRITE | EV_ERROR, -1};
  struct ev_loop* loop = new_loop(0);
  probe* good = new_specimen(loop, EV_IO);
  start(good);
  for (int i = 0; i < COUNT(masks); i++) {
    note("mask %#x", masks[i]);
    expect_refusal(watch_io(loop, good->pipe.reader, masks[i]));
    provoke(good);
    expect_event(good);
  }
}

FAULT(arguments, priorities_clamp_on_every_type, every_backend) {
  static const int priorities[] = {INT_MIN, EV_MINPRI - 1, EV_MAXPRI + 1, INT_MAX};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < type_count * COUNT(priorities); i++) {
    probe* specimen = new_specimen(loop, all_types[i % type_count]);
    const int priority = priorities[i / type_count];
    note("%s at %d", type_name(specimen->type), priority);
    ev_set_priority(&specimen->as.w, priority);
    ev_feed_event(loop, &specimen->as.w, EV_CUSTOM);
    CHECK_EQ(ev_clear_pending(loop, &specimen->as.w), EV_CUSTOM);
    ev_set_priority(&specimen->as.w, priority);
    start(specimen);
    CHECK_EQ(ev_priority(&specimen->as.w), priority < 0 ? EV_MINPRI : EV_MAXPRI);
    ev_feed_event(loop, &specimen->as.w, EV_CUSTOM);
    specimen->then = NULL;
    expect_event(specimen);
    free_specimen(specimen);
  }
}

FAULT(arguments, priority_changed_while_active_or_pending, every_backend) {
  struct ev_loop* loop = new_loop(0);
  zoo all = new_zoo(loop);
  start_zoo(&all);
  for (int i = 0; i < provokable_count; i++) {
    ev_watcher* watcher = &all.members[i]->as.w;
    ev_feed_event(loop, watcher, EV_CUSTOM);
    ev_set_priority(watcher, i % 2 ? EV_MAXPRI : -1);
    CHECK_EQ(ev_clear_pending(loop, watcher), EV_CUSTOM);
  }
  expect_zoo_served(&all);
  free_zoo(&all);
  CHECK(!ev_run(loop, 0));
  ev_verify(loop);
}

FAULT(arguments, stopping_what_never_started_is_harmless, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < type_count; i++) stop(new_probe(loop, all_types[i]));
  CHECK(!ev_run(loop, 0));
  expect_working(loop);
}

FAULT(arguments, sending_to_an_async_that_is_not_active, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* never = new_probe(loop, EV_ASYNC);
  ev_async_send(loop, &never->as.async);
  settle(loop);
  probe* stopped = watch(loop, EV_ASYNC);
  ev_async_send(loop, &stopped->as.async);
  stop(stopped);
  probe* heir = watch(loop, EV_ASYNC);
  ev_async_send(loop, &stopped->as.async);
  expect_never(heir);
  CHECK_EQ(never->events + stopped->events, 0);
}

FAULT(arguments, bad_stat_watchers, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const char* path = enter_scratch("file");
  expect_refusal(watch_stat(loop, NULL, 0.));
  expect_refusal(watch_stat(loop, path, NAN));
  expect_refusal(watch_stat(loop, path, -1.));
  static char endless[3 * PATH_MAX];
  for (int i = 0; i + 1 < COUNT(endless); i++) endless[i] = i % 2 ? 'a' : '/';
  NEED(!symlink("cycle", "cycle"));
  const char* const missing[] = {"", endless, "cycle/file", "/dev/null/file"};
  for (int i = 0; i < COUNT(missing); i++) {
    note("path %d", i);
    probe* watcher = watch_stat(loop, missing[i], i % 2 ? INFINITY : 1e-300);
    CHECK_EQ(watcher->as.stat.attr.st_nlink, 0);
    expect_never(watcher);
  }
}

FAULT(arguments, bad_embeddings_are_refused, every_backend) {
  struct ev_loop* loop = new_loop(0);
  expect_refusal(watch_embed(loop, NULL));
  expect_error(watch_embed(loop, loop), 0);
  expect_refusal(watch_embed(loop, ev_loop_new(EVBACKEND_POLL | EVFLAG_NOENV)));
  expect_refusal(watch_embed(loop, ev_loop_new(EVBACKEND_SELECT | EVFLAG_NOENV)));
  CHECK(!ev_run(loop, 0));
}

FAULT(arguments, loops_that_embed_each_other, once) {
  probe* outward = watch_embed(new_loop(0), new_loop(0));
  settle(outward->loop);
  probe* inward = watch_embed(outward->as.embed.other, outward->loop);
  settle(inward->loop);
  settle(outward->loop);
  CHECK(inward->errors + outward->errors > 0);
  expect_working(outward->loop);
}

FAULT(arguments, a_negative_pid_harms_no_other_child_watcher, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const pid_t unwatched = spawn_zombie(3);
  probe* odd[] = {watch_child(loop, -1), watch_child(loop, INT_MIN), watch_child(loop, INT_MAX),
                  watch_child(loop, getppid())};
  expect_event(watch_child(loop, spawn_zombie(0)));
  expect_sleep(loop);
  for (int i = 0; i < COUNT(odd); i++) CHECK_EQ(odd[i]->events, 0);
  CHECK_EQ(waitpid(unwatched, NULL, WNOHANG), unwatched);
}

static void store(int revents, void* target) {
  CHECK_EQ(*(int*)target, 0);
  *(int*)target = revents;
}

FAULT(arguments, bad_once_requests_call_back_once, every_backend) {
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  const int silent = make_pipe().reader;
  int results[6] = {0};
  ev_once(loop, -1, 0, NAN, store, &results[0]);
  ev_once(loop, silent, EV_READ, NAN, store, &results[1]);
  ev_once(loop, 200, EV_READ, 1000., store, &results[2]);
  ev_once(loop, INT_MAX, EV_READ, -1., store, &results[3]);
  ev_once(loop, silent, EV_TIMER, INFINITY, store, &results[4]);
  ev_once(loop, 201, EV_READ, NAN, store, &results[5]);
  CHECK(!ev_run(loop, 0));
  for (int i = 0; i < COUNT(results); i++) note("request %d", i), CHECK(results[i] & EV_ERROR);
  ev_once(loop, -1, 0, -1., store, results);
  ev_once(loop, silent, EV_READ, INFINITY, store, results);
  ev_loop_destroy(loop);
  CHECK_EQ(heap.live_blocks, 0);
}

FAULT(arguments, bad_collect_intervals_and_sleeps, every_backend) {
  static const double values[] = {NAN, -1., -INFINITY};
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(values); i++) {
    note("%g", values[i]);
    ev_sleep(values[i]);
    ev_set_io_collect_interval(loop, values[i]);
    ev_set_timeout_collect_interval(loop, values[i]);
    evx_set_spin(loop, values[i]);
    expect_working(loop);
    expect_sleep(loop);
  }
}

FAULT(arguments, unbalanced_calls_hang_nothing, every_backend) {
  struct ev_loop* loop = new_loop(0);
  ev_unref(loop);
  ev_run(loop, 0);
  ev_ref(loop);
  probe* timer = watch_timer(loop, 0.01, 0.);
  ev_resume(loop);
  ev_break(loop, 99);
  ev_run(loop, -1);
  RUN_UNTIL(loop, timer->events);
  CHECK(!ev_loop_new(EVBACKEND_DEVPOLL | EVFLAG_NOENV));
  ev_loop_destroy(NULL);
}

FAULT(arguments, a_refusal_can_be_withdrawn, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* freed = watch_timer(loop, NAN, 0.);
  CHECK(ev_is_pending(&freed->as.w) && !is_active(freed));
  stop(freed);
  memset(freed, 0xff, sizeof *freed);
  probe* cleared = watch_signal(loop, 0);
  CHECK(ev_clear_pending(loop, &cleared->as.w) & EV_ERROR);
  settle(loop);
  CHECK_EQ(cleared->errors, 0);
}
