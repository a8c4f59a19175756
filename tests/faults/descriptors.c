/* Descriptors that cannot be watched, and others that only look that way. */
#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "kit/probe.h"

/* Far enough from the next free number that the loop will not take it for itself. */
static int move_to(int fd, int number) {
  NEED(dup2(fd, number) == number && !close(fd));
  return number;
}

/* A silent socket that the kernel has been told about. */
static probe* watch_settled_socket(struct ev_loop* loop) {
  channel ends = make_sockets();
  ends.reader = move_to(ends.reader, 100);
  probe* watcher = watch_io(loop, ends.reader, EV_READ);
  watcher->pipe = ends;
  settle(loop);
  return watcher;
}

static void restart_as(probe* watcher, int fd, int events) {
  stop(watcher);
  ev_io_set(&watcher->as.io, fd, events);
  start(watcher);
}

static void expect_silence(probe* watcher) {
  expect_sleep(watcher->loop);
  CHECK_EQ(watcher->events, 0);
  CHECK_EQ(watcher->errors, 0);
}

FAULT(descriptors, nonsense_numbers_size_no_table, every_backend) {
  static const int numbers[] = {-1, -2, INT_MIN, 200, 1023, 1024, 19999, 1 << 20, 1 << 28, INT_MAX};
  use_metered_heap();
  struct ev_loop* loop = new_loop(0);
  probe* bystander = watch_settled_socket(loop);
  for (int i = 0; i < COUNT(numbers); i++) {
    for (int events = EV_READ; events <= (EV_READ | EV_WRITE); events++) {
      note("descriptor %d, mask %d", numbers[i], events);
      expect_error(watch_io(loop, numbers[i], events), EBADF);
    }
  }
  CHECK(heap.largest_request < 128 * 1024);
  put_byte(bystander->pipe.writer);
  expect_event(bystander);
}

FAULT(descriptors, error_ends_a_run_that_has_nothing_else, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int fd = -1; fd <= 200; fd += 67) {
    probe* bad = watch_io(loop, fd, EV_READ);
    CHECK_EQ(ev_run(loop, 0), 0);
    CHECK_EQ(bad->errors, 1);
  }
}

FAULT(descriptors, error_does_not_block_a_single_iteration, every_backend) {
  struct ev_loop* loop = new_loop(0);
  watch_settled_socket(loop);
  for (int fd = -1; fd <= 200; fd += 67) {
    note("descriptor %d", fd);
    probe* bad = watch_io(loop, fd, EV_READ);
    ev_run(loop, EVRUN_ONCE);
    CHECK_EQ(bad->errors, 1);
  }
}

FAULT(descriptors, every_watcher_of_a_closed_one_is_told, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watchers[6];
  NEED(dup2(STDOUT_FILENO, 40) == 40);
  for (int i = 0; i < COUNT(watchers); i++) watchers[i] = watch_io(loop, 40, 1 + i % 3);
  close(40);
  for (int i = 0; i < COUNT(watchers); i++) expect_error(watchers[i], EBADF);
  expect_sleep(loop);
}

FAULT(descriptors, bad_among_many_good, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watchers[300];
  for (int i = 0; i < COUNT(watchers); i++) {
    if (i % 3) move_to(eventfd(i % 3 - 1, 0), 100 + i);
    watchers[i] = watch_io(loop, 100 + i, EV_READ);
  }
  settle(loop);
  for (int i = 0; i < COUNT(watchers); i++) {
    note("watcher %d", i);
    CHECK_EQ(watchers[i]->errors, i % 3 == 0);
    CHECK_EQ(watchers[i]->events > 0, i % 3 == 2);
  }
}

FAULT(descriptors, closed_and_then_changed, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int events = EV_READ; events <= (EV_READ | EV_WRITE); events++) {
    note("mask %d", events);
    probe* watcher = watch_settled_socket(loop);
    close(watcher->pipe.reader);
    restart_as(watcher, watcher->pipe.reader, events);
    expect_error(watcher, EBADF);
  }
  expect_working(loop);
}

FAULT(descriptors, closed_and_then_modified, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  close(watcher->pipe.reader);
  stop(watcher);
  ev_io_modify(&watcher->as.io, EV_WRITE);
  start(watcher);
  expect_error(watcher, EBADF);
}

FAULT(descriptors, closed_and_then_joined_by_a_second_watcher, every_backend) {
  probe* first = watch_settled_socket(new_loop(0));
  close(first->pipe.reader);
  expect_error(watch_io(first->loop, first->pipe.reader, EV_WRITE), EBADF);
  expect_error(first, EBADF);
}

FAULT(descriptors, closed_with_a_live_duplicate_and_then_changed, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  NEED(dup(watcher->pipe.reader) >= 0 && !close(watcher->pipe.reader));
  put_byte(watcher->pipe.writer);
  restart_as(watcher, watcher->pipe.reader, EV_READ | EV_WRITE);
  expect_error(watcher, EBADF);
  expect_sleep(watcher->loop);
}

FAULT(descriptors, closed_under_an_active_watcher_does_not_spin, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  close(watcher->pipe.reader);
  expect_sleep(watcher->loop);
  CHECK_EQ(watcher->events, 0);
  expect_working(watcher->loop);
}

FAULT(descriptors, closed_number_taken_by_the_loop, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const int fd = dup(STDOUT_FILENO);
  close(fd);
  probe* stale = watch_io(loop, fd, EV_READ);
  zoo all = new_zoo(loop);
  start_zoo(&all);
  expect_zoo_served(&all);
  stop(stale);
  expect_zoo_served(&all);
}

FAULT(descriptors, closed_number_does_not_become_the_wake_up, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const int fd = dup(STDOUT_FILENO);
  close(fd);
  probe* stale = watch_io(loop, fd, EV_READ);
  probe* bell = watch(loop, EV_ASYNC);
  watch_timer(loop, 1000., 0.);
  expect_error(stale, EBADF);
  provoke(bell);
  expect_event(bell);
  expect_sleep(loop);
}

FAULT(descriptors, the_loops_own_cannot_be_watched_to_its_harm, every_backend) {
  struct ev_loop* loop = new_loop(EVFLAG_SIGNALFD);
  zoo all = new_zoo(loop);
  start_zoo(&all);
  expect_zoo_served(&all);
  probe* intruders[24];
  for (int i = 0; i < COUNT(intruders); i++) intruders[i] = watch_io(loop, 3 + i, EV_READ);
  settle(loop);
  for (int i = 0; i < COUNT(intruders); i++) stop(intruders[i]);
  expect_zoo_served(&all);
}

static void expect_the_loops_numbers_refused(void) {
  for (int round = 0; round < 2; round++) {
    struct ev_loop* loop = new_loop(EVFLAG_SIGNALFD);
    watch_signal(loop, SIGUSR1);
    watch_periodic(loop, 0., 1e6, NULL);
    /* This leaves an alarm that has rung. */
    expect_event(watch_timer(loop, 0.02, 0.));
    for (int fd = 3; fd < 12; fd++) {
      note("descriptor %d, round %d", fd, round);
      probe* watcher = watch_io(loop, fd, round ? EV_WRITE : EV_READ);
      expect_error(watcher, EBADF);
      CHECK_EQ(watcher->events, 0);
    }
    expect_working(loop);
    ev_loop_destroy(loop);
    closefrom(3);
  }
}

FAULT(descriptors, a_number_that_has_gone_to_the_loop_is_refused, every_backend) {
  expect_the_loops_numbers_refused();
  /* The loop then has a pipe instead. */
  deny(SYS_eventfd2, SECCOMP_RET_ERRNO | ENOSYS);
  expect_the_loops_numbers_refused();
}

FAULT(descriptors, a_path_handle_is_refused, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watcher = watch_io(loop, open("/", O_PATH), EV_READ);
  expect_error(watcher, EBADF);
  expect_sleep(loop);
}

FAULT(descriptors, refused_by_the_kernel, kernel_backends) {
  static const int causes[] = {ENOSPC, ENOMEM, EINVAL, ELOOP};
  for (int i = 0; i < COUNT(causes); i++) {
    IN_CHILD {
      note("%s", strerror(causes[i]));
      probe* bystander = watch_settled_socket(new_loop(0));
      deny(SYS_epoll_ctl, SECCOMP_RET_ERRNO | causes[i]);
      expect_error(watch_io(bystander->loop, make_pipe().reader, EV_READ), causes[i]);
      expect_sleep(bystander->loop);
      put_byte(bystander->pipe.writer);
      expect_event(bystander);
    }
  }
}

FAULT(descriptors, an_epoll_set_that_contains_the_loop_is_refused, once) {
  struct ev_loop* loop = new_loop(0);
  const int outer = epoll_create1(0);
  NEED(!epoll_ctl(outer, EPOLL_CTL_ADD, evx_backend_fd(loop), &(struct epoll_event){EPOLLIN, {0}}));
  expect_error(watch_io(loop, outer, EV_READ), ELOOP);
  expect_working(loop);
}

FAULT(descriptors, number_works_again_after_an_error, every_backend) {
  probe* watcher = watch_io(new_loop(0), 50, EV_READ);
  expect_error(watcher, EBADF);
  restart_as(watcher, move_to(eventfd(0, 0), 50), EV_READ);
  settle(watcher->loop);
  NEED(!eventfd_write(50, 1));
  expect_event(watcher);
}

FAULT(descriptors, retrying_from_the_error_callback_starves_nothing, every_backend) {
  for (int fd = -1; fd <= 200; fd += 67) {
    struct ev_loop* loop = new_loop(0);
    probe* stubborn = watch_io(loop, fd, EV_READ);
    stubborn->then = start;
    ev_set_priority(&stubborn->as.w, EV_MAXPRI);
    expect_working(loop);
    CHECK(stubborn->errors > 1);
  }
}

FAULT(descriptors, retrying_from_the_error_callback_does_not_hold_up_destruction, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* cleanup = watch(loop, EV_CLEANUP);
  probe* bad = watch_io(loop, -1, EV_READ);
  bad->then = start;
  ev_loop_destroy(loop);
  CHECK(cleanup->events == 1 && bad->errors == 1);
}

FAULT(descriptors, hang_up_is_readiness, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int round = 0; round < 8; round++) {
    note("round %d", round);
    const channel ends = round & 1 ? make_pipe() : make_sockets();
    const bool reading = round & 2;
    while (!reading && write(ends.writer, (char[4096]){0}, 4096) > 0) continue;
    probe* watcher =
        watch_io(loop, reading ? ends.reader : ends.writer, reading ? EV_READ : EV_WRITE);
    if (round & 4) settle(loop);
    close(reading ? ends.writer : ends.reader);
    expect_event(watcher);
    expect_event(watcher);
    CHECK_EQ(watcher->revents, reading ? EV_READ : EV_WRITE);
    stop(watcher);
  }
  expect_sleep(loop);
}

FAULT(descriptors, hang_up_under_an_empty_mask_is_silent, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  restart_as(watcher, watcher->pipe.reader, EV_NONE);
  close(watcher->pipe.writer);
  expect_silence(watcher);
  restart_as(watcher, watcher->pipe.reader, EV_READ);
  expect_event(watcher);
}

FAULT(descriptors, dropped_interest_in_writing_does_not_spin, every_backend) {
  probe* reader = watch_settled_socket(new_loop(0));
  probe* writer = watch_io(reader->loop, reader->pipe.reader, EV_WRITE);
  for (int i = 0; i < 50; i++) expect_event(writer);
  stop(writer);
  expect_silence(reader);
}

FAULT(descriptors, files_that_cannot_be_polled_are_always_ready, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const int files[] = {memfd_create("file", 0), open("/", O_RDONLY), open("/dev/null", O_RDWR),
                       open("/dev/zero", O_RDWR), open("/proc/self/stat", O_RDONLY)};
  for (int i = 0; i < COUNT(files) * 3; i++) {
    note("file %d, mask %d", i / 3, 1 + i % 3);
    probe* watcher = watch_io(loop, files[i / 3], 1 + i % 3);
    for (int round = 0; round < 40; round++) expect_event(watcher);
    CHECK_EQ(watcher->revents, 1 + i % 3);
    if (i == 0) expect_working(loop);
    stop(watcher);
  }
  expect_silence(watch_io(loop, files[0], EV_NONE));
}

FAULT(descriptors, a_file_stays_ready_across_a_fork_and_inside_an_embedded_loop, every_backend) {
  struct ev_loop* inner = new_inner_loop();
  struct ev_loop* loop = new_loop(0);
  probe* direct = watch_io(loop, memfd_create("file", 0), EV_READ);
  settle(loop);
  ev_loop_fork(loop);
  expect_event(direct);
  stop(direct);
  probe* embedded = watch_io(inner, direct->as.io.fd, EV_READ);
  ev_embed embed;
  ev_embed_init(&embed, NULL, inner);
  ev_embed_start(loop, &embed);
  RUN_UNTIL(loop, embedded->events > 3);
}

FAULT(descriptors, closed_just_before_the_stop, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    probe* watcher = watch_settled_socket(loop);
    if (round & 1) NEED(dup(watcher->pipe.reader) >= 0);
    if (round & 2) put_byte(watcher->pipe.writer);
    close(watcher->pipe.reader);
    stop(watcher);
    expect_silence(watcher);
  }
  CHECK_EQ(evx_last_errno(loop), 0);
}

FAULT(descriptors, started_closed_and_stopped_between_polls, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watcher = watch_io(loop, move_to(eventfd(1, 0), 30), EV_READ);
  close(30);
  stop(watcher);
  expect_silence(watcher);
  CHECK_EQ(evx_last_errno(loop), 0);
}

FAULT(descriptors, stale_duplicate_fires_no_fork_watcher, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* forked = watch(loop, EV_FORK);
  probe* bystander = new_specimen(loop, EV_IO);
  start(bystander);
  for (int round = 0; round < 200; round++) {
    probe* watcher = watch_settled_socket(loop);
    NEED(fcntl(watcher->pipe.reader, F_DUPFD, 200) >= 0);
    stop(watcher);
    close(watcher->pipe.reader);
    close(watcher->pipe.writer);
    provoke(bystander);
    expect_event(bystander);
    CHECK_EQ(watcher->events, 0);
  }
  expect_silence(forked);
}

/* Leaves the kernel with a registration that keeps firing and cannot be deleted. */
static probe* reuse_number_of_stale_duplicate(struct ev_loop* loop) {
  probe* watcher = watch_settled_socket(loop);
  NEED(dup(watcher->pipe.reader) >= 0);
  stop(watcher);
  put_byte(watcher->pipe.writer);
  watcher->pipe = make_pipe();
  restart_as(watcher, move_to(watcher->pipe.reader, 100), EV_READ);
  return watcher;
}

FAULT(descriptors, stale_duplicate_among_many_watchers, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < 700; i++) watch_io(loop, move_to(eventfd(0, 0), 200 + i), EV_READ);
  probe* watcher = reuse_number_of_stale_duplicate(loop);
  expect_silence(watcher);
  put_byte(watcher->pipe.writer);
  expect_event(watcher);
}

FAULT(descriptors, stale_duplicate_while_descriptors_are_scarce, every_backend) {
  probe* watcher = reuse_number_of_stale_duplicate(new_loop(0));
  use_up_fds(0);
  expect_silence(watcher);
  put_byte(watcher->pipe.writer);
  expect_event(watcher);
  release_fds();
  expect_working(watcher->loop);
}

FAULT(descriptors, stale_duplicate_inside_an_embedded_loop, every_backend) {
  struct ev_loop* loop = new_loop(0);
  struct ev_loop* inner = new_inner_loop();
  ev_embed embed;
  ev_embed_init(&embed, NULL, inner);
  ev_embed_start(loop, &embed);
  settle(loop);
  probe* watcher = reuse_number_of_stale_duplicate(inner);
  expect_sleep(loop);
  CHECK_EQ(watcher->events, 0);
  put_byte(watcher->pipe.writer);
  RUN_UNTIL(loop, watcher->events > 0);
}

FAULT(descriptors, the_same_file_returns_to_its_number, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  const int copy = dup(100);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    stop(watcher);
    if (round & 1) {
      restart_as(watcher, move_to(eventfd(0, 0), 100), EV_READ);
    } else {
      close(100);
    }
    if (round & 2) settle(watcher->loop);
    NEED(dup2(copy, 100) == 100);
    restart_as(watcher, 100, EV_READ);
    settle(watcher->loop);
    put_byte(watcher->pipe.writer);
    expect_event(watcher);
    NEED(read(100, &(char){0}, 1) == 1);
  }
}

FAULT(descriptors, reused_with_the_same_mask_between_polls, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  for (int round = 0; round < 600; round++) {
    restart_as(watcher, move_to(eventfd(0, 0), 100), EV_READ);
    ev_run(watcher->loop, EVRUN_NOWAIT);
    CHECK_EQ(watcher->events, round);
    NEED(!eventfd_write(100, 1));
    expect_event(watcher);
  }
}

FAULT(descriptors, two_numbers_of_one_file_are_independent, every_backend) {
  probe* first = watch_settled_socket(new_loop(0));
  probe* second = watch_io(first->loop, dup(100), EV_READ);
  settle(first->loop);
  close(100);
  stop(first);
  put_byte(first->pipe.writer);
  expect_event(second);
  stop(second);
  expect_silence(first);
}

FAULT(descriptors, open_above_a_lowered_limit, every_backend) {
  struct ev_loop* loop = new_loop(0);
  probe* watchers[40];
  for (int i = 0; i < COUNT(watchers); i++) move_to(eventfd(0, 0), 900 + i);
  struct rlimit limit;
  NEED(!getrlimit(RLIMIT_NOFILE, &limit));
  NEED(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, limit.rlim_max}));
  for (int i = 0; i < COUNT(watchers); i++) watchers[i] = watch_io(loop, 900 + i, EV_READ);
  expect_sleep(loop);
  for (int i = 0; i < COUNT(watchers); i++) {
    NEED(!eventfd_write(900 + i, 1));
    /* poll() refuses more descriptors than the limit, so that backend may have to give some up. */
    if (watchers[i]->errors == 0 || ev_backend(loop) != EVBACKEND_POLL) expect_event(watchers[i]);
    stop(watchers[i]);
  }
}

FAULT(descriptors, feeding_an_unknown_one_is_ignored, every_backend) {
  probe* watcher = watch_settled_socket(new_loop(0));
  static const int numbers[] = {-1, INT_MIN, 99, 101, 1 << 20, INT_MAX};
  for (int i = 0; i < COUNT(numbers); i++) ev_feed_fd_event(watcher->loop, numbers[i], EV_READ);
  CHECK_EQ(ev_pending_count(watcher->loop), 0);
  ev_feed_fd_event(watcher->loop, 100, -1);
  expect_event(watcher);
  CHECK_EQ(watcher->revents, EV_READ);
}
