"""Coroutine programs at full size and as users build them, and Prometheus's own check."""

import os
import resource
import shutil
import subprocess

from driver import PLANTED
from task_checks import HOSTILE, SOURCE, TaskCase, marked


class Size(TaskCase):
    def test_9000_connections_fit_on_a_screen(self):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if hard < 9100:
            self.skipTest("the limit on descriptors is too low")
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        process, connect = self.server("automatic", "run")
        for _ in range(9000):
            connect()
        text = self.text("tasks", process.pid)
        self.assertLess(len(text.splitlines()), 12)
        self.assertIn(f"9000 x task serve at planted_tasks.cpp:{marked('serve reads')}\n", text)
        self.assertRegex(text, r"9000 x read from descriptor \d+\.\.90\d\d\n")

    def test_what_does_not_fit_is_said_to_be_missing(self):
        process = self.start_until_ready("run", self.program, "crowd", 110_000)
        self.eventually(lambda: "Some are left out" in self.text("tasks", process.pid))


class Builds(TaskCase):
    def test_optimised_and_stripped(self):
        program = self.build_on_cxx_api(SOURCE.name, "-O2", "-s")
        self.check_hang(self.start_until_ready("run", program, "hang").pid)
        errors = self.succeed("run", "--stall", "200ms", program, "stalls").stderr
        self.assertRegex(errors, r"stall: blocks \(.*planted_tasks\.cpp:\d+\) held")


class Prometheus(TaskCase):
    def test_promtool_accepts_it_whatever_the_names(self):
        if not shutil.which("promtool"):
            self.skipTest("promtool is missing")
        for original, scenario in (
            (self.program, "hang"),
            (self.program, "stuck"),
            (PLANTED, "busy"),
        ):
            program = shutil.copy(original, self.scratch / (HOSTILE + scenario))
            process = self.start_until_ready("run", program, scenario)
            text = self.succeed("metrics", process.pid, env=os.environ | {"LC_ALL": "C"}).stdout
            self.assertIn(r'program="a\"b\\\\x1b[31m\\x0a\\xe2\\x80\\xaeé\\xff', text)
            done = subprocess.run(
                ["promtool", "check", "metrics"],
                input=text.encode(),
                capture_output=True,
                check=False,
            )
            self.assertEqual((done.returncode, done.stdout + done.stderr), (0, b""))
