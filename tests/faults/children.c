/* Children belong to the process too, and each status exists only once. */
#include <sys/prctl.h>

#include "kit/probe.h"

static void expect_status(probe* watcher, pid_t child, int status) {
  RUN_UNTIL(watcher->loop, watcher->events || watcher->errors);
  CHECK_EQ(watcher->revents, EV_CHILD);
  CHECK_EQ(watcher->as.child.rpid, child);
  CHECK_EQ(watcher->as.child.rstatus, status);
}

static void expect_reaped(pid_t child) { CHECK(waitpid(child, NULL, WNOHANG) < 0); }

static struct ev_loop* loop_for_round(int round) {
  const unsigned flags = with_backend(round & 2 ? EVFLAG_SIGNALFD : 0);
  note("round %d", round);
  return round & 1 ? ev_default_loop(flags) : ev_loop_new(flags);
}

FAULT(children, dead_before_the_start, every_backend) {
  for (int round = 0; round < 4; round++) {
    const pid_t before_the_loop = spawn_zombie(1);
    struct ev_loop* loop = loop_for_round(round);
    expect_status(watch_child(loop, before_the_loop), before_the_loop, W_EXITCODE(1, 0));
    const pid_t after_the_loop = spawn_zombie(2);
    expect_status(watch_child(loop, after_the_loop), after_the_loop, W_EXITCODE(2, 0));
    expect_reaped(after_the_loop);
    ev_loop_destroy(loop);
  }
}

FAULT(children, dead_while_another_was_watched, every_backend) {
  probe* busy = watch_child(new_loop(0), spawn_sleeper());
  const pid_t child = spawn_zombie(4);
  expect_sleep(busy->loop);
  expect_status(watch_child(busy->loop, child), child, W_EXITCODE(4, 0));
}

FAULT(children, a_burst_is_reported_whole, every_backend) {
  for (int round = 0; round < 4; round++) {
    struct ev_loop* loop = loop_for_round(round);
    probe* any = watch_child(loop, 0);
    probe* each[40];
    for (int i = 0; i < COUNT(each); i++) each[i] = watch_child(loop, spawn_zombie(i));
    for (int i = 0; i < COUNT(each); i++)
      expect_status(each[i], each[i]->as.child.pid, W_EXITCODE(i, 0));
    RUN_UNTIL(loop, any->events == COUNT(each));
    settle(loop);
    CHECK_EQ(any->events, COUNT(each));
    ev_loop_destroy(loop);
  }
}

FAULT(children, a_burst_behind_an_unwatched_zombie, every_backend) {
  struct ev_loop* loop = new_loop(0);
  const pid_t unwatched = spawn_zombie(9);
  probe* each[40];
  for (int i = 0; i < COUNT(each); i++) each[i] = watch_child(loop, spawn_sleeper());
  settle(loop);
  for (int i = 0; i < COUNT(each); i++) kill(each[i]->as.child.pid, SIGKILL);
  for (int i = 0; i < COUNT(each); i++) expect_status(each[i], each[i]->as.child.pid, SIGKILL);
  expect_sleep(loop);
  CHECK_EQ(waitpid(unwatched, NULL, WNOHANG), unwatched);
}

FAULT(children, one_child_on_several_loops, every_backend) {
  struct ev_loop* loops[] = {EV_DEFAULT, new_loop(0), new_loop(0)};
  for (int first = 0; first < COUNT(loops); first++) {
    note("loop %d runs first", first);
    const pid_t child = spawn_sleeper();
    probe* watchers[COUNT(loops)];
    for (int i = 0; i < COUNT(loops); i++) watchers[i] = watch_child(loops[i], child);
    kill(child, SIGKILL);
    for (int i = 0; i < COUNT(loops); i++)
      expect_status(watchers[(first + i) % COUNT(loops)], child, SIGKILL);
    for (int i = 0; i < COUNT(loops); i++) settle(loops[i]), CHECK_EQ(watchers[i]->events, 1);
  }
}

FAULT(children, the_default_loop_hands_over_what_it_reaps, every_backend) {
  struct ev_loop* other = new_loop(0);
  probe* any = watch_child(EV_DEFAULT, 0);
  probe* any_other = watch_child(other, 0);
  probe* each[40];
  for (int i = 0; i < COUNT(each); i++) each[i] = watch_child(other, spawn_zombie(i));
  RUN_UNTIL(EV_DEFAULT, any->events == COUNT(each));
  ev_loop_destroy(EV_DEFAULT);
  for (int i = 0; i < COUNT(each); i++)
    expect_status(each[i], each[i]->as.child.pid, W_EXITCODE(i, 0));
  RUN_UNTIL(other, any_other->events == COUNT(each));
  const pid_t later = spawn_zombie(5);
  expect_status(watch_child(other, later), later, W_EXITCODE(5, 0));
}

FAULT(children, handing_over_needs_no_memory, every_backend) {
  use_metered_heap();
  struct ev_loop* other = new_loop(0);
  probe* any = watch_child(EV_DEFAULT, 0);
  probe* any_other = watch_child(other, 0);
  probe* each[100];
  for (int i = 0; i < COUNT(each); i++) each[i] = watch_child(other, spawn_zombie(i));
  heap.budget = 0;
  awaiting("every status on both loops", __LINE__);
  while (any->events < COUNT(each) || any_other->events < COUNT(each)) {
    settle(EV_DEFAULT);
    settle(other);
  }
  for (int i = 0; i < COUNT(each); i++) CHECK_EQ(each[i]->events, 1);
}

FAULT(children, unwatched_ones_are_reaped_by_the_default_loop_alone, every_backend) {
  probe* watcher = watch_child(new_loop(0), 0);
  stop(watcher);
  const pid_t child = spawn_zombie(0);
  settle(watcher->loop);
  siginfo_t info;
  CHECK(!waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  settle(EV_DEFAULT);
  const pid_t later = spawn_zombie(0);
  settle(EV_DEFAULT);
  expect_reaped(child);
  expect_reaped(later);
}

FAULT(children, stops_and_continues_on_any_loop, every_backend) {
  for (int round = 0; round < 4; round++) {
    struct ev_loop* loop = loop_for_round(round);
    const pid_t child = spawn_sleeper();
    probe* plain = watch_child(loop, child);
    probe* tracing = new_probe(loop, EV_CHILD);
    ev_child_set(&tracing->as.child, child, 1);
    start(tracing);
    kill(child, SIGSTOP);
    expect_event(tracing);
    CHECK(WIFSTOPPED(tracing->as.child.rstatus));
    kill(child, SIGCONT);
    expect_event(tracing);
    CHECK(WIFCONTINUED(tracing->as.child.rstatus));
    kill(child, SIGKILL);
    expect_status(plain, child, SIGKILL);
    CHECK_EQ(tracing->events, 3);
    ev_loop_destroy(loop);
  }
}

FAULT(children, sigchld_was_ignored, every_backend) {
  signal(SIGCHLD, SIG_IGN);
  for (int round = 0; round < 4; round++) {
    probe* watcher = watch_child(loop_for_round(round), spawn_sleeper());
    kill(watcher->as.child.pid, SIGKILL);
    expect_status(watcher, watcher->as.child.pid, SIGKILL);
    ev_loop_destroy(watcher->loop);
    CHECK(signal(SIGCHLD, SIG_IGN) == SIG_IGN);
  }
}

FAULT(children, beside_a_signal_watcher_on_sigchld, every_backend) {
  for (int round = 0; round < 4; round++) {
    struct ev_loop* loop = loop_for_round(round);
    probe* signal_watcher = watch_signal(loop, SIGCHLD);
    probe* any = watch_child(loop, 0);
    spawn_zombie(0);
    RUN_UNTIL(loop, signal_watcher->events && any->events);
    stop(signal_watcher);
    spawn_zombie(0);
    expect_event(any);
    start(signal_watcher);
    stop(any);
    spawn_zombie(0);
    expect_event(signal_watcher);
    ev_loop_destroy(loop);
    wait(NULL);
  }
}

FAULT(children, reaped_by_the_program_behind_the_loops_back, every_backend) {
  const pid_t child = spawn_sleeper();
  probe* watcher = watch_child(new_loop(0), child);
  settle(watcher->loop);
  NEED(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
  expect_sleep(watcher->loop);
  CHECK_EQ(watcher->events, 0);
}

FAULT(children, a_status_waits_while_the_invoke_hook_holds_it_back, every_backend) {
  probe* any = watch_child(EV_DEFAULT, 0);
  ev_set_invoke_pending_cb(EV_DEFAULT, ev_verify);
  for (int i = 0; i < 5; i++) {
    spawn_zombie(i);
    settle(EV_DEFAULT);
  }
  ev_set_invoke_pending_cb(EV_DEFAULT, ev_invoke_pending);
  RUN_UNTIL(EV_DEFAULT, any->events == 5);
}

FAULT(children, a_watcher_moves_on_to_the_next_dead_child, every_backend) {
  probe* first = watch_child(new_loop(0), spawn_zombie(1));
  const pid_t second = spawn_zombie(2);
  expect_event(first);
  stop(first);
  ev_child_set(&first->as.child, second, 0);
  start(first);
  first->events = 0;
  expect_status(first, second, W_EXITCODE(2, 0));
}

FAULT(children, reaped_by_the_default_loop_before_the_start_on_another, every_backend) {
  struct ev_loop* other = new_loop(0);
  probe* any = watch_child(EV_DEFAULT, 0);
  const pid_t children[] = {spawn_zombie(0), spawn_zombie(1), spawn_zombie(2)};
  RUN_UNTIL(EV_DEFAULT, any->events == COUNT(children));
  IN_CHILD {
    probe* stranger = watch_child(other, children[0]);
    settle(other);
    CHECK_EQ(stranger->events, 0);
  }
  for (int i = 0; i < COUNT(children); i++)
    expect_status(watch_child(other, children[i]), children[i], W_EXITCODE(i, 0));
}

FAULT(children, reported_on_one_loop_before_the_start_on_another, every_backend) {
  struct ev_loop* loops[] = {EV_DEFAULT, new_loop(0), new_loop(0)};
  for (int first = 0; first < COUNT(loops); first++) {
    note("loop %d runs first", first);
    const pid_t child = spawn_zombie(first);
    for (int i = 0; i < COUNT(loops); i++) {
      probe* watcher = watch_child(loops[(first + i) % COUNT(loops)], child);
      expect_status(watcher, child, W_EXITCODE(first, 0));
      stop(watcher);
      start(watcher);
      settle(watcher->loop);
      CHECK_EQ(watcher->events, 1);
    }
  }
}

/* The pid is no child at the start, so among many such it is asked only in a later search. */
FAULT(children, adopted_after_the_start_and_hidden_by_an_unwatched_zombie, every_backend) {
  NEED(!prctl(PR_SET_CHILD_SUBREAPER, 1));
  struct ev_loop* loop = new_loop(0);
  spawn_zombie(9);
  int news[2];
  NEED(!pipe(news));
  const pid_t parent = fork_child();
  if (parent == 0) {
    const pid_t own = fork();
    if (own == 0) alarm(60), pause();
    _exit(write(news[1], &own, sizeof own) < 0 || pause());
  }
  pid_t grandchild = 0;
  NEED(read(news[0], &grandchild, sizeof grandchild) > 0 && grandchild > 0);
  /* No process has a number this high. */
  for (int i = 0; i < 100; i++) watch_child(loop, 5000000 + i);
  probe* watcher = watch_child(loop, grandchild);
  kill(parent, SIGKILL);
  NEED(waitpid(parent, NULL, 0) == parent);
  kill(grandchild, SIGKILL);
  expect_status(watcher, grandchild, SIGKILL);
  expect_sleep(loop);
}
