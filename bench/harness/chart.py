"""Draws the rows that ask for it: a bar for evloom and a mark for each peer."""

from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]
from matplotlib.transforms import blended_transform_factory  # type: ignore[import]

from bench.harness import Row
from bench.harness.tables import Measured, ratio

OURS = "#0072b2"
PEER_MARKS = {"libuv": ("o", "#009e73"), "libevent": ("s", "#d55e00"), "Asio": ("^", "#cc79a7")}
#: The axis is linear, so that bars compare truly. Slower peers are drawn beyond this edge.
EDGE = 2.0


def draw(measured: Measured, path: Path) -> bool:
    """Returns whether there was anything to draw."""
    shown = [(row, result) for row, result in measured if row.chart and row.baseline]
    if not shown:
        return False
    servers = [each for each in shown if each[0].table == "applications"]
    loops = [each for each in shown if each[0].table != "applications"]
    panels = [
        (part, title, baseline)
        for part, title, baseline in [
            (servers, "Example programs on the C++ API", "the peer"),
            (loops, "The drop-in for libev", "libev"),
        ]
        if part
    ]
    heights = [1.3 + 0.28 * len(part) for part, _, _ in panels]
    figure = Figure(figsize=(9.5, sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=[len(p[0]) for p in panels])
    for axes, panel in zip(grid[:, 0], panels, strict=True):
        draw_panel(axes, *panel)
    # With a fixed salt and no date, the same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "evloom"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return True


def label(row: Row) -> str:
    """A row's chart may name its baseline, which is known only after the run."""
    return row.chart.format(peer=row.baseline.name.split(",")[0] if row.baseline else "")


def draw_panel(axes: Any, shown: Measured, title: str, baseline: str) -> None:
    ratios = [result[row.subject.name].ratio for row, result in shown]
    bars = axes.barh(
        range(len(shown)), [min(value, EDGE) for value in ratios], 0.62, color=OURS, label="evloom"
    )
    legend = [bars, axes.axvline(1, color="#222222", linewidth=1.2, label=baseline)]

    margin = blended_transform_factory(axes.transAxes, axes.transData)
    for line, value in enumerate(ratios):
        axes.text(
            -0.01, line, ratio(value), transform=margin, ha="right", va="center", color=OURS
        ).set_fontweight("bold")

    for index, (name, (marker, colour)) in enumerate(PEER_MARKS.items()):
        points = [
            (result[name].ratio if result[name].ratio <= EDGE else EDGE + 0.06 * (index + 1), line)
            for line, (_, result) in enumerate(shown)
            if name in result
        ]
        if points:
            style = {"marker": marker, "color": colour, "edgecolors": "white", "zorder": 3}
            legend.append(axes.scatter(*zip(*points, strict=True), s=50, label=name, **style))

    axes.axvspan(EDGE, EDGE + 0.24, color="#f0f0f0")
    axes.set_xlim(0, EDGE + 0.24)
    axes.set_xticks([0, 0.5, 1, 1.5, EDGE + 0.12], ["0", "0.5", "1", "1.5", f"over {EDGE:g}"])
    axes.set_xlabel(f"Cost divided by {baseline}'s (less is better)")
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_yticks(range(len(shown)), [label(row) for row, _ in shown])
    axes.tick_params(axis="y", length=0, pad=44)
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(title, loc="left", fontweight="bold", pad=26)
    axes.legend(
        handles=legend, loc="lower left", bbox_to_anchor=(0, 1), ncol=5, frameon=False, borderpad=0
    )
