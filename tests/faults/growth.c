/* The CPU time of one operation among many watchers, against its time among few. A hundred times
 * the watchers may cost ten times as much: far more than caches explain, and far less than a scan.
 */
#include "kit/probe.h"

enum { rounds = 300 };

/* `cost` gives the seconds for one operation. The best of three tries sheds noise. */
static void expect_flat(double (*cost)(int watchers), int many) {
  double among_few = INFINITY, among_many = INFINITY;
  for (int attempt = 0; attempt < 3; attempt++) {
    among_few = fmin(among_few, cost(many / 100));
    among_many = fmin(among_many, cost(many));
    if (among_many < 10 * among_few + 5e-7) return;
  }
  DONE(false, "%.0f ns among %d, %.0f ns among %d", among_few * 1e9, many / 100, among_many * 1e9,
       many);
}

static struct ev_loop* loop;
static probe* crowd;
static int crowd_size;
static int crowd_type;

/* Copies of one specimen, which all watch the same thing and are not started. */
static void gather(int type, int count) {
  loop = new_loop(0);
  const probe* model = new_specimen(loop, type);
  NEED((crowd = malloc(count * sizeof *crowd)));
  crowd_size = count;
  for (int i = 0; i < count; i++) {
    crowd[i] = *model;
    if (type == EV_TIMER) ev_timer_set(&crowd[i].as.timer, 1e3 + i * 7919 % count, 0.);
    if (type == EV_PERIODIC) ev_periodic_set(&crowd[i].as.periodic, 4e9 + i * 7919 % count, 0., 0);
    if (type == EV_STAT) crowd[i].as.stat.interval = 1e3;
  }
}

static void start_crowd(void) {
  for (int i = 0; i < crowd_size; i++) start(&crowd[i]);
  ev_run(loop, EVRUN_NOWAIT);
}

static double disperse(double since, int operations) {
  const double each = (cpu() - since) / operations;
  ev_loop_destroy(loop);
  free(crowd);
  return each;
}

static double start_and_stop(int count) {
  gather(crowd_type, count);
  const double since = cpu();
  for (int order = 0; order < 3; order++) {
    for (int i = 0; i < count; i++) start(&crowd[i]);
    for (long i = 0; i < count; i++)
      stop(&crowd[order == 0 ? i : order == 1 ? count - 1 - i : i * 7919 % count]);
  }
  return disperse(since, count);
}

FAULT(growth, starting_and_stopping_each_type, once) {
  for (int i = 0; i < type_count; i++) {
    note("%s", type_name(crowd_type = all_types[i]));
    expect_flat(start_and_stop, 20000);
  }
}

static double restart_one_and_iterate(int count) {
  gather(crowd_type, count);
  start_crowd();
  probe* bell = watch(loop, EV_ASYNC);
  const double since = cpu();
  for (int i = 0; i < rounds; i++) {
    stop(&crowd[i % count]);
    start(&crowd[i % count]);
    provoke(bell);
    ev_run(loop, EVRUN_ONCE);
  }
  return disperse(since, rounds);
}

FAULT(growth, an_iteration_among_quiet_watchers_of_each_type, once) {
  for (int i = 0; i < type_count; i++) {
    crowd_type = all_types[i];
    /* These run in every iteration. */
    if (crowd_type & (EV_IDLE | EV_PREPARE | EV_CHECK)) continue;
    note("%s", type_name(crowd_type));
    expect_flat(restart_one_and_iterate, 20000);
  }
}

static double events_beside(probe* watcher) {
  const double since = cpu();
  for (int i = 0; i < rounds; i++) provoke(watcher), expect_event(watcher);
  return disperse(since, rounds);
}

static double one_writer_among_readers(int count) {
  gather(EV_IO, count);
  const int socket = make_sockets().reader;
  for (int i = 0; i < count; i++) ev_io_set(&crowd[i].as.io, socket, EV_READ);
  start_crowd();
  probe* writer = watch_io(loop, socket, EV_WRITE);
  writer->pipe.writer = open("/dev/null", O_WRONLY);
  return events_beside(writer);
}

FAULT(growth, one_writer_among_readers_of_a_descriptor, once) {
  expect_flat(one_writer_among_readers, 20000);
}

static double one_ready_descriptor(int count) {
  closefrom(3);
  gather(EV_IO, count);
  for (int i = 1; i < count; i++) ev_io_set(&crowd[i].as.io, eventfd(0, 0), EV_READ);
  start_crowd();
  return events_beside(&crowd[0]);
}

FAULT(growth, one_ready_descriptor_among_many, kernel_backends) {
  need_fds(10100);
  expect_flat(one_ready_descriptor, 10000);
}

static double one_bad_descriptor(int count) {
  closefrom(3);
  gather(EV_IO, count);
  for (int i = 1; i < count; i++) ev_io_set(&crowd[i].as.io, eventfd(0, 0), EV_READ);
  start_crowd();
  const double since = cpu();
  for (int i = 0; i < rounds; i++) {
    probe* bad = watch_io(loop, dup2(STDOUT_FILENO, count + 50), EV_READ);
    close(count + 50);
    RUN_UNTIL(loop, bad->errors);
  }
  return disperse(since, rounds);
}

FAULT(growth, one_bad_descriptor_among_many, kernel_backends) {
  need_fds(10100);
  expect_flat(one_bad_descriptor, 10000);
}

static double stop_after_a_change_of_descriptor(int count) {
  closefrom(3);
  gather(EV_IO, count);
  for (int i = 1; i < count; i++) ev_io_set(&crowd[i].as.io, eventfd(0, 0), EV_READ);
  start_crowd();
  ev_io* last = &crowd[count - 1].as.io;
  const int home = last->fd;
  const double since = cpu();
  for (int i = 0; i < rounds; i++) {
    ev_io_set(last, crowd[0].as.io.fd, EV_READ);
    ev_io_stop(loop, last);
    ev_io_set(last, home, EV_READ);
    ev_io_start(loop, last);
  }
  return disperse(since, rounds);
}

FAULT(growth, stopping_an_io_watcher_whose_descriptor_was_changed, once) {
  need_fds(10100);
  expect_flat(stop_after_a_change_of_descriptor, 10000);
}

static double one_due(int count) {
  gather(crowd_type, count);
  start_crowd();
  return events_beside(crowd_type == EV_TIMER ? watch_timer(loop, 0., 1e-9)
                                              : watch_periodic(loop, 0., 1e-6, NULL));
}

FAULT(growth, one_due_timer_or_periodic_among_many, once) {
  crowd_type = EV_TIMER;
  expect_flat(one_due, 100000);
  crowd_type = EV_PERIODIC;
  expect_flat(one_due, 100000);
}

static double equal_deadlines(int count) {
  gather(EV_TIMER, count);
  for (int i = 0; i < count; i++) ev_timer_set(&crowd[i].as.timer, -1., 0.);
  const double since = cpu();
  start_crowd();
  CHECK_EQ(crowd[count - 1].events, 1);
  return disperse(since, count);
}

FAULT(growth, timers_with_one_deadline, once) { expect_flat(equal_deadlines, 100000); }

static double one_signal(int count) {
  gather(EV_SIGNAL, count);
  for (int i = 1; i < count; i++) ev_signal_set(&crowd[i].as.signal, SIGUSR2);
  start_crowd();
  return events_beside(&crowd[0]);
}

FAULT(growth, one_signal_among_watchers_of_another, once) { expect_flat(one_signal, 50000); }

static bool on_default_loop;

/* Stops and continues stand for exits, and keep the cost of forking out of the figure. */
static double one_child(int count) {
  gather(EV_CHILD, count);
  if (on_default_loop) ev_loop_destroy(loop), loop = EV_DEFAULT;
  const pid_t child = crowd[0].as.child.pid;
  for (int i = 0; i < count; i++) {
    crowd[i].loop = loop;
    crowd[i].then = NULL;
    /* No process has a number this high. */
    ev_child_set(&crowd[i].as.child, i ? 5000000 + i * 16 : child, 1);
  }
  start_crowd();
  const double since = cpu();
  for (int i = 0; i < 100; i++) kill(child, i % 2 ? SIGCONT : SIGSTOP), expect_event(&crowd[0]);
  return disperse(since, 100);
}

FAULT(growth, one_child_among_many, once) {
  for (int round = 0; round < 2; round++) {
    note("round %d", round);
    on_default_loop = round;
    expect_flat(one_child, 20000);
  }
}

FAULT(growth, one_child_among_many_behind_an_unwatched_zombie, once) {
  spawn_zombie(0);
  expect_flat(one_child, 20000);
}

FAULT(growth, one_child_among_many_behind_that_of_a_resting_loop, once) {
  watch_child(new_loop(0), spawn_zombie(0));
  expect_flat(one_child, 20000);
}

static bool files_exist;

static double one_file(int count) {
  gather(EV_STAT, count);
  for (int i = 1; i < count; i++) {
    char name[16];
    snprintf(name, sizeof name, "%d", i);
    crowd[i].as.stat.path = enter_scratch(name);
    if (files_exist) close(open(name, O_CREAT | O_WRONLY, 0600));
  }
  start_crowd();
  const double since = cpu();
  for (int i = 0; i < 100; i++) {
    i % 2 ? put(crowd[0].as.stat.path, "1") : (void)unlink(crowd[0].as.stat.path);
    expect_event(&crowd[0]);
  }
  return disperse(since, 100);
}

FAULT(growth, one_file_among_many_in_a_folder, once) {
  expect_flat(one_file, 5000);
  files_exist = true;
  expect_flat(one_file, 5000);
}

static double withdraw_pending(int count) {
  gather(EV_CHECK, count);
  const double since = cpu();
  for (int i = 0; i < count; i++) ev_feed_event(loop, &crowd[i].as.w, EV_CUSTOM);
  for (int i = 0; i < count; i++) CHECK_EQ(ev_pending_count(loop), count - i), stop(&crowd[i]);
  return disperse(since, count);
}

FAULT(growth, withdrawing_and_counting_pending_events, once) {
  expect_flat(withdraw_pending, 50000);
}

static double refusals(int count) {
  gather(EV_TIMER, count);
  heap.budget = 0;
  const double since = cpu();
  for (int i = 0; i < count; i++) start(&crowd[i]);
  for (int i = 0; i < count; i += 2) stop(&crowd[i]);
  ev_run(loop, EVRUN_NOWAIT);
  heap.budget = unlimited;
  return disperse(since, count);
}

FAULT(growth, refusals_without_memory, once) {
  use_metered_heap();
  expect_flat(refusals, 20000);
}

static void ignore_once(int revents, void* unused) {}

static double once_requests(int count) {
  gather(EV_IO, 1);
  const double since = cpu();
  for (int i = 0; i < count; i++)
    ev_once(loop, crowd->pipe.reader, EV_READ, i % 7 * 1e-9, ignore_once, NULL);
  ev_run(loop, 0);
  return disperse(since, count);
}

FAULT(growth, once_requests_on_one_descriptor, once) { expect_flat(once_requests, 50000); }

static double after_the_crowd_left(int count) {
  gather(crowd_type, count);
  start_crowd();
  for (int i = 0; i < count - 1; i++) stop(&crowd[i]);
  ev_run(loop, EVRUN_NOWAIT);
  watch(loop, EV_IDLE);
  return events_beside(watch(loop, EV_ASYNC));
}

FAULT(growth, an_iteration_after_a_crowd_has_left, every_backend) {
  for (int i = 0; i < type_count; i++) {
    note("%s", type_name(crowd_type = all_types[i]));
    expect_flat(after_the_crowd_left, 20000);
  }
}
