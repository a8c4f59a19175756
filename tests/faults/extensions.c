/* What evx.h offers in place of the patches that projects keep in their copies of libev. */
#include <netinet/in.h>
#include <stddef.h>

#include "kit/probe.h"

/* ---- The wait wrapper ---- */

typedef struct interpreter {
  pthread_mutex_t lock;
  struct ev_loop* loop;
  probe* bell;
  probe* latecomer;
  int waits;
} interpreter;

static void without_lock(void* context, void* (*wait)(void*), void* argument, ev_tstamp timeout) {
  interpreter* self = context;
  CHECK(timeout != 0);
  self->waits++;
  pthread_mutex_unlock(&self->lock);
  wait(argument);
  pthread_mutex_lock(&self->lock);
}

static void* start_a_timer_under_the_lock(void* context) {
  interpreter* self = context;
  pthread_mutex_lock(&self->lock);
  self->latecomer = watch_timer(self->loop, 0.001, 0);
  provoke(self->bell);
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

FAULT(threads, a_wrapped_wait_lets_another_thread_use_the_loop, every_backend) {
  interpreter self = {PTHREAD_MUTEX_INITIALIZER, new_loop(0), NULL, NULL, 0};
  self.bell = watch(self.loop, EV_ASYNC);
  evx_set_wait_wrapper(self.loop, without_lock, &self);
  pthread_mutex_lock(&self.lock);
  const pthread_t other = start_thread(start_a_timer_under_the_lock, &self);
  RUN_UNTIL(self.loop, self.latecomer && self.latecomer->events);
  pthread_join(other, NULL);
  CHECK(self.waits > 0);

  self.waits = 0;
  settle(self.loop);
  evx_set_wait_wrapper(self.loop, NULL, NULL);
  run_for(self.loop, 0.01);
  CHECK_EQ(self.waits, 0);
}

static void write_instead(void* fd, void* (*wait)(void*), void* argument, ev_tstamp timeout) {
  if (*(int*)fd >= 0) put_byte(*(int*)fd);
}

FAULT(extensions, a_wait_that_is_left_out_ends_the_iteration_and_loses_nothing, every_backend) {
  const channel pipe = make_pipe();
  probe* reader = watch_io(new_loop(0), pipe.reader, EV_READ);
  int fd = -1;
  evx_set_wait_wrapper(reader->loop, write_instead, &fd);
  awaiting("an iteration without a wait", __LINE__);
  ev_run(reader->loop, EVRUN_ONCE);
  CHECK_EQ(reader->events, 0);
  fd = pipe.writer;
  ev_run(reader->loop, EVRUN_ONCE);
  CHECK_EQ(reader->events, 1);
}

/* ---- Looking inside ---- */

static evx_loop_info described(struct ev_loop* loop) {
  evx_loop_info info = {.size = sizeof info};
  evx_describe_loop(loop, &info);
  return info;
}

FAULT(extensions, the_cached_monotonic_time_is_what_timers_count_from, every_backend) {
  probe* timer = watch_timer(new_loop(0), 64, 0);
  const ev_tstamp before = evx_monotonic_now(timer->loop);
  CHECK(fabs(timer->as.timer.at - before - 64) < 1e-6);
  usleep(1000);
  CHECK(evx_monotonic_now(timer->loop) == before);
  ev_now_update(timer->loop);
  CHECK(evx_monotonic_now(timer->loop) > before);
}

FAULT(extensions, active_watchers_are_counted_by_type, every_backend) {
  zoo all = new_zoo(new_loop(0));
  start_zoo(&all);
  CHECK_EQ(evx_active_count(all.loop, -1), provokable_count);
  CHECK_EQ(evx_active_count(all.loop, EV_IO | EV_TIMER), 2);
  ev_unref(all.loop);
  CHECK_EQ(described(all.loop).references, provokable_count - 1);
  ev_ref(all.loop);
  stop_zoo(&all);
  CHECK_EQ(evx_active_count(all.loop, -1), 0);
}

FAULT(extensions, a_signal_shows_its_loop_and_whether_it_waits, every_backend) {
  probe* first = watch_signal(new_loop(0), SIGUSR1);
  probe* second = watch_signal(new_loop(0), SIGUSR2);
  CHECK(evx_signal_loop(SIGUSR1) == first->loop && evx_signal_loop(SIGUSR2) == second->loop);
  CHECK(!evx_signal_loop(SIGHUP) && !evx_signal_loop(0) && !evx_signal_loop(1 << 20));
  raise(SIGUSR1);
  CHECK(described(first->loop).signal_pending && !described(second->loop).signal_pending);
  expect_event(first);
  CHECK(!described(first->loop).signal_pending);
  stop(first);
  CHECK(!evx_signal_loop(SIGUSR1));
}

FAULT(extensions, a_loop_describes_itself, every_backend) {
  struct ev_loop* loop = new_loop(EVFLAG_NOINOTIFY);
  CHECK(described(loop).flags & EVFLAG_NOINOTIFY);
  CHECK_EQ(described(loop).signal_fd, -1);
  CHECK_EQ(described(loop).backend_fd, evx_backend_fd(loop));
  evx_loop_info older = {.size = offsetof(evx_loop_info, backend_fd), .backend_fd = 77};
  evx_describe_loop(loop, &older);
  CHECK(older.flags && older.backend_fd == 77);
}

FAULT(signals, signalfd_is_described, every_backend) {
  struct ev_loop* loop = watch_signal(new_loop(EVFLAG_SIGNALFD), SIGUSR1)->loop;
  CHECK(fcntl(described(loop).signal_fd, F_GETFD) >= 0);
}

/* ---- Flags ---- */

static bool sigchld_is_untouched(void) {
  struct sigaction action;
  NEED(sigaction(SIGCHLD, NULL, &action) == 0);
  return action.sa_handler == SIG_DFL;
}

FAULT(extensions, a_default_loop_can_reap_only_watched_children, every_backend) {
  /* LIBEV_FLAGS names the backend, and must not take the flag away. */
  struct ev_loop* loop = ev_default_loop(EVX_FLAG_WATCHED_CHILDREN);
  CHECK(loop && sigchld_is_untouched());
  const pid_t unwatched = spawn_zombie(3);
  probe* child = watch_child(loop, spawn_sleeper());
  kill(child->as.child.pid, SIGKILL);
  expect_event(child);
  settle(loop);
  int status = 0;
  CHECK(waitpid(unwatched, &status, WNOHANG) == unwatched && WEXITSTATUS(status) == 3);
  stop(child);
  CHECK(sigchld_is_untouched());
}

FAULT(extensions, a_reaped_childs_status_can_be_asked_for, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const pid_t pid = spawn_zombie(3);
  int status = 0;
  CHECK(!evx_child_status(pid, &status) && !evx_child_status(0, &status));
  probe* child = watch_child(loop, pid);
  expect_event(child);
  stop(child);
  for (int asked = 0; asked < 2; ++asked) {
    status = 0;
    CHECK(evx_child_status(pid, &status) && WIFEXITED(status) && WEXITSTATUS(status) == 3);
  }
}

static void suspend_for_an_hour(void* context, void* (*wait)(void*), void* argument,
                                ev_tstamp timeout) {
  suspended_seconds = wall_shift_seconds = 3600;
  wait(argument);
}

FAULT(extensions, timers_can_count_a_suspend, every_backend) {
  probe* usual = watch_timer(new_loop(0), 1000, 0);
  probe* counting = watch_timer(new_loop(EVX_FLAG_COUNT_SUSPEND), 1000, 0);
  probe* later = watch_timer(counting->loop, 5000, 0);
  evx_set_wait_wrapper(counting->loop, suspend_for_an_hour, NULL);
  expect_event(counting);
  CHECK(fabs(ev_timer_remaining(later->loop, &later->as.timer) - 1400) < 100);
  settle(usual->loop);
  CHECK_EQ(usual->events, 0);
}

/* ---- Urgent data ---- */

static channel make_connection(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  NEED(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 1) == 0);
  NEED(getsockname(listener, (struct sockaddr*)&address, &size) == 0);
  NEED(connect(client, (struct sockaddr*)&address, size) == 0);
  return (channel){accept(listener, NULL, NULL), client};
}

static void urgent_data_among(int bystander_count) {
  const channel peer = make_connection();
  struct ev_loop* loop = new_loop(0);
  probe* bystander = NULL;
  for (int i = 0; i < bystander_count; i++) bystander = watch_io(loop, peer.reader, EV_READ);
  settle(loop);
  probe* urgent = watch_io(loop, peer.reader, EVX_URGENT);
  for (int round = 0; round < 2; round++) {
    expect_sleep(loop);
    NEED(send(peer.writer, "!", 1, MSG_OOB) == 1);
    expect_event(urgent);
    expect_event(urgent);
    CHECK_EQ(urgent->revents, EVX_URGENT);
    char byte = 0;
    CHECK(recv(peer.reader, &byte, 1, MSG_OOB) == 1 && byte == '!');
    /* The mark stays in the stream until a read passes it. */
    recv(peer.reader, &byte, 1, MSG_DONTWAIT);
  }
  CHECK(!bystander || bystander->events == 0);
  NEED(send(peer.writer, "!", 1, MSG_OOB) == 1);
  stop(urgent);
  expect_sleep(loop);
  start(urgent);
  expect_event(urgent);
  ev_verify(loop);
}

FAULT(extensions, urgent_data_alone, every_backend) { urgent_data_among(0); }
FAULT(extensions, urgent_data_beside_a_reader, every_backend) { urgent_data_among(1); }
FAULT(extensions, urgent_data_in_a_crowd, every_backend) { urgent_data_among(20); }

FAULT(extensions, ordinary_data_is_not_urgent, every_backend) {
  const channel peer = make_connection();
  probe* urgent = watch_io(new_loop(0), peer.reader, EVX_URGENT);
  put_byte(peer.writer);
  expect_sleep(urgent->loop);
  probe* both = watch_io(urgent->loop, peer.reader, EV_READ | EVX_URGENT);
  expect_event(both);
  CHECK(both->revents == EV_READ && urgent->events == 0 && urgent->errors == 0);
}
