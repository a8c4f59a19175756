// Children, under everything that a program may do with SIGCHLD, on new kernels and old.
#include <sched.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "files/helpers.hpp"

namespace evloom {
namespace {

enum class kernel { as_it_is, keeps_no_status, cannot_wait_for_pidfd, has_no_pidfd };
constexpr std::array every_kernel{kernel::as_it_is, kernel::keeps_no_status,
                                  kernel::cannot_wait_for_pidfd, kernel::has_no_pidfd};

// Each is older than the one before, so they can follow each other in one process.
void become(kernel wanted) {
  constexpr unsigned by_pidfd = 3;
  if (wanted >= kernel::keeps_no_status) refuse_call(SYS_ioctl, ENOTTY);
  if (wanted >= kernel::cannot_wait_for_pidfd) {
    refuse_call(SYS_waitid, EINVAL, ~0U, by_pidfd);
    refuse_call(SYS_pidfd_send_signal, ENOSYS);
  }
  if (wanted >= kernel::has_no_pidfd) refuse_call(SYS_clone, EINVAL, CLONE_PIDFD, CLONE_PIDFD);
}

void need_kept_statuses() {
  utsname system{};
  need(uname(&system));
  if (strverscmp(system.release, "6.15") < 0) skip("this kernel keeps no status in a pidfd");
}

void set_sigchld(void (*handler)(int), int flags = 0) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | flags;
  need(sigaction(SIGCHLD, &action, nullptr));
}

void block_signal(int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
}

std::tuple<void (*)(int), int, int> sigchld_state() {
  struct sigaction action {};
  need(sigaction(SIGCHLD, nullptr, &action));
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return {action.sa_handler, action.sa_flags & SA_NOCLDWAIT, sigismember(&mask, SIGCHLD)};
}

bool has_no_children() { return waitpid(-1, nullptr, WNOHANG | __WALL) < 0 && errno == ECHILD; }

process exit_with(int code) {
  return process::spawn({"sh", "-c", "exit " + std::to_string(code)}).value();
}

process wait_for_input() {
  return process::spawn({"sh", "-c", "read line; exit 7"}, {.input = stdio::pipe}).value();
}

// Until it has ended, whoever reaps it.
void let_end(const process& child) {
  siginfo_t ignored{};
  while (waitid(P_PID, child.id(), &ignored, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
}

exit_status status_of(loop& own, process& child) {
  return own.run(with_timeout(20s, child.wait())).value();
}

void expect_children_to_report(loop& own) {
  process quick = exit_with(3);
  let_end(quick);
  process slow = wait_for_input();
  process killed = wait_for_input();
  EXPECT_EQ(status_of(own, quick).code, 3);
  EXPECT_EQ(own.run(with_timeout(2ms, slow.wait())).error(), errc::timed_out);
  killed.kill().value();
  EXPECT_EQ(status_of(own, killed).signal, SIGTERM);
  slow.input().close();
  EXPECT_EQ(status_of(own, slow).code, 7);
  EXPECT_EQ(process::spawn({"/nowhere"}).error(), std::errc::no_such_file_or_directory);
  (void)wait_for_input();
  own.run();
  EXPECT_TRUE(has_no_children());
}

void expect_reports_on_every_kernel() {
  const auto found = sigchld_state();
  for (const kernel each : every_kernel) {
    SCOPED_TRACE(static_cast<int>(each));
    become(each);
    loop own;
    expect_children_to_report(own);
    EXPECT_TRUE(sigchld_state() == found);
  }
}

std::atomic<int> handler_calls = 0;

void count_call(int) { ++handler_calls; }

void reap_everything(int) {
  const int saved = errno;
  while (waitpid(-1, nullptr, WNOHANG) > 0) ++handler_calls;
  errno = saved;
}

FAULT(Children, ReportWithSigchldAtItsDefault) { expect_reports_on_every_kernel(); }

FAULT(Children, ReportWithSigchldBlockedAndLeaveItPending) {
  block_signal(SIGCHLD);
  expect_reports_on_every_kernel();
  sigset_t pending;
  sigpending(&pending);
  EXPECT_EQ(sigismember(&pending, SIGCHLD), 1);
}

FAULT(Children, ReportWithSigchldIgnored) {
  set_sigchld(SIG_IGN);
  expect_reports_on_every_kernel();
}

FAULT(Children, ReportWithNoCldWait) {
  set_sigchld(count_call, SA_NOCLDWAIT);
  expect_reports_on_every_kernel();
  EXPECT_GE(handler_calls, 4);
}

FAULT(Children, LeaveTheProgramsHandlerInPlaceEvenBesideADefaultLoop) {
  const auto reaper = test::test_loop::make_default();
  set_sigchld(count_call);
  expect_reports_on_every_kernel();
  EXPECT_GE(handler_calls, 4);
}

FAULT(Children, LeaveSigchldIgnoredWhereTheKernelKeepsTheStatus) {
  need_kept_statuses();
  set_sigchld(SIG_IGN);
  const process child = wait_for_input();
  EXPECT_EQ(std::get<0>(sigchld_state()), SIG_IGN);
}

FAULT(Children, LeaveNoZombiesOfOthersAfterReplacingAnIgnoredSigchld) {
  become(kernel::keeps_no_status);
  set_sigchld(SIG_IGN);
  loop own;
  process child = wait_for_input();
  const pid_t other = test::spawn([] {});
  siginfo_t ignored{};
  EXPECT_EQ(waitid(P_PID, other, &ignored, WEXITED | WNOWAIT), 0);
  child.input().close();
  EXPECT_EQ(status_of(own, child).code, 7);
  EXPECT_TRUE(has_no_children());
}

task<> run_quick_children(std::size_t /*index*/) {
  for (int code = 0; code < 40; ++code) {
    process child = exit_with(code);
    if (code % 2 == 0) let_end(child);
    const result<exit_status> status = co_await child.wait();
    EXPECT_EQ(status.value().code, code);
  }
}

FAULT(Children, ReportThoughAHandlerOnAnotherThreadReapsThem) {
  need_kept_statuses();
  set_sigchld(reap_everything);
  run(on_threads(2, run_quick_children));
  EXPECT_GT(handler_calls, 0);
  EXPECT_EQ(std::get<0>(sigchld_state()), reap_everything);
}

FAULT(Children, WhoseStatusIsGoneSaySoAndAreNotSignalled) {
  for (const kernel each : {kernel::keeps_no_status, kernel::has_no_pidfd}) {
    become(each);
    loop own;
    process child = exit_with(3);
    test::wait_for(child.id());
    refuse_call(SYS_kill, EPERM);
    EXPECT_TRUE(child.kill());
    EXPECT_EQ(own.run(child.wait()).error(), std::errc::no_child_process);
  }
}

void expect_sharing_with_the_default_loop(unsigned flags) {
  const auto reaper = test::test_loop::make_default(flags);
  for (const kernel each : every_kernel) {
    SCOPED_TRACE(static_cast<int>(each));
    become(each);
    loop on_default(reaper);
    expect_children_to_report(on_default);
    loop other;
    process child = exit_with(4);
    EXPECT_TRUE(test::run_until(reaper, [&] { return ::kill(child.id(), 0) != 0; }));
    EXPECT_EQ(status_of(other, child).code, 4);
  }
}

FAULT(Children, ReportThoughTheDefaultLoopReapsThem) { expect_sharing_with_the_default_loop(0); }

FAULT(Children, ReportThoughADefaultLoopWithASignalfdReapsThem) {
  expect_sharing_with_the_default_loop(EVFLAG_SIGNALFD);
}

FAULT(Children, AreAlsoSeenByAChildWatcher) {
  for (const kernel each : every_kernel) {
    SCOPED_TRACE(static_cast<int>(each));
    become(each);
    loop own;
    for (int round = 0; round < 10; ++round) {
      process child = wait_for_input();
      bool was_seen = false;
      const child_watcher watcher(own, child.id(), [&] { was_seen = true; });
      child.input().close();
      EXPECT_EQ(status_of(own, child).code, 7);
      run_until(own, [&] { return was_seen; });
    }
  }
}

FAULT(Children, ReportAfterAChildWatcherHasReapedThemAndGone) {
  for (const kernel each : every_kernel) {
    SCOPED_TRACE(static_cast<int>(each));
    become(each);
    process child = exit_with(5);
    {
      const test::test_loop reaper;
      ev_child watcher{};
      ev_child_init(
          &watcher, [](struct ev_loop*, ev_child*, int) {}, child.id(), 0);
      ev_child_start(reaper, &watcher);
      EXPECT_TRUE(test::run_until(reaper, [&] { return watcher.rpid == child.id(); }));
      ev_child_stop(reaper, &watcher);
    }
    loop own;
    EXPECT_EQ(status_of(own, child).code, 5);
  }
}

FAULT(Children, RunWhenThereIsNoDescriptorLeft) {
  // A program needs some to load its libraries, and gets these when exec closes them.
  const test::channel spare = test::make_pipe();
  set_sigchld(SIG_IGN);
  loop own;
  own.run(sleep_for(1ms));
  const auto taken = use_up_descriptors();
  process child = process::spawn({"sh", "-c", "exit 6"}, {.input = stdio::null}).value();
  EXPECT_EQ(status_of(own, child).code, 6);
  EXPECT_EQ(process::spawn({"true"}, {.output = stdio::pipe}).error(),
            std::errc::too_many_files_open);
  EXPECT_EQ(std::get<0>(sigchld_state()), SIG_IGN);
}

FAULT(Children, CostNothingWhileTheyRun) {
  for (const kernel each : {kernel::as_it_is, kernel::has_no_pidfd}) {
    become(each);
    loop own;
    const process child = wait_for_input();
    own.run(sleep_for(100ms));
    EXPECT_TRUE(rests(own));
  }
}

FAULT(Children, AreLeftAloneByAForkedCopyOfTheirOwner) {
  loop own;
  std::optional<process> child = wait_for_input();
  EXPECT_TRUE(test::run_in_child([&] { child.reset(); }));
  child->input().close();
  EXPECT_EQ(status_of(own, *child).code, 7);
}

std::string output_of(const strings& command) {
  process child = process::spawn(command, {.output = stdio::pipe, .error = stdio::output}).value();
  return run(read_everything(child.output()));
}

FAULT(Children, StartWithNoSignalIgnoredOrBlocked) {
  for (const int number : {SIGPIPE, SIGCHLD, SIGRTMAX}) std::signal(number, SIG_IGN);
  block_signal(SIGTERM);
  EXPECT_EQ(output_of({"grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"}),
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

FAULT(Children, GetTheirPipesThoughTheStandardDescriptorsAreClosed) {
  const test::descriptor saved(need(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)));
  loop own;
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  process child =
      process::spawn({"sh", "-c", "cat; echo done >&2"},
                     {.input = stdio::null, .output = stdio::null, .error = stdio::pipe})
          .value();
  const bool are_still_free = fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0;
  need(dup2(saved, STDOUT_FILENO));
  EXPECT_TRUE(are_still_free);
  EXPECT_EQ(own.run(read_everything(child.error())), "done\n");
}

FAULT(Children, SayWhetherTheDirectoryOrTheProgramIsMissing) {
  const std::error_code folder = process::spawn({"true"}, {.directory = "/nowhere"}).error();
  EXPECT_EQ(folder, errc::missing_working_directory);
  EXPECT_EQ(folder, std::errc::no_such_file_or_directory);
  const std::error_code program = process::spawn({"/nowhere"}, {.directory = "/"}).error();
  EXPECT_NE(program, errc::missing_working_directory);
  EXPECT_EQ(program, std::errc::no_such_file_or_directory);
  EXPECT_TRUE(has_no_children());
}

FAULT(Children, AreFoundThroughPathAndNeverGivenToAShell) {
  workshop own;
  own.run(fs::make_directory("first")).value();
  own.run(fs::replace("first/tool", "#!/bin/sh\necho first\n", 0600)).value();
  own.run(fs::replace("tool", "#!/bin/sh\necho here\n", 0700)).value();
  own.run(fs::replace("bare", "echo bare\n", 0700)).value();
  setenv("PATH", "/nowhere:first:", 1);
  EXPECT_EQ(output_of({"tool"}), "here\n");
  EXPECT_EQ(process::spawn({"bare"}).error(), std::errc::executable_format_error);
  EXPECT_EQ(process::spawn({""}).error(), std::errc::no_such_file_or_directory);
  setenv("PATH", "first:/nowhere", 1);
  EXPECT_EQ(process::spawn({"tool"}).error(), std::errc::permission_denied);
  unsetenv("PATH");
  EXPECT_EQ(output_of({"echo", "found"}), "found\n");
}

FAULT(Signals, AShortWriteLeavesAPendingSigpipeAlone) {
  block_signal(SIGPIPE);
  raise(SIGPIPE);
  pipe_ends ends = make_pipe().value();
  const std::string bytes = pattern(1 << 20);
  EXPECT_LT(run(ends.writer.write_some(bytes)).value(), bytes.size());
  sigset_t pending;
  sigpending(&pending);
  EXPECT_EQ(sigismember(&pending, SIGPIPE), 1);
}

}  // namespace
}  // namespace evloom
