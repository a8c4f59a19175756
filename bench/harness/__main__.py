"""The command line of scripts/bench."""

import argparse
import importlib
import os
import platform
import re
import resource
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from bench.harness import Build, Failed, Row, tables
from bench.harness import run as output_of
from bench.harness.measure import Contest, contenders
from bench.harness.publish import publish
from bench.harness.results import NOISE, Run, faster_peers, verdict

SOURCE = Path(__file__).resolve().parents[2]
BRIEF_SECONDS = 0.005
EXAMPLES = """examples:
  scripts/bench                                   everything
  scripts/bench --only 'timer-*' --peers none     some rows, against libev alone
  scripts/bench --only chain-100 --commands       what to run under perf
  scripts/bench --only proxy-1k --peers none      one example, against its peer alone
  scripts/bench --publish                         everything, for the docs

The exit status is 1 if a workload failed. A missed target is shown, but is no failure."""


def words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures evloom beside other event loops and other servers.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def flag(name: str, text: str) -> None:
        parser.add_argument(name, action="store_true", help=text)

    def option(name: str, metavar: str, kind: type[object], text: str) -> None:
        parser.add_argument(name, metavar=metavar, type=kind, help=text)

    for name, metavar, text in [
        ("--only", "PATTERNS", "rows or tables to run; * matches anything"),
        ("--skip", "PATTERNS", "rows or tables to leave out"),
        ("--peers", "NAMES", "none, or some of libuv,libevent,asio,floor,noise,syscalls"),
    ]:
        parser.add_argument(name, metavar=metavar, type=words, action="extend", help=text)
    option("--rounds", "N", int, "measurements of each contender, in place of each row's own")
    option("--seconds", "S", float, "length of one measurement, in place of each row's own")
    flag("--brief", "only see that each workload works")
    flag("--list", "list the rows")
    flag("--commands", "build, and print each contender's command")
    flag("--publish", "replace the tables and chart in docs/ with this whole run")
    option("--from", "FILE", Path, "show or publish an earlier results.json; run nothing")
    option("--build", "DIR", Path, "the build folder (default: build-bench)")
    flag("--no-build", "use the programs as they are")
    option("--evloom", "DIR", Path, "measure the libev.so.4 in DIR")
    option("--libev", "DIR", Path, "compare with the libev.so.4 in DIR, such as an older evloom")
    option("--earlier", "DIR", Path, "compare every row with itself in this earlier build folder")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.seconds is not None and not 0 < options.seconds <= 30:
        parser.error("--seconds must be above 0, and 30 at most")
    changes = "only skip peers rounds seconds brief libev earlier".split()
    changed = [f"--{name}" for name in changes if getattr(options, name)]
    options.whole = not changed
    if options.publish and changed:
        parser.error(f"--publish takes one whole run, so it does not go with {changed[0]}")
    if options.earlier and not (options.earlier / "lib/libev.so.4").exists():
        parser.error(f"{options.earlier} is not a build folder: it has no lib/libev.so.4")
    for folder in (options.evloom, options.libev):
        if folder and not (folder / "libev.so.4").exists():
            parser.error(f"there is no libev.so.4 in {folder}")
    return options


def discover(build: Build) -> list[Row]:
    folders = sorted(path.parent.name for path in SOURCE.glob("bench/*/rows.py"))
    folders.sort(key=lambda folder: (folder != "applications", folder not in ("loop", "servers")))
    modules = (importlib.import_module(f"bench.{folder}.rows") for folder in folders)
    return [row for module in modules for row in module.rows(build)]


def against_earlier(build: Build, folder: Path) -> list[Row]:
    """Each row, with its own subject as it is in an earlier build for the baseline."""
    earlier = discover(replace(build, evloom=folder / "lib", measured=folder))
    return [
        replace(
            row,
            baseline=replace(before.subject, name=f"earlier {before.subject.name}"),
            rivals=(),
            peers=(),
            must=None,
            goal=None,
            count_system_calls=False,
            chart="",
        )
        for row, before in zip(discover(build), earlier, strict=True)
    ]


def select(rows: Sequence[Row], options: argparse.Namespace) -> list[Row]:
    def matches(row: Row, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, p) for name in (row.name.lower(), row.table) for p in patterns)

    only, skip = options.only or ["*"], options.skip or []
    for pattern in only + skip:
        if not any(matches(row, [pattern]) for row in rows):
            raise Failed(f"no row or table matches '{pattern}'; --list shows them")
    known = {peer.name.lower() for row in rows for peer in row.peers} | {NOISE, "syscalls"}
    peers = known if options.peers is None or "all" in options.peers else set(options.peers)
    if unknown := peers - known - {"none"}:
        raise Failed(f"'{unknown.pop()}' is not one of: all, none, {', '.join(sorted(known))}")

    def adjust(row: Row) -> Row:
        if options.brief:
            row = replace(row, must=None, goal=None, noise=False, rounds=1, seconds=BRIEF_SECONDS)
            # One row is enough to see that counting works.
            row = replace(row, count_system_calls=row.count_system_calls and row.name == "empty")
            if not row.brief:
                row = replace(row, baseline=None, rivals=(), peers=(), chart="")
        return replace(
            row,
            peers=[peer for peer in row.peers if peer.name.lower() in peers],
            noise=row.noise and NOISE in peers,
            count_system_calls=row.count_system_calls and "syscalls" in peers,
            rounds=options.rounds or row.rounds,
            seconds=options.seconds or row.seconds,
        )

    chosen = (row for row in rows if matches(row, only) and not matches(row, skip))
    return [adjust(row) for row in chosen if not (options.brief and row.slow)]


def compile_programs(build: Build, rows: Sequence[Row]) -> None:
    targets = {name for row in rows for contender in contenders(row) for name in contender.targets}
    cache = build.binary / "CMakeCache.txt"
    if not (cache.exists() and "EVLOOM_BENCH:BOOL=ON" in cache.read_text("utf-8")):
        fresh = ["-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", "-DBUILD_TESTING=OFF"]
        settings = ["-DEVLOOM_BENCH=ON", *([] if cache.exists() else fresh)]
        cmake("-S", build.source, "-B", build.binary, "--log-level=WARNING", *settings)
    # A program whose library is missing has no target, and its rows are skipped.
    targets &= set(re.findall(r"\w+", output_of(["cmake", "--build", build.binary, "-t", "help"])))
    if targets:
        jobs = str(len(os.sched_getaffinity(0)))
        cmake("--build", build.binary, "-j", jobs, "--target", *sorted(targets))


def cmake(*arguments: str | Path) -> None:
    if subprocess.run(["cmake", *arguments], stdout=sys.stderr, check=False).returncode != 0:
        raise Failed("the build failed")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text("utf-8")
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{len(os.sched_getaffinity(0))} {'virtual ' if 'hypervisor' in cpuinfo else ''}cores of "
        f"{model[1] if model else 'an unnamed processor'} ({platform.machine()}), Linux {kernel}, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}."
    )


def groups(rows: Sequence[Row]) -> list[list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.group or row.name, []).append(row)
    return list(found.values())


def measure_all(rows: Sequence[Row], run: Run) -> list[str]:
    """Fills `run`, and returns the rows that failed."""
    # Children inherit the limit, and the longest chain needs 18,000 descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    failed = []
    # The bar is drawn only between rounds, so that drawing never disturbs a measurement.
    columns = [*Progress.get_default_columns()[:3], TimeElapsedColumn()]
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        bar = progress.add_task("", total=len(rows))
        done = 0
        for group in groups(rows):
            names = [row.name for row in group]
            progress.update(bar, description=f"{names[0]:28}", completed=done, refresh=True)
            start, contest = time.monotonic(), Contest(group)
            try:
                contest.play(lambda share: progress.update(bar, advance=share, refresh=True))
                for row in group:
                    if reason := contest.obstacle(row):
                        console.print(f"{row.name}: skipped: {reason}", style="yellow")
                    else:
                        run.results[row.name] = contest.result(row)
            except (Failed, OSError) as error:
                console.print(f"{', '.join(names)}: FAILED: {error}", style="red")
                failed += names
            done += len(group)
            if not console.is_terminal:
                seconds = time.monotonic() - start
                console.print(f"[{done}/{len(rows)}] {', '.join(names)}, {seconds:.1f} s")
    return failed


def show(run: Run, rows: Sequence[Row]) -> None:
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    measured = run.measured(rows)
    for name in dict.fromkeys(row.table for row, _ in measured):
        part = [(row, result) for row, result in measured if row.table == name]
        lines = tables.figures(part, by_name=True, judged=not run.brief)
        console.print(tables.for_terminal(name, lines))
    if lines := tables.system_calls(measured, by_name=True):
        console.print(tables.for_terminal("system calls per event", lines))
    if run.brief:
        console.print(f"{len(measured)} rows work. A brief run's figures mean little.")
        return
    verdicts = [verdict(row, result) for row, result in measured]
    behind = sum(bool(faster_peers(row, result)) for row, result in measured)
    console.print(
        f"{verdicts.count('goal')} at their goal, {verdicts.count('must')} at their must, "
        f"{verdicts.count('MISSED')} missed; {behind} behind a peer."
    )


def print_commands(rows: Sequence[Row]) -> None:
    for row in rows:
        for contender in contenders(row):
            if contender.argv:
                variables = [f"{key}={value}" for key, value in contender.env.items()]
                command = shlex.join(["env", *variables, *contender.argv, "seconds=3"])
                print(f"# {row.name}: {contender.name}\n{command}")


def main() -> int:
    options = parse_arguments()
    binary = (options.build or SOURCE / "build-bench").resolve()
    evloom = (options.evloom or binary / "lib").resolve()
    libev = (options.libev or binary / "bench/libev").resolve()
    build = Build(SOURCE, binary, evloom, libev, measured=binary)
    every_row = (
        against_earlier(build, options.earlier.resolve()) if options.earlier else discover(build)
    )
    rows = select(every_row, options)
    if options.list:
        for row in rows:
            print(f"{row.table:10} {row.name:28} {row.title}")
        return 0

    failed: list[str] = []
    if earlier := getattr(options, "from"):
        try:
            run = Run.load(earlier)
        except (ValueError, KeyError, TypeError) as error:
            raise Failed(f"{earlier} is not a results file: {error!r}") from error
        run.results = {row.name: result for row, result in run.measured(rows)}
        show(run, rows)
    else:
        if not options.no_build:
            compile_programs(build, rows)
        if options.commands:
            print_commands(rows)
            return 0
        run = Run(describe_machine(), options.brief, options.whole)
        failed = measure_all(rows, run)
        show(run, rows)
        write_files(run, rows, binary)
    if failed:
        raise Failed(f"failed: {', '.join(failed)}")
    if options.publish:
        publish(run, every_row, SOURCE / "docs")
        print("Rewrote docs/performance.md, docs/performance.json and docs/performance.svg.")
    return 0


def write_files(run: Run, rows: Sequence[Row], folder: Path) -> None:
    from bench.harness import chart  # Importing matplotlib takes a second.

    record, picture = folder / "results.json", folder / "results.svg"
    run.save(record, rows)
    picture.unlink(missing_ok=True)
    drawn = chart.draw(run.measured(rows), picture)
    print(f"Wrote {record} and {picture}." if drawn else f"Wrote {record}.")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, OSError) as failure:
        sys.exit(f"scripts/bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
