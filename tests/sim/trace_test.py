"""usage: trace_test.py TRACE_WRITER"""

import json
import subprocess
import sys
import tempfile
import unittest
from itertools import pairwise
from pathlib import Path

WRITER = sys.argv.pop(1)

# Each text, and how the trace shows it.
TEXTS = {
    b'"},{"ph":"X': '"},{"ph":"X',
    b"back\\u0000slash\\": "back\\u0000slash\\",
    b"one\ntwo\t\r\x1b[2J\x7f": r"one\x0atwo\x09\x0d\x1b[2J\x7f",
    "größe \u2028 \U0001f600".encode(): "größe \u2028 \U0001f600",
    "\u202eturned".encode(): r"\xe2\x80\xaeturned",
    b"\xff cut \xe2\x82": r"\xff cut \xe2\x82",
    b"overlong \xc0\xa2": r"overlong \xc0\xa2",
    b"surrogate \xed\xa0\x80": r"surrogate \xed\xa0\x80",
    b"too high \xf4\x90\x80\x80": r"too high \xf4\x90\x80\x80",
}


class Trace:
    def __init__(self, *texts, history_limit=1000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            subprocess.run([WRITER, path, str(history_limit), *texts], check=True)
            self.whole = json.loads(path.read_bytes().decode("utf-8"))
        hosts = {event["pid"]: event["args"]["name"] for event in self.of_phase("M")}
        self.slices = {
            (event["pid"], event["tid"], event["ts"]): f"{hosts[event['pid']]}: {event['name']}"
            for event in self.of_phase("X")
        }
        self.lines = list(self.slices.values())

    def of_phase(self, phase):
        return [event for event in self.whole["traceEvents"] if event["ph"] == phase]

    def arrows(self):
        def ends(phase):
            found = self.of_phase(phase)
            return {end["id"]: self.slices[end["pid"], end["tid"], end["ts"]] for end in found}

        starts = ends("s")
        return [(starts[arrow], finish) for arrow, finish in ends("f").items()]


class Traces(unittest.TestCase):
    def test_events_are_on_their_hosts_at_virtual_microseconds_and_never_overlap(self):
        trace = Trace()
        self.assertEqual(trace.lines[:2], ["server: starts", "client: starts"])
        self.assertEqual(trace.lines[-1], "client: ends")
        slices = trace.of_phase("X")
        self.assertAlmostEqual(slices[-1]["ts"], 1_005_000, delta=5_000)
        for earlier, later in pairwise(slices):
            self.assertLess(earlier["ts"] + earlier["dur"], later["ts"])

    def test_an_arrow_leads_from_each_write_to_the_read_of_its_first_byte(self):
        trace = Trace()
        expected = [
            ("client: sends 2 bytes", "server: reads 5 bytes"),
            ("client: sends 3 bytes", "server: reads 5 bytes"),
            ("server: sends 4 bytes", "client: reads 2 bytes"),
        ]
        arrows = [tuple(end.partition(" on ")[0] for end in arrow) for arrow in trace.arrows()]
        self.assertEqual(arrows, expected)
        halves = [event for event in trace.of_phase("X") if "reads 2" in event["name"]]
        self.assertEqual([end["ts"] for end in trace.of_phase("f")][2:], [halves[0]["ts"]])

    def test_any_text_in_a_note_or_a_path_stays_text(self):
        lines = Trace(*TEXTS).lines
        expected = [r"client: a\x00b"]
        for shown in TEXTS.values():
            expected += [f"client: {shown}", f"client: creates {shown}"]
        first = lines.index(expected[0])
        self.assertEqual(lines[first : first + len(expected)], expected)

    def test_a_short_history_counts_what_it_forgot_and_has_no_arrow_from_there(self):
        lines = Trace().lines
        from_the_read = len(lines) - next(i for i, line in enumerate(lines) if "reads 5" in line)
        for limit, arrows in (from_the_read, 1), (0, 0):
            trace = Trace(history_limit=limit)
            self.assertEqual(trace.lines, lines[len(lines) - limit :])
            self.assertEqual(trace.whole["otherData"]["forgotten_events"], len(lines) - limit)
            self.assertEqual(len(trace.arrows()), arrows)


unittest.main()
