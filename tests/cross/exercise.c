/* Exercises what depends on the machine and is beyond the differential traces: the timer tree's
 * vector code, the bitmaps of select and of async watchers, struct stat, children and fork. It
 * needs only a C compiler for the target. */
#include <evx.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

enum { timer_count = 20000, pipe_count = 150, async_count = 5000, seed = 1 };

static unsigned backend;
static int calls;

static void fail(int line, const char* condition) {
  printf("backend %u, seed %d, line %d: %s\n", backend, seed, line, condition);
  exit(1);
}

static unsigned next_random(void) {
  static uint32_t state = seed;
  state = state * 1664525 + 1013904223;
  return state >> 8;
}

static void run_until_calls(struct ev_loop* loop, int wanted) {
  while (calls < wanted) ev_run(loop, EVRUN_ONCE);
  EXPECT(calls == wanted);
  calls = 0;
}

static ev_timer timers[timer_count];
/* Negative for a timer that is overdue. */
static int delays[timer_count];
static int latest_delay;

static void on_timer(struct ev_loop* loop, ev_timer* timer, int revents) {
  (void)loop;
  const int delay = delays[timer - timers];
  EXPECT(revents == EV_TIMER && delay < 0 && delay >= latest_delay);
  latest_delay = delay;
  delays[timer - timers] = 0;
  ++calls;
}

static void overdue_timers_fire_in_order(struct ev_loop* loop, int count) {
  for (int round = 0; round < 4; ++round) {
    for (int step = 0; step < 2 * count; ++step) {
      const unsigned index = next_random() % count;
      const int distance = 1000 + (int)(next_random() % 100000);
      ev_timer_stop(loop, &timers[index]);
      delays[index] = step % 3 == 0 ? 0 : step % 3 == 1 ? distance : -distance;
      ev_timer_init(&timers[index], on_timer, delays[index], 0.);
      if (delays[index]) ev_timer_start(loop, &timers[index]);
    }
    int overdue = 0;
    for (int index = 0; index < count; ++index) overdue += delays[index] < 0;
    latest_delay = INT32_MIN;
    run_until_calls(loop, overdue);
    ev_verify(loop);
  }
  for (int index = 0; index < count; ++index) {
    ev_timer_stop(loop, &timers[index]);
    delays[index] = 0;
  }
}

static void timers_fire_in_order_at_every_size(struct ev_loop* loop) {
  for (int count = 2; count <= timer_count; count *= 10) overdue_timers_fire_in_order(loop, count);
}

static void on_readable(struct ev_loop* loop, ev_io* watcher, int revents) {
  (void)loop;
  char byte = 0;
  EXPECT(revents == EV_READ && read(watcher->fd, &byte, 1) == 1);
  ++calls;
}

static void only_the_ready_descriptor_is_reported(struct ev_loop* loop) {
  static ev_io watchers[pipe_count];
  static int ends[pipe_count][2];
  for (int index = 0; index < pipe_count; ++index) {
    EXPECT(pipe(ends[index]) == 0 && fcntl(ends[index][0], F_SETFL, O_NONBLOCK) == 0);
    ev_io_init(&watchers[index], on_readable, ends[index][0], EV_READ);
    ev_io_start(loop, &watchers[index]);
  }
  for (int index = 0; index < pipe_count; ++index) {
    EXPECT(write(ends[index][1], "x", 1) == 1);
    run_until_calls(loop, 1);
  }
  for (int index = 0; index < pipe_count; ++index) {
    ev_io_stop(loop, &watchers[index]);
    EXPECT(close(ends[index][0]) == 0 && close(ends[index][1]) == 0);
  }
}

static ev_async asyncs[async_count];

static void on_async(struct ev_loop* loop, ev_async* watcher, int revents) {
  (void)loop;
  EXPECT(revents == EV_ASYNC && (watcher - asyncs) % 7 == 0);
  ++calls;
}

static void* send_to_every_seventh(void* loop) {
  for (int index = 0; index < async_count; index += 7) ev_async_send(loop, &asyncs[index]);
  return NULL;
}

static void a_thread_reaches_the_right_async_watchers(struct ev_loop* loop) {
  for (int index = 0; index < async_count; ++index) {
    ev_async_init(&asyncs[index], on_async);
    ev_async_start(loop, &asyncs[index]);
  }
  pthread_t sender;
  EXPECT(pthread_create(&sender, NULL, send_to_every_seventh, loop) == 0);
  run_until_calls(loop, (async_count + 6) / 7);
  EXPECT(pthread_join(sender, NULL) == 0);
  for (int index = 0; index < async_count; ++index) ev_async_stop(loop, &asyncs[index]);
}

static void on_stat(struct ev_loop* loop, ev_stat* watcher, int revents) {
  (void)loop, (void)watcher;
  calls += revents == EV_STAT;
}

static void the_library_agrees_about_struct_stat(struct ev_loop* loop) {
  const off_t size = (off_t)1 << (sizeof(off_t) > 4 ? 33 : 20);
  char path[] = "/tmp/evloom-cross-XXXXXX";
  const int file = mkstemp(path);
  EXPECT(file >= 0);
  ev_stat watcher;
  ev_stat_init(&watcher, on_stat, path, 0.1);
  ev_stat_start(loop, &watcher);
  EXPECT(ftruncate(file, size) == 0);
  run_until_calls(loop, 1);
  struct stat status;
  EXPECT(fstat(file, &status) == 0 && unlink(path) == 0 && close(file) == 0);
  EXPECT(watcher.prev.st_size == 0 && watcher.attr.st_size == size);
  EXPECT(watcher.attr.st_ino == status.st_ino && watcher.attr.st_mtime == status.st_mtime);
  ev_stat_stop(loop, &watcher);
}

static void on_child(struct ev_loop* loop, ev_child* watcher, int revents) {
  EXPECT(revents == EV_CHILD && WIFEXITED(watcher->rstatus) && WEXITSTATUS(watcher->rstatus) == 7);
  ev_child_stop(loop, watcher);
  ++calls;
}

static void a_child_uses_the_loop_and_is_reaped(struct ev_loop* loop) {
  const pid_t child = fork();
  EXPECT(child >= 0);
  if (child == 0) {
    only_the_ready_descriptor_is_reported(loop);
    _exit(7);
  }
  ev_child watcher;
  ev_child_init(&watcher, on_child, child, 0);
  ev_child_start(loop, &watcher);
  run_until_calls(loop, 1);
}

static void on_each_backend(void (*exercise)(struct ev_loop*)) {
  for (backend = 1; backend <= EVBACKEND_ALL; backend <<= 1) {
    if (!(ev_recommended_backends() & backend)) continue;
    struct ev_loop* loop = ev_default_loop(backend | EVFLAG_NOENV);
    EXPECT(loop && ev_backend(loop) == backend);
    exercise(loop);
    ev_loop_destroy(loop);
  }
}

int main(void) {
  alarm(100);
  on_each_backend(timers_fire_in_order_at_every_size);
  on_each_backend(only_the_ready_descriptor_is_reported);
  on_each_backend(the_library_agrees_about_struct_stat);
  on_each_backend(a_child_uses_the_loop_and_is_reaped);
  /* Last, because under qemu-i386 7.2 pthread_join fails once a signal has followed a thread. */
  on_each_backend(a_thread_reaches_the_right_async_watchers);
  printf("evloom %s passed on backends %#x\n", evx_version(), ev_recommended_backends());
  return 0;
}
