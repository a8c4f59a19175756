"""evloom trace, watchers and top."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
from itertools import pairwise

from driver import (
    EVLOOM,
    PATIENCE,
    PLANTED,
    PROGRAMS,
    Case,
    evloom,
    is_running,
    kill,
    line_of,
    monitor_of,
    slices,
    state_of,
)

HOSTILE = 'a"b\\\033[31m\n\u202eé\udcff'


class Trace(Case):
    def record(self, *arguments, **options):
        return evloom("trace", "-o", self.trace_file, "--", PLANTED, *arguments, **options)

    def test_callbacks_waits_and_counters(self):
        fd = int(self.record("stall").stdout)
        trace = self.trace()
        (slow,) = slices(trace, "slow_reader")
        self.assertGreaterEqual(slow["dur"], 400_000)
        self.assertEqual((slow["args"]["type"], slow["args"]["fd"]), ("io", fd))
        self.assertRegex(slow["args"]["source"], rf"planted\.c:{line_of('slow_reader')}$")
        counters = {e["name"]: e["args"] for e in trace["traceEvents"] if e["ph"] == "C"}
        self.assertEqual(counters["loop 1 references"], {"count": 2})
        self.assertIn("loop 1 lag", counters)
        self.assertEqual(trace["otherData"], {"dropped_records": 0, "unobserved_loops": 0})

    def test_threads_and_workers_have_their_own_tracks(self):
        parent, worker = map(int, self.record("family").stdout.split())
        trace = self.trace()
        found = [slices(trace, name)[0] for name in ("innocent", "in_thread", "in_worker")]
        self.assertEqual([event["pid"] for event in found], [parent, parent, worker])
        named = {e["tid"] for e in trace["traceEvents"] if e["name"] == "thread_name"}
        self.assertEqual(len(named), 3)
        self.assertEqual({event["tid"] for event in found}, named)
        self.assertTrue(slices(trace, "wait"))
        for track in named:
            for first, second in pairwise(e for e in slices(trace) if e["tid"] == track):
                self.assertLessEqual(first["ts"] + first["dur"], second["ts"] + 0.001)

    def test_workers_that_have_ended_make_room_for_more(self):
        def has_them_all():
            self.record("brief_workers")
            return sum(e["name"] == "thread_name" for e in self.trace()["traceEvents"]) == 1001

        # The system may hold the monitor back until the room has run out.
        self.eventually(has_them_all)

    def test_a_crash_leaves_the_guilty_callback_last(self):
        def no_core():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        for number in signal.SIGABRT, signal.SIGKILL:
            done = self.record("crash", int(number), preexec_fn=no_core)
            self.assertEqual(done.returncode, -number)
            last = slices(self.trace())[-1]
            self.assertEqual((last["name"], last["args"]["unfinished"]), ("crashes", True))
            self.assertTrue(slices(self.trace(), "innocent"))

    def test_killing_the_whole_job(self):
        arguments = "trace", "-o", self.trace_file, PLANTED, "busy"
        process = self.start_until_ready(*arguments, start_new_session=True)
        monitor = monitor_of(process.pid)
        os.killpg(process.pid, signal.SIGKILL)
        self.eventually(lambda: not is_running(monitor))
        self.assertTrue(slices(self.trace(), "announce"))

    def test_the_file_is_whole_between_batches(self):
        process = self.start_until_ready("trace", "-o", self.trace_file, PLANTED, "linger")
        whole = re.compile(".*announce.*}}\n", re.S)
        text = self.eventually(lambda: whole.fullmatch(self.trace_file.read_text()))[0]
        self.assertTrue(slices(json.loads(text), "announce"))
        self.assertIsNone(process.poll())

    def test_what_does_not_fit_is_counted(self):
        process = self.start("trace", "-o", self.trace_file, PLANTED, "flood")
        monitor = int(process.stdout.readline().split("/")[2])
        self.addCleanup(kill, monitor, signal.SIGCONT)
        os.kill(monitor, signal.SIGSTOP)
        process.stdin.close()
        self.assertEqual(process.stdout.readline(), "ready\n")
        os.kill(monitor, signal.SIGCONT)
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertIn("dropped records", process.stderr.read())

        trace = self.trace()
        dropped = trace["otherData"]["dropped_records"]
        self.assertLess(len(slices(trace, "flooding")), 100_000)
        kept = [event for event in trace["traceEvents"] if event["ph"] in "XC"]
        self.assertGreaterEqual(len(kept) + dropped, 200_000)

    def test_a_file_that_cannot_grow_stays_valid(self):
        process = self.start("trace", "-o", self.trace_file, PLANTED, "flood")
        monitor = int(process.stdout.readline().split("/")[2])
        resource.prlimit(monitor, resource.RLIMIT_FSIZE, (300_000, 300_000))
        _, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, 0)
        self.assertIn("cannot be written: File too large", errors)
        self.assertGreater(self.trace()["otherData"]["dropped_records"], 190_000)

    def test_into_a_pipe(self):
        done = self.succeed("trace", "-o", "-", PLANTED, "exit_in_callback")
        self.assertTrue(slices(json.loads(done.stdout), "slow_exit"))

    def test_the_programs_output_stays_out_of_the_trace(self):
        for name in "-", "/dev/stdout":
            done = self.succeed("trace", "-o", name, PLANTED, "backend")
            self.assertEqual(done.stderr, "1\n")
            self.assertTrue(json.loads(done.stdout)["traceEvents"])
        done = evloom("-c", '"$0" trace -o - "$1" backend 2>&1', EVLOOM, PLANTED, command="sh")
        self.assertEqual(done.returncode, 125)
        self.assertIn("standard error goes there too", done.stdout)

    def test_names_stay_text(self):
        program = shutil.copy(PLANTED, self.scratch / HOSTILE)
        self.succeed("trace", "-o", self.trace_file, program, "exit_in_callback")
        (name,) = [e["args"] for e in self.trace()["traceEvents"] if e["name"] == "process_name"]
        self.assertEqual(name, {"name": HOSTILE[:-1] + "\ufffd"})


class Watchers(Case):
    def test_names_what_keeps_a_sleeping_loop_alive(self):
        process = self.start_until_ready("run", PLANTED, "linger")
        (loop,) = self.loops(process.pid)
        self.assertEqual((loop["pid"], loop["references"]), (process.pid, 3))
        io, timer, signal_watcher, stat = loop["watchers"]
        self.assertRegex(io["target"], r"^tcp 127\.0\.0\.1:\d+ listening$")
        self.assertEqual(timer["callback"], "forgotten_heartbeat")
        self.assertEqual(timer["line"], line_of("forgotten_heartbeat"))
        self.assertEqual((timer["variable"], timer["repeat"]), ("forgotten_timer", 3600))
        self.assertAlmostEqual(timer["remaining"], 7200, delta=PATIENCE)
        self.assertEqual((signal_watcher["signal_name"], stat["path"]), ("SIGUSR1", "missing"))

        table = self.succeed("watchers", process.pid).stdout
        self.assertIn("4 active watchers, 3 references (1 given up by ev_unref)", table)
        self.assertRegex(
            table, r"timer +forgotten_timer +due in \w+, every 1h00m +forgotten_heartbeat +planted"
        )

    def test_paths_stay_text(self):
        process = self.start_until_ready("run", PLANTED, "linger", HOSTILE)
        self.assertEqual(self.loops(process.pid)[0]["watchers"][3]["path"], HOSTILE[:-1] + "\ufffd")
        table = self.succeed("watchers", process.pid).stdout
        self.assertIn(r'a"b\\x1b[31m\x0a\xe2\x80\xaeé\xff', table)

    def test_a_stuck_loop_names_its_holder(self):
        process = self.start_until_ready("run", PLANTED, "stuck")
        viewer = self.start("watchers", process.pid)
        self.assertRegex(viewer.stdout.read(), r"No answer: never_returns .* has held the loop")
        (loop,) = self.loops(process.pid)
        self.assertEqual((loop["answered"], loop["held_by"]["callback"]), (False, "never_returns"))

    def test_asking_at_once_waits_for_the_program_to_start(self):
        def is_found():
            command = ["sh", "-c", 'sleep 0.2; exec "$0" run "$1" linger', EVLOOM, PLANTED]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                listing = evloom("watchers", process.pid).stdout
                process.kill()
            return "forgotten_timer" in listing

        # The wait is limited, and the system may hold the program back for longer.
        self.eventually(is_found)

    def test_a_program_whose_main_thread_has_left(self):
        process = self.start_until_ready("run", PLANTED, "hand_over")
        self.eventually(lambda: state_of(process.pid) == "Z")
        self.assertEqual(len(self.loops(process.pid)[0]["watchers"]), 4)

    def test_a_program_that_was_rebuilt_while_it_runs(self):
        program = self.scratch / "server"
        shutil.copy(PLANTED, program)
        process = self.start_until_ready("run", program, "linger")
        os.replace(shutil.copy(PROGRAMS / "planted_with_own_libev", self.scratch), program)
        timer = self.loops(process.pid)[0]["watchers"][1]
        self.assertEqual(
            (timer["callback"], timer["line"], timer["variable"]),
            ("forgotten_heartbeat", line_of("forgotten_heartbeat"), "forgotten_timer"),
        )

    def test_a_daemon(self):
        process = self.start("run", PLANTED, "daemonise")
        daemon = int(process.stdout.readline())
        self.addCleanup(kill, daemon)
        self.assertEqual((process.stdout.readline(), process.wait(PATIENCE)), ("ready\n", 0))
        (loop,) = self.loops(daemon)
        self.assertEqual((loop["pid"], len(loop["watchers"])), (daemon, 4))

    def test_the_program_outlives_its_monitor(self):
        process = self.start_until_ready("run", "--stall", "9s", PLANTED, "linger")
        monitor = monitor_of(process.pid)
        os.kill(monitor, signal.SIGKILL)
        self.eventually(lambda: not is_running(monitor))
        self.assertIn("monitor process is gone", evloom("watchers", process.pid).stderr)
        process.send_signal(signal.SIGUSR1)
        self.assertEqual(process.wait(PATIENCE), 42)


class Top(Case):
    def test_names_the_hot_callback(self):
        process = self.start_until_ready("run", PLANTED, "busy")
        text = self.succeed("top", "--interval", "500ms", process.pid).stdout
        self.assertNotIn("\033", text)
        self.assertIn("watchers: 2 timer", text)
        hottest = text.split("SOURCE\n")[1].splitlines()[0]
        self.assertRegex(hottest, rf"timer +hot_spot +planted\.c:{line_of('hot_spot')}$")

        busy, worst_lag, unit = re.search(r"([\d.]+)% \[.* ([\d.]+) (m?s) .*epoll", text).groups()
        self.assertGreater(float(busy), 10)
        self.assertGreater(float(worst_lag) * (1 if unit == "ms" else 1000), 18)

    def test_a_stuck_loop_is_fully_busy(self):
        process = self.start_until_ready("run", PLANTED, "stuck")
        text = self.succeed("top", "-i", "50ms", process.pid).stdout
        self.assertRegex(text, r"(9\d|100)\.\d% \[.*\n +held for .* by never_returns")
