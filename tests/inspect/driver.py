"""Runs the evloom command for the tests. CMake says where things are, in the environment."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

EVLOOM = os.environ["EVLOOM"]
LIBRARY = Path(os.environ["LIBRARY"]).resolve()
OBSERVED_LIBRARY = LIBRARY.parent / "evloom/libev.so.4"
PROGRAMS = Path(os.environ["PROGRAMS"])
PLANTED = str(PROGRAMS / "planted")
SANITIZED = bool(os.environ.get("SANITIZED"))
HERE = Path(__file__).resolve().parent
PATIENCE = 20

os.environ["LC_ALL"] = "C.UTF-8"


def evloom(*arguments, command=EVLOOM, **options):
    options.setdefault("input", "")
    return subprocess.run(
        [command, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        check=False,
        **options,
    )


def line_of(function):
    """Where a function of planted.c is defined."""
    lines = (HERE / "planted.c").read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if f"static void {function}(" in text)


def state_of(pid):
    return Path(f"/proc/{pid}/status").read_text(errors="replace").split("\nState:\t")[1][0]


def is_running(pid):
    try:
        return state_of(pid) != "Z"
    except OSError:
        return False


def monitor_of(pid):
    maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    return int(maps.split("/memfd:evloom.")[1].split(".")[0])


def slices(trace, name=None):
    return [e for e in trace["traceEvents"] if e["ph"] == "X" and name in (None, e["name"])]


def kill(pid, number=signal.SIGKILL):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Case(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)
        self.trace_file = self.scratch / "trace.json"

    def start(self, *arguments, wrapper=(), **options):
        process = subprocess.Popen(
            [*wrapper, EVLOOM, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def build_on_cxx_api(self, source, *flags):
        if "CXX_LIBRARY" not in os.environ:
            self.skipTest("the C++ API was not built")
        library = Path(os.environ["CXX_LIBRARY"])
        program = self.scratch / Path(source).stem
        flags += "-std=c++20", f"-I{HERE.parents[1]}/include", f"-Wl,-rpath,{library.parent}"
        command = [os.environ["CXX"], *flags, HERE / source, library, LIBRARY, "-o", program]
        subprocess.run(command, check=True)
        return program

    def start_until_ready(self, *arguments, **options):
        process = self.start(*arguments, **options)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def succeed(self, *arguments, **options):
        done = evloom(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def eventually(self, check):
        deadline = time.monotonic() + PATIENCE
        while not (result := check()):
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.02)
        return result

    def loops(self, pid):
        return json.loads(self.succeed("watchers", "--json", pid).stdout)["loops"]

    def trace(self):
        return json.loads(self.trace_file.read_text("ascii"))

    def terminal(self, *arguments, setup=""):
        """Runs the command in a tmux server of its own, and returns a way to command that."""
        server = ["tmux", "-u", "-f", os.devnull, "-S", str(self.scratch / "tmux")]

        def tmux(*words):
            return subprocess.check_output([*server, *words], encoding="utf-8")

        command = shlex.join([EVLOOM, *map(str, arguments)]) + '; echo "status $?"; sleep 60'
        tmux("new-session", "-d", "-x", "110", "-y", "24", "sh", "-c", setup + command)
        self.addCleanup(tmux, "kill-server")
        return tmux
