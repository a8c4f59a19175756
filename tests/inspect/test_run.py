"""evloom run and evloom info: the command line, the launch, stalls, virtual time and shuffling."""

import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from driver import (
    EVLOOM,
    HERE,
    LIBRARY,
    OBSERVED_LIBRARY,
    PATIENCE,
    PLANTED,
    PROGRAMS,
    SANITIZED,
    Case,
    evloom,
    is_running,
    line_of,
    monitor_of,
    state_of,
)


class CommandLine(Case):
    def test_help_has_examples_and_the_manuals_have_every_option(self):
        manual = (HERE.parents[1] / "man/evloom.1").read_text().replace("\\-", "-")
        completion = (HERE.parents[1] / "src/cli/completion.bash").read_text()
        for command in (
            [],
            ["run"],
            ["trace"],
            ["top"],
            ["watchers"],
            ["tasks"],
            ["metrics"],
            ["info"],
        ):
            text = self.succeed(*command, "--help").stdout
            self.assertIn("Example", text)
            for name in command:
                self.assertIn(f"evloom {name}", manual)
                self.assertRegex(completion, rf"-W '[a-z ]*\b{name}\b")
            for option in re.findall(r"^  (?:-\w,)?(--[a-z-]+)", text, re.MULTILINE):
                self.assertIn(option, manual)
                self.assertIn(option, completion)

    def test_version(self):
        self.assertRegex(self.succeed("--version").stdout, r"^evloom \d+\.\d+\.\d+\n$")

    def test_output_that_cannot_be_written_is_an_error(self):
        for word in "--version", "--help", "info":
            done = evloom("-c", '"$0" "$1" >/dev/full', EVLOOM, word, command="sh")
            self.assertEqual(done.returncode, 1)
            self.assertIn("No space left", done.stderr)

    def test_info_explains_what_does_not_work(self):
        text = self.succeed("info").stdout
        self.assertIn(str(LIBRARY), text)
        self.assertRegex(text, r"epoll +yes +the default")
        self.assertRegex(text, r"port +no +only illumos")
        self.assertNotIn("\033", text)

    def test_durations_as_people_type_them(self):
        for text, stalls in [
            (" 10 MS ", True),
            (".01s", True),
            ("10000µs", True),
            ("1m 30s", False),
            ("2 Hours", False),
        ]:
            done = self.succeed("run", f"--stall={text}", PLANTED, "exit_in_callback")
            self.assertEqual("slow_exit" in done.stderr, stalls, text)

    def test_mistakes_get_their_cause(self):
        for arguments, status, cause in [
            (["frob"], 2, "no command 'frob'"),
            (["run"], 2, "name a program"),
            (["run", "--"], 2, "name a program"),
            (["run", "--stal", "1s", "--", PLANTED], 2, "no option --stal"),
            (["run", "--stall", "50", "--", PLANTED], 2, "needs a unit"),
            (["run", "--stall", "5 parsecs", "--", PLANTED], 2, "unknown unit 'parsecs'"),
            (["run", "--stall=-5ms", "--", PLANTED], 2, "is negative"),
            (["run", "--stall", "1,5s", "--", PLANTED], 2, "comma"),
            (["run", "--stall", "1e99s", "--", PLANTED], 2, "longer than a year"),
            (["run", "--stall", "0ms", "--", PLANTED], 2, "above 0"),
            (["run", "--shuffle", "x", "--", PLANTED], 2, "not a whole number"),
            (["run", "--shuffle", "9" * 30, "--", PLANTED], 2, "64 bits"),
            (["run", "--fail-on-stall", "--", PLANTED], 2, "requires --stall"),
            (["run", "--all-clocks", "--", PLANTED], 2, "requires --virtual-time"),
            (["run", "--stall=1s", "--fail-on-stall=no", PLANTED], 2, "takes no value"),
            (["run", "--io-wait", "1s", "--", PLANTED], 2, "--virtual-time"),
            (["run", "--backend", "\033[2J", "--", PLANTED], 2, "no backend '\\x1b[2J'"),
            (["run", "--virtual-time=off", "--", PLANTED], 2, "--virtual-time takes no value"),
            (["watchers", "--json=false", 1], 2, "--json takes no value"),
            (["top", "--once=no", 1], 2, "--once takes no value"),
            (["run", "--backend", "port", "--", PLANTED], 2, "only illumos"),
            (["run", "--", self.scratch / "absent"], 127, "No such file"),
            (["run", "--", HERE / "planted.c"], 126, "Permission denied"),
            (["trace", "--", PLANTED], 2, "--output"),
            (["trace", "-o", self.scratch / "a/b", "--", PLANTED], 125, "cannot write the trace"),
            (["top", "nginx"], 2, "not a whole number"),
            (["top", "-i", "1ms", 1], 2, "shortest"),
            (["watchers", 2**22 + 1], 1, "no process"),
            (["tasks", os.getpid()], 1, "not started with 'evloom run'"),
            (["metrics", 2**22 + 1], 1, "no process"),
            (["watchers", os.getpid()], 1, "not started with 'evloom run'"),
        ]:
            with self.subTest(arguments):
                done = evloom(*arguments)
                self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
                self.assertIn(cause, done.stderr)

    def test_completion(self):
        def complete(*words):
            script = '. "$0"; COMP_WORDS=(evloom "$@") COMP_CWORD=$#; _evloom; echo ${COMPREPLY[*]}'
            file = HERE.parents[1] / "src/cli/completion.bash"
            return subprocess.check_output(["bash", "-c", script, file, *words], text=True).split()

        self.assertEqual(complete("t"), ["trace", "top", "tasks"])
        self.assertEqual(complete("run", "--stall", "1s", "--v"), ["--virtual-time"])
        self.assertEqual(complete("run", "--stall", "1s", "--f"), ["--fail-on-stall"])
        self.assertEqual(complete("trace", "--virtual-time", "--a"), ["--all-clocks"])
        self.assertEqual(complete("run", "--backend", "=", "p"), ["poll"])
        self.assertIn("bash", complete("trace", "-o", "file", "--", "bas"))
        self.assertEqual(complete("run", "--", "program", "--v"), [])
        process = self.start_until_ready("run", PLANTED, "linger")
        self.assertIn(str(process.pid), complete("top", ""))


def as_a_job():
    os.setpgrp()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


class Launch(Case):
    def test_the_program_keeps_the_process_and_sees_no_child_or_file_of_ours(self):
        process = self.start("run", "--stall", "9s", "--", PLANTED, "identity")
        output, errors = process.communicate(timeout=PATIENCE)
        pid, library, children, *_ = output.splitlines()
        self.assertEqual((int(pid), children, errors), (process.pid, "children: 0", ""))
        self.assertEqual(Path(library).resolve(), OBSERVED_LIBRARY)
        self.assertNotRegex(output, "open: (?!anon_inode)")

    def test_arguments_streams_and_status(self):
        words = ["", "a b", "[1,2]", "--help", "top", "--", "--stall"]
        for launcher in ["run"], ["run", "--"], ["trace", "-o", self.trace_file, "--"]:
            done = evloom(*launcher, PLANTED, "echo", 37, *words, input="typed")
            expected = (37, "".join(f"<{word}>" for word in words), "typed")
            self.assertEqual((done.returncode, done.stdout, done.stderr), expected)

    def test_signals_reach_the_program_and_nothing_is_left(self):
        for launcher in ["run"], ["trace", "-o", self.trace_file]:
            for number, status in (signal.SIGUSR1, 42), (signal.SIGTERM, -15), (signal.SIGKILL, -9):
                process = self.start_until_ready(*launcher, "--", PLANTED, "linger")
                monitor = monitor_of(process.pid)
                process.send_signal(number)
                self.assertEqual(process.wait(PATIENCE), status)
                self.eventually(lambda pid=monitor: not is_running(pid))

    def test_signals_for_the_whole_service_spare_the_monitor(self):
        process = self.start_until_ready("run", PLANTED, "linger")
        for number in signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR2, signal.SIGRTMIN:
            os.kill(monitor_of(process.pid), number)
        self.assertEqual(len(self.loops(process.pid)), 1)

    def test_a_program_that_suspends_itself_suspends_the_job(self):
        for launcher in ["run"], ["trace", "-o", self.trace_file]:
            raising = PLANTED, "crash", int(signal.SIGTSTP)
            process = self.start(*launcher, *raising, preexec_fn=as_a_job)
            self.eventually(lambda pid=process.pid: state_of(pid) == "T")
            os.killpg(process.pid, signal.SIGCONT)
            self.assertEqual(process.wait(PATIENCE), 0)

    def test_a_traced_program_is_continued_once(self):
        for whole_job in False, True:
            launcher = "trace", "-o", self.trace_file, "--"
            process = self.start(
                *launcher, PLANTED, "suspend_and_name_signals", preexec_fn=as_a_job
            )
            program = int(process.stdout.readline())
            self.eventually(lambda pid=process.pid: state_of(pid) == "T")
            os.kill(program if whole_job else process.pid, signal.SIGCONT)
            self.assertEqual(process.stdout.readline(), "SIGCONT\n")
            if whole_job:
                process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGWINCH)
            self.assertEqual(process.stdout.readline(), "SIGWINCH\n")

    def test_a_pipe_that_the_program_closes_is_closed(self):
        for launcher in ["run"], ["trace", "-o", self.trace_file]:
            ours, theirs = os.pipe()
            self.addCleanup(os.close, ours)
            self.start_until_ready(
                *launcher, PLANTED, "close_and_linger", theirs, pass_fds=[theirs]
            )
            os.close(theirs)
            self.assertEqual(select.select([ours], [], [], PATIENCE)[0], [ours])

    def test_a_script_whose_interpreter_is_missing(self):
        script = self.scratch / "script"
        script.write_bytes(b"#! /bin/sh\r\n")
        script.chmod(0o755)
        message = f"evloom: cannot run '{script}': its interpreter '/bin/sh\\x0d' does not exist\n"
        for launcher in ["run"], ["trace", "-o", self.trace_file]:
            done = evloom(*launcher, script)
            self.assertEqual((done.returncode, done.stderr), (127, message))

    def test_closed_streams(self):
        script = '"$0" trace -o "$1" --stall 1ms -- "$2" exit_in_callback <&- >&- 2>&-'
        self.succeed("-c", script, EVLOOM, self.trace_file, PLANTED, command="sh")
        self.assertIn("slow_exit", str(self.trace()))

    def test_a_missing_null_device_is_named(self):
        private = "--map-root-user", "--mount", "sh", "-c"
        hide = "mount -t tmpfs empty /dev"
        if evloom(*private, hide, command="unshare").returncode != 0:
            self.skipTest("user namespaces are refused")
        script = hide + ' && exec "$0" run "$1" backend'
        done = evloom(*private, script, EVLOOM, PLANTED, command="unshare")
        self.assertEqual(done.returncode, 125)
        self.assertIn("cannot open /dev/null", done.stderr)

    def test_backend_overrules_noenv(self):
        self.assertEqual(self.succeed("run", PLANTED, "backend").stdout, "1\n")
        for name, flag in ("epoll", 4), (" POLL", 2), ("EVBACKEND_EPOLL", 4), ("0x2", 2):
            done = self.succeed("run", "--backend", name, PLANTED, "backend")
            self.assertEqual(done.stdout, f"{flag}\n")

    def test_rpath_is_overruled_for_the_program_alone(self):
        output = self.succeed("run", PROGRAMS / "planted_rpath", "identity").stdout
        self.assertEqual(Path(output.splitlines()[1]).resolve(), OBSERVED_LIBRARY)
        self.assertNotRegex(output, "preload: .*libev.so")

    def test_a_moved_prefix_with_awkward_characters(self):
        prefix = self.scratch / "my files: $HOME"
        shutil.copytree(Path(EVLOOM).parents[1] / "lib/evloom", prefix / "lib/evloom")
        (prefix / "bin").mkdir()
        command = shutil.copy(EVLOOM, prefix / "bin")
        done = self.succeed("run", "--stall", "1ms", PLANTED, "exit_in_callback", command=command)
        self.assertIn("slow_exit", done.stderr)
        (prefix / "lib/evloom/libev.so.4").unlink()
        self.assertIn("incomplete", evloom("run", PLANTED, command=command).stderr)

    def test_a_program_without_libev(self):
        done = evloom("run", PROGRAMS / "plain")
        self.assertEqual(done.returncode, 7)
        self.assertIn("does not use libev", done.stderr)

    def test_libev_linked_statically(self):
        done = self.succeed("run", PROGRAMS / "planted_with_own_libev", "backend")
        self.assertIn("links libev statically", done.stderr)

    @unittest.skipIf(SANITIZED, "sanitizers need dynamic linking")
    def test_a_static_executable(self):
        done = evloom("run", PROGRAMS / "plain_static")
        self.assertEqual(done.returncode, 7)
        self.assertIn("is a static executable", done.stderr)

    def test_another_architecture(self):
        image = bytearray((PROGRAMS / "plain").read_bytes())
        image[18:20] = b"\x08\x08"
        foreign = self.scratch / "foreign"
        foreign.write_bytes(image)
        foreign.chmod(0o755)
        self.assertIn("another architecture", evloom("run", foreign, errors="replace").stderr)

    @unittest.skipIf(SANITIZED, "the shell cannot load an instrumented observer")
    def test_through_a_wrapper_that_does_not_wait(self):
        script = '"$0" exit_in_callback &'
        done = self.succeed("run", "--stall", "10ms", "--", "sh", "-c", script, PLANTED)
        self.assertIn("slow_exit", done.stderr)
        self.assertNotIn("does not use", done.stderr)

    @unittest.skipIf(SANITIZED, "the leak check needs a main thread")
    def test_our_thread_does_not_keep_the_program_alive(self):
        self.succeed("run", PLANTED, "main_thread_leaves")

    def test_loops_past_the_limit_run_and_are_counted(self):
        done = self.succeed("run", "--stall", "9s", PLANTED, "many_loops")
        self.assertIn("44 loops went unobserved", done.stderr)


class Stalls(Case):
    def stalls(self, limit, *arguments):
        return self.succeed("run", "--stall", limit, "--", PLANTED, *arguments)

    def test_names_function_line_and_watcher(self):
        done = self.stalls("300ms", "stall")
        self.assertRegex(
            done.stderr,
            rf"stall: slow_reader \(.*planted\.c:{line_of('slow_reader')}\) held the loop for "
            rf".*; io watcher reader, fd {int(done.stdout)} read; loop 1 of pid \d+\n",
        )
        self.assertNotIn("innocent", done.stderr)

    def test_a_callback_that_never_returns(self):
        process = self.start_until_ready("run", "--stall", "50ms", PLANTED, "stuck")
        self.assertRegex(
            process.stderr.readline(),
            rf"never_returns \(.*:{line_of('never_returns')}\) is still running after .*; "
            "timer watcher ticker, every 7.00 s",
        )
        self.assertIsNone(process.poll())

    def test_the_report_is_written_before_the_program_ends(self):
        log = self.scratch / "log"
        with log.open("w") as errors:
            command = [EVLOOM, "run", "--stall", "10ms", PLANTED, "exit_in_callback"]
            subprocess.run(command, stderr=errors, check=True)
        self.assertIn("slow_exit", log.read_text())

    def test_a_report_waits_for_room_in_a_nonblocking_pipe(self):
        ours, theirs = os.pipe()
        os.set_blocking(theirs, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(theirs, bytes(4096))
        command = [EVLOOM, "run", "--stall", "10ms", PLANTED, "exit_in_callback"]
        with subprocess.Popen(command, stderr=theirs) as process, open(ours, "rb") as errors:
            os.close(theirs)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.3)
            self.assertIn(b"slow_exit", errors.read().lstrip(b"\0"))

    def test_a_callback_that_executes_an_unobserved_program_is_over(self):
        self.assertEqual(self.stalls("300ms", "replace", shutil.which("sleep"), 0.8).stderr, "")

    def test_waiting_in_a_nested_loop_is_no_stall_but_work_after_it_is(self):
        self.assertEqual(self.stalls("400ms", "nested", 0).stderr, "")
        self.assertIn("runs_nested_loop", self.stalls("50ms", "nested", 60).stderr)

    def test_a_callback_left_by_longjmp_is_forgotten(self):
        self.assertEqual(self.stalls("250ms", "jump").stderr, "")

    def test_cxx_names_and_a_program_with_its_own_observer(self):
        errors = self.succeed("run", "--stall", "10ms", PROGRAMS / "own_observer").stderr
        for name, line in (
            ("shop::till::count_coins", 9),
            ("shop::till::lock_drawer", 10),
            ("shop::sweep_floor", 13),
            ("main.*", 26),
        ):
            self.assertRegex(errors, rf"stall: {name} \(.*own_observer\.cpp:{line}\)")
        self.assertIn("an observer of its own", errors)

    def test_a_stripped_program_gets_an_offset_and_no_wrong_name(self):
        stripped = self.scratch / "stripped"
        subprocess.run(["strip", "-o", stripped, PLANTED], check=True)
        table = subprocess.check_output(["nm", PLANTED], text=True)
        offset = int(re.search(r"(\w+) t slow_exit", table)[1], 16)
        done = self.succeed("run", "--stall", "10ms", stripped, "exit_in_callback")
        self.assertIn(f"stall: stripped+{offset:#x} ", done.stderr)


class VirtualTime(Case):
    def output(self, *arguments):
        return self.succeed("run", "--virtual-time", *arguments).stdout

    def test_an_hour_of_timers_periodics_and_sleep(self):
        ticks_at_half_time, loop_time, after_sleep = map(int, self.output(PLANTED, "hour").split())
        self.assertEqual(ticks_at_half_time, 1800)
        self.assertIn(loop_time, range(3600, 3600 + PATIENCE))
        self.assertIn(after_sleep, range(7200, 7200 + PATIENCE))

    def test_loops_on_two_threads_share_the_clock(self):
        # A thread that the system holds back for long is taken to have left ev_run.
        self.eventually(lambda: self.output(PLANTED, "two_clocks") == "ab" * 50)

    def test_waiting_for_real_io(self):
        self.assertEqual(self.output("--io-wait", "15s", PLANTED, "request", 200), "reply\n")
        self.assertEqual(self.output(PLANTED, "request", 30000), "timeout\n")
        self.eventually(lambda: self.output(PLANTED, "request", 5) == "reply\n")


class Shuffle(Case):
    def test_varies_only_the_open_orders_and_repeats_them(self):
        def order(seed):
            return self.succeed("run", "--shuffle", seed, PLANTED, "order").stdout

        orders = [order(seed) for seed in range(8)]
        self.assertGreater(len(set(orders)), 4)
        self.assertEqual(order("0X3"), orders[3])
        for each in orders:
            self.assertEqual("".join(sorted(each)), "01234567abcd")
            self.assertEqual(each[0], "5")
            self.assertEqual(re.sub(r"\d", "", each), "abcd")
