"""The loop itself, through libev's C interface: timers, sockets, wake-ups and memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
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
#: These workloads can pause every millisecond or two, so their contenders take many turns a round.
FINE_GRAINED = {
    "restart",
    "again",
    "expiry",
    "chain",
    "toggle",
    "tcp",
    "empty",
    "round-trip",
    "one-of-many",
    "feed",
    "loops",
}
TURNS = 20
#: No workload that was chosen to hurt may cost more than this.
WORST_LOSS = 1.10


def turns_for(command: str) -> int:
    workload, _, arguments = command.partition(" ")
    settings = dict(word.split("=") for word in arguments.split())
    # Contenders with this many timers would push one another out of the last-level cache.
    crowded = float(settings.get("timers", 0)) >= SIZES["100k"]
    return TURNS if workload in FINE_GRAINED and not crowded else 0


class Table:
    """Makes the rows of one table. A command is the arguments of the bench_* programs."""

    def __init__(self, build: Build, name: str) -> None:
        self.build = build
        self.name = name

    def contender(
        self,
        name: str,
        target: str,
        command: str,
        library: Path | None = None,
        env: dict[str, str] | None = None,
    ) -> Contender:
        words, turns = command.split(), turns_for(command)
        return program(name, self.build, target, *words, library=library, env=env, turns=turns)

    def ours(self, name: str, command: str, env: dict[str, str] | None = None) -> Contender:
        return self.contender(name, "bench_ev", command, self.build.evloom, env)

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
        return Row(
            name=name,
            title=title,
            table=self.name,
            unit=unit,
            subject=self.ours("evloom", command),
            baseline=self.contender("libev", "bench_ev", command, self.build.libev),
            peers=[self.contender(peer, f"bench_{peer.lower()}", command) for peer in peers],
            must=must,
            goal=goal,
            group=command,
            rounds=rounds,
            brief=brief,
            count_system_calls=system_calls,
            chart=CHART.get(name, ""),
        )


def rounds_for(timers: int) -> int:
    return 7 if timers < SIZES["1m"] else 3


def reset(table: Table, name: str, title: str, command: str, size: str) -> Row:
    count = SIZES[size]
    must, goal = RESET_TARGETS.get(size, (None, None))
    return table.row(
        name,
        f"{title}, {count:,} timers",
        f"{command} timers={count}",
        must,
        goal,
        peers=WITH_FLOOR,
        rounds=rounds_for(count),
        brief=count < SIZES["1m"],
    )


def growth(table: Table) -> Iterator[Row]:
    for size in SIZES:
        name = f"timer-restart-{size}" if size in RESET_TARGETS else f"growth-{size}"
        row = reset(table, name, "Stop and start", "restart", size)
        # At this size libev alone takes a quarter of a minute.
        yield replace(row, peers=(), noise=False, rounds=1, slow=True) if size == "10m" else row


def timers(table: Table) -> Iterator[Row]:
    for size in RESET_TARGETS:
        yield reset(table, f"timer-again-{size}", "Again, same timeout", "again", size)
    for size in RESET_TARGETS:
        yield reset(table, f"timer-mixed-{size}", "Again, mixed timeouts", "again mixed=1", size)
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
    row = partial(table.row, peers=WITH_FLOOR, system_calls=True)
    small, medium = "100 pairs, 1 active", "1,000 pairs, 100 active"
    yield row("chain-100", f"Chain, {small}", "chain", 0.96, 0.88)
    yield row("chain-1k", f"Chain, {medium}", "chain pairs=1000 active=100", 1.02, 0.92)
    title, command = "Chain, 9,000 pairs, 100 active", "chain pairs=9000 active=100"
    yield row("chain-9k", title, command, 1.02, 0.92, brief=False, system_calls=False)
    yield row("toggle-100", f"Write watchers, {small}", "toggle", 0.78, 0.55)
    yield row("toggle-1k", f"Write watchers, {medium}", "toggle pairs=1000 active=100", 0.78, 0.55)
    yield row("tcp-1", "Short TCP connections, 1 at a time", "tcp", 0.93, 0.85)
    yield row("tcp-16", "Short TCP connections, 16 at a time", "tcp together=16", 0.93, 0.85)


def wakeups(table: Table) -> Iterator[Row]:
    for name, title, command, must, goal in [
        ("async-two-cores", "Round trip across two cores", "round-trip", 0.90, 0.82),
        ("async-one-core", "Round trip on one core", "round-trip cores=1", 0.75, 0.60),
    ]:
        yield table.row(name, title, command, must, goal, peers=WITH_FLOOR)
    title = "One send and one iteration, 10,000 async watchers"
    yield table.row("async-10k", title, "one-of-many", 0.03, 0.01, system_calls=True)
    title = "The same, with one quiet socket"
    yield table.row("async-10k-socket", title, "one-of-many socket=1", rounds=5)
    title = "Empty iteration, one quiet socket"
    yield table.row("empty", title, "empty", 0.70, 0.59, peers=WITH_FLOOR, system_calls=True)
    yield table.row("feed", "Feed and invoke", "feed", 1.00, 0.80, peers=WITH_FLOOR)


def adverse(table: Table) -> Iterator[Row]:
    def row(name: str, title: str, command: str, system_calls: bool = False) -> Row:
        name = f"adverse-{name}"
        return table.row(name, title, command, WORST_LOSS, rounds=7, system_calls=system_calls)

    single, burst = "new-interest", "new-interest pairs=1000 batch=2000"
    yield row("never-ready", "New sockets, never ready, 1 an iteration", single, True)
    yield row("ready-once", "New sockets, ready once, 1 an iteration", f"{single} ready=1", True)
    yield row("burst-quiet", "2,000 new quiet sockets in one iteration", burst)
    yield row("burst-ready", "2,000 new ready sockets in one iteration", f"{burst} ready=1")
    yield row("short-timeouts", "Chain with 2 ms timeouts", "chain pairs=10 timeout_ms=2", True)
    yield row("loops", "Short-lived loops", "loops", True)
    yield row("loops-async", "Short-lived loops with a wake-up", "loops wakeup=1", True)
    for size in ("1k", "100k"):
        title, setting = f"{SIZES[size]:,} timers", f"timers={SIZES[size]}"
        yield row(f"one-expiry-{size}", f"{title}, 1 due an iteration", f"expiry {setting} batch=1")
        yield row(f"same-deadline-{size}", f"{title}, one deadline", f"shared-deadline {setting}")
    title = "A million timers, then ten"
    yield replace(row("million-then-ten", title, "expiry timers=10 batch=1 crowd=1e6"), brief=False)


def spin(table: Table) -> Iterator[Row]:
    for name, title, command, must in [
        ("spin-two-cores", "Round trip across two cores", "round-trip", 0.10),
        ("spin-one-core", "Round trip on one core", "round-trip cores=1", WORST_LOSS),
    ]:
        row = table.row(name, title, command, must, peers=(), rounds=7)
        yield replace(row, subject=table.ours("spinning", f"{command} spin_us=200"), noise=False)
    title = "Median lateness of a 100 µs timer"
    row = table.row("spin-lateness", title, "lateness", 2, peers=(), unit="µs", rounds=5)
    yield replace(
        row, subject=table.ours("spinning", "lateness spin_us=200"), absolute=True, noise=False
    )


def io_uring(table: Table) -> Iterator[Row]:
    empty = next(row for row in wakeups(table) if row.name == "empty")
    slack = [replace(row, must=1.05, goal=None) for row in sockets(table)]
    for row in [replace(empty, must=0.25, goal=0.12), *slack]:
        yield replace(
            row,
            name=f"uring-{row.name}",
            title=f"{row.title} (io_uring)",
            subject=table.ours("io_uring", " ".join(row.subject.argv[1:]), {"LIBEV_FLAGS": "128"}),
            peers=(),
            noise=False,
            rounds=7,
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
        row("code", "Code and constants in libev.so.4", "", 160),
        subject=code_size("evloom", table.build.evloom),
        baseline=code_size("libev", table.build.libev),
        unit="kB",
        absolute=True,
    )


def rows(build: Build) -> Iterator[Row]:
    for make in (growth, timers, sockets, wakeups, adverse, spin, io_uring, memory):
        yield from make(Table(build, make.__name__))
