"""The stack in a stall report, and --fail-on-stall."""

import signal
import time
import unittest

from driver import PATIENCE, PLANTED, PROGRAMS, SANITIZED, Case, evloom, is_running, kill
from stack_checks import BLOCKING, StackCase, frames_of, read_report


class Stacks(StackCase):
    def test_each_way_to_sleep_is_shown_and_not_disturbed(self):
        self.check_sleeping(BLOCKING)

    def test_a_running_thread(self):
        self.check_running(BLOCKING)

    def test_a_thread_that_keeps_entering_calls_is_not_disturbed(self):
        process = self.start("run", "--stall", "1ms", BLOCKING, "flicker")
        self.finish(process, "it was (blocked|running)")

    def test_a_callback_that_has_returned_is_shown_where_it_stayed_longest(self):
        def shows_the_longer_wait():
            process = self.stall(BLOCKING, "two_places")
            process.stdout.readline()
            time.sleep(0.2)
            last = process.communicate("\n", timeout=PATIENCE)[1].split("stall: ")[-1]
            return "held the loop for" in last and "in_poll" in last

        self.eventually(shows_the_longer_wait)

    def test_a_forked_child(self):
        self.finish(self.stall(BLOCKING, "poll", "in_child"), frames_of("poll"))

    def test_without_perf_events_it_says_so_and_still_shows_a_sleeping_thread(self):
        for kind, pattern in [
            ("busy", "it was running; no stack: .*perf_event_open.*not permitted"),
            ("poll", frames_of("poll")),
        ]:
            self.finish(self.stall(BLOCKING, kind, wrapper=[BLOCKING, "without_perf"]), pattern)


class FailOnStall(Case):
    def check(self, limit, *program):
        return self.start("run", "--stall", limit, "--fail-on-stall", "--", *program)

    def stalled(self, *arguments):
        process = self.check("20ms", BLOCKING, *arguments)
        pid = int(process.stdout.readline())
        self.assertIn("stall: on_timer", read_report(process))
        return process, pid

    def test_a_stall_fails_a_run_that_would_have_passed(self):
        cases = [(["poll"], 123), (["poll", 7], 7), (["poll", "in_child"], 123)]
        for arguments, status in cases:
            process, _ = self.stalled(*arguments)
            errors = process.communicate("\n", timeout=PATIENCE)[1]
            self.assertEqual(process.returncode, status, errors)
            self.assertRegex(
                errors, "--fail-on-stall: a callback held its loop for over 20.* ms\n$"
            )

    def test_signals_other_than_sigterm_show_through(self):
        for number, status in (signal.SIGTERM, 123), (signal.SIGUSR2, -signal.SIGUSR2):
            process, _ = self.stalled("poll")
            process.send_signal(number)
            self.assertEqual(process.wait(PATIENCE), status)

    def test_without_a_stall_the_run_ends_as_the_program_does(self):
        for status in 0, 7:
            process = self.check("1m", BLOCKING, "poll", status)
            errors = process.communicate("\n", timeout=PATIENCE)[1]
            self.assertEqual((process.returncode, errors), (status, ""))
        process = self.start_until_ready("run", "--stall=1m", "--fail-on-stall", PLANTED, "linger")
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), -signal.SIGTERM)

    def test_a_stall_that_ends_in_exit(self):
        for launcher in ["run"], ["trace", "-o", self.trace_file]:
            options = "--stall", "10ms", "--fail-on-stall"
            self.assertEqual(
                evloom(*launcher, *options, PLANTED, "exit_in_callback").returncode, 123
            )

    def test_a_stall_that_ends_without_running_destructors(self):
        def fails():
            process = self.check("20ms", BLOCKING, "exit", "in_child")
            process.stdout.readline()
            time.sleep(0.05)
            errors = process.communicate("\n", timeout=PATIENCE)[1]
            return process.returncode == 123 and "when the process ended" in errors

        self.eventually(fails)

    def test_a_child_that_ends_in_a_quick_callback_is_no_stall(self):
        def passes():
            process = self.check("100ms", BLOCKING, "quick_exit", "in_child")
            child = int(process.stdout.readline())
            self.eventually(lambda: not is_running(child))
            time.sleep(0.4)
            process.communicate("\n", timeout=PATIENCE)
            return process.returncode == 0

        self.eventually(passes)

    @unittest.skipIf(SANITIZED, "the shell cannot load an instrumented observer")
    def test_a_run_that_nothing_watched_does_not_pass(self):
        for program in ["true"], [PROGRAMS / "planted_with_own_libev", "exit_in_callback"]:
            done = evloom("run", "--stall", "1m", "--fail-on-stall", *program)
            self.assertEqual(done.returncode, 125)
            self.assertIn("no loop was observed", done.stderr)

    @unittest.skipIf(SANITIZED, "the shell cannot load an instrumented observer")
    def test_a_process_that_is_left_running_is_mentioned(self):
        process = self.check("1m", "sh", "-c", '"$0" linger & echo $! >&2; read x', PLANTED)
        self.addCleanup(kill, int(process.stderr.readline()))
        self.assertEqual(process.stdout.readline(), "ready\n")
        print(file=process.stdin, flush=True)
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertIn("left a process running", process.stderr.readline())
