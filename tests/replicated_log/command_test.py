"""usage: command_test.py REPLICATED_LOG"""

import json
import re
import sys
import tempfile
import unittest
from pathlib import Path

from running import run

PROGRAM = sys.argv.pop(1)
SUMMARY = re.compile(
    r"(\d+) seeds? passed: (\d+) writes acknowledged and kept, "
    r"through (\d+) retr(?:y|ies) and (\d+) crash(?:es)?\n"
)


class Command(unittest.TestCase):
    def output(self, *arguments, **variables):
        done = run(PROGRAM, *arguments, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_the_summary_counts_what_the_histories_show(self):
        seeds = range(1, 7)
        histories = "".join(self.output(EVLOOM_SEED=str(seed)) for seed in seeds)
        shown = [histories.count(words) for words in (" is acknowledged", ": retries", ": crashes")]
        self.assertNotIn(0, shown)
        summary = SUMMARY.fullmatch(self.output(str(len(seeds))))
        self.assertEqual([int(number) for number in summary.groups()], [len(seeds), *shown])

    def test_a_seed_has_one_history_and_its_trace_has_the_same_events(self):
        history = self.output(EVLOOM_SEED="17")
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "trace.json")
            self.assertEqual(self.output(EVLOOM_SEED="17", EVLOOM_SIM_TRACE=str(trace)), history)
            events = json.loads(trace.read_bytes())["traceEvents"]
        names = [event["name"] for event in events if event["ph"] == "X"]
        for line, name in zip(history.splitlines()[:-1], names, strict=True):
            self.assertTrue(line.endswith(name), line)
        self.assertNotEqual(self.output(EVLOOM_SEED="18"), history)

    def test_seeds_are_read_as_people_type_them(self):
        for typed in "1", " 1\n", "0X1", "01":
            self.assertRegex(self.output(typed), "^1 seed passed")

    def test_a_refusal_names_its_cause(self):
        causes = dict.fromkeys(["", "0", "-3", "1.5", "1,000", "10k", "0x"], "whole number")
        for typed, cause in (causes | {str(2**64): "below 2^64"}).items():
            done = run(PROGRAM, typed)
            self.assertEqual((done.returncode, done.stdout), (2, ""), typed)
            self.assertIn(cause, done.stderr)
        self.assertIn("usage:", run(PROGRAM, "1", "2").stderr)
        self.assertIn("EVLOOM_SEED=many", run(PROGRAM, EVLOOM_SEED="many").stderr)


unittest.main()
