"""What a run measured, how that is judged, and its JSON form."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from bench.harness import Row

FLOOR = "floor"
NOISE = "noise"
#: Two figures closer than this are a tie, even where the baseline agreed better with itself.
LEAST_NOISE = 0.02


@dataclass
class Series:
    """One contender's figures, and each divided by the baseline's of the same round."""

    values: list[float] = field(default_factory=list)
    ratios: list[float] = field(default_factory=list)
    #: Per event, by name. None where they were not counted.
    system_calls: dict[str, float] | None = None

    @property
    def value(self) -> float:
        return statistics.median(self.values)

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.ratios) < 2:
            return self.ratio, self.ratio
        low, _, high = statistics.quantiles(self.ratios, method="inclusive")
        return low, high


#: A row's series, by contender.
Result = dict[str, Series]


@dataclass
class Run:
    machine: str
    brief: bool
    #: Every row was tried, with its own settings and all its peers.
    whole: bool
    results: dict[str, Result] = field(default_factory=dict)

    def save(self, path: Path, rows: Sequence[Row]) -> None:
        """Writes one line for each row."""
        lines = [
            json.dumps(
                {
                    "name": row.name,
                    "unit": row.unit,
                    "figure": figure(row, result),
                    "contenders": {name: asdict(series) for name, series in result.items()},
                },
                ensure_ascii=False,
            )
            for row, result in self.measured(rows)
        ]
        head = json.dumps({"machine": self.machine, "brief": self.brief, "whole": self.whole})
        path.write_text(head[:-1] + ', "rows": [\n' + ",\n".join(lines) + "\n]}\n", "utf-8")

    @staticmethod
    def load(path: Path) -> "Run":
        data = json.loads(path.read_text("utf-8"))
        results = {
            row["name"]: {name: Series(**series) for name, series in row["contenders"].items()}
            for row in data["rows"]
        }
        return Run(data["machine"], data["brief"], data["whole"], results)

    def measured(self, rows: Sequence[Row]) -> list[tuple[Row, Result]]:
        found = ((row, self.results[row.name]) for row in rows if row.name in self.results)
        return [(with_best_baseline(row, result), result) for row, result in found]


def with_best_baseline(row: Row, result: Result) -> Row:
    """The row, with the cheapest of its baseline and rivals as the baseline."""
    present = (each for each in (row.baseline, *row.rivals) if each and each.name in result)
    ranked = sorted(present, key=lambda each: result[each.name].value)
    return replace(row, baseline=ranked[0] if ranked else None, rivals=ranked[1:])


def figure(row: Row, result: Result) -> float:
    """The number that the row's targets apply to."""
    subject = result[row.subject.name]
    return subject.value if row.absolute or not row.baseline else subject.ratio


def meets(row: Row, result: Result, target: float) -> bool:
    return figure(row, result) <= target


def verdict(row: Row, result: Result) -> str:
    if row.must is None:
        return ""
    if not meets(row, result, row.must):
        return "MISSED"
    return "goal" if row.goal is not None and meets(row, result, row.goal) else "must"


def faster_peers(row: Row, result: Result) -> list[str]:
    """The peers that beat the subject by more than the baseline differed from itself."""
    if not row.baseline:
        return []
    quartiles = result[NOISE].quartiles if NOISE in result else ()
    margin = 1 + max([LEAST_NOISE, *(abs(ratio - 1) for ratio in quartiles)])

    def beats_us(peer: Series) -> bool:
        # A peer may have left after a round in which the baseline was unusually slow or fast.
        ours = statistics.median(result[row.subject.name].ratios[: len(peer.ratios)])
        return peer.ratio * margin < ours

    names = (peer.name for peer in row.peers if peer.name != FLOOR and peer.name in result)
    return [name for name in names if beats_us(result[name])]
