"""What the tests of stall reports share. blocking.c describes the program that they run."""

import os
import re
import time
from pathlib import Path

from driver import HERE, PATIENCE, PROGRAMS, Case, evloom

BLOCKING = str(PROGRAMS / "blocking")
SLEEPING = "sleep nanosleep poll epoll_wait sigtimedwait recv write mutex buffer".split()
SLEEPING += ["variable_array", "handler"]
RUNNING = ["busy", "clock"]


def setting(name, default):
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else default


def marked(mark, function=None, source="blocking.c"):
    """A pattern for the frame at the line that has this mark."""
    lines = (HERE / source).read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if re.search(rf"mark: {mark}\b", text))
    return rf"evloom:     #\d+ +{function or mark} \(\S*{source}:{line}\)\n"


def frames_of(kind):
    """The program's own frames, with nothing between them."""
    own = marked(kind, f"in_{kind}") + marked("inlined") + marked("on_timer")
    return own + r"(.*\n)+" + marked("main")


def read_report(process):
    """Each report is one write."""
    return os.read(process.stderr.fileno(), 1 << 16).decode()


class StackCase(Case):
    def setUp(self):
        super().setUp()
        if os.uname().machine != "x86_64":
            self.skipTest("a sleeping thread's whole stack can be found only on x86-64")
        if setting("yama/ptrace_scope", 0) > 1:
            self.skipTest("Yama lets no process read another")

    def stall(self, *program, **options):
        return self.start("run", "--stall", "20ms", "--", *program, **options)

    def finish(self, process, pattern):
        """Releases the program once it is reported, and checks that it noticed nothing."""
        process.stdout.readline()
        # An earlier callback that had to wait for a processor is a stall too.
        while "is still running" not in (report := read_report(process)):
            self.assertTrue(report, "it ended without a report")
        if "was running:" in pattern and "perf_event" in report and not self.may_use_perf():
            self.skipTest("the system refuses perf_event_open")
        if not re.search(pattern, report):
            # On a crowded machine it had not got there yet. The last report has its longest stay.
            time.sleep(3)
            report = ""
        errors = process.communicate("\n", timeout=PATIENCE)[1]
        self.assertEqual(process.returncode, 0, errors)
        self.assertRegex(report or errors, pattern)
        return report or errors

    def may_use_perf(self):
        return evloom("run", BLOCKING, "try_perf").returncode == 0

    def check_sleeping(self, program, **options):
        started = [(kind, self.stall(program, kind, **options)) for kind in SLEEPING]
        for kind, process in started:
            with self.subTest(kind):
                self.finish(process, r"blocked in a system call:\n(.*\n)+" + frames_of(kind))

    def check_running(self, program, **options):
        for kind in RUNNING:
            process = self.stall(program, kind, **options)
            self.finish(process, r"was running:\n(.*\n)*" + frames_of(kind))
