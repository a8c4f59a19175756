"""Merges a run into docs/performance.json, and rewrites the page's tables and chart from that.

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

    if run.brief:
        raise Failed("a brief run measures nothing worth publishing")
    record = docs / "performance.json"
    if record.exists():
        earlier = Run.load(record)
        if earlier.machine != run.machine:
            raise Failed(f"{record} is from another machine; delete it to start afresh")
        earlier.merge(run)
        run = earlier
    measured = run.measured(rows)

    page = docs / "performance.md"
    text = page.read_text("utf-8")
    regions = {match[2] for match in REGION.finditer(text)}
    if homeless := {row.table for row, _ in measured} - regions:
        raise Failed(f"{page} lacks <!-- begin NAME --> for: {', '.join(sorted(homeless))}")

    def content(name: str) -> str:
        if name == "machine":
            return run.machine + "\n"
        if name == "system-calls":
            return tables.for_markdown(tables.system_calls(measured))
        return tables.for_markdown(tables.figures([m for m in measured if m[0].table == name]))

    page.write_text(REGION.sub(lambda m: f"{m[1]}\n{content(m[2])}\n{m[3]}", text), "utf-8")
    run.save(record, rows)
    chart.draw(measured, docs / "performance.svg")
