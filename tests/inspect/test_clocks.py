"""--all-clocks. clocks.cpp has the checks that are made inside a program."""

import unittest

from driver import PLANTED, PROGRAMS, SANITIZED, Case

CLOCKS = PROGRAMS / "clocks"
ALL_CLOCKS = "run", "--virtual-time", "--all-clocks"


class AllClocks(Case):
    def test_clocks_move_and_deadlines_hold_in_threads_and_children(self):
        self.assertEqual(self.succeed(*ALL_CLOCKS, CLOCKS).stdout, "")

    @unittest.skipIf(SANITIZED, "the shell cannot load an instrumented observer")
    def test_behind_a_wrapper(self):
        self.assertEqual(self.succeed(*ALL_CLOCKS, "sh", "-c", '"$0"; exit', CLOCKS).stdout, "")

    def test_without_the_flag_the_clocks_stay(self):
        self.assertEqual(self.succeed("run", "--virtual-time", CLOCKS, "real").stdout, "")

    @unittest.skipIf(SANITIZED, "the shell cannot load an instrumented observer")
    def test_without_the_flag_nothing_is_replaced(self):
        maps = self.succeed("run", "--virtual-time", "cat", "/proc/self/maps").stdout
        self.assertIn("libevloom-inspect", maps)
        self.assertNotIn("libevloom-clocks", maps)

    def test_stalls_and_traces_are_measured_in_real_time(self):
        options = "-o", self.trace_file, "--stall", "1m", "--fail-on-stall", *ALL_CLOCKS[1:]
        done = self.succeed("trace", *options, CLOCKS)
        self.assertNotIn("stall", done.stderr)
        ends = [e["ts"] + e["dur"] for e in self.trace()["traceEvents"] if e["ph"] == "X"]
        self.assertLess(max(ends), 600e6)

    def test_a_real_stall_is_still_reported(self):
        done = self.succeed(*ALL_CLOCKS, "--stall", "10ms", PLANTED, "exit_in_callback")
        self.assertRegex(done.stderr, r"slow_exit .* held the loop for [\d.]+ m?s;")
