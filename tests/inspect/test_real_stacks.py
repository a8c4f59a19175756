"""Stacks of programs built in other ways, of coroutines, and where the system restricts them."""

import os
import re
import shutil
import subprocess
import unittest

from driver import EVLOOM, HERE, LIBRARY, PATIENCE, PROGRAMS, evloom, kill, monitor_of
from stack_checks import BLOCKING, SLEEPING, StackCase, frames_of, marked, setting

NOBODY = 65534


class Builds(StackCase):
    def build(self, *flags):
        program = self.scratch / "blocking"
        headers = f"-I{HERE.parents[1]}/include"
        command = [os.environ["CC"], "-g", *flags, headers, HERE / "blocking.c", LIBRARY]
        subprocess.run([*command, "-pthread", "-o", program], check=True)
        return program

    def check(self, *flags):
        program = self.build(*flags)
        self.check_sleeping(program)
        self.check_running(program)

    def test_unoptimised_with_frame_pointers(self):
        self.check("-O0")

    def test_optimised_without_frame_pointers(self):
        self.check("-O2", "-fomit-frame-pointer")

    def test_optimised_with_frame_pointers_and_hardening(self):
        self.check("-O2", "-fno-omit-frame-pointer", "-fcf-protection", "-fstack-protector-all")

    def test_at_a_fixed_address_and_without_unwind_tables(self):
        self.check("-O1", "-no-pie", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")

    def test_a_stripped_program_has_offsets_that_addr2line_resolves(self):
        for level in "-O0", "-O2":
            program, stripped = self.build(level), self.scratch / "stripped"
            subprocess.run(["strip", "-o", stripped, program], check=True)
            for kind, process in [(kind, self.stall(stripped, kind)) for kind in SLEEPING]:
                report = self.finish(process, r"system call:\n(.*\n)+.* evloom::core::")
                offsets = re.findall(r"#\d+ +stripped\+(0x\w+)\n", report)
                names = subprocess.check_output(["addr2line", "-fe", program, *offsets], text=True)
                functions = " ".join(names.splitlines()[::2])
                self.assertRegex(functions, rf"^(\w+_handler )?in_{kind} (inlined|on_timer) main ")

    def test_an_executable_that_is_replaced_while_it_runs(self):
        program = shutil.copy(BLOCKING, self.scratch)
        process = self.start("run", "--stall", "500ms", program, "poll")
        self.eventually(lambda: os.readlink(f"/proc/{process.pid}/exe") == program)
        os.unlink(program)
        shutil.copy(PROGRAMS / "plain", program)
        self.finish(process, frames_of("poll"))

    def test_a_coroutine(self):
        source = "blocking_task.cpp"
        frames = marked("load", "settings::load", source) + marked("handle_request", None, source)
        for level in "-O0", "-O2":
            program = self.build_on_cxx_api(source, "-g", level)
            for engine in "readiness", "":
                environment = dict(os.environ, EVLOOM_ENGINE=engine)
                self.finish(self.stall(program, env=environment), frames + r"(.*\n)*.* main ")


class Restrictions(StackCase):
    def test_a_program_that_a_debugger_already_traces(self):
        tracer = "strace", "-f", "-o", os.devnull
        if subprocess.run([*tracer, "true"], check=False).returncode != 0:
            self.skipTest("the system refuses ptrace")
        self.finish(self.stall(*tracer, BLOCKING, "epoll_wait"), frames_of("epoll_wait"))
        self.finish(self.stall(*tracer, BLOCKING, "busy"), r"was running:\n" + frames_of("busy"))

    def test_each_process_names_the_monitor_to_yama(self):
        log = self.scratch / "log"
        tracer = "strace", "-f", "-e", "trace=prctl", "-o", log
        process = self.stall(BLOCKING, "poll", "in_child", wrapper=tracer)
        child = int(process.stdout.readline())
        monitor = monitor_of(child)
        process.communicate("\n", timeout=PATIENCE)
        callers = re.findall(rf"(?m)^(\d+) +prctl\(PR_SET_PTRACER, {monitor}\b", log.read_text())
        self.assertEqual(len(set(callers)), 2)
        self.assertIn(str(child), callers)

    def test_a_run_whose_monitor_was_killed_does_not_pass(self):
        process = self.start("run", "--stall", "1m", "--fail-on-stall", BLOCKING, "poll")
        kill(monitor_of(int(process.stdout.readline())))
        errors = process.communicate("\n", timeout=PATIENCE)[1]
        self.assertEqual(process.returncode, 125)
        self.assertIn("the monitor does not answer", errors)


@unittest.skipUnless(os.geteuid() == 0, "acting as another user needs root")
class OrdinaryUser(StackCase):
    def setUp(self):
        super().setUp()
        self.scratch.chmod(0o755)
        shutil.copytree(LIBRARY.parent / "evloom", self.scratch / "lib/evloom")
        (self.scratch / "bin").mkdir()
        command = shutil.copy(EVLOOM, self.scratch / "bin")
        self.program = shutil.copy(BLOCKING, self.scratch)
        self.nobody = {"executable": command, "user": NOBODY, "group": NOBODY, "extra_groups": []}

    def may_use_perf(self):
        return evloom("run", self.program, "try_perf", **self.nobody).returncode == 0

    def test_a_sleeping_thread(self):
        self.check_sleeping(self.program, **self.nobody)
        self.finish(self.stall(self.program, "poll", "in_child", **self.nobody), frames_of("poll"))

    def test_a_running_thread_or_the_setting_that_is_in_the_way(self):
        if self.may_use_perf():
            self.check_running(self.program, **self.nobody)
        else:
            cause = "perf_event_paranoid" if setting("perf_event_paranoid", 0) > 2 else "perf_event"
            self.finish(self.stall(self.program, "busy", **self.nobody), "no stack: .*" + cause)

    def test_a_process_that_forbids_reading_it(self):
        process = self.stall(self.program, "secret", **self.nobody)
        self.finish(process, "asleep or stopped.*; no stack: .*does not let evloom read")
