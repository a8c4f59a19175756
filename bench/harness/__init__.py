"""What a folder of benchmarks needs in order to add rows to the suite.

The harness imports every bench/FOLDER/rows.py and calls its `rows(build)`:

    from collections.abc import Iterator
    from bench.harness import Build, Row, program

    def rows(build: Build) -> Iterator[Row]:
        yield Row(
            name="task-spawn", title="Spawn and finish a task", table="cxx", unit="ns",
            subject=program("evloom", build, "bench_tasks", "spawn", library=build.evloom),
            baseline=program("Asio", build, "bench_tasks_asio", "spawn"),
            must=0.50, goal=0.20,
        )

`rows` only describes: it runs before anything is built. bench/FOLDER/CMakeLists.txt, if there is
one, defines the programs, and only those of the selected rows are built. bench/FOLDER/packages.txt
lists the Debian packages that they need, one a line.

A program measures once. It is given `seconds=S` as its last argument, works for about that long,
checks that the work was done and prints one JSON object, such as {"value": 12.5}. If it cannot run
on this machine, it says why on stderr and exits with 77. Any other failure fails the suite.

For anything else, give `Contender` a function, or a generator (see `Turns`).
`bench.harness.servers` helps to measure a server.
"""

import json
import os
import select
import shlex
import subprocess
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

EXIT_UNAVAILABLE = 77
TIME_LIMIT_SECONDS = 120


#: One figure, or several by name, of which each row picks its `key`.
Figures = float | Mapping[str, float]
#: A measurement in parts. At each `yield` the other contenders take a turn, so that even the
#: machine's brief changes of speed reach them all alike. Yield once more before cleaning up.
Turns = Generator[None, None, Figures]


class Failed(Exception):
    """A contender did not do its work."""


class Unavailable(Exception):
    """This machine lacks something that the row needs, such as io_uring or a second core."""


@dataclass(frozen=True)
class Build:
    """Where things are."""

    source: Path
    binary: Path
    #: The folders that hold our libev.so.4 and the distribution's.
    evloom: Path
    libev: Path
    #: The build folder whose examples and C++ programs are measured: `binary`, or an earlier one.
    measured: Path

    def program(self, target: str) -> Path:
        """The executable of a target under bench/."""
        return self.binary / "bench" / "bin" / target

    def example(self, name: str) -> Path:
        return self.measured / "examples" / name


@dataclass(frozen=True)
class Contender:
    """One column of a row."""

    name: str
    #: Works for about the given seconds and returns its figure, in the row's unit.
    measure: Callable[[float], Figures | Turns]
    #: The CMake targets that it needs.
    targets: Sequence[str] = ()
    #: The command behind `measure`, if it is a single one.
    argv: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Row:
    """A workload. Its figure is the median over the rounds of subject / baseline."""

    #: What --only matches.
    name: str
    title: str
    #: Which table of docs/performance.md shows it.
    table: str
    unit: str
    subject: Contender
    baseline: Contender | None = None
    #: Whichever of these and `baseline` costs least becomes the baseline.
    rivals: Sequence[Contender] = ()
    #: Shown beside the subject, which should not lose to them. One named "floor" is only shown.
    peers: Sequence[Contender] = ()
    must: float | None = None
    goal: float | None = None
    #: `must` and `goal` bound the subject's own figure. Implied where there is no baseline.
    absolute: bool = False
    #: Rows of one group are measured together, and each name among their contenders runs once. So
    #: a figure that several rows show is the same in all.
    group: str = ""
    key: str = "value"
    #: After a quarter of the rounds, a peer sits out the rest once it has used this much time.
    peer_seconds: float = 0.4
    #: The length of one measurement, and how many each contender gets.
    seconds: float = 0.03
    rounds: int = 9
    #: Run the baseline twice a round, to show the noise.
    noise: bool = True
    #: The programs call getppid() before and after the work, and print its count as "events".
    count_system_calls: bool = False
    #: Its label in the chart, if it is to appear there.
    chart: str = ""
    #: False: --brief runs only the subject. For a large size of a workload that a small one covers.
    brief: bool = True
    #: Too long for --brief even so.
    slow: bool = False


def existing(file: Path) -> Path:
    if not file.exists():
        raise Unavailable(f"there is no {file.name} in this build or on this machine")
    return file


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """This process's environment with `extra`, and without a choice of backend made outside."""
    return {key: value for key, value in os.environ.items() if key != "LIBEV_FLAGS"} | dict(extra)


def run(argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end and returns its output."""
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(
            words,
            env=environment(env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(str(error)) from error
    check_status(words, done.returncode, done.stderr)
    return done.stdout


def check_status(argv: Sequence[str], status: int, errors: str) -> None:
    if status == EXIT_UNAVAILABLE:
        raise Unavailable(errors.strip())
    if status != 0:
        raise Failed(f"{shlex.join(argv)} ended with {status}: {errors.strip()}")


def run_in_turns(argv: Sequence[str], env: Mapping[str, str]) -> Turns:
    """Runs a program that pauses by printing an empty line, and goes on when it reads one."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, env=environment(env), stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:
        assert process.stdin and process.stdout and process.stderr
        try:
            while select.select([process.stdout], [], [], TIME_LIMIT_SECONDS)[0]:
                if (line := process.stdout.readline()) != "\n":
                    errors = process.stderr.read()
                    check_status(argv, process.wait(), errors)
                    return number_in(line, "value")
                yield
                print(file=process.stdin, flush=True)
            raise Failed(f"{shlex.join(argv)} hangs")
        finally:
            process.kill()


def number_in(output: str, key: str) -> float:
    """A member of the JSON object that a program printed."""
    try:
        return float(json.loads(output)[key])
    except (ValueError, KeyError, TypeError) as error:
        raise Failed(f'expected a JSON object with "{key}", not {output!r}') from error


def program(
    name: str,
    build: Build,
    target: str,
    *arguments: str,
    library: Path | None = None,
    env: Mapping[str, str] | None = None,
    key: str = "value",
    turns: int = 0,
) -> Contender:
    """A contender that runs `target`, on the libev.so.4 in the folder `library` if one is given.

    With `turns`, the program is also given `turns=N`, and pauses as `run_in_turns` says.
    """
    argv = [str(build.program(target)), *arguments]
    variables = dict(env or {}) | ({"LD_LIBRARY_PATH": str(library)} if library else {})

    def measure(seconds: float) -> float | Turns:
        existing(build.program(target))
        if turns:
            return run_in_turns([*argv, f"turns={turns}", f"seconds={seconds}"], variables)
        return number_in(run([*argv, f"seconds={seconds}"], variables), key)

    return Contender(name, measure, [target], argv, variables)
