/* What other threads may do to a loop. These also run under ThreadSanitizer. */
#include <stdatomic.h>

#include "kit/probe.h"

enum { thread_count = 3 };
static atomic_bool finished;

static void run_threads(void* (*body)(void*), void (*meanwhile)(void)) {
  pthread_t threads[thread_count];
  for (long i = 0; i < thread_count; i++) threads[i] = start_thread(body, (void*)i);
  if (meanwhile) meanwhile();
  finished = true;
  for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
}

/* RUN_UNTIL would share its alarm and its note with the other threads. */
static void await_more_than(probe* watcher, int events) {
  while (watcher->events <= events && !watcher->errors) ev_run(watcher->loop, EVRUN_ONCE);
  CHECK_EQ(watcher->errors, 0);
}

/* ---- Sending ---- */

enum { messages = 500 };
static struct mailbox {
  probe* bell;
  /* Plain, so that ThreadSanitizer sees whether a send publishes what came before it. */
  int payload;
  int receipts;
} mailboxes[thread_count];

static void read_mail(probe* bell) {
  for (int i = 0; i < thread_count; i++) {
    if (mailboxes[i].bell != bell) continue;
    CHECK_EQ(mailboxes[i].payload, bell->events);
    NEED(!eventfd_write(mailboxes[i].receipts, 1));
  }
}

static void* post_mail(void* index) {
  struct mailbox* box = &mailboxes[(long)index];
  for (int i = 1; i <= messages; i++) {
    box->payload = i;
    provoke(box->bell);
    NEED(!eventfd_read(box->receipts, &(eventfd_t){0}));
  }
  return NULL;
}

static void serve_mail_while_the_roster_changes(void) {
  struct ev_loop* loop = mailboxes[0].bell->loop;
  for (int i = 0; i < thread_count; i++) {
    while (mailboxes[i].bell->events < messages) {
      stop(watch(loop, EV_ASYNC));
      for (int k = 0; k < 10; k++) watch(loop, EV_ASYNC);
      if (ev_iteration(loop) % 100 == 99) ev_loop_fork(loop);
      ev_run(loop, EVRUN_ONCE);
    }
  }
}

FAULT(threads, each_send_is_seen_with_what_preceded_it, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < thread_count; i++) {
    mailboxes[i] = (struct mailbox){watch(loop, EV_ASYNC), 0, eventfd(0, 0)};
    mailboxes[i].bell->then = read_mail;
  }
  run_threads(post_mail, serve_mail_while_the_roster_changes);
}

static probe* shared_bell;
static atomic_int posted;
static int collected;

static void collect(probe* bell) { collected = posted; }
static void collect_all(void) { RUN_UNTIL(shared_bell->loop, collected == thread_count * 20000); }

static void* post_flood(void* unused) {
  for (int i = 0; i < 20000; i++) {
    posted++;
    provoke(shared_bell);
  }
  return NULL;
}

FAULT(threads, the_last_of_many_sends_is_never_lost, every_backend) {
  shared_bell = watch(new_loop(0), EV_ASYNC);
  shared_bell->then = collect;
  run_threads(post_flood, collect_all);
}

static void* send_once(void* bell) {
  provoke(bell);
  return NULL;
}

FAULT(threads, the_watcher_may_be_freed_as_soon_as_a_send_is_seen, every_backend) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < 200; i++) {
    probe* bell = watch(loop, EV_ASYNC);
    const pthread_t sender = start_thread(send_once, bell);
    await_more_than(bell, 0);
    stop(bell);
    free(bell);
    pthread_join(sender, NULL);
  }
}

/* ---- Signals and children ---- */

static void* churn_loops(void* index) {
  while (!finished) {
    probe* watcher = watch_signal(new_loop(0), SIGUSR1);
    (long)index ? ev_feed_signal(SIGUSR1) : (void)raise(SIGUSR1);
    await_more_than(watcher, 0);
    if ((long)index == 1) stop(watcher);
    ev_loop_destroy(watcher->loop);
    free(watcher);
  }
  return NULL;
}

static void signal_the_process(void) {
  probe* watcher = watch_signal(new_loop(0), SIGUSR1);
  for (int i = 0; i < 100; i++) {
    ev_feed_signal(SIGUSR1);
    await_more_than(watcher, watcher->events);
    usleep(500);
  }
}

FAULT(threads, signals_reach_loops_that_come_and_go, every_backend) {
  run_threads(churn_loops, signal_the_process);
}

static void fork_and_use_signals(void) {
  for (int i = 0; i < 30; i++) {
    IN_CHILD {
      probe* watcher = watch_signal(new_loop(0), SIGUSR1);
      ev_feed_signal(SIGUSR1);
      expect_event(watcher);
      stop(watcher);
      _exit(0);
    }
  }
}

FAULT(threads, a_fork_inherits_no_lock_from_another_thread, once) {
  /* Their allocators' own locks are not safe across such a fork. */
  skip_under_sanitizers();
  run_threads(churn_loops, fork_and_use_signals);
}

static pid_t sleepers[thread_count][15];
static atomic_int busy_threads = thread_count;
static probe* threads_done;

static void* watch_own_children(void* index) {
  struct ev_loop* loop = new_loop(0);
  for (int i = 0; i < COUNT(*sleepers); i++) {
    probe* watcher = watch_child(loop, sleepers[(long)index][i]);
    kill(watcher->as.child.pid, SIGKILL);
    /* ThreadSanitizer holds back a signal that lands outside a call that it knows to block. */
    while (!watcher->events) run_for(loop, 0.05);
    CHECK_EQ(watcher->as.child.rstatus, SIGKILL);
    stop(watcher);
  }
  ev_loop_destroy(loop);
  if (--busy_threads == 0) provoke(threads_done);
  return NULL;
}

static void reap_meanwhile(void) {
  while (!threads_done->events) run_for(threads_done->loop, 0.05);
}

FAULT(threads, each_thread_gets_its_children_despite_the_default_loop, every_backend) {
  for (int i = 0; i < thread_count; i++)
    for (int k = 0; k < COUNT(*sleepers); k++) sleepers[i][k] = spawn_sleeper();
  threads_done = watch(EV_DEFAULT, EV_ASYNC);
  run_threads(watch_own_children, reap_meanwhile);
}

static void* make_mistakes(void* unused) {
  for (int i = 0; i < 100; i++) {
    CHECK(!ev_loop_new(EVBACKEND_DEVPOLL | EVFLAG_NOENV) && evx_last_errno(NULL));
    probe* bad = watch_timer(new_loop(0), NAN, 0.);
    ev_run(bad->loop, 0);
    CHECK_EQ(bad->errnum, EINVAL);
    ev_loop_destroy(bad->loop);
  }
  return NULL;
}

FAULT(threads, errors_on_several_threads_at_once, once) { run_threads(make_mistakes, NULL); }

/* ---- One loop, several threads ---- */

static pthread_mutex_t loop_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static void release(struct ev_loop* loop) { pthread_mutex_unlock(&loop_lock); }
static void acquire(struct ev_loop* loop) { pthread_mutex_lock(&loop_lock); }

static void announce_event(probe* self) {
  stop(self);
  pthread_cond_broadcast(&progress);
}

static void* change_the_waiting_loop(void* unused) {
  struct ev_loop* loop = shared_bell->loop;
  acquire(loop);
  for (int i = 0; i < 100; i++) {
    /* Rising numbers and idle watchers make the tables grow under the wait. */
    const int fd = eventfd(1, 0);
    ev_now_update(loop);
    probe* watcher = i % 2 ? watch_io(loop, fd, EV_READ) : watch_timer(loop, 1e-4, 0.);
    probe* withdrawn = watch_io(loop, eventfd(0, 0), EV_READ);
    watch_timer(loop, 1000., 0.);
    watcher->then = announce_event;
    provoke(shared_bell);
    while (!watcher->events) pthread_cond_wait(&progress, &loop_lock);
    stop(withdrawn);
    if (i % 3 == 0) close(withdrawn->as.io.fd);
    CHECK_EQ(withdrawn->events + withdrawn->errors, 0);
  }
  if (--busy_threads == 0) provoke(shared_bell);
  release(loop);
  return NULL;
}

static void run_under_the_lock(void) {
  acquire(shared_bell->loop);
  while (busy_threads > 0) ev_run(shared_bell->loop, EVRUN_ONCE), ev_verify(shared_bell->loop);
  release(shared_bell->loop);
}

FAULT(threads, the_release_hooks_let_others_change_a_waiting_loop, every_backend) {
  shared_bell = watch(new_loop(0), EV_ASYNC);
  ev_set_loop_release_cb(shared_bell->loop, release, acquire);
  run_threads(change_the_waiting_loop, run_under_the_lock);
}

static void* take_a_turn(void* all) {
  struct ev_loop* loop = ((zoo*)all)->loop;
  for (int i = 0; i < 100; i++) ev_run(loop, EVRUN_NOWAIT);
  expect_zoo_served(all);
  return NULL;
}

FAULT(threads, a_loop_moves_from_thread_to_thread, every_backend) {
  zoo all = new_zoo(new_loop(0));
  /* A child would die with the thread that forked it. */
  free_specimen(all.members[zoo_child]);
  all.members[zoo_child] = new_specimen(all.loop, EV_ASYNC);
  start_zoo(&all);
  for (int i = 0; i < 5; i++) {
    pthread_join(start_thread(take_a_turn, &all), NULL);
    take_a_turn(&all);
  }
  free_zoo(&all);
  ev_loop_destroy(all.loop);
}
