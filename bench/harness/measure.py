"""Measures rows: their contenders take turns, so that a drift of the machine reaches them all."""

import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from bench.harness import Contender, Failed, Figures, Row, Turns, Unavailable, number_in, run
from bench.harness.results import NOISE, Result, Series, with_best_baseline
from bench.harness.servers import SERVER_CPU


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def compared(row: Row) -> list[Contender]:
    """Those that play every round. The baseline is between the two that it is compared with."""
    if not row.baseline:
        return [row.subject]
    noise = [again(row.baseline)] if row.noise else []
    return [row.subject, row.baseline, *noise, *row.rivals]


def again(baseline: Contender) -> Contender:
    return replace(baseline, name=f"{baseline.name} again")


def contenders(row: Row) -> list[Contender]:
    return [row.subject, *([row.baseline] if row.baseline else []), *row.rivals, *row.peers]


def as_turns(contender: Contender, seconds: float) -> Turns:
    outcome = contender.measure(seconds)
    return (yield from outcome) if isinstance(outcome, Generator) else outcome


class Contest:
    """The measurement of one group of rows."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.core = {each.name: each for row in rows for each in compared(row)}
        self.everyone = self.core | {each.name: each for row in rows for each in row.peers}
        self.spent = dict.fromkeys(self.everyone, 0.0)
        #: Why a contender cannot run here.
        self.absent: dict[str, str] = {}
        self.rounds: list[dict[str, Figures]] = []
        self.system_calls: dict[str, dict[str, float]] = {}

    def obstacle(self, row: Row) -> str | None:
        """Why the row has no result."""
        needed = [row.subject, *([row.baseline] if row.baseline else [])]
        return next((self.absent[each.name] for each in needed if each.name in self.absent), None)

    def play(self, after_round: Callable[[float], None]) -> None:
        count = max(row.rounds for row in self.rows)
        allowance = max(row.peer_seconds for row in self.rows)
        for index in range(count):
            if all(self.obstacle(row) for row in self.rows):
                return
            order = [
                name
                for name in self.everyone
                if name in self.core or index < count // 4 or self.spent[name] < allowance
                if name not in self.absent
            ]
            self.rounds.append(self.play_round(order[::-1] if index % 2 else order))
            after_round(len(self.rows) / count)

    def play_round(self, order: Sequence[str]) -> dict[str, Figures]:
        """Gives each contender a turn until all have finished."""
        seconds = max(row.seconds for row in self.rows)
        values: dict[str, Figures] = {}
        with ExitStack() as stack:
            playing = {
                name: stack.enter_context(closing(as_turns(self.everyone[name], seconds)))
                for name in order
            }
            while waiting := [name for name in playing if name not in values | self.absent]:
                for name in waiting:
                    start = time.monotonic()
                    try:
                        next(playing[name])
                    except StopIteration as finished:
                        values[name] = finished.value
                    except Unavailable as reason:
                        self.absent[name] = str(reason) or "it cannot run here"
                    except Failed as failure:
                        raise Failed(f"{name}: {failure}") from failure
                    self.spent[name] += time.monotonic() - start
        return values

    def values(self, contender: Contender, key: str) -> list[float]:
        figures = (each[contender.name] for each in self.rounds if contender.name in each)
        return [rounded(each[key] if isinstance(each, Mapping) else each) for each in figures]

    def result(self, row: Row) -> Result:
        present = [each for each in contenders(row) if each.name not in self.absent]
        result = {each.name: Series(self.values(each, row.key)) for each in present}
        if baseline := with_best_baseline(row, result).baseline:
            for series in result.values():
                series.ratios = divided(series.values, result[baseline.name].values)
        if row.baseline and row.noise:
            values = self.values(again(row.baseline), row.key)
            result[NOISE] = Series(values, divided(values, result[row.baseline.name].values))
        if row.count_system_calls:
            for each in present:
                if each.name not in self.system_calls:
                    self.system_calls[each.name] = count_system_calls(each)
                result[each.name].system_calls = self.system_calls[each.name]
        return result


def divided(values: Sequence[float], baselines: Sequence[float]) -> list[float]:
    """Round by round. A peer that left early has fewer values."""
    pairs = list(zip(values, baselines, strict=False))
    if any(baseline <= 0 and value != baseline for value, baseline in pairs):
        raise Failed(f"the baseline measured {min(baselines)}")
    return [1.0 if value == baseline else rounded(value / baseline) for value, baseline in pairs]


def count_system_calls(contender: Contender) -> dict[str, float]:
    """Runs the least work under strace, and counts within each pair of getppid() calls."""
    with tempfile.NamedTemporaryFile("r") as trace:
        # Each call is a round trip to the tracer, which is far quicker on one core.
        strace = [
            "taskset",
            "-c",
            str(SERVER_CPU),
            "strace",
            "-qq",
            "-e",
            "raw=all",
            "-o",
            trace.name,
        ]
        output = run([*strace, *contender.argv, "seconds=0"], contender.env)
        names = re.findall(r"^(\w+)\(", trace.read(), re.MULTILINE)
    calls: Counter[str] = Counter()
    inside = False
    for name in names:
        if name == "getppid":
            inside = not inside
        elif inside:
            calls[name] += 1
    events = number_in(output, "events")
    return {name: rounded(count / events) for name, count in calls.most_common()}
