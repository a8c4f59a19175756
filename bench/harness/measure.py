"""Measures a row: its contenders take turns, so that a drift of the machine reaches them all."""

import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from bench.harness import Contender, Failed, Row, Turns, number_in, run
from bench.harness.results import NOISE, Result, Series
from bench.harness.servers import SERVER_CPU

#: After a quarter of a row's rounds, a peer sits out the rest once it has used this much time.
PEER_ALLOWANCE_SECONDS = 0.4


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


def contenders(row: Row) -> list[Contender]:
    return [row.subject, *([row.baseline] if row.baseline else []), *row.peers]


def as_turns(contender: Contender, seconds: float) -> Turns:
    outcome = contender.measure(seconds)
    return (yield from outcome) if isinstance(outcome, Generator) else outcome


def play_round(
    order: Sequence[Contender], seconds: float, spent: dict[str, float]
) -> dict[str, float]:
    """Gives each contender a turn until all have finished, and adds the time to `spent`."""
    values: dict[str, float] = {}
    with ExitStack() as stack:
        playing = {
            each.name: stack.enter_context(closing(as_turns(each, seconds))) for each in order
        }
        while waiting := [name for name in playing if name not in values]:
            for name in waiting:
                start = time.monotonic()
                try:
                    next(playing[name])
                except StopIteration as finished:
                    values[name] = finished.value
                spent[name] += time.monotonic() - start
    return values


def measure(row: Row, after_round: Callable[[], None]) -> Result:
    # The baseline runs between the two that are compared with it most finely.
    core = [row.subject]
    if row.baseline:
        core += [row.baseline, replace(row.baseline, name=NOISE)] if row.noise else [row.baseline]
    result = {contender.name: Series() for contender in [*core, *row.peers]}
    spent = dict.fromkeys(result, 0.0)

    for index in range(row.rounds):
        early = index < row.rounds // 4
        order = core + [p for p in row.peers if early or spent[p.name] < PEER_ALLOWANCE_SECONDS]
        values = play_round(order[::-1] if index % 2 else order, row.seconds, spent)
        if row.baseline and values[row.baseline.name] <= 0:
            raise Failed(f"the baseline measured {values[row.baseline.name]}")
        for name, value in values.items():
            result[name].values.append(rounded(value))
            if row.baseline:
                result[name].ratios.append(rounded(value / values[row.baseline.name]))
        after_round()

    if row.count_system_calls:
        for contender in contenders(row):
            result[contender.name].system_calls = count_system_calls(contender)
    return result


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
