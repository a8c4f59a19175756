/* The evx_* hooks change how a loop waits. The promises hold under each of them. */
#include <poll.h>

#include "kit/probe.h"

/* Every type is served, also after a fork and while the loop cannot get a descriptor. */
static void expect_service_despite_faults(struct ev_loop* loop) {
  zoo all = new_zoo(loop);
  start_zoo(&all);
  expect_zoo_served(&all);
  expect_error(watch_io(loop, 200, EV_READ), EBADF);
  IN_CHILD expect_zoo_served(&all);
  IN_CHILD {
    deny(SYS_epoll_create1, SECCOMP_RET_ERRNO | EMFILE);
    provoke_zoo(&all);
    await_zoo(&all);
  }
  expect_zoo_served(&all);
  free_zoo(&all);
}

static int hook_calls;

static int wait_in_poll(void* context, int backend_fd, ev_tstamp timeout) {
  hook_calls++;
  return poll(&(struct pollfd){backend_fd, POLLIN, 0}, 1, timeout < 0 ? -1 : ceil(timeout * 1e3));
}

FAULT(hooks, waiting_in_the_programs_hook, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const bool has_descriptor = ev_backend(loop) & ev_embeddable_backends();
  CHECK_EQ(evx_set_wait_cb(loop, wait_in_poll, NULL), has_descriptor ? 0 : -1);
  expect_service_despite_faults(loop);
  expect_event(watch_io(loop, open("/dev/null", O_RDONLY), EV_READ));
  CHECK_EQ(hook_calls, has_descriptor ? ev_iteration(loop) : 0);
}

static int wake_writer;
static void wake_from_the_wait(struct ev_loop* loop) { put_byte(wake_writer); }

static int require_a_timeout(void* context, int backend_fd, ev_tstamp timeout) {
  CHECK(timeout >= 0);
  return wait_in_poll(context, backend_fd, timeout);
}

/* A short wait leaves its deadline to an alarm in the kernel, of which a hook knows nothing. */
FAULT(hooks, a_new_hook_is_told_of_a_deadline_that_had_an_alarm, kernel_backends) {
  for (int round = 0; round < 3; round++) {
    struct ev_loop* loop = new_loop(0);
    const channel ends = make_pipe();
    wake_writer = ends.writer;
    probe* input = watch_io(loop, ends.reader, EV_READ);
    settle(loop);
    probe* timer = watch_timer(loop, 0.03, 0.);
    ev_set_loop_release_cb(loop, wake_from_the_wait, NULL);
    ev_run(loop, EVRUN_ONCE);
    ev_set_loop_release_cb(loop, NULL, NULL);
    stop(input);
    CHECK_EQ(evx_set_wait_cb(loop, require_a_timeout, NULL), 0);
    RUN_UNTIL(loop, timer->events == 1);
  }
}

static void host_until_called(probe* watcher) {
  awaiting("an event inside another loop", __LINE__);
  const probe* awaited = watcher->inner ? watcher->inner : watcher;
  for (const int events = awaited->events; awaited->events == events;) {
    const double timeout = evx_next_timeout(watcher->loop);
    wait_in_poll(NULL, evx_backend_fd(watcher->loop), timeout);
    ev_run(watcher->loop, EVRUN_NOWAIT);
  }
}

FAULT(hooks, living_inside_another_loop, kernel_backends) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < provokable_count; i++) {
    if (all_types[i] & (EV_PREPARE | EV_CHECK)) continue;
    note("%s", type_name(all_types[i]));
    probe* specimen = new_specimen(loop, all_types[i]);
    start(specimen);
    evx_next_timeout(loop);
    ev_loop_fork(loop);
    provoke(specimen);
    host_until_called(specimen);
    free_specimen(specimen);
  }
  probe* input = new_specimen(loop, EV_IO);
  start(input);
  deny(SYS_epoll_create1, SECCOMP_RET_ERRNO | EMFILE);
  ev_loop_fork(loop);
  settle(loop);
  provoke(input);
  host_until_called(input);
}

static void* ring_soon(void* bell) {
  for (int i = 0; i < 20; i++) usleep(200), provoke(bell);
  return NULL;
}

FAULT(hooks, spinning_ends_when_nothing_comes, every_backend) {
  struct ev_loop* loop = new_loop(0);
  expect_working(loop);
  evx_set_spin(loop, 5e-4);
  probe* bell = watch(loop, EV_ASYNC);
  const pthread_t sender = start_thread(ring_soon, bell);
  run_through(loop, 0.01);
  pthread_join(sender, NULL);
  expect_service_despite_faults(loop);
  expect_sleep(loop);
  CHECK(bell->events > 0);
}

static struct { int waits, open_waits, callbacks, open_callbacks, created, destroyed; } seen;

static void before_wait(void* context, struct ev_loop* loop, int may_block) {
  seen.waits++;
  CHECK_EQ(seen.open_waits++, 0);
}
static void after_wait(void* context, struct ev_loop* loop) { seen.open_waits--; }

static void before_callback(void* context, struct ev_loop* loop, const evx_watcher_info* info,
                            int revents) {
  CHECK(info->callback && (info->type & revents || revents & (EV_ERROR | EV_CUSTOM)));
  seen.callbacks++;
  seen.open_callbacks++;
}
static void after_callback(void* context, struct ev_loop* loop) { seen.open_callbacks--; }
static void destroyed(void* context, struct ev_loop* loop) { seen.destroyed++; }
static void ignore_once(int revents, void* unused) {}

FAULT(hooks, an_observer_sees_every_wait_and_callback, every_backend) {
  static const evx_observer full = {sizeof full,    before_wait, after_wait, before_callback,
                                    after_callback, destroyed,   NULL};
  static const evx_observer blank = {.size = sizeof blank};
  for (int round = 0; round < 2; round++) {
    struct ev_loop* loop = new_loop(0);
    evx_set_observer(loop, round ? &blank : &full, NULL);
    ev_once(loop, -1, 0, 0., ignore_once, NULL);
    ev_feed_event(loop, new_probe(loop, EV_IDLE), EV_CUSTOM);
    expect_service_despite_faults(loop);
    evx_counters counters = {.size = sizeof counters};
    evx_read_counters(loop, &counters);
    if (round == 0) CHECK_EQ(seen.waits, counters.iterations);
    if (round == 0) CHECK_EQ(seen.callbacks, counters.callbacks);
    ev_loop_destroy(loop);
    CHECK(seen.destroyed == 1 && !seen.open_waits && !seen.open_callbacks);
  }
}

static unsigned choose_poll(void* context, unsigned flags) { return EVBACKEND_POLL; }
static void created(void* context, struct ev_loop* loop) { seen.created++; }

FAULT(hooks, only_a_complete_loop_is_announced, once) {
  static const evx_creation_hooks hooks[] = {{sizeof *hooks, choose_poll, created},
                                             {sizeof *hooks, NULL, NULL}};
  use_metered_heap();
  evx_set_creation_hooks(&hooks[0], NULL);
  for (int budget = 0; heap.budget = budget, !ev_default_loop(0); budget++) CHECK(!seen.created);
  CHECK(seen.created == 1 && ev_backend(EV_DEFAULT) == EVBACKEND_POLL);
  heap.budget = unlimited;
  evx_set_creation_hooks(&hooks[1], NULL);
  CHECK(new_loop(0) && seen.created == 1);
}

static double virtual_time = -0.5;
static ev_tstamp read_virtual(void* context) { return virtual_time; }

/* Gives each kind of answer in turn, and then skips the sleep. */
static ev_tstamp idle_oddly(void* context, struct ev_loop* loop, ev_tstamp deadline, int attempt) {
  if (deadline < 0 && loop) return -1.;
  if (attempt < 2) return attempt ? 1e-4 : NAN;
  virtual_time = deadline;
  return 0.;
}

FAULT(hooks, a_virtual_clock_that_gives_odd_answers, every_backend) {
  static const evx_clock clock = {sizeof clock, read_virtual, read_virtual, idle_oddly};
  evx_set_clock(NULL, &clock, NULL);
  struct ev_loop* loop = new_loop(0);
  probe* timer = watch_timer(loop, 1e6, 0.);
  probe* periodic = watch_periodic(loop, 0., 4e5, NULL);
  settle(loop);
  ev_sleep(0.5);
  settle(loop);
  expect_event(timer);
  CHECK(periodic->events == 3 && fabs(ev_now(loop) - 1e6) < 1.);
  stop(periodic);
  probe* bell = watch(loop, EV_ASYNC);
  const pthread_t sender = start_thread(ring_soon, bell);
  expect_event(bell);
  pthread_join(sender, NULL);
}
