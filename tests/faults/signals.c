/* Signals belong to the process, and any number of loops may share them. */
#include <sys/mman.h>

#include "kit/probe.h"

static volatile sig_atomic_t own_calls;
static void own_handler(int number) { own_calls++; }
static void own_action(int number, siginfo_t* info, void* context) { own_calls++; }

static struct sigaction action_of(int number) {
  struct sigaction action;
  NEED(!sigaction(number, NULL, &action));
  return action;
}

static bool is_blocked(int number) {
  sigset_t mask;
  NEED(!pthread_sigmask(SIG_BLOCK, NULL, &mask));
  return sigismember(&mask, number);
}

static void set_blocked(int number, bool blocked) {
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, number);
  NEED(!pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &mask, NULL));
}

static unsigned signalfd_if(bool wanted) { return wanted ? EVFLAG_SIGNALFD : 0; }

FAULT(signals, reach_every_one_of_many_loops, every_backend) {
  probe* watchers[150];
  for (int i = 0; i < COUNT(watchers); i++) watchers[i] = watch_signal(new_loop(0), SIGUSR1);
  for (int first = 0; first < COUNT(watchers); first += 50) {
    raise(SIGUSR1);
    for (int i = first; i < COUNT(watchers); i++) expect_event(watchers[i]);
    for (int i = first; i < first + 50; i++) ev_loop_destroy(watchers[i]->loop);
  }
  /* The program still believes that it is handled. */
  raise(SIGUSR1);
}

FAULT(signals, shared_between_handler_and_signalfd_loops, every_backend) {
  signal(SIGUSR1, own_handler);
  for (int round = 0; round < 8; round++) {
    note("round %d", round);
    probe* pair[] = {watch_signal(new_loop(signalfd_if(round & 1)), SIGUSR1),
                     watch_signal(new_loop(signalfd_if(round & 2)), SIGUSR1)};
    /* Either loop must hear of it while the other is not running. */
    for (int first = 0; first < 2; first++) {
      raise(SIGUSR1);
      expect_event(pair[first]);
      expect_event(pair[!first]);
    }
    probe* survivor = pair[round >> 2];
    stop(pair[!(round >> 2)]);
    raise(SIGUSR1);
    expect_event(survivor);
    stop(survivor);
    CHECK_EQ(own_calls, 0);
    CHECK(action_of(SIGUSR1).sa_handler == own_handler && !is_blocked(SIGUSR1));
  }
}

FAULT(signals, the_whole_earlier_action_returns, every_backend) {
  struct sigaction own = {.sa_sigaction = own_action, .sa_flags = SA_SIGINFO | SA_NODEFER};
  sigaddset(&own.sa_mask, SIGHUP);
  NEED(!sigaction(SIGUSR1, &own, NULL));
  own = action_of(SIGUSR1);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    struct ev_loop* loop = new_loop(signalfd_if(round & 1));
    probe* pair[] = {watch_signal(loop, SIGUSR1), watch_signal(loop, SIGUSR1)};
    stop(pair[0]);
    round & 2 ? stop(pair[1]) : ev_loop_destroy(loop);
    const struct sigaction now = action_of(SIGUSR1);
    CHECK(now.sa_sigaction == own_action && now.sa_flags == own.sa_flags);
    CHECK(sigismember(&now.sa_mask, SIGHUP));
    raise(SIGUSR1);
    CHECK_EQ(own_calls, round + 1);
  }
}

FAULT(signals, a_later_handler_is_left_in_place, every_backend) {
  probe* watcher = watch_signal(new_loop(0), SIGUSR1);
  signal(SIGUSR1, own_handler);
  stop(watcher);
  CHECK(action_of(SIGUSR1).sa_handler == own_handler);
  start(watcher);
  raise(SIGUSR1);
  expect_event(watcher);
  stop(watcher);
  CHECK(action_of(SIGUSR1).sa_handler == own_handler);
}

FAULT(signals, a_saved_handler_of_ours_outlives_its_loop, every_backend) {
  probe* watcher = watch_signal(new_loop(0), SIGUSR1);
  const struct sigaction ours = action_of(SIGUSR1);
  ev_loop_destroy(watcher->loop);
  NEED(!sigaction(SIGUSR1, &ours, NULL));
  raise(SIGUSR1);
  probe* heir = watch_signal(new_loop(0), SIGUSR1);
  settle(heir->loop);
  CHECK_EQ(heir->events, 0);
  raise(SIGUSR1);
  expect_event(heir);
}

FAULT(signals, signalfd_leaves_an_earlier_block_in_place, every_backend) {
  set_blocked(SIGUSR1, true);
  probe* watcher = watch_signal(new_loop(EVFLAG_SIGNALFD | EVFLAG_NOSIGMASK), SIGUSR1);
  raise(SIGUSR1);
  expect_event(watcher);
  stop(watcher);
  CHECK(is_blocked(SIGUSR1));
}

FAULT(signals, one_caught_before_the_last_stop_is_gone, every_backend) {
  for (int round = 0; round < 2; round++) {
    note("round %d", round);
    struct ev_loop* loop = new_loop(signalfd_if(round));
    probe* watcher = watch_signal(loop, SIGUSR1);
    probe* other = watch_signal(loop, SIGUSR2);
    raise(SIGUSR1);
    stop(watcher);
    start(watcher);
    raise(SIGUSR2);
    expect_event(other);
    settle(loop);
    CHECK_EQ(watcher->events, 0);
    ev_loop_destroy(loop);
  }
}

/* Freed blocks become inaccessible, so any later use of a loop crashes. */
static void* guarded_realloc(void* block, long size) {
  enum { header = 64 };
  char* fresh = NULL;
  if (size) {
    fresh = mmap(NULL, size + header, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    NEED(fresh != MAP_FAILED);
    *(long*)fresh = size;
    fresh += header;
  }
  if (!block) return fresh;
  long* old = (long*)((char*)block - header);
  if (fresh) memcpy(fresh, block, *old < size ? *old : size);
  NEED(!mprotect(old, *old + header, PROT_NONE));
  return fresh;
}

FAULT(signals, nothing_refers_to_a_destroyed_loop, every_backend) {
  ev_set_allocator(guarded_realloc);
  probe* survivor = watch_signal(new_loop(0), SIGUSR1);
  for (int round = 0; round < 4; round++) {
    note("round %d", round);
    const unsigned flags = with_backend(signalfd_if(round & 1));
    zoo all = new_zoo(round & 2 ? ev_default_loop(flags) : ev_loop_new(flags));
    start_zoo(&all);
    expect_zoo_served(&all);
    RUN_UNTIL(survivor->loop, survivor->events);
    watch_child(all.loop, 0);
    ev_loop_destroy(all.loop);
    for (int i = 0; i < provokable_count; i++) memset(all.members[i], 0xff, sizeof(probe));
    raise(SIGUSR1);
    ev_feed_signal(SIGUSR1);
    ev_feed_signal(SIGCHLD);
    expect_event(survivor);
    expect_event(watch_child(survivor->loop, spawn_zombie(0)));
    survivor->events = 0;
  }
}

FAULT(signals, the_default_loop_can_be_recreated, every_backend) {
  use_metered_heap();
  signal(SIGCHLD, own_handler);
  const int fds = count_fds();
  for (int round = 0; round < 6; round++) {
    zoo all = new_zoo(ev_default_loop(with_backend(signalfd_if(round & 1))));
    start_zoo(&all);
    expect_zoo_served(&all);
    free_zoo(&all);
    ev_loop_destroy(all.loop);
    CHECK(!EV_DEFAULT_UC && action_of(SIGCHLD).sa_handler == own_handler && !is_blocked(SIGCHLD));
    CHECK_EQ(heap.live_blocks, 0);
    CHECK_EQ(count_fds(), fds);
  }
}

FAULT(signals, a_flood_keeps_errno_and_blocks_nothing, every_backend) {
  /* Without an eventfd, the wake-ups go through a pipe that could fill. */
  deny(SYS_eventfd2, SECCOMP_RET_ERRNO | ENOSYS);
  probe* watcher = watch_signal(new_loop(0), SIGUSR1);
  for (int i = 0; i < 70000; i++) {
    errno = EDOM;
    i % 64 ? ev_feed_signal(SIGUSR1) : (void)raise(SIGUSR1);
    CHECK_EQ(errno, EDOM);
  }
  expect_event(watcher);
  expect_sleep(watcher->loop);
}

FAULT(signals, all_numbers_at_once, every_backend) {
  for (int round = 0; round < 2; round++) {
    struct ev_loop* loop = new_loop(signalfd_if(round));
    probe* watchers[NSIG];
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
      watchers[number] = watch_signal(loop, number);
    for (int repeat = 0; repeat < 5; repeat++)
      for (int number = SIGRTMIN; number <= SIGRTMAX; number++) raise(number);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
      RUN_UNTIL(loop, watchers[number]->events);
    expect_sleep(loop);
    ev_loop_destroy(loop);
  }
}

FAULT(signals, interruptions_neither_hasten_nor_delay_a_timer, every_backend) {
  signal(SIGUSR1, own_handler);
  timer_t ticker;
  NEED(!timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1},
                     &ticker));
  NEED(!timer_settime(ticker, 0, &(struct itimerspec){{0, 1000000}, {0, 1000000}}, NULL));
  const double before = mono();
  expect_event(watch_timer(new_loop(0), 0.05, 0.));
  CHECK(mono() - before >= 0.05 && own_calls > 0);
}
