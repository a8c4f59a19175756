"""Lays results out as tables, for the terminal and for Markdown."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from bench.harness import Row
from bench.harness.results import FLOOR, NOISE, Result, Series, faster_peers, verdict

#: Each line of a table, as its cells by heading.
Lines = list[dict[str, str]]
Measured = Sequence[tuple[Row, Result]]

VERDICT_STYLES = {"goal": "green", "MISSED": "bold red"}


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def ratio(value: float) -> str:
    decimals = 4 if value < 0.001 else 3 if value < 0.1 else 2 if value < 10 else 0
    return f"{value:.{decimals}f}"


def with_spread(series: Series) -> str:
    if len(series.ratios) < 2:
        return ratio(series.ratio)
    low, high = series.quartiles
    return f"{ratio(series.ratio)} ±{(high - low) / 2:.3f}"


def target(row: Row, value: float | None) -> str:
    if value is None:
        return ""
    return amount(value, row.unit) if row.absolute or not row.baseline else f"{value:.2f}"


def judgement(row: Row, result: Result) -> dict[str, str]:
    faster = faster_peers(row, result)
    remarks = [verdict(row, result), "behind " + ", ".join(faster) if faster else ""]
    return {
        "Must": target(row, row.must),
        "Goal": target(row, row.goal),
        "Verdict": ", ".join(filter(None, remarks)),
    }


def figures(measured: Measured, *, by_name: bool = False, judged: bool = False) -> Lines:
    baselines = {row.baseline.name for row, _ in measured if row.baseline}
    shared_baseline = baselines.pop() if len(baselines) == 1 else None
    if shared_baseline == "evloom":
        shared_baseline = "Without"
    peers = list(dict.fromkeys(peer.name for row, _ in measured for peer in row.peers))
    peers.sort(key=lambda name: name == FLOOR)
    lines = []
    for row, result in measured:
        subject = result[row.subject.name]
        baseline = amount(result[row.baseline.name].value, row.unit) if row.baseline else ""
        if row.baseline and not shared_baseline:
            baseline += f" ({row.baseline.name})"
        others = (f"{each.name} {ratio(result[each.name].ratio)}" for each in row.rivals)
        line = {
            "Workload": row.name if by_name else row.title,
            "evloom": amount(subject.value, row.unit),
            shared_baseline or "Peer": baseline,
            "Ratio": with_spread(subject) if row.baseline else "",
            **(judgement(row, result) if judged else {}),
            "Noise": with_spread(result[NOISE]) if NOISE in result else "",
        }
        for name in peers:
            line.setdefault(name, "")
            if name in result and any(peer.name == name for peer in row.peers):
                peer = result[name]
                line[name] = ratio(peer.ratio) if row.baseline else amount(peer.value, row.unit)
        lines.append(line | {"Also": "; ".join(others)})
    return lines


def system_calls(measured: Measured, *, by_name: bool = False) -> Lines:
    lines = []
    for row, result in measured:
        ours = result[row.subject.name].system_calls
        if ours is not None:
            totals = {
                (
                    "evloom" if name == row.subject.name else name
                ): f"{sum(series.system_calls.values()):.2f}"
                for name, series in result.items()
                if series.system_calls is not None
            }
            kinds = ", ".join(
                f"{name} {count:.2f}" for name, count in ours.items() if count >= 0.01
            )
            lines.append({"Workload": row.name if by_name else row.title, **totals, "Ours": kinds})
    return lines


def headings(lines: Lines) -> list[str]:
    """Those of the columns that are not empty."""
    fullest_first = sorted(lines, key=len, reverse=True)
    names = dict.fromkeys(name for line in fullest_first for name in line)
    return [name for name in names if any(line.get(name) for line in lines)]


def is_prose(heading: str) -> bool:
    return heading in ("Workload", "Verdict", "Ours", "Also")


def for_terminal(title: str, lines: Lines) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, collapse_padding=True)
    names = headings(lines)
    for name in names:
        table.add_column(name, justify="left" if is_prose(name) else "right", overflow="fold")
    for line in lines:
        cells = (line.get(name, "") for name in names)
        table.add_row(*(Text(cell, VERDICT_STYLES.get(cell.split(",")[0], "")) for cell in cells))
    return table


def for_markdown(lines: Lines) -> str:
    if not lines:
        return "Not measured.\n"
    names = headings(lines)
    rule = ["---" if is_prose(name) else "--:" for name in names]
    body = ([line.get(name, "").replace(" ±", "\N{NBSP}±") for name in names] for line in lines)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [names, rule, *body])
