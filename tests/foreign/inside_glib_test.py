"""Runs examples/foreign/inside_glib, whose path is in $EXAMPLE."""

import os
import signal
import subprocess
import tempfile
import time
import unittest

EXAMPLE = os.environ["EXAMPLE"]
PATIENCE = 20


def run(stdin, **environment):
    return subprocess.run(
        [EXAMPLE],
        stdin=stdin,
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=PATIENCE,
        check=False,
    )


def activity(process):
    """The process's CPU ticks and context switches so far."""
    with open(f"/proc/{process.pid}/stat") as stat:
        fields = stat.read().rpartition(")")[2].split()
    with open(f"/proc/{process.pid}/status") as status:
        switches = sum(int(line.split()[1]) for line in status if "ctxt_switches" in line)
    return int(fields[11]) + int(fields[12]) + switches


class InsideGlib(unittest.TestCase):
    def start(self):
        """Returns once both loops' first timers have fired."""
        process = subprocess.Popen(
            [EXAMPLE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        first = {process.stdout.readline(), process.stdout.readline()}
        self.assertEqual(first, {"GLib: timeout\n", "evloom: silence\n"})
        return process

    def test_input_wakes_glib_and_restarts_the_timer(self):
        process = self.start()
        began = time.monotonic()
        process.stdin.write("one\n")
        self.assertEqual(process.stdout.readline(), "one\n")
        self.assertEqual(process.stdout.readline(), "evloom: silence\n")
        self.assertGreaterEqual(time.monotonic() - began, 0.2)
        process.stdin.close()
        self.assertEqual(process.wait(PATIENCE), 0)

    def test_a_signal_wakes_glib(self):
        process = self.start()
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.stdout.readline(), "evloom: SIGTERM\n")
        self.assertEqual(process.wait(PATIENCE), 0)

    @unittest.skipUnless(os.path.exists("/proc/self/status"), "needs Linux's /proc")
    def test_both_loops_sleep_when_there_is_nothing_to_do(self):
        process = self.start()
        for _ in range(50):
            before = activity(process)
            time.sleep(0.2)
            if activity(process) == before:
                return
        self.fail("the process never came to rest")

    def test_a_regular_file_is_read_although_no_descriptor_shows_it(self):
        with tempfile.TemporaryFile("w+") as file:
            file.write("x" * 20000 + "\n")
            file.seek(0)
            result = run(file)
        self.assertEqual((result.returncode, result.stdout.count("x")), (0, 20000))

    def test_a_backend_without_a_descriptor_is_refused(self):
        result = run(subprocess.DEVNULL, LIBEV_FLAGS="poll")
        self.assertEqual(result.returncode, 1)
        self.assertIn("no backend with a descriptor", result.stderr)


unittest.main()
