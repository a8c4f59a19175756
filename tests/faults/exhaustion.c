/* No descriptors or no memory, at any point. */
#include <sys/mman.h>

#include "kit/probe.h"

enum { crowd = 3000 };

static struct ev_loop* new_metered_loop(unsigned flags) {
  use_metered_heap();
  return new_loop(flags);
}

static struct ev_loop* create(bool as_default, unsigned flags) {
  return (as_default ? ev_default_loop : ev_loop_new)(with_backend(flags));
}

static void expect_untouched_sigchld(void) {
  struct sigaction action;
  NEED(!sigaction(SIGCHLD, NULL, &action));
  CHECK(action.sa_handler == SIG_DFL && !EV_DEFAULT_UC);
}

static void expect_whole_service(struct ev_loop* loop) {
  zoo all = new_zoo(loop);
  start_zoo(&all);
  expect_zoo_served(&all);
  free_zoo(&all);
}

FAULT(exhaustion, creation_without_memory, every_backend) {
  use_metered_heap();
  const int fds = count_fds();
  for (int round = 0; round < 4; round++) {
    struct ev_loop* loop = NULL;
    for (int budget = 0; !loop; budget++) {
      note("round %d, %d allocations", round, budget);
      CHECK_EQ(heap.live_blocks, 0);
      CHECK_EQ(count_fds(), fds);
      expect_untouched_sigchld();
      heap.budget = budget;
      loop = create(round & 1, round & 2 ? EVFLAG_SIGNALFD : 0);
      if (!loop) CHECK_EQ(evx_last_errno(NULL), ENOMEM);
    }
    heap.budget = unlimited;
    expect_whole_service(loop);
    ev_loop_destroy(loop);
  }
}

FAULT(exhaustion, creation_without_descriptors, every_backend) {
  use_metered_heap();
  const int fds = count_fds();
  for (int round = 0; round < 16; round++) {
    note("round %d", round);
    use_up_fds(round / 4);
    struct ev_loop* loop = create(round & 1, round & 2 ? EVFLAG_SIGNALFD : 0);
    if (loop) run_for(loop, 0.001);
    release_fds();
    if (loop) expect_whole_service(loop);
    if (!loop) CHECK_EQ(evx_last_errno(NULL), EMFILE);
    ev_loop_destroy(loop);
    expect_untouched_sigchld();
    CHECK_EQ(heap.live_blocks, 0);
    CHECK_EQ(count_fds(), fds);
  }
}

/* The watcher either works during the shortage, or is told and works after it. */
static void expect_event_or_recovery(probe* specimen, int errnum, void (*end_shortage)(void)) {
  struct ev_loop* loop = specimen->loop;
  const bool lasts_to_the_end = specimen->type == EV_CLEANUP;
  start(specimen);
  if (is_active(specimen)) provoke(specimen);
  lasts_to_the_end ? settle(loop) : await_calls(specimen, 1);
  end_shortage();
  if (specimen->errors) {
    CHECK_EQ(specimen->errnum, errnum);
    ev_verify(loop);
    specimen->errors = 0;
    start(specimen);
    if (specimen->type != EV_CHILD || !specimen->events) provoke(specimen);
    if (!lasts_to_the_end) expect_event(specimen);
  }
  if (!lasts_to_the_end) free_specimen(specimen);
  ev_loop_destroy(loop);
  if (lasts_to_the_end) CHECK_EQ(specimen->events, 1);
}

static void restore_memory(void) { heap.budget = unlimited; }

FAULT(exhaustion, each_start_without_memory, every_backend) {
  const int fds = count_fds();
  for (int i = 0; i < type_count * 2; i++) {
    for (long budget = 0, refusals = -1; refusals != heap.refusals; budget++) {
      note("%s, round %d, %ld allocations", type_name(all_types[i / 2]), i % 2, budget);
      refusals = heap.refusals;
      probe* specimen =
          new_specimen(new_metered_loop(i % 2 ? EVFLAG_SIGNALFD : 0), all_types[i / 2]);

      heap.budget = budget;
      expect_event_or_recovery(specimen, ENOMEM, restore_memory);
      CHECK_EQ(heap.live_blocks, 0);
      CHECK_EQ(count_fds(), fds);
    }
  }
}

FAULT(exhaustion, each_start_without_descriptors, every_backend) {
  const int fds = count_fds();
  for (int i = 0; i < type_count * 4; i++) {
    note("%s, round %d", type_name(all_types[i / 4]), i % 4);
    probe* specimen = new_specimen(new_metered_loop(i & 1 ? EVFLAG_SIGNALFD : 0), all_types[i / 4]);
    use_up_fds(i & 2 ? 1 : 0);
    expect_event_or_recovery(specimen, EMFILE, release_fds);
    CHECK_EQ(heap.live_blocks, 0);
    CHECK_EQ(count_fds(), fds);
  }
}

FAULT(exhaustion, timers_and_files_need_no_descriptor, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* specimens[] = {new_specimen(loop, EV_TIMER), new_specimen(loop, EV_PERIODIC),
                        new_specimen(loop, EV_STAT)};
  use_up_fds(0);
  for (int i = 0; i < COUNT(specimens); i++) {
    start(specimens[i]);
    provoke(specimens[i]);
    expect_event(specimens[i]);
    expect_sleep(loop);
    stop(specimens[i]);
  }
  expect_event(watch_timer(loop, 1e-4, 0.));
}

FAULT(exhaustion, active_watchers_need_nothing_more, every_backend) {
  zoo all = new_zoo(new_metered_loop(0));
  start_zoo(&all);
  expect_zoo_served(&all);
  use_up_fds(0);
  heap.budget = 0;
  for (int round = 0; round < 3; round++) expect_zoo_served(&all);
  free_zoo(&all);
  ev_loop_destroy(all.loop);
  CHECK_EQ(heap.live_blocks, 0);
}

static probe* copy_of(const probe* original) {
  probe* copy = malloc(sizeof *copy);
  NEED(copy);
  *copy = *original;
  return copy;
}

FAULT(exhaustion, each_table_that_cannot_grow, every_backend) {
  static probe* watchers[crowd];
  for (int i = 0; i < type_count; i++) {
    note("%s", type_name(all_types[i]));
    struct ev_loop* loop = new_metered_loop(0);
    probe* model = new_specimen(loop, all_types[i]);
    model->then = NULL;
    for (int k = 0; k < crowd; k++) {
      if (k == 10) settle(loop), heap.budget = 0;
      start(watchers[k] = copy_of(model));
    }
    settle(loop);
    for (int k = 0; k < crowd; k++) CHECK_EQ(is_active(watchers[k]) + watchers[k]->errors, 1);
    CHECK(is_active(watchers[9]));
    heap.budget = unlimited;
    for (int k = 0; k < crowd; k++) start(watchers[k]);
    settle(loop);
    heap.budget = 0;
    for (int k = 0; k < crowd; k++) CHECK(is_active(watchers[k])), stop(watchers[k]);
    for (int k = 0; k < crowd; k++) free(watchers[k]);
    CHECK(!ev_run(loop, 0));
    free_specimen(model);
    ev_loop_destroy(loop);
    CHECK_EQ(heap.live_blocks, 0);
    heap.budget = unlimited;
  }
}

FAULT(exhaustion, a_crowd_falls_due_without_memory, every_backend) {
  static const int types[] = {EV_IO,   EV_TIMER, EV_PERIODIC, EV_SIGNAL, EV_CHILD,
                              EV_STAT, EV_IDLE,  EV_CHECK,    EV_ASYNC};
  static probe* watchers[crowd];
  for (int i = 0; i < COUNT(types); i++) {
    note("%s", type_name(types[i]));
    struct ev_loop* loop = new_metered_loop(0);
    probe* model = new_specimen(loop, types[i]);
    model->then = stop;
    for (int k = 0; k < crowd; k++) {
      watchers[k] = copy_of(model);
      ev_set_priority(&watchers[k]->as.w, k % 5 - 2);
      start(watchers[k]);
    }
    heap.budget = 0;
    for (int k = 0; k < (types[i] == EV_ASYNC ? crowd : 1); k++) provoke(watchers[k]);
    for (int k = 0; k < crowd; k++) await_calls(watchers[k], 1);
    for (int k = 0; k < crowd; k++) CHECK_EQ(watchers[k]->events + watchers[k]->errors, 1);
    for (int k = 0; k < crowd; k++) free(watchers[k]);
    ev_loop_destroy(loop);
    heap.budget = unlimited;
  }
}

FAULT(exhaustion, many_descriptors_become_ready_without_memory, every_backend) {
  struct ev_loop* loop = new_metered_loop(0);
  probe* watchers[800];
  for (int i = 0; i < COUNT(watchers); i++) watchers[i] = watch_io(loop, eventfd(0, 0), EV_READ);
  settle(loop);
  heap.budget = 0;
  for (int i = 0; i < COUNT(watchers); i++) NEED(!eventfd_write(watchers[i]->as.io.fd, 1));
  for (int i = 0; i < COUNT(watchers); i++) RUN_UNTIL(loop, watchers[i]->events);
}

FAULT(exhaustion, fed_events_need_no_memory, every_backend) {
  static probe* watchers[crowd];
  struct ev_loop* loop = new_metered_loop(0);
  heap.budget = 0;
  for (int i = 0; i < crowd; i++) {
    watchers[i] = new_probe(loop, all_types[i % type_count]);
    ev_set_priority(&watchers[i]->as.w, i % 5 - 2);
    ev_feed_event(loop, &watchers[i]->as.w, EV_CUSTOM);
  }
  for (int i = 0; i < crowd; i += 7) ev_feed_event(loop, &watchers[i]->as.w, EV_READ);
  for (int i = 0; i < crowd; i += 3) stop(watchers[i]);
  CHECK_EQ(ev_pending_count(loop), crowd - crowd / 3);
  ev_verify(loop);
  ev_run(loop, 0);
  for (int i = 0; i < crowd; i++) {
    note("watcher %d", i);
    CHECK_EQ(watchers[i]->events + watchers[i]->errors, i % 3 != 0);
    if (i % 3) CHECK_EQ(watchers[i]->revents & ~EV_ERROR, EV_CUSTOM | (i % 7 ? 0 : EV_READ));
  }
}

FAULT(exhaustion, refused_watchers_may_be_stopped_and_freed, every_backend) {
  struct ev_loop* loop = new_metered_loop(0);
  static probe* watchers[crowd];
  heap.budget = 0;
  for (int i = 0; i < crowd; i++) watchers[i] = watch_timer(loop, 1000., 0.);
  for (int i = 0; i < crowd; i += 2) {
    stop(watchers[i]);
    memset(watchers[i], 0xff, sizeof(probe));
  }
  settle(loop);
  for (int i = 1; i < crowd; i += 2) CHECK_EQ(watchers[i]->errors + is_active(watchers[i]), 1);
}

static int once_calls, once_errors;
static void count_once(int revents, void* unused) {
  once_calls++;
  once_errors += (revents & EV_ERROR) != 0;
}

FAULT(exhaustion, once_always_calls_back, every_backend) {
  const int silent = make_pipe().reader;
  for (long budget = 0, refusals = -1; refusals != heap.refusals; budget++) {
    note("%ld allocations", budget);
    refusals = heap.refusals;
    struct ev_loop* loop = new_metered_loop(0);
    heap.budget = budget;
    once_calls = once_errors = 0;
    for (int i = 0; i < 3; i++) ev_once(loop, silent, EV_READ, 0.001, count_once, NULL);
    CHECK(!ev_run(loop, 0));
    CHECK_EQ(once_calls, 3);
    if (budget == 0) CHECK_EQ(once_errors, 3);
    ev_loop_destroy(loop);
    CHECK_EQ(heap.live_blocks, 0);
    heap.budget = unlimited;
  }
}

static void retry_once(int revents, void* loop) {
  once_calls++;
  if (revents & EV_ERROR) ev_once(loop, -1, 0, 0., retry_once, loop);
}

FAULT(exhaustion, once_retried_from_its_callback_does_not_recurse_for_ever, every_backend) {
  struct ev_loop* loop = new_metered_loop(0);
  probe* timer = watch_timer(loop, 0.01, 0.);
  heap.budget = 0;
  retry_once(EV_ERROR, loop);
  RUN_UNTIL(loop, timer->events);
  CHECK(once_calls > 1);
}

FAULT(exhaustion, retrying_a_start_starves_nothing, every_backend) {
  struct ev_loop* loop = new_metered_loop(0);
  probe* bystander = new_specimen(loop, EV_IO);
  start(bystander);
  settle(loop);
  heap.budget = 0;
  probe* stubborn[300];
  for (int i = 0; i < COUNT(stubborn); i++)
    (stubborn[i] = watch_timer(loop, 1e3, 0.))->then = start;
  provoke(bystander);
  expect_event(bystander);
  heap.budget = unlimited;
  settle(loop);
  for (int i = 0; i < COUNT(stubborn); i++) CHECK(is_active(stubborn[i]));
}

/* Each watcher goes on or is told, the loop does not spin, and all is well afterwards. */
static void expect_survival(zoo* all, void (*end_shortage)(void)) {
  settle(all->loop);
  provoke_zoo(all);
  await_zoo(all);
  end_shortage();
  revive_zoo(all);
  expect_zoo_served(all);
  expect_sleep(all->loop);
}

FAULT(exhaustion, rebuilding_after_a_fork_without_descriptors, every_backend) {
  for (int round = 0; round < 4; round++) {
    zoo all = new_zoo(new_loop(round & 1 ? EVFLAG_SIGNALFD : 0));
    start_zoo(&all);
    expect_zoo_served(&all);
    IN_CHILD {
      note("round %d", round);
      use_up_fds(0);
      /* With the limit below them, closing its old descriptors gains the loop nothing. */
      struct rlimit limit;
      NEED(!getrlimit(RLIMIT_NOFILE, &limit));
      if (round & 2) NEED(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}));
      ev_loop_fork(all.loop);
      expect_sleep(all.loop);
      expect_survival(&all, release_fds);
    }
    expect_zoo_served(&all);
    free_zoo(&all);
    ev_loop_destroy(all.loop);
  }
}

FAULT(exhaustion, rebuilding_after_a_fork_without_memory, every_backend) {
  zoo all = new_zoo(new_metered_loop(0));
  start_zoo(&all);
  expect_zoo_served(&all);
  for (int budget = 0; budget < 3; budget++) {
    IN_CHILD {
      heap.budget = budget;
      ev_loop_fork(all.loop);
      expect_survival(&all, restore_memory);
    }
  }
}

FAULT(exhaustion, a_full_address_space, every_backend) {
  skip_under_sanitizers();
  enum { timer_count = 2000000 };
  struct ev_loop* loop = new_loop(0);
  probe* first = watch_timer(loop, 0., 0.);
  ev_timer* timers = calloc(timer_count, sizeof *timers);
  struct rlimit limit;
  NEED(timers && !getrlimit(RLIMIT_AS, &limit));
  NEED(!setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max}));
  int started = 0;
  do {
    ev_timer_init(&timers[started], NULL, 1000., 0.);
    ev_timer_start(loop, &timers[started]);
  } while (ev_is_active(&timers[started]) && ++started < timer_count);
  NEED(!setrlimit(RLIMIT_AS, &limit));
  CHECK(started < timer_count && (ev_clear_pending(loop, &timers[started]) & EV_ERROR));
  expect_event(first);
  expect_working(loop);
}

FAULT(exhaustion, more_kinds_of_pending_event_than_fit_without_memory, once) {
  struct ev_loop* loop = new_metered_loop(0);
  probe* watchers[60];
  heap.budget = 0;
  for (int i = 0; i < COUNT(watchers); i++) {
    watchers[i] = i % 10 ? new_probe(loop, EV_CHECK) : watch_timer(loop, NAN, 0.);
    if (i % 10) ev_feed_event(loop, watchers[i], 1 << i % 24);
  }
  settle(loop);
  for (int i = 0; i < COUNT(watchers); i++) {
    CHECK_EQ(i % 10 ? watchers[i]->events : watchers[i]->errors, 1);
    CHECK(watchers[i]->revents & (i % 10 ? 1 << i % 24 : EV_ERROR));
  }
}

/* Without memory, pending watchers are linked through themselves: by distance where they are close
 * to each other, and by address where they are not. */
FAULT(exhaustion, events_withdrawn_in_any_order_from_watchers_near_and_far, once) {
  enum { per_place = 40, count = 3 * per_place };
  static probe in_data[per_place];
  probe on_stack[per_place];
  probe* places[] = {in_data, on_stack, malloc(sizeof on_stack)};
  NEED(places[2]);
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  const probe* model = new_probe(loop, EV_CHECK);
  heap.budget = 0;
  for (unsigned seed = 1; seed <= 50; seed++) {
    note("seed %u", seed);
    unsigned state = seed;
    probe* all[count];
    int used[COUNT(places)] = {0}, bits[count], pending = count;
    for (int i = 0, place = 0; i < count; i++) {
      if (rand_r(&state) % 4 == 0) place = rand_r(&state) % COUNT(places);
      while (used[place] == per_place) place = (place + 1) % COUNT(places);
      *(all[i] = &places[place][used[place]++]) = *model;
      ev_feed_event(loop, all[i], bits[i] = rand_r(&state) % 2 ? EV_CUSTOM : EV_CHECK);
    }
    for (int step = 0; step < count; step++) {
      const int i = rand_r(&state) % count;
      CHECK_EQ(ev_clear_pending(loop, all[i]), bits[i]);
      pending -= bits[i] != 0;
      bits[i] = 0;
      CHECK_EQ(ev_pending_count(loop), pending);
      ev_verify(loop);
    }
    ev_invoke_pending(loop);
    for (int i = 0; i < count; i++) CHECK_EQ(all[i]->events ? all[i]->revents : 0, bits[i]);
  }
  free(places[2]);
}
