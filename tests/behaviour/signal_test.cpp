// Signals and children.
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <set>

#include "behaviour/watchers.hpp"

namespace evloom::test {
namespace {

struct sigaction disposition(int signum) {
  struct sigaction current {};
  sigaction(signum, nullptr, &current);
  return current;
}

bool is_default(int signum) { return disposition(signum).sa_handler == SIG_DFL; }

bool is_blocked(int signum) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signum) == 1;
}

void change_mask(int how, int signum) {
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, signum);
  sigprocmask(how, &mask, nullptr);
}

void do_nothing(int) {}

using signals = with_loop;

TEST_F(signals, the_first_watcher_installs_a_restarting_handler_and_the_last_removes_it) {
  signal_watcher first(loop, SIGUSR1), second(loop, SIGUSR1);
  EXPECT_NE(disposition(SIGUSR1).sa_flags & SA_RESTART, 0);
  first.stop();
  EXPECT_FALSE(is_default(SIGUSR1));
  EXPECT_FALSE(is_blocked(SIGUSR1));
  second.stop();
  EXPECT_TRUE(is_default(SIGUSR1));
}

TEST_F(signals, the_last_stop_restores_the_earlier_handler_unlike_libev) {
  std::signal(SIGUSR1, do_nothing);
  signal_watcher(loop, SIGUSR1).stop();
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), do_nothing);
}

TEST_F(signals, deliveries_coalesce_and_keep_errno) {
  signal_watcher watcher(loop, SIGUSR1, {"signal"});
  errno = EDOM;
  for (int i = 0; i < 3; ++i) raise(SIGUSR1);
  EXPECT_EQ(errno, EDOM);
  EXPECT_EQ(watcher.calls, 0);
  EXPECT_EQ(step(loop), "signal");
  EXPECT_TRUE(sleeps(loop));
  EXPECT_EQ(watcher.calls, 1);
}

TEST_F(signals, one_from_another_process_ends_a_wait) {
  for (const unsigned flags : {0U, unsigned{EVFLAG_SIGNALFD}}) {
    const test_loop waiting(flags);
    signal_watcher watcher(waiting, SIGUSR1);
    const pid_t child = spawn([] {
      ev_sleep(moment);
      kill(getppid(), SIGUSR1);
    });
    EXPECT_TRUE(run_until(waiting, [&] { return watcher.calls > 0; })) << flags;
    EXPECT_EQ(wait_for(child), 0);
  }
}

TEST_F(signals, one_that_lands_just_before_the_poll_ends_the_wait) {
  signal_watcher watcher(loop, SIGUSR1);
  poll_hooks hooks(loop);
  hooks.release = [] { raise(SIGUSR1); };
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 1);
}

TEST_F(signals, an_unwatched_one_ends_once_without_a_callback) {
  timer_watcher far(loop, distant);
  std::signal(SIGUSR2, do_nothing);
  const pid_t child = spawn([] {
    while (kill(getppid(), SIGUSR2) == 0) ev_sleep(0.005);
  });
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  kill(child, SIGKILL);
  wait_for(child);
  std::signal(SIGUSR2, SIG_DFL);
}

void expect_blocked_signal_to_wait(unsigned flags) {
  const test_loop loop(flags);
  change_mask(SIG_BLOCK, SIGUSR1);
  signal_watcher watcher(loop, SIGUSR1, {"signal"});
  raise(SIGUSR1);
  EXPECT_EQ(step(loop), "");
  change_mask(SIG_UNBLOCK, SIGUSR1);
  EXPECT_EQ(step(loop), "signal");
  change_mask(SIG_BLOCK, SIGUSR1);
  watcher.stop();
  EXPECT_TRUE(is_blocked(SIGUSR1));
  change_mask(SIG_UNBLOCK, SIGUSR1);
}

TEST_F(signals, a_blocked_signal_stays_blocked) { expect_blocked_signal_to_wait(0); }

TEST_F(signals, nosigmask_leaves_the_mask_alone_unlike_libev) {
  expect_blocked_signal_to_wait(EVFLAG_NOSIGMASK);
}

TEST_F(signals, feed_signal_acts_at_the_next_poll_and_feed_signal_event_at_once) {
  signal_watcher watcher(loop, SIGUSR1, {"signal"});
  ev_feed_signal(SIGUSR1);
  EXPECT_FALSE(ev_is_pending(&watcher));
  EXPECT_EQ(step(loop), "signal");
  ev_feed_signal_event(loop, SIGUSR1);
  EXPECT_EQ(ev_clear_pending(loop, &watcher), EV_SIGNAL);
}

TEST_F(signals, feeding_an_unwatched_signal_or_the_wrong_loop_is_ignored) {
  const test_loop other;
  signal_watcher watcher(loop, SIGUSR1, {"signal"});
  ev_feed_signal(SIGUSR2);
  for (int signum : {SIGUSR2, 0, -1, 1000}) ev_feed_signal_event(loop, signum);
  ev_feed_signal_event(other, SIGUSR1);
  signal_watcher late(loop, SIGUSR2, {"late"});
  raise(SIGUSR1);
  EXPECT_EQ(step(other), "");
  EXPECT_EQ(step(loop), "signal");
}

TEST_F(signals, one_caught_before_the_last_stop_is_forgotten_unlike_libev) {
  signal_watcher stale(loop, SIGUSR1, {"stale"}), fresh(loop, SIGUSR2, {"fresh"});
  raise(SIGUSR1);
  stale.stop();
  step(loop);
  stale.start();
  raise(SIGUSR2);
  EXPECT_EQ(step(loop), "fresh");
}

TEST_F(signals, the_handler_outlives_the_loop) {
  EXPECT_TRUE(run_in_child([&] {
    signal_watcher abandoned(loop, SIGUSR1);
    loop.destroy();
    EXPECT_FALSE(is_default(SIGUSR1));
  }));
}

TEST_F(signals, one_left_on_a_destroyed_loop_can_be_claimed_unlike_libev) {
  EXPECT_TRUE(run_in_child([&] {
    const test_loop next;
    signal_watcher abandoned(loop, SIGUSR1);
    loop.destroy();
    raise(SIGUSR1);
    signal_watcher heir(next, SIGUSR1, {"heir"});
    EXPECT_EQ(step(next), "");
    raise(SIGUSR1);
    EXPECT_EQ(step(next), "heir");
  }));
}

TEST(linux_signalfd, blocks_from_start_to_stop_and_leaves_the_disposition_alone) {
  const test_loop loop(EVFLAG_SIGNALFD);
  signal_watcher first(loop, SIGUSR1), second(loop, SIGUSR1);
  EXPECT_TRUE(is_default(SIGUSR1));
  first.stop();
  ASSERT_TRUE(is_blocked(SIGUSR1));
  raise(SIGUSR1);
  step(loop);
  EXPECT_EQ(second.calls, 1);
  second.stop();
  EXPECT_FALSE(is_blocked(SIGUSR1));
}

TEST(linux_signalfd, takes_fed_signals_unlike_libev) {
  const test_loop loop(EVFLAG_SIGNALFD);
  signal_watcher watcher(loop, SIGUSR1);
  ev_feed_signal(SIGUSR1);
  EXPECT_TRUE(returns_by_itself(loop, EVRUN_ONCE));
  EXPECT_EQ(watcher.calls, 1);
}

// Returns once the change has happened, and leaves its status to be collected.
void await_change(pid_t child, int change) {
  siginfo_t info;
  while (waitid(P_PID, child, &info, change | WNOWAIT) != 0) ASSERT_EQ(errno, EINTR);
}

pid_t dead_child(int code) {
  const pid_t child = spawn([code] { _exit(code); });
  await_change(child, WEXITED);
  return child;
}

pid_t sleeping_child() {
  return spawn([] { ev_sleep(2 * patience); });
}

bool is_reaped(pid_t child) {
  siginfo_t info;
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 && errno == ECHILD;
}

struct children : ::testing::Test {
  children() { take_trail(); }

  bool await_call(const record& watcher, int calls = 1) {
    return run_until(loop, [&] { return watcher.calls >= calls; });
  }

  test_loop loop = test_loop::make_default();
};

TEST_F(children, the_default_loop_holds_sigchld_without_a_reference) {
  EXPECT_FALSE(is_default(SIGCHLD));
  EXPECT_EQ(ev_run(loop, 0), 0);
  loop.destroy();
  EXPECT_TRUE(is_default(SIGCHLD));
  const test_loop other;
  EXPECT_TRUE(is_default(SIGCHLD));
}

TEST_F(children, an_exit_is_reported_to_a_watcher_started_afterwards) {
  const pid_t child = dead_child(7);
  child_watcher watcher(loop, child), other(loop, getpid());
  ASSERT_TRUE(await_call(watcher));
  EXPECT_EQ(watcher.revents, EV_CHILD);
  EXPECT_EQ(watcher.rpid, child);
  EXPECT_TRUE(WIFEXITED(watcher.rstatus) && WEXITSTATUS(watcher.rstatus) == 7);
  EXPECT_TRUE(ev_is_active(&watcher));
  EXPECT_EQ(ev_priority(&watcher), EV_MAXPRI);
  EXPECT_EQ(other.calls, 0);
  EXPECT_TRUE(is_reaped(child));
}

TEST_F(children, every_matching_watcher_is_told) {
  const pid_t child = dead_child(0);
  child_watcher any(loop, 0), first(loop, child), second(loop, child);
  ASSERT_TRUE(await_call(any));
  EXPECT_EQ(any.rpid, child);
  EXPECT_EQ(any.calls + first.calls + second.calls, 3);
}

TEST_F(children, unwatched_children_are_reaped) {
  const pid_t child = dead_child(0);
  EXPECT_TRUE(run_until(loop, [&] { return is_reaped(child); }));
}

TEST_F(children, statuses_come_singly_within_one_iteration) {
  std::set<std::pair<pid_t, int>> wanted, seen;
  for (int code = 0; code < 8; ++code) wanted.emplace(dead_child(code), code);
  child_watcher any(loop, 0);
  any.action = [&] { seen.emplace(any.rpid, WEXITSTATUS(any.rstatus)); };
  step(loop);
  EXPECT_EQ(seen, wanted);
  EXPECT_EQ(any.calls, 8);
}

TEST_F(children, trace_adds_stop_and_continue) {
  const pid_t child = sleeping_child();
  child_watcher tracing(loop, child, 1), plain(loop, child);
  kill(child, SIGSTOP);
  EXPECT_TRUE(await_call(tracing, 1) && WIFSTOPPED(tracing.rstatus));
  kill(child, SIGCONT);
  EXPECT_TRUE(await_call(tracing, 2) && WIFCONTINUED(tracing.rstatus));
  EXPECT_EQ(plain.calls, 0);
  kill(child, SIGKILL);
  EXPECT_TRUE(await_call(tracing, 3) && WIFSIGNALED(tracing.rstatus));
  EXPECT_EQ(plain.calls, 1);
}

TEST_F(children, a_signal_watcher_on_sigchld_works_beside_them) {
  signal_watcher signal(loop, SIGCHLD);
  child_watcher any(loop, 0);
  dead_child(0);
  EXPECT_TRUE(await_call(any));
  EXPECT_EQ(signal.calls, 1);
  signal.stop();
  dead_child(0);
  EXPECT_TRUE(await_call(any, 2));
}

// gevent takes the handler away until it needs child watchers.
TEST_F(children, reaping_happens_only_through_the_installed_handler) {
  const struct sigaction installed = disposition(SIGCHLD);
  std::signal(SIGCHLD, SIG_DFL);
  step(loop);
  const pid_t own = dead_child(3);
  run_for(loop, moment);
  EXPECT_EQ(WEXITSTATUS(wait_for(own)), 3);

  sigaction(SIGCHLD, &installed, nullptr);
  child_watcher watcher(loop, dead_child(4));
  EXPECT_TRUE(await_call(watcher));
}

TEST_F(children, a_later_handler_overrides_the_loops) {
  std::signal(SIGCHLD, do_nothing);
  const pid_t own = dead_child(3);
  run_for(loop, moment);
  EXPECT_EQ(WEXITSTATUS(wait_for(own)), 3);
  std::signal(SIGCHLD, SIG_DFL);
}

TEST_F(children, one_that_died_before_the_loop_existed_is_reported_unlike_libev) {
  loop.destroy();
  const pid_t child = dead_child(5);
  const test_loop later = test_loop::make_default();
  child_watcher watcher(later, child);
  EXPECT_TRUE(run_until(later, [&] { return watcher.calls > 0; }));
  EXPECT_EQ(WEXITSTATUS(watcher.rstatus), 5);
}

TEST(linux_signalfd, reports_children) {
  const test_loop loop = test_loop::make_default(EVFLAG_SIGNALFD);
  child_watcher watcher(loop, dead_child(6));
  EXPECT_TRUE(run_until(loop, [&] { return watcher.calls > 0; }));
  EXPECT_EQ(WEXITSTATUS(watcher.rstatus), 6);
}

}  // namespace
}  // namespace evloom::test
