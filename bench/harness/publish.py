"""Replaces docs/performance.json, and the page's tables and chart, with one whole run.

Generated text stands between `<!-- begin NAME -->` and `<!-- end -->`. NAME is a row's `table`,
or `system-calls`, or `machine`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from bench.harness import Failed, Row, tables
from bench.harness.results import Run

REGION = re.compile(r"(<!-- begin ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(run: Run, rows: Sequence[Row], docs: Path) -> None:
    from bench.harness import chart  # Importing matplotlib takes a second.

    if not run.whole:
        raise Failed("only a whole run is published: every row, with its own settings and peers")
    measured = run.measured(rows)

    page = docs / "performance.md"
    text = page.read_text("utf-8")
    regions = {match[2] for match in REGION.finditer(text)}
    if homeless := {row.table for row, _ in measured} - regions:
        raise Failed(f"{page} lacks <!-- begin NAME --> for: {', '.join(sorted(homeless))}")

    def content(name: str) -> str:
        if name == "machine":
            lacking = ", ".join(f"`{row.name}`" for row in rows if row.name not in run.results)
            return run.machine + (f" These rows gave no result: {lacking}.\n" if lacking else "\n")
        if name == "system-calls":
            return tables.for_markdown(tables.system_calls(measured))
        return tables.for_markdown(tables.figures([m for m in measured if m[0].table == name]))

    page.write_text(REGION.sub(lambda m: f"{m[1]}\n{content(m[2])}\n{m[3]}", text), "utf-8")
    run.save(docs / "performance.json", rows)
    chart.draw(measured, docs / "performance.svg")
