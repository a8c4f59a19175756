/* An ordinary libev program with a choice of planted faults: planted SCENARIO [ARGUMENT...]. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <ev.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char** arguments;
static int ticks;
static ev_timer ticker, forgotten_timer, timeout;
static ev_io reader;

static void require(int condition) {
  if (!condition) abort();
}

static void start_timer(struct ev_loop* loop, ev_timer* timer,
                        void (*callback)(struct ev_loop*, ev_timer*, int), double after,
                        double repeat) {
  ev_timer_init(timer, callback, after, repeat);
  ev_timer_start(loop, timer);
}

/* Returns the end to write to. */
static int watch_pipe(struct ev_loop* loop, ev_io* watcher,
                      void (*callback)(struct ev_loop*, ev_io*, int)) {
  int ends[2];
  require(pipe(ends) == 0);
  ev_io_init(watcher, callback, ends[0], EV_READ);
  ev_io_start(loop, watcher);
  return ends[1];
}

static void put(int fd) { require(write(fd, "x", 1) == 1); }

static void innocent(EV_P_ ev_timer* timer, int revents) {}
static void announce(EV_P_ ev_timer* timer, int revents) { puts("ready"); }
static void never_called(EV_P_ ev_io* watcher, int revents) { abort(); }

static void identity(EV_P) {
  Dl_info library;
  require(dladdr(dlsym(RTLD_NEXT, "ev_run"), &library));
  printf("%d\n%s\n", getpid(), library.dli_fname);
  printf("children: %d\n", waitpid(-1, NULL, WNOHANG) != -1);
  printf("preload: %s\n", getenv("LD_PRELOAD"));
  for (int fd = 3; fd < 100; ++fd) {
    char link[32], target[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, target, sizeof target - 1) > 0) printf("open: %s\n", target);
  }
}

static void echo(EV_P) {
  for (int i = 1; arguments[i]; ++i) printf("<%s>", arguments[i]);
  for (int c; (c = getchar()) != EOF;) fputc(c, stderr);
  exit(atoi(arguments[0]));
}

static void backend(EV_P) {
  struct ev_loop* own = ev_loop_new(EVBACKEND_SELECT | EVFLAG_NOENV);
  printf("%u\n", ev_backend(own));
  ev_loop_destroy(own);
}

static void slow_reader(EV_P_ ev_io* watcher, int revents) {
  printf("%d\n", watcher->fd);
  usleep(400000);
  ev_io_stop(loop, watcher);
}

static void stall(EV_P) {
  start_timer(loop, &ticker, innocent, 0, 0);
  put(watch_pipe(loop, &reader, slow_reader));
}

static void never_returns(EV_P_ ev_timer* timer, int revents) {
  puts("ready");
  for (;;) pause();
}

static void stuck(EV_P) { start_timer(loop, &ticker, never_returns, 0, 7); }

static void slow_exit(EV_P_ ev_timer* timer, int revents) {
  usleep(30000);
  exit(0);
}

static void exit_in_callback(EV_P) { start_timer(loop, &ticker, slow_exit, 0, 0); }

static void runs_nested_loop(EV_P_ ev_timer* timer, int revents) {
  start_timer(loop, &timeout, innocent, 0.6, 0);
  ev_run(loop, 0);
  usleep(atoi(arguments[0]) * 1000);
}

static void nested(EV_P) { start_timer(loop, &ticker, runs_nested_loop, 0, 0); }

static jmp_buf landing;
static void jumps_out(EV_P_ ev_timer* timer, int revents) { longjmp(landing, 1); }

static void jump(EV_P) {
  start_timer(loop, &ticker, jumps_out, 0, 0);
  if (!setjmp(landing)) ev_run(loop, 0);
  start_timer(loop, &ticker, innocent, 0, 0);
  for (int i = 0; i < 2; ++i) {
    ev_run(loop, EVRUN_NOWAIT);
    usleep(300000);
  }
}

static void count_to_3600(EV_P_ ev_timer* timer, int revents) {
  if (++ticks == 3600) ev_break(loop, EVBREAK_ALL);
}

static void on_the_half_hour(EV_P_ ev_periodic* periodic, int revents) { printf("%d\n", ticks); }

/* A silent descriptor must not make each of the jumps wait. */
static void hour(EV_P) {
  static ev_periodic half_time;
  const ev_tstamp start = ev_now(loop);
  watch_pipe(loop, &reader, never_called);
  start_timer(loop, &ticker, count_to_3600, 1, 1);
  ev_periodic_init(&half_time, on_the_half_hour, start + 1800.5, 0, NULL);
  ev_periodic_start(loop, &half_time);
  ev_run(loop, 0);
  printf("%.0f\n", ev_now(loop) - start);
  ev_sleep(3600);
  printf("%.0f\n", ev_time() - start);
  exit(0);
}

static pthread_barrier_t both_started;

static void take_turn(EV_P_ ev_timer* timer, int revents) {
  int* turns = timer->data;
  putchar(turns[1]);
  if (++turns[0] == 50) ev_timer_stop(loop, timer);
}

static void* alternate(void* letter) {
  struct ev_loop* loop = ev_loop_new(0);
  int turns[2] = {0, *(char*)letter};
  ev_timer timer;
  timer.data = turns;
  start_timer(loop, &timer, take_turn, turns[1] == 'a' ? 100 : 200, 200);
  pthread_barrier_wait(&both_started);
  ev_run(loop, 0);
  ev_loop_destroy(loop);
  return NULL;
}

static void two_clocks(EV_P) {
  pthread_t thread;
  pthread_barrier_init(&both_started, NULL, 2);
  require(pthread_create(&thread, NULL, alternate, "a") == 0);
  alternate("b");
  pthread_join(thread, NULL);
}

static void on_reply(EV_P_ ev_io* watcher, int revents) {
  puts("reply");
  exit(0);
}

static void on_timeout(EV_P_ ev_timer* timer, int revents) {
  puts("timeout");
  exit(0);
}

static void* reply_slowly(void* fd) {
  usleep(atoi(arguments[0]) * 1000);
  put(*(int*)fd);
  return NULL;
}

static void request(EV_P) {
  static int fd;
  pthread_t thread;
  fd = watch_pipe(loop, &reader, on_reply);
  start_timer(loop, &timeout, on_timeout, 3600, 0);
  require(pthread_create(&thread, NULL, reply_slowly, &fd) == 0);
  pthread_detach(thread);
}

static ev_io readers[8];
static ev_timer timers[4];

static void print_reader(EV_P_ ev_io* watcher, int revents) {
  putchar('0' + (int)(watcher - readers));
  ev_io_stop(loop, watcher);
}

static void print_timer(EV_P_ ev_timer* timer, int revents) {
  putchar('a' + (int)(timer - timers));
}

static void order(EV_P) {
  for (int i = 0; i < 8; ++i) put(watch_pipe(loop, &readers[i], print_reader));
  ev_io_stop(loop, &readers[5]);
  ev_set_priority(&readers[5], 1);
  ev_io_start(loop, &readers[5]);
  for (int i = 0; i < 4; ++i) start_timer(loop, &timers[i], print_timer, i - 10, 0);
}

static void forgotten_heartbeat(EV_P_ ev_timer* timer, int revents) {}
static void on_change(EV_P_ ev_stat* watcher, int revents) {}

static void on_terminate(EV_P_ ev_signal* watcher, int revents) { exit(42); }

static void linger(EV_P) {
  static ev_stat file;
  static ev_signal terminate;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, (struct sockaddr*)&address, sizeof address) == 0);
  require(listen(listener, 1) == 0);
  ev_io_init(&reader, never_called, listener, EV_READ);
  ev_io_start(loop, &reader);
  start_timer(loop, &forgotten_timer, forgotten_heartbeat, 7200, 3600);
  ev_stat_init(&file, on_change, arguments[0] ? arguments[0] : "missing", 1000);
  ev_stat_start(loop, &file);
  ev_signal_init(&terminate, on_terminate, SIGUSR1);
  ev_signal_start(loop, &terminate);
  ev_unref(loop);
  start_timer(loop, &ticker, announce, 0, 0);
}

static void hot_spot(EV_P_ ev_timer* timer, int revents) { usleep(20000); }

static void busy(EV_P) {
  start_timer(loop, &timers[0], innocent, 0.01, 0.01);
  start_timer(loop, &timers[1], hot_spot, 0.01, 0.04);
  start_timer(loop, &ticker, announce, 0, 0);
}

static void crashes(EV_P_ ev_timer* timer, int revents) { raise(atoi(arguments[0])); }

static void crash(EV_P) {
  start_timer(loop, &ticker, innocent, 0, 0);
  start_timer(loop, &timeout, crashes, 0.02, 0);
}

static void in_thread(EV_P_ ev_timer* timer, int revents) {}
static void in_worker(EV_P_ ev_timer* timer, int revents) {}

static void* run_thread(void* unused) {
  struct ev_loop* loop = ev_loop_new(0);
  ev_timer timer;
  start_timer(loop, &timer, in_thread, 0.01, 0);
  ev_run(loop, 0);
  ev_loop_destroy(loop);
  return NULL;
}

static void family(EV_P) {
  pthread_t thread;
  const pid_t worker = fork();
  if (worker == 0) {
    ev_loop_fork(loop);
    start_timer(loop, &ticker, in_worker, 0.01, 0);
    ev_run(loop, 0);
    _exit(0);
  }
  printf("%d %d\n", getpid(), worker);
  require(pthread_create(&thread, NULL, run_thread, NULL) == 0);
  pthread_join(thread, NULL);
  waitpid(worker, NULL, 0);
  start_timer(loop, &ticker, innocent, 0.05, 0);
}

static void brief_workers(EV_P) {
  for (int i = 0; i < 25; ++i) {
    const pid_t worker = fork();
    require(worker >= 0);
    if (worker == 0) {
      for (int j = 0; j < 40; ++j) require(ev_loop_new(EVBACKEND_POLL) != NULL);
      usleep(10000);
      _exit(0);
    }
    waitpid(worker, NULL, 0);
  }
}

/* Forks, leaves, and closes every descriptor, as daemons do. */
static void daemonise(EV_P) {
  ev_loop_destroy(loop);
  if (fork() != 0) exit(0);
  alarm(60);
  closefrom(3);
  printf("%d\n", getpid());
  linger(EV_DEFAULT);
  ev_run(EV_DEFAULT, 0);
}

static void flooding(EV_P_ ev_idle* idle, int revents) {
  if (++ticks == 100000) ev_idle_stop(loop, idle);
}

static void flood(EV_P) {
  static ev_idle idle;
  printf("%s\n", getenv("EVLOOM_SESSION"));
  getchar();
  ev_idle_init(&idle, flooding);
  ev_idle_start(loop, &idle);
  ev_run(loop, 0);
  puts("ready");
}

static void many_loops(EV_P) {
  static struct ev_loop* loops[299];
  for (int i = 0; i < 299; ++i) require((loops[i] = ev_loop_new(EVBACKEND_POLL)) != NULL);
  for (int i = 0; i < 299; ++i) {
    ev_run(loops[i], EVRUN_NOWAIT);
    ev_loop_destroy(loops[i]);
  }
}

static void main_thread_leaves(EV_P) {
  start_timer(loop, &ticker, innocent, 0, 0);
  ev_run(loop, 0);
  pthread_exit(NULL);
}

static void* linger_in_thread(void* loop) {
  linger(loop);
  ev_run(loop, 0);
  return NULL;
}

static void hand_over(EV_P) {
  pthread_t thread;
  require(pthread_create(&thread, NULL, linger_in_thread, loop) == 0);
  pthread_exit(NULL);
}

static void replaces_program(EV_P_ ev_timer* timer, int revents) {
  char* no_environment[] = {NULL};
  execve(arguments[0], arguments, no_environment);
  abort();
}

static void replace(EV_P) { start_timer(loop, &ticker, replaces_program, 0, 0); }

static void close_and_linger(EV_P) {
  close(atoi(arguments[0]));
  linger(loop);
}

static void suspend_and_name_signals(EV_P) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCONT);
  sigaddset(&awaited, SIGWINCH);
  require(pthread_sigmask(SIG_BLOCK, &awaited, NULL) == 0);
  printf("%d\n", getpid());
  raise(SIGTSTP);
  for (int i = 0; i < 2; ++i) {
    int number = 0;
    require(sigwait(&awaited, &number) == 0);
    puts(number == SIGCONT ? "SIGCONT" : "SIGWINCH");
  }
}

#define SCENARIO(name) \
  { #name, name }

static const struct {
  const char* name;
  void (*prepare)(struct ev_loop*);
} scenarios[] = {SCENARIO(identity),
                 SCENARIO(echo),
                 SCENARIO(backend),
                 SCENARIO(stall),
                 SCENARIO(stuck),
                 SCENARIO(exit_in_callback),
                 SCENARIO(nested),
                 SCENARIO(jump),
                 SCENARIO(hour),
                 SCENARIO(two_clocks),
                 SCENARIO(request),
                 SCENARIO(order),
                 SCENARIO(linger),
                 SCENARIO(busy),
                 SCENARIO(crash),
                 SCENARIO(family),
                 SCENARIO(daemonise),
                 SCENARIO(flood),
                 SCENARIO(many_loops),
                 SCENARIO(main_thread_leaves),
                 SCENARIO(hand_over),
                 SCENARIO(replace),
                 SCENARIO(close_and_linger),
                 SCENARIO(suspend_and_name_signals),
                 SCENARIO(brief_workers)};

int main(int argc, char** argv) {
  require(argc > 1);
  arguments = argv + 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  /* A failed test must not leave this process behind. */
  alarm(60);
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; ++i) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    scenarios[i].prepare(EV_DEFAULT);
    ev_run(EV_DEFAULT, 0);
    return 0;
  }
  abort();
}
