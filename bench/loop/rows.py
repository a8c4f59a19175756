"""The loop itself, through libev's C interface: timers, sockets, wake-ups and memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench.harness import Build, Contender, Row, program, run

LIBRARIES = ("libuv", "libevent", "Asio")
WITH_FLOOR = (*LIBRARIES, "floor")
SIZES = {
    "10": 10,
    "100": 100,
    "1k": 1_000,
    "10k": 10_000,
    "100k": 100_000,
    "1m": 1_000_000,
    "10m": 10_000_000,
}
RESETS = {
    "restart": ("restart", "Stop and start"),
    "again": ("again", "Again, same timeout"),
    "mixed": ("again mixed=1", "Again, mixed timeouts"),
}
RESET_TARGETS = {"10": (0.90, 0.40), "1k": (0.65, 0.25), "100k": (0.60, 0.20), "1m": (0.60, 0.20)}
CHART = {
    "timer-restart-10": "Timer stop and start, 10 timers",
    "timer-restart-1k": "Timer stop and start, 1,000",
    "timer-again-100k": "Timer reset, 100,000",
    "timer-mixed-1m": "Timer reset, mixed timeouts, 1,000,000",
    "timer-expiry-100k": "Timer expiry, 100,000",
    "timer-lateness": "Lateness of a 100 µs timer",
    "chain-100": "Socket chain, 100 pairs",
    "chain-9k": "Socket chain, 9,000 pairs",
    "toggle-100": "Socket chain with write watchers",
    "tcp-1": "Short TCP connections",
    "async-two-cores": "Wake-up across two cores",
    "async-one-core": "Wake-up on one core",
    "async-10k": "One wake-up among 10,000",
    "empty": "Empty iteration",
    "feed": "Feed and invoke",
}
#: No workload that was chosen to hurt may cost more than this.
WORST_LOSS = 1.10


class Table:
    """Makes the rows of one table. A command is the arguments of the bench_* programs."""

    def __init__(self, build: Build, name: str) -> None:
        self.build = build
        self.name = name

    def ours(self, command: str, env: dict[str, str] | None = None) -> Contender:
        words = command.split()
        return program("evloom", self.build, "bench_ev", *words, library=self.build.evloom, env=env)

    def row(
        self,
        name: str,
        title: str,
        command: str,
        must: float | None = None,
        goal: float | None = None,
        *,
        peers: Sequence[str] = LIBRARIES,
        unit: str = "ns",
        rounds: int = 9,
        brief: bool = True,
        system_calls: bool = False,
    ) -> Row:
        build, words = self.build, command.split()
        return Row(
            name=name,
            title=title,
            table=self.name,
            unit=unit,
            subject=self.ours(command),
            baseline=program("libev", build, "bench_ev", *words, library=build.libev),
            peers=[program(peer, build, f"bench_{peer.lower()}", *words) for peer in peers],
            must=must,
            goal=goal,
            rounds=rounds,
            brief=brief,
            count_system_calls=system_calls,
            chart=CHART.get(name, ""),
        )


def rounds_for(timers: int) -> int:
    return 9 if timers < SIZES["100k"] else 7 if timers < SIZES["1m"] else 3


def timers(table: Table) -> Iterator[Row]:
    for kind, (command, title) in RESETS.items():
        for size, (must, goal) in RESET_TARGETS.items():
            count = SIZES[size]
            yield table.row(
                f"timer-{kind}-{size}",
                f"{title}, {count:,} timers",
                f"{command} timers={count}",
                must,
                goal,
                peers=WITH_FLOOR,
                rounds=rounds_for(count),
                brief=count < SIZES["1m"],
            )
    for size, batch in [("1k", 100), ("100k", 1_000), ("1m", 10_000)]:
        count = SIZES[size]
        yield table.row(
            f"timer-expiry-{size}",
            f"Expiry in batches of {batch:,}, {count:,} timers",
            f"expiry timers={count} batch={batch}",
            0.50,
            0.20,
            rounds=rounds_for(count),
            brief=count < SIZES["1m"],
        )
    title = "Longest iteration, 1,000,000 timers being reset"
    yield table.row("timer-longest", title, "longest", 1.00, 0.25, unit="µs", rounds=3, brief=False)
    title = "Median lateness of a 100 µs timer"
    yield table.row("timer-lateness", title, "lateness", 0.05, 0.01, unit="µs", rounds=7)
    title = "CPU per timer, 20,000 due over 0.2 s"
    yield table.row("timer-spread", title, "spread", 1.00, 0.50, rounds=5)


def sockets(table: Table) -> Iterator[Row]:
    # The margins here are a few percent, so these rows get more rounds.
    for name, title, command, must, goal, rounds in [
        ("chain-100", "Chain, 100 pairs, 1 active", "chain", 0.96, 0.88, 15),
        (
            "chain-1k",
            "Chain, 1,000 pairs, 100 active",
            "chain pairs=1000 active=100",
            1.02,
            0.92,
            15,
        ),
        (
            "chain-9k",
            "Chain, 9,000 pairs, 100 active",
            "chain pairs=9000 active=100",
            1.02,
            0.92,
            9,
        ),
        ("toggle-100", "Write watchers, 100 pairs, 1 active", "toggle", 0.78, 0.55, 9),
        (
            "toggle-1k",
            "Write watchers, 1,000 pairs, 100 active",
            "toggle pairs=1000 active=100",
            0.78,
            0.55,
            9,
        ),
        ("tcp-1", "Short TCP connections, 1 at a time", "tcp", 0.93, 0.85, 15),
        ("tcp-16", "Short TCP connections, 16 at a time", "tcp together=16", 0.93, 0.85, 15),
    ]:
        large = name == "chain-9k"
        yield table.row(
            name,
            title,
            command,
            must,
            goal,
            peers=WITH_FLOOR,
            rounds=rounds,
            brief=not large,
            system_calls=not large,
        )


def wakeups(table: Table) -> Iterator[Row]:
    for name, title, command, must, goal in [
        ("async-two-cores", "Round trip across two cores", "round-trip", 0.90, 0.82),
        ("async-one-core", "Round trip on one core", "round-trip cores=1", 0.75, 0.60),
    ]:
        yield table.row(name, title, command, must, goal, peers=WITH_FLOOR, rounds=15)
    title = "One send and one iteration, 10,000 async watchers"
    yield table.row("async-10k", title, "one-of-many", 0.03, 0.01, system_calls=True)
    title = "Empty iteration, one quiet socket"
    yield table.row("empty", title, "empty", 0.70, 0.59, peers=WITH_FLOOR, system_calls=True)
    yield table.row("feed", "Feed and invoke", "feed", 1.00, 0.80, peers=WITH_FLOOR)


def adverse(table: Table) -> Iterator[Row]:
    for name, title, command in [
        ("never-ready", "New sockets that are never ready, 1 an iteration", "new-interest"),
        (
            "burst-quiet",
            "2,000 new quiet sockets in one iteration",
            "new-interest pairs=1000 batch=2000",
        ),
        (
            "burst-ready",
            "2,000 new ready sockets in one iteration",
            "new-interest pairs=1000 batch=2000 ready=1",
        ),
        ("ready-once", "New sockets that are ready once, 1 an iteration", "new-interest ready=1"),
        ("short-timeouts", "Chain of 10 pairs with 2 ms timeouts", "chain pairs=10 timeout_ms=2"),
        ("loops", "Short-lived loops", "loops"),
        ("loops-async", "Short-lived loops with a wake-up", "loops wakeup=1"),
    ]:
        yield table.row(
            f"adverse-{name}",
            title,
            command,
            WORST_LOSS,
            rounds=7,
            system_calls="burst" not in name,
        )
    for name, title, command, rounds in [
        ("one-expiry-1k", "One expiry an iteration, 1,000 timers", "expiry batch=1", 7),
        (
            "one-expiry-100k",
            "One expiry an iteration, 100,000 timers",
            "expiry timers=1e5 batch=1",
            5,
        ),
        ("same-deadline-1k", "1,000 timers with one deadline", "shared-deadline", 7),
        ("same-deadline-100k", "100,000 timers with one deadline", "shared-deadline timers=1e5", 5),
        (
            "million-then-ten",
            "A million timers, then ten that expire",
            "expiry timers=10 batch=1 crowd=1e6",
            5,
        ),
    ]:
        yield table.row(f"adverse-{name}", title, command, WORST_LOSS, rounds=rounds)


def spin(table: Table) -> Iterator[Row]:
    for name, title, command, must in [
        ("spin-two-cores", "Round trip across two cores", "round-trip", 0.10),
        ("spin-one-core", "Round trip on one core", "round-trip cores=1", WORST_LOSS),
    ]:
        row = table.row(name, title, command, must, peers=(), rounds=7)
        yield replace(row, subject=table.ours(f"{command} spin_us=200"))
    title = "Median lateness of a 100 µs timer"
    row = table.row("spin-lateness", title, "lateness", 2, peers=(), unit="µs", rounds=5)
    yield replace(row, subject=table.ours("lateness spin_us=200"), absolute=True)


def io_uring(table: Table) -> Iterator[Row]:
    empty = next(row for row in wakeups(table) if row.name == "empty")
    slack = [replace(row, must=1.05, goal=None) for row in sockets(table)]
    for row in [replace(empty, must=0.25, goal=0.12), *slack]:
        yield replace(
            row,
            name=f"uring-{row.name}",
            title=f"{row.title} (io_uring)",
            subject=table.ours(" ".join(row.subject.argv[1:]), {"LIBEV_FLAGS": "128"}),
            peers=(),
            noise=False,
            rounds=min(row.rounds, 11),
            chart="",
        )


def code_size(name: str, folder: Path) -> Contender:
    def kilobytes(_seconds: float) -> float:
        return int(run(["size", folder / "libev.so.4"]).splitlines()[1].split()[0]) / 1000

    return Contender(name, kilobytes, ["bench_ev"])


def memory(table: Table) -> Iterator[Row]:
    def row(name: str, title: str, command: str, must: float | None) -> Row:
        made = table.row(f"memory-{name}", title, command, must, peers=(), unit="B", rounds=1)
        return replace(made, noise=False)

    for size, count in SIZES.items():
        # Below 1,000 timers, the figure is mostly the loop's first allocation.
        must = 32 if count >= SIZES["1k"] else None
        timer = row(
            f"timer-{size}", f"A timer, one of {count:,}", f"timer-memory timers={count}", must
        )
        yield replace(timer, absolute=True, brief=count < SIZES["1m"])
    yield row(
        "connection",
        "A connection: ev_io and ev_timer, with their structs",
        "connection-memory",
        1.25,
    )
    yield row("descriptor", "An ev_io alone, without its struct", "connection-memory full=0", None)
    yield row("loop", "An empty loop", "loop-memory", 1.25)
    yield replace(
        row("code", "Code and constants in libev.so.4", "", 100),
        subject=code_size("evloom", table.build.evloom),
        baseline=code_size("libev", table.build.libev),
        unit="kB",
        absolute=True,
    )


def growth(table: Table) -> Iterator[Row]:
    """The sizes of the stop-and-start row that have no target."""
    for size, count in SIZES.items():
        if size not in RESET_TARGETS:
            huge = count > SIZES["1m"]
            row = table.row(
                f"growth-{size}",
                f"Stop and start, {count:,} timers",
                f"restart timers={count}",
                peers=() if huge else WITH_FLOOR,
                rounds=1 if huge else 5,
                brief=False,
            )
            yield replace(row, noise=not huge)


def rows(build: Build) -> Iterator[Row]:
    for make in (timers, growth, sockets, wakeups, adverse, spin, io_uring, memory):
        yield from make(Table(build, make.__name__))
