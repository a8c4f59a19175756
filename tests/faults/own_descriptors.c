/* The loop's own descriptors, when the program forks, closes them or reuses their numbers. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include "kit/probe.h"

static zoo running_zoo(unsigned flags) {
  zoo all = new_zoo(new_loop(flags));
  start_zoo(&all);
  expect_zoo_served(&all);
  return all;
}

static void run_it(zoo* all) { run_through(all->loop, 0.02); }
static void stop_and_run(zoo* all) { stop_zoo(all), run_it(all); }
static void just_destroy(zoo* all) { ev_loop_destroy(all->loop); }
static void stop_and_destroy(zoo* all) { stop_zoo(all), just_destroy(all); }
static void replace_it(zoo* all) { just_destroy(all), running_zoo(EVFLAG_SIGNALFD); }
static void ask_for_timeout(zoo* all) { stop_zoo(all), evx_next_timeout(all->loop); }
static void announce_and_use(zoo* all) { ev_loop_fork(all->loop), expect_zoo_served(all); }

static void add_watchers(zoo* all) {
  stop_zoo(all);
  zoo more = new_zoo(all->loop);
  start_zoo(&more);
  watch_signal(all->loop, SIGUSR2);
  expect_zoo_served(&more);
  for (int i = 0; i < provokable_count; i++) provoke(more.members[i]);
}

FAULT(own_descriptors, nothing_a_child_does_harms_the_parent, every_backend) {
  static void (*const deeds[])(zoo*) = {run_it,           stop_and_run,      just_destroy,
                                        stop_and_destroy, replace_it,        add_watchers,
                                        ask_for_timeout,  expect_zoo_served, announce_and_use};
  for (int round = 0; round < 2; round++) {
    zoo all = running_zoo(round ? EVFLAG_SIGNALFD : 0);
    for (int i = 0; i < COUNT(deeds); i++) {
      note("deed %d, round %d", i, round);
      IN_CHILD deeds[i](&all);
      settle(all.loop);
      expect_zoo_served(&all);
    }
    expect_sleep(all.loop);
    free_zoo(&all);
    ev_loop_destroy(all.loop);
  }
}

FAULT(own_descriptors, a_child_steals_no_event, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watchers[] = {new_specimen(loop, EV_ASYNC), new_specimen(loop, EV_SIGNAL),
                       new_specimen(loop, EV_STAT)};
  /* Too long for polling to make up for a stolen notice. */
  watchers[2]->as.stat.interval = 1000.;
  for (int i = 0; i < COUNT(watchers); i++) start(watchers[i]);
  for (int i = 0; i < COUNT(watchers); i++) {
    settle(loop);
    provoke(watchers[i]);
    IN_CHILD run_through(loop, 0.02);
    expect_event(watchers[i]);
  }
}

FAULT(own_descriptors, a_child_causes_no_event, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* bell = watch(loop, EV_ASYNC);
  probe* signal_watcher = watch_signal(loop, SIGUSR1);
  probe* forked = watch(loop, EV_FORK);
  settle(loop);
  IN_CHILD {
    provoke(bell);
    provoke(signal_watcher);
    RUN_UNTIL(loop, bell->events && signal_watcher->events);
    CHECK_EQ(forked->events, 0);
  }
  expect_sleep(loop);
  CHECK_EQ(bell->events + signal_watcher->events + forked->events, 0);
}

FAULT(own_descriptors, a_child_does_not_move_the_parents_alarm, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* timer = watch_timer(loop, 0.1, 0.);
  const pid_t child = fork_child();
  if (child == 0) {
    stop(timer);
    usleep(20000);
    for (int i = 0; i < 5; i++) expect_event(watch_timer(loop, 2e-4, 0.));
    watch_periodic(loop, 0., 1e6, NULL);
    settle(loop);
    exit(0);
  }
  expect_event(timer);
  join_child(child);
}

static void fork_and_go_on_in_both(probe* self) {
  const pid_t child = fork_child();
  self->parent_of_child = child ? getpid() : 0;
  if (child) join_child(child);
}

FAULT(own_descriptors, a_fork_inside_a_callback, every_backend) {
  static const int types[] = {EV_PREPARE, EV_CHECK, EV_ASYNC};
  zoo all = running_zoo(0);
  for (int i = 0; i < COUNT(types); i++) {
    probe* forker = watch(all.loop, types[i]);
    forker->then = fork_and_go_on_in_both;
    ev_set_priority(&forker->as.w, EV_MAXPRI);
    provoke(forker);
    expect_event(forker);
    stop(forker);
    if (forker->parent_of_child == 0) stop_and_run(&all), exit(0);
    expect_zoo_served(&all);
  }
}

FAULT(own_descriptors, a_fork_that_bypasses_libc, every_backend) {
  skip_under_sanitizers();
  zoo all = running_zoo(0);
  const pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  NEED(child >= 0);
  if (child == 0) {
    put_byte(all.members[zoo_io]->pipe.writer);
    stop_and_run(&all);
    _exit(0);
  }
  join_child(child);
  expect_zoo_served(&all);
}

FAULT(own_descriptors, a_grandchild_harms_neither_elder, every_backend) {
  zoo all = running_zoo(EVFLAG_FORKCHECK);
  probe* forked = watch(all.loop, EV_FORK);
  IN_CHILD {
    expect_zoo_served(&all);
    IN_CHILD {
      stop_and_run(&all);
      CHECK_EQ(forked->events, 2);
    }
    expect_zoo_served(&all);
    CHECK_EQ(forked->events, 1);
  }
  expect_zoo_served(&all);
  CHECK_EQ(forked->events, 0);
}

static void expect_standard_numbers_free(void) {
  for (int fd = 0; fd <= STDERR_FILENO; fd++) CHECK(fcntl(fd, F_GETFD) < 0);
}

/* The specimens' own pipes must be opened while the numbers are taken. */
static void exercise_with_standard_numbers_free(unsigned flags) {
  verdict_fd = dup(verdict_fd);
  for (int fd = 0; fd <= STDERR_FILENO; fd++) close(fd);
  struct ev_loop* loop = ev_default_loop(with_backend(flags));
  CHECK(loop);
  expect_standard_numbers_free();
  for (int fd = 0; fd <= STDERR_FILENO; fd++) NEED(dup2(verdict_fd, fd) == fd);
  zoo all = new_zoo(loop);
  for (int fd = 0; fd <= STDERR_FILENO; fd++) close(fd);
  start_zoo(&all);
  for (int round = 0; round < 2; round++) {
    expect_zoo_served(&all);
    expect_event(watch_timer(loop, 2e-4, 0.));
    expect_standard_numbers_free();
    ev_loop_fork(loop);
  }
  for (int fd = verdict_fd + 1; fd < 64; fd++) {
    const bool is_ours = fd == all.members[zoo_io]->pipe.reader ||
                         fd == all.members[zoo_io]->pipe.writer ||
                         fd == all.members[zoo_embed]->inner->pipe.reader ||
                         fd == all.members[zoo_embed]->inner->pipe.writer;
    note("descriptor %d", fd);
    CHECK(is_ours || fcntl(fd, F_GETFD) != 0);
  }
}

FAULT(own_descriptors, avoid_the_standard_numbers_and_close_on_exec, every_backend) {
  IN_CHILD exercise_with_standard_numbers_free(0);
  IN_CHILD exercise_with_standard_numbers_free(EVFLAG_SIGNALFD);
  deny(SYS_eventfd2, SECCOMP_RET_ERRNO | ENOSYS);
  IN_CHILD exercise_with_standard_numbers_free(0);
}

FAULT(own_descriptors, avoid_the_standard_numbers_when_no_other_is_free, every_backend) {
  use_up_fds(0);
  close(STDIN_FILENO);
  struct ev_loop* loop = ev_default_loop(0);
  if (loop) run_for(loop, 2e-4);
  CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0);
}

/* ---- A daemon closes everything, and then opens descriptors of its own ---- */

enum { impostor_end = 12 };
enum impostor { files, eventfds, epoll_sets, timerfds, inotify_queues, nothing, impostor_count };

static int open_impostor(enum impostor kind) {
  switch (kind) {
    case files: return memfd_create("file", 0);
    case eventfds: return eventfd(7, EFD_NONBLOCK);
    case epoll_sets: return epoll_create1(0);
    case timerfds: return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    default: return inotify_init1(IN_NONBLOCK);
  }
}

static void replace_all_with(enum impostor kind) {
  closefrom(3);
  for (int fd = 3; fd < impostor_end && kind != nothing; fd++) NEED(open_impostor(kind) == fd);
}

static void expect_impostors_untouched(enum impostor kind) {
  for (int fd = 3; fd < impostor_end && kind != nothing; fd++) {
    /* Whatever the loop opens in their place is close-on-exec. */
    CHECK_EQ(fcntl(fd, F_GETFD), 0);
    eventfd_t count = 0;
    struct itimerspec setting;
    char path[64], details[1024] = {0};
    if (kind == files) CHECK_EQ(lseek(fd, 0, SEEK_END), 0);
    if (kind == eventfds) CHECK(!eventfd_read(fd, &count) && count == 7);
    if (kind == timerfds) {
      CHECK(!timerfd_gettime(fd, &setting) && !setting.it_value.tv_sec &&
            !setting.it_value.tv_nsec);
      CHECK(eventfd_read(fd, &count) < 0);
    }
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    const int info = open(path, O_RDONLY);
    NEED(info >= 0 && read(info, details, sizeof details - 1) > 0 && !close(info));
    CHECK(!strstr(details, "tfd:") && !strstr(details, "wd:"));
  }
}

static void daemonise_and(void (*go_on)(struct ev_loop*, probe* const*), int kinds) {
  for (int round = 0; round < impostor_count * 2; round++) {
    const enum impostor kind = round / 2;
    if (!(kinds & 1 << kind)) continue;
    IN_CHILD {
      note("impostor %d, round %d", kind, round % 2);
      struct ev_loop* loop = new_loop(round % 2 ? EVFLAG_SIGNALFD : 0);
      probe* const watchers[] = {new_specimen(loop, EV_ASYNC), new_specimen(loop, EV_SIGNAL),
                                 new_specimen(loop, EV_STAT), new_specimen(loop, EV_PERIODIC),
                                 NULL};
      for (int i = 0; watchers[i]; i++) start(watchers[i]);
      run_through(loop, 0.006);
      replace_all_with(kind);
      go_on(loop, watchers);
      ev_loop_destroy(loop);
      expect_impostors_untouched(kind);
    }
  }
}

static void leave(struct ev_loop* loop, probe* const* watchers) {}

static void stop_all(struct ev_loop* loop, probe* const* watchers) {
  for (int i = 0; watchers[i]; i++) stop(watchers[i]);
}

static void carry_on(struct ev_loop* loop, probe* const* watchers) {
  settle(loop);
  for (int i = 0; watchers[i]; i++) provoke(watchers[i]), expect_event(watchers[i]);
  expect_working(loop);
  expect_sleep(loop);
}

static void announce(struct ev_loop* loop, probe* const* watchers) {
  ev_loop_fork(loop);
  provoke(watchers[0]);
  provoke(watchers[1]);
  RUN_UNTIL(loop, watchers[0]->events && watchers[1]->events);
  carry_on(loop, watchers);
}

enum { every_impostor = (1 << impostor_count) - 1 };

FAULT(own_descriptors, lost_and_then_destroyed, every_backend) {
  daemonise_and(leave, every_impostor);
  daemonise_and(stop_all, every_impostor);
}

FAULT(own_descriptors, lost_and_then_announced, every_backend) {
  daemonise_and(announce, every_impostor);
}

FAULT(own_descriptors, lost_without_a_word, every_backend) {
  daemonise_and(carry_on, 1 << nothing | 1 << files);
}

FAULT(own_descriptors, all_but_the_first_are_lost, every_backend) {
  struct ev_loop* loop = new_loop(0);
  expect_event(watch_timer(loop, 0.02, 0.));
  closefrom(4);
  for (int i = 0; i < 3; i++) {
    const channel ends = make_sockets();
    probe* pair[] = {watch_io(loop, ends.reader, EV_READ), watch_io(loop, ends.writer, EV_READ)};
    settle(loop);
    put_byte(ends.writer), put_byte(ends.reader);
    RUN_UNTIL(loop, pair[0]->revents && pair[1]->revents);
    CHECK_EQ(pair[0]->errors + pair[1]->errors, 0);
    stop(pair[0]), stop(pair[1]);
  }
  expect_working(loop);
}

FAULT(own_descriptors, lost_to_another_loop, every_backend) {
  probe* old = watch(new_loop(0), EV_ASYNC);
  run_for(old->loop, 2e-4);
  closefrom(3);
  probe* heir = watch(new_loop(0), EV_ASYNC);
  run_for(heir->loop, 2e-4);
  const int fds = count_fds();
  ev_loop_destroy(old->loop);
  CHECK_EQ(count_fds(), fds);
  provoke(heir);
  expect_event(heir);
}

FAULT(own_descriptors, a_forked_daemon_closes_everything, every_backend) {
  struct ev_loop* loop = EV_DEFAULT;
  probe* signal_watcher = watch_signal(loop, SIGUSR1);
  run_for(loop, 2e-4);
  for (int kind = files; kind < impostor_count; kind++) {
    IN_CHILD {
      note("impostor %d", kind);
      replace_all_with(kind);
      provoke(signal_watcher);
      expect_event(signal_watcher);
      expect_working(loop);
      expect_impostors_untouched(kind);
    }
  }
}

FAULT(own_descriptors, lost_before_the_first_run, every_backend) {
  struct ev_loop* loop = EV_DEFAULT;
  probe* watcher = watch_signal(loop, SIGUSR1);
  for (int kind = files; kind < impostor_count; kind++) {
    IN_CHILD {
      note("impostor %d", kind);
      ev_run(loop, EVRUN_NOWAIT);
      replace_all_with(kind);
      run_for(loop, 2e-4);
      provoke(watcher);
      expect_event(watcher);
      expect_impostors_untouched(kind);
    }
  }
}

FAULT(own_descriptors, lost_to_silent_files_before_the_first_run, every_backend) {
  static const int types[] = {EV_SIGNAL, EV_STAT};
  for (int i = 0; i < COUNT(types); i++) {
    IN_CHILD {
      note("%s", type_name(types[i]));
      probe* watcher = new_specimen(new_loop(EVFLAG_SIGNALFD), types[i]);
      if (types[i] == EV_STAT) watcher->as.stat.interval = 1000.;
      start(watcher);
      replace_all_with(timerfds);
      run_for(watcher->loop, 2e-4);
      provoke(watcher);
      expect_event(watcher);
      expect_impostors_untouched(timerfds);
    }
  }
}

FAULT(own_descriptors, lost_where_marking_them_is_refused, every_backend) {
  deny(SYS_eventfd2, SECCOMP_RET_ERRNO | ENOSYS);
  deny_command(SYS_fcntl, F_SETSIG, SECCOMP_RET_ERRNO | EPERM);
  daemonise_and(announce, 1 << nothing | 1 << files);
}
