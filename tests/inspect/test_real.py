"""Unmodified nghttpd and gevent, a real terminal, and other users."""

import os
import re
import shutil
import signal
import socket
import subprocess
import unittest
from pathlib import Path

from driver import EVLOOM, HERE, PATIENCE, PLANTED, PROGRAMS, Case, evloom, slices

NGHTTPD = "/usr/sbin/nghttpd"
NOBODY = 65534


class Nghttpd(Case):
    def serve(self, *launcher):
        (self.scratch / "index.html").write_text("hello")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        options = "--no-tls", "-n", 2, "-a", "127.0.0.1", "-d", self.scratch, self.address[1]
        server = self.start(*launcher, "--", NGHTTPD, *options)

        def listening():
            with socket.socket() as client:
                return client.connect_ex(self.address) == 0

        self.eventually(listening)
        return server

    def load(self, count=2000):
        url = f"http://127.0.0.1:{self.address[1]}/index.html"
        output = subprocess.check_output(["h2load", "-c4", f"-n{count}", url], timeout=PATIENCE)
        self.assertIn(f"{count} succeeded", output.decode())

    def test_backend_shuffle_watchers_and_top(self):
        server = self.serve("run", "--backend", "poll", "--shuffle", 1)
        self.load()
        loops = self.loops(server.pid)
        self.assertEqual([loop["backend"] for loop in loops], ["poll"] * 3)
        self.assertEqual(len({loop["thread"] for loop in loops}), 3)
        targets = [watcher.get("target") for watcher in loops[0]["watchers"]]
        self.assertIn(f"tcp 127.0.0.1:{self.address[1]} listening", targets)

        top = self.start("top", "--once", "-i", "500ms", server.pid)
        while top.poll() is None:
            self.load()
        self.assertRegex(top.stdout.read().split("SOURCE\n")[1], r"(?m)^ +[23] .* io +\S")

    def test_stall_and_trace(self):
        server = self.serve("trace", "-o", self.trace_file, "--stall", "200ms")
        self.load()
        # Opening a FIFO that has no writer blocks nghttpd inside its read callback.
        os.mkfifo(self.scratch / "fifo")
        url = f"http://127.0.0.1:{self.address[1]}/fifo"
        with subprocess.Popen(["nghttp", "-t", "20", url], stderr=subprocess.DEVNULL):
            self.eventually(lambda: re.search("running.*io watcher", server.stderr.readline()))
            server.terminate()
        self.assertEqual(server.wait(PATIENCE), -signal.SIGTERM)
        callbacks = [event for event in slices(self.trace()) if event["cat"] == "callback"]
        self.assertGreater(len(callbacks), 1000)
        self.assertEqual(len({event["tid"] for event in callbacks}), 3)
        self.assertEqual(sum("unfinished" in event["args"] for event in callbacks), 1)

    def test_virtual_time_brings_the_timeout_for_settings(self):
        self.serve("run", "--virtual-time")
        # nghttpd gives a client 10 s to acknowledge its settings.
        with socket.create_connection(self.address, timeout=8) as client:
            received = b"".join(iter(lambda: client.recv(4096), b""))
        goaway_for_settings_timeout = bytes([0, 0, 8, 7] + [0] * 12 + [4])
        self.assertIn(goaway_for_settings_timeout, received)


def gevent(code):
    setup = "import gevent, time; gevent.config.loop = 'libev-cext'; hub = gevent.get_hub()\n"
    return "--", "/usr/bin/python3", "-I", "-u", "-c", setup + code


class Gevent(Case):
    def test_backend_despite_noenv(self):
        done = self.succeed("run", "--backend", "select", *gevent("print(hub.loop.backend)"))
        self.assertEqual(done.stdout, "select\n")

    def test_virtual_time(self):
        code = "t = hub.loop.now(); gevent.sleep(3600); print(int(hub.loop.now() - t) // 60)"
        self.assertEqual(self.succeed("run", "--virtual-time", *gevent(code)).stdout, "60\n")

    def test_shuffle(self):
        code = """
import os, gevent.socket
def wait(number, fd): gevent.socket.wait_read(fd); print(number, end="")
pipes = [os.pipe() for _ in range(8)]
tasks = [gevent.spawn(wait, number, ends[0]) for number, ends in enumerate(pipes)]
gevent.sleep(0.01)
for ends in pipes: os.write(ends[1], b"x")
gevent.joinall(tasks)"""
        orders = [self.succeed("run", "--shuffle", n, *gevent(code)).stdout for n in (1, 2, 1)]
        self.assertEqual(["".join(sorted(order)) for order in orders], ["01234567"] * 3)
        self.assertNotEqual(orders[0], orders[1])
        self.assertEqual(orders[0], orders[2])

    def test_stall_and_trace(self):
        code = "gevent.sleep(0.01); time.sleep(0.2); gevent.sleep(0.01)"
        done = self.succeed("trace", "-o", self.trace_file, "--stall", "100ms", *gevent(code))
        self.assertRegex(done.stderr, r"stall: \S+ .*held the loop for .*; timer watcher")
        timers = [e for e in slices(self.trace()) if e.get("args", {}).get("type") == "timer"]
        self.assertGreaterEqual(timers[0]["dur"], 200_000)

    def test_watchers_and_top(self):
        code = "gevent.spawn(print, 'ready'); gevent.sleep(500)"
        process = self.start_until_ready("run", *gevent(code))
        (loop,) = self.loops(process.pid)
        (timer,) = [watcher for watcher in loop["watchers"] if watcher["type"] == "timer"]
        self.assertAlmostEqual(timer["remaining"], 500, delta=PATIENCE)
        self.assertIn("gevent/libev/corecext", timer["module"])
        self.assertIn("1 timer", self.succeed("top", "-i", "50ms", process.pid).stdout)


class Sanitizer(Case):
    def test_an_instrumented_program_behind_a_wrapper(self):
        program = self.scratch / "instrumented"
        self.succeed("-fsanitize=address", "-o", program, HERE / "plain.c", command="gcc")
        done = evloom("run", "--", "env", program)
        self.assertEqual(done.returncode, 7, done.stderr)


class Terminal(Case):
    def shows(self, tmux, pattern, *options):
        self.eventually(lambda: re.search(pattern, tmux("capture-pane", "-p", *options), re.S))

    def test_top_draws_follows_a_resize_and_quits(self):
        tmux = self.terminal("top", self.start_until_ready("run", PLANTED, "busy").pid)
        self.shows(tmux, r"over the last.*BACKEND.*2 timer.*hot_spot.*q quits")
        self.shows(tmux, r"\033\[36m.*timer", "-e")
        tmux("resize-window", "-x", "80", "-y", "12")
        self.shows(tmux, r"p99 +max *\n.*hot_spot.*q quits")
        tmux("send-keys", "q")
        self.shows(tmux, r"^status 0\s*$")

    def test_top_ends_with_the_program(self):
        process = self.start_until_ready("run", PLANTED, "busy")
        tmux = self.terminal("top", "-i", "100ms", process.pid)
        self.shows(tmux, "hot_spot")
        process.kill()
        self.shows(tmux, "has ended.*status 0")

    def test_an_interrupt_restores_the_screen_and_ends_top_by_that_signal(self):
        process = self.start_until_ready("run", PLANTED, "busy")
        tmux = self.terminal("top", process.pid, setup="trap : INT; ")
        self.shows(tmux, "q quits")
        tmux("send-keys", "C-c")
        self.shows(tmux, r"^status 130\s*$")

    def test_top_prints_text_where_the_cursor_cannot_move(self):
        process = self.start_until_ready("run", PLANTED, "busy")
        tmux = self.terminal("top", "-i", "200ms", process.pid, setup="TERM=dumb ")
        self.shows(tmux, r"\nLOOP .*hot_spot.*\nstatus 0")

    def test_tables_have_colour_on_a_terminal(self):
        self.shows(self.terminal("info"), r"\033\[32myes", "-e")

    def test_the_man_page_formats_without_warnings(self):
        page = HERE.parents[1] / "man/evloom.1"
        done = self.succeed("--warnings", "-l", page, command="man")
        self.assertEqual(done.stderr, "")
        self.assertIn("--virtual-time", done.stdout)


@unittest.skipUnless(os.geteuid() == 0, "acting as another user needs root")
class OtherUsers(Case):
    def setUp(self):
        super().setUp()
        self.scratch.chmod(0o755)
        shutil.copytree(Path(EVLOOM).parents[1] / "lib/evloom", self.scratch / "lib/evloom")
        (self.scratch / "bin").mkdir()
        self.command = shutil.copy(EVLOOM, self.scratch / "bin")

    def as_nobody(self, *arguments):
        return evloom(*arguments, command=self.command, user=NOBODY, group=NOBODY, extra_groups=[])

    def test_another_user_is_refused(self):
        process = self.start_until_ready("run", PLANTED, "linger")
        for viewer in "watchers", "top", "tasks", "metrics":
            done = self.as_nobody(viewer, process.pid)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn("Permission denied", done.stderr)

    def test_an_ordinary_user_needs_no_privilege(self):
        planted = shutil.copy(PLANTED, self.scratch)
        done = self.as_nobody("run", "--stall", "10ms", planted, "exit_in_callback")
        self.assertIn("slow_exit", done.stderr)

    def test_a_setuid_program_runs_unobserved(self):
        if os.statvfs(self.scratch).f_flag & os.ST_NOSUID:
            self.skipTest("the temporary folder ignores setuid")
        program = shutil.copy(PROGRAMS / "plain", self.scratch)
        os.chown(program, NOBODY, NOBODY)
        os.chmod(program, 0o4755)
        done = evloom("run", program)
        self.assertEqual(done.returncode, 7)
        self.assertIn("is setuid, so the loader ignores", done.stderr)
