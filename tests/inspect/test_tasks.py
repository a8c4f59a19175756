"""The command on coroutine programs, and its metrics."""

import json
import os
import re
import signal
import time

from driver import PATIENCE, PLANTED, kill, slices, state_of
from task_checks import HOSTILE, TaskCase, marked

ESCAPED = r'a"b\\x1b[31m\x0a\xe2\x80\xaeé\xff'


class Tree(TaskCase):
    def test_a_hang_shows_who_holds_the_permits(self):
        process = self.start_until_ready("run", self.program, "hang")
        self.check_hang(process.pid)
        text = self.text("tasks", process.pid)
        at = "at planted_tasks.cpp:"
        for line in (
            f"20 x task wants_permit {at}{marked('wants')}",
            "  20 x semaphore.acquire",
            f'permit held by task inherits_permit {at}{marked("heir sleeps")}, named "heir"',
            f"permit taken in hang {at}{marked('stray taken')}, now in no task's frame",
        ):
            self.assertIn(line + "\n", text)
        self.assertEqual(self.text("tasks", "--all", process.pid).count("task wants_permit"), 20)

    def test_a_wait_counts_from_the_latest_step(self):
        process, connect = self.server("readiness", "run")
        old, recent = connect(), connect()
        self.until_reading(process.pid)
        time.sleep(0.2)
        began = time.monotonic()
        self.request(recent, b"x")
        loop = self.until_reading(process.pid)
        first, second = (task for task in loop["tasks"] if task["function"] == "serve")
        self.assertIn(f":{old.getsockname()[1]}", first["waits"][0]["target"].split("->")[1])
        self.assertLess(second["waiting"], time.monotonic() - began)
        self.assertGreater(second["age"] - second["waiting"], 0.2)
        self.assertGreater(first["waiting"], second["waiting"])

        old.close()
        fewer = loop["task_count"] - 1
        self.answer("tasks", process.pid, lambda loops: loops[0]["task_count"] == fewer)

    def test_each_thread_has_its_own(self):
        process = self.start("run", self.program, "threads")

        def names(loops):
            return sorted(
                [task["name"] for task in loop["tasks"] if task["name"]] for loop in loops
            )

        self.eventually(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 2)
        self.answer("tasks", process.pid, lambda loops: names(loops) == [[], ["on 0"], ["on 1"]])

    def test_names_stay_text(self):
        process = self.start_until_ready("run", self.program, "named", HOSTILE)
        (loop,) = self.answer("tasks", process.pid)
        self.assertEqual(loop["tasks"][0]["name"], HOSTILE[:-1] + "\ufffd")
        self.assertIn(f'named "{ESCAPED}"', self.text("tasks", process.pid))
        self.assertIn(f'task "{ESCAPED}"', self.text("watchers", process.pid))

    def test_a_long_name_is_cut(self):
        process = self.start_until_ready("run", self.program, "named", "n" * 5000)
        self.assertEqual(
            self.answer("tasks", process.pid)[0]["tasks"][0]["name"], "n" * 397 + "..."
        )

    def test_a_stuck_loop_names_its_task_and_a_stopped_one_says_so(self):
        process = self.start_until_ready("run", self.program, "stuck", HOSTILE)
        text, document = (self.start("tasks", *flag, process.pid) for flag in ([], ["--json"]))
        self.assertRegex(
            text.stdout.read(),
            rf"No answer: gets_stuck \(.*:{marked('gets_stuck')}\) has held the loop for .*; "
            rf'task "{re.escape(ESCAPED)}", resumed at line {marked("stuck resumes")}\.\n',
        )
        (loop,) = json.load(document.stdout)["loops"]
        self.assertEqual((loop["answered"], loop["held_by"]["callback"]), (False, "gets_stuck"))

        os.kill(process.pid, signal.SIGSTOP)
        self.eventually(lambda: state_of(process.pid) == "T")
        self.assertIn("the program is stopped", self.succeed("tasks", process.pid).stdout)

    def test_a_program_without_libevloom(self):
        process = self.start_until_ready("run", PLANTED, "linger")
        self.assertIn("No tasks: this is not a loop of libevloom", self.text("tasks", process.pid))
        (loop,) = self.answer("tasks", process.pid)
        self.assertEqual((loop["task_count"], loop["tasks"]), (None, []))
        (loop,) = self.answer("watchers", process.pid)
        self.assertEqual({watcher["internal"] for watcher in loop["watchers"]}, {False})


class Charging(TaskCase):
    def stalls(self, scenario):
        return self.succeed("run", "--stall", "200ms", self.program, scenario).stderr

    def test_a_deep_task_has_its_callers_name_and_a_cancelled_one_is_charged(self):
        errors = self.stalls("stalls")
        self.assertRegex(
            errors,
            rf'stall: blocks \(.*:{marked("blocks")}\) held .*; task "ancestor", from its start',
        )
        self.assertRegex(errors, r"stall: slow_to_cancel .* held .*; task .*resumed at line")

    def test_many_short_steps_are_one_stall(self):
        # On a busy machine any step may be a stall by itself, or the longest.
        pattern = r"stall: blocks .* held .*; task, the busiest in a run of \d+ steps"
        self.eventually(lambda: re.search(pattern, self.stalls("nibbles")))

    def test_a_forked_child(self):
        self.assertRegex(self.stalls("forks"), r"stall: blocks .* held .*; loop 2 of pid")


class OnReadiness(TaskCase):
    engine = "readiness"

    def test_watchers_lists_the_sockets_of_tasks(self):
        process, connect = self.server(self.engine, "run")
        port = connect().getsockname()[1]
        self.until_reading(process.pid)
        (loop,) = self.answer("watchers", process.pid)
        (wait,) = [wait for wait in loop["waits"] if wait["function"] == "serve"]
        self.assertEqual((wait["events"], wait["line"]), ("read", marked("serve reads")))
        self.assertRegex(wait["target"], rf"^tcp .* -> 127\.0\.0\.1:{port}$")
        self.assertEqual([each["function"] for each in loop["waits"]], ["accept_clients", "serve"])
        self.assertEqual(len(loop["watchers"]), loop["watcher_count"])
        (own,) = [watcher for watcher in loop["watchers"] if not watcher["internal"]]
        self.assertEqual(own["type"], "timer")

        rows = self.text("watchers", process.pid).split("SOURCE\n")[1].splitlines()
        self.assertEqual([row.split()[0] for row in rows], ["timer", "io", "io", "Not"])
        self.assertRegex(rows[2], rf":{port} +serve +planted_tasks\.cpp:{marked('serve reads')}$")

    def test_time_goes_to_the_tasks_function(self):
        launcher = "trace", "-o", self.trace_file, "--stall", "200ms"
        process, connect = self.server(self.engine, *launcher)
        client = connect()
        pid = self.until_reading(process.pid)["pid"]
        self.addCleanup(kill, pid)
        self.request(client, b"s")
        self.until_reading(pid)

        metrics = self.succeed("metrics", pid).stdout
        seconds = re.search(r'_seconds_total\{.*type="task",function="serve".* (.*)', metrics)[1]
        self.assertGreaterEqual(float(seconds), 0.3)

        def is_seen_by_top():
            top = self.start("top", "--json", "-i", "50ms", pid)
            while top.poll() is None:
                self.request(client, b"x")
            (loop,) = json.load(top.stdout)["loops"]
            return next((each for each in loop["functions"] if each["function"] == "serve"), None)

        serve = self.eventually(is_seen_by_top)
        self.assertEqual((serve["type"], serve["line"]), ("task", marked("serve")))
        self.assertGreaterEqual(serve["worst"], 0.3)

        process.terminate()
        self.assertRegex(
            process.communicate(timeout=PATIENCE)[1],
            rf"stall: serve \(.*:{marked('serve')}\) held the loop for .*; "
            rf"task, resumed at line {marked('serve reads')};",
        )
        slow = [each["args"] for each in slices(self.trace(), "serve") if each["dur"] >= 300_000]
        self.assertIn(marked("serve reads"), [each["resumed_at"] for each in slow])


class OnRing(OnReadiness):
    engine = "io_uring"


class Metrics(TaskCase):
    def samples(self, pid):
        def ask():
            lines = self.succeed("metrics", pid).stdout.splitlines()
            own = r'program="[^"]*",pid="\d+",loop="1",?'
            pairs = (re.sub(own, "", line).rsplit(" ", 1) for line in lines if line[0] != "#")
            found = {name.removesuffix("{}"): float(value) for name, value in pairs}
            return found["evloom_loop_answered"] and found

        return self.eventually(ask)

    def test_a_stall_is_counted_without_the_option(self):
        process, connect = self.server("readiness", "run")
        client = connect()
        before = self.samples(process.pid)
        self.request(client, b"s")
        # Lag is counted as the loop polls, which it does between any two answers.
        self.until_reading(process.pid)
        after = self.samples(process.pid)

        def growth(name):
            return after[f"evloom_loop_{name}"] - before[f"evloom_loop_{name}"]

        self.assertGreaterEqual(growth("stalls_total"), 1)
        self.assertGreaterEqual(growth("busy_seconds_total"), 0.3)
        self.assertGreaterEqual(growth("lag_seconds_sum"), 0.3)
        self.assertEqual(growth('lag_seconds_bucket{le="+Inf"}'), growth("lag_seconds_count"))
        self.assertLess(growth('lag_seconds_bucket{le="0.268435456"}'), growth("lag_seconds_count"))
        self.assertEqual(after["evloom_tasks"], len(self.answer("tasks", process.pid)[0]["tasks"]))
        self.assertEqual(after['evloom_watchers{type="io"}'], 2)
        self.assertTrue(0 < after["evloom_loop_busy_ratio"] < 1)

    def test_top_as_json(self):
        process = self.start_until_ready("run", PLANTED, "busy")

        # On a busy machine an interval may be empty, or its figures be read far apart.
        def adds_up(loops):
            shares = {each["function"]: each["busy"] for each in loops[0]["functions"]}
            agrees = abs(loops[0]["busy"] - sum(shares.values())) < 0.02
            return agrees and shares.get("hot_spot", 0) > 0.05 and loops[0]["lag"]["max"]

        (loop,) = self.answer("top -i 100ms", process.pid, adds_up)
        self.assertEqual((loop["watcher_counts"]["timer"], loop["task_count"]), (2, None))
        self.assertEqual(loop["lag"]["histogram"][-1]["seconds"], loop["lag"]["max"])
