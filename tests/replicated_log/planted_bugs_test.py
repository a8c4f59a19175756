"""usage: planted_bugs_test.py REPLICATED_LOG LIBRARY..."""

import re
import sys
import tempfile
import unittest

import bugs
from running import run

CLEAN, *LIBRARIES = sys.argv[1:]
SEEDS = "1000"


class PlantedBugs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.planted = bugs.build(folder.name, LIBRARIES)

    def find(self, bug, reason, fault):
        """Returns the reason's match, and the history of the replay."""
        found = run(self.planted, SEEDS, PLANTED_BUG=bug)
        self.assertEqual(found.returncode, 1, found.stdout + found.stderr)
        heading, _, circumstances = found.stderr.partition("the last events:\n")
        print(f"{bug}:\n{heading}", flush=True)
        first_line = heading.splitlines()[0]
        self.assertRegex(first_line, reason)
        self.assertRegex(heading, rf"(?m)^  \d+\. at [\d.]+ s, .*({fault})")

        seed = re.search(r"EVLOOM_SEED=(\S+) replays it", heading)[1]
        replay = run(self.planted, PLANTED_BUG=bug, EVLOOM_SEED=seed)
        self.assertEqual(replay.returncode, 1)
        self.assertEqual(replay.stderr.splitlines()[0], first_line)
        self.assertTrue(replay.stderr.endswith(circumstances), replay.stderr)

        # It takes both the bug and the faults.
        self.assertEqual(run(self.planted, EVLOOM_SEED=seed).returncode, 0)
        no_faults = seed.partition(":")[0] + ":"
        self.assertEqual(run(self.planted, PLANTED_BUG=bug, EVLOOM_SEED=no_faults).returncode, 0)
        return re.search(reason, first_line), replay.stdout

    def test_the_example_itself_passes(self):
        done = run(CLEAN)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, f"^{SEEDS} seeds passed")

    def test_acknowledging_before_sync(self):
        self.find("acknowledging_before_sync", "acknowledged, and is lost", "a crash")

    def test_no_sync_of_the_directory(self):
        _, history = self.find("no_sync_of_the_directory", "acknowledged, and is lost", "a crash")
        self.assertIn("loses the renaming of draft to state", history)

    def test_one_read_for_one_message(self):
        self.find("one_read_for_one_message", "is lost|not in the log|twice", "writes is short")

    def test_retry_applied_twice(self):
        lost_reply = "crash|pause|partition|held|reset|longer|slow"
        reason, history = self.find("retry_applied_twice", r"(\S+) is in the log twice", lost_reply)
        self.assertIn(f": retries {reason[1]}\n", history)

    def test_trusting_the_wall_clock(self):
        self.find("trusting_the_wall_clock", "no progress", "the wall clock")


unittest.main(argv=sys.argv[:1])
