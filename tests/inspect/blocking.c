/* A callback that blocks in the way that the argument names, until a line arrives on stdin. It ends
 * with status 0 only if the call was neither interrupted nor cut short.
 * Each line with a mark in its comment must appear in the stack. */
#define _GNU_SOURCE
#include <errno.h>
#include <ev.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(9)))

enum { big = 1 << 20, long_seconds = 600, long_ms = long_seconds * 1000 };

static int sockets[2], pipe_ends[2];
static char bulk[big];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t mutex_taken;
static pthread_t loop_thread;
static atomic_int released, signalled;
static volatile int room = 3000;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void on_signal(int number) { signalled = 1; }

/* Ends every kind of wait. The signal comes last, and only the sleeps leave it unblocked. */
static void* release_on_input(void* unused) {
  char block[4096];
  pthread_mutex_lock(&mutex);
  pthread_barrier_wait(&mutex_taken);
  CHECK(read(STDIN_FILENO, block, 1) >= 0);
  released = 1;
  pthread_mutex_unlock(&mutex);
  CHECK(write(sockets[1], "x", 1) == 1);
  pthread_kill(loop_thread, SIGUSR1);
  while (read(pipe_ends[0], block, sizeof block) > 0) continue;
  return NULL;
}

static sigset_t only_the_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  return set;
}

static void expect_the_signal(void) {
  const sigset_t set = only_the_signal();
  pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

FRAME void in_sleep(void) {
  expect_the_signal();
  CHECK(sleep(long_seconds) > 0 && signalled); /* mark: sleep */
}

FRAME void in_nanosleep(void) {
  const struct timespec time = {long_seconds, 0};
  expect_the_signal();
  CHECK(nanosleep(&time, NULL) < 0 && signalled); /* mark: nanosleep */
}

FRAME void in_poll(void) {
  struct pollfd readable = {sockets[0], POLLIN, 0};
  CHECK(poll(&readable, 1, long_ms) == 1); /* mark: poll */
}

FRAME void in_epoll_wait(void) {
  struct epoll_event event = {.events = EPOLLIN};
  const int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, sockets[0], &event);
  CHECK(epoll_wait(set, &event, 1, long_ms) == 1); /* mark: epoll_wait */
}

FRAME void in_sigtimedwait(void) {
  const struct timespec time = {long_seconds, 0};
  const sigset_t set = only_the_signal();
  CHECK(sigtimedwait(&set, NULL, &time) == SIGUSR1); /* mark: sigtimedwait */
}

FRAME void in_recv(void) {
  const struct timeval time = {long_seconds, 0};
  char byte;
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
  CHECK(recv(sockets[0], &byte, 1, 0) == 1); /* mark: recv */
}

FRAME void in_write(void) { CHECK(write(pipe_ends[1], bulk, big) == big); /* mark: write */ }

FRAME void in_mutex(void) { CHECK(pthread_mutex_lock(&mutex) == 0); /* mark: mutex */ }

FRAME void in_busy(void) {
  while (!released) continue; /* mark: busy */
}

/* Most of this is spent in the vDSO. */
FRAME void in_clock(void) {
  while (!released) CHECK(now() > 0); /* mark: clock */
}

/* Calls that a stop would spoil, entered so often that one between "running" and the stop is sure.
 */
FRAME void in_flicker(void) {
  struct epoll_event event;
  const struct timespec moment = {0, 50000};
  const sigset_t set = only_the_signal();
  const int nothing = epoll_create1(0), zeros = open("/dev/zero", O_RDONLY);
  while (!released) {
    CHECK(read(zeros, bulk, big) == big);
    CHECK(sigtimedwait(&set, NULL, &moment) > 0 || errno == EAGAIN);
    CHECK(epoll_wait(nothing, &event, 1, 1) == 0);
  }
}

/* Leaves return addresses and frame pointers where the next function will have its variables. */
FRAME int litter(int depth) { return depth == 0 ? (int)now() : litter(depth - 1) / 2 + room; }

FRAME void in_buffer(void) {
  char buffer[3000];
  CHECK(read(sockets[0], buffer, sizeof buffer) == 1); /* mark: buffer */
}

FRAME void in_variable_array(void) {
  CHECK(litter(40) != 0);
  char buffer[room];
  CHECK(read(sockets[0], buffer, sizeof buffer) == 1); /* mark: variable_array */
}

static void blocking_handler(int number) {
  char byte;
  if (read(sockets[0], &byte, 1) != 1) _exit(9);
}

FRAME void in_handler(void) {
  signal(SIGUSR2, blocking_handler);
  CHECK(raise(SIGUSR2) == 0); /* mark: handler */
}

FRAME void in_two_places(void) {
  usleep(30000);
  in_poll();
  CHECK(usleep(1000) == 0);
}

FRAME void in_secret(void) {
  prctl(PR_SET_DUMPABLE, 0);
  in_poll();
}

FRAME void in_exit(void) {
  in_poll();
  _exit(0);
}

FRAME void in_quick_exit(void) { _exit(0); }

#define KIND(name) \
  { #name, in_##name }
static const struct {
  const char* name;
  void (*block)(void);
} kinds[] = {KIND(sleep),        KIND(nanosleep),     KIND(poll),    KIND(epoll_wait),
             KIND(sigtimedwait), KIND(recv),          KIND(write),   KIND(mutex),
             KIND(busy),         KIND(clock),         KIND(flicker), KIND(buffer),
             KIND(handler),      KIND(secret),        KIND(exit),    KIND(two_places),
             KIND(quick_exit),   KIND(variable_array)};

__attribute__((always_inline)) static inline void inlined(void (*block)(void)) {
  CHECK(litter(40) != 0);
  block(); /* mark: inlined */
  CHECK(released);
}

static void on_timer(EV_P_ ev_timer* timer, int events) {
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) {
    if (strcmp(kinds[i].name, timer->data) != 0) continue;
    CHECK(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
    inlined(kinds[i].block); /* mark: on_timer */
  }
}

/* As a container's filter does. */
static void forbid_perf_events(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* blocking KIND [STATUS | in_child], blocking without_perf COMMAND..., or blocking try_perf */
int main(int count, char** words) {
  CHECK(count > 1);
  if (strcmp(words[1], "try_perf") == 0) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .exclude_kernel = 1};
    return syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0;
  }
  if (strcmp(words[1], "without_perf") == 0) {
    forbid_perf_events();
    CHECK(execv(words[2], words + 2) == 0);
  }
  const char* option = count > 2 ? words[2] : "0";
  if (strcmp(option, "in_child") == 0 && fork() != 0) {
    char byte;
    int status = 0;
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
    return 0;
  }

  const sigset_t set = only_the_signal();
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  signal(SIGUSR1, on_signal);
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(pipe_ends) == 0);
  loop_thread = pthread_self();
  pthread_barrier_init(&mutex_taken, NULL, 2);
  pthread_t releaser;
  CHECK(pthread_create(&releaser, NULL, release_on_input, NULL) == 0);
  pthread_detach(releaser);
  pthread_barrier_wait(&mutex_taken);

  ev_timer timer;
  ev_timer_init(&timer, on_timer, 0, 0);
  timer.data = words[1];
  ev_timer_start(EV_DEFAULT, &timer);
  ev_run(EV_DEFAULT, 0); /* mark: main */
  return (int)strtol(option, NULL, 10);
}
