"""The example servers beside the specialised ones that a user would run instead."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench.applications import trials
from bench.applications.servers import Program, example, haproxy, hitch, nginx, redis, rewritten
from bench.applications.trials import Load
from bench.harness import Build, Contender, Figures, Row, Turns, program

MIB = 1 << 20
BULK_CONNECTIONS = 8
REQUESTS_PER_SECOND = 10_000
POLITE_REQUESTS_PER_SECOND = 2_000

Trial = Callable[[Build, Program, Load, float], Figures | Turns]


@dataclass(frozen=True)
class Match:
    """An example, a load, and the peers of which the best is the baseline."""

    example: str
    load: Load
    rivals: Sequence[Program]

    def under(self, **settings: int) -> "Match":
        return replace(self, load=replace(self.load, more={**self.load.more, **settings}))


OPEN_FILES = "open_file_cache max=1000;"
SENDFILE = "sendfile on; tcp_nopush on;"
SPLICE = "option splice-response"
TLS_PEERS = [haproxy(tls=True), hitch()]

PROXY = Match("proxy", Load("origin"), [haproxy()])
PROXY_BULK = Match(
    "proxy",
    Load("origin", MIB, BULK_CONNECTIONS),
    [
        haproxy("haproxy, splice", option=SPLICE),
        haproxy("haproxy, splice, 1 MiB pipes", option=SPLICE, tuning=f"tune.pipesize {MIB}"),
    ],
)
HTTPD = Match("httpd", Load("http"), [nginx("nginx", OPEN_FILES)])
HTTPD_BULK = Match(
    "httpd", Load("http", MIB, BULK_CONNECTIONS), [nginx("nginx, sendfile", OPEN_FILES + SENDFILE)]
)
KV = Match("kv", Load("redis", 64), [redis()])
TLS = Match("tls_proxy", Load("origin", more={"tls": 1}), TLS_PEERS)
TLS_BULK = Match(
    "tls_proxy",
    replace(TLS.load, size=MIB, connections=BULK_CONNECTIONS),
    [*TLS_PEERS, haproxy("haproxy, 128 KiB buffers", tuning="tune.bufsize 131072", tls=True)],
)


def make_row(
    build: Build,
    name: str,
    title: str,
    match: Match,
    must: float | None = None,
    goal: float | None = None,
    *,
    trial: Trial = trials.cpu,
    peers: Sequence[Program] = (),
) -> Row:
    def contender(server: Program) -> Contender:
        measure = partial(trial, build, server, match.load)
        return Contender(server.name, measure, [*server.targets, "bench_load"])

    return Row(
        name=name,
        title=title,
        table="applications",
        unit="µs",
        subject=contender(example(build, match.example)),
        baseline=contender(match.rivals[0]),
        rivals=[contender(each) for each in match.rivals[1:]],
        peers=[contender(each) for each in peers],
        peer_seconds=math.inf,
        must=must,
        goal=goal,
        seconds=0.24,
        rounds=7,
        chart=title + ", against {peer}",
    )


def applications(build: Build) -> Iterator[Row]:
    row = partial(make_row, build)
    proxy_row = partial(row, peers=rewritten(build, "proxy"))
    tls_row = partial(row, peers=rewritten(build, "tls_proxy"))

    yield proxy_row("proxy-1k", "Proxy, 1 KiB replies", PROXY, 0.85, 0.60)
    yield proxy_row("proxy-1m", "Proxy, 1 MiB replies", PROXY_BULK, 1.00, 0.80)
    crowd = replace(PROXY, load=replace(PROXY.load, connections=4000))
    title = "Proxy, memory for an idle connection"
    idle = proxy_row("proxy-idle", title, crowd, 0.60, 0.25, trial=trials.idle_memory)
    yield replace(idle, unit="B", rounds=1, noise=False, brief=False)

    small = replace(HTTPD, rivals=[*HTTPD.rivals, nginx("nginx, no file cache", "")])
    yield row("httpd-1k", "File server, 1 KiB", small, 0.75, 0.50)
    yield row("httpd-1m", "File server, 1 MiB", HTTPD_BULK, 1.00, 0.85)

    yield row("kv", "Key-value store, SET and GET", KV, 0.85, 0.50)
    yield row("kv-pipelined", "Key-value store, 16 in a pipeline", KV.under(depth=16), 0.55, 0.35)

    yield tls_row("tls-1k", "TLS proxy, 1 KiB replies", TLS, 0.90, 0.70)
    yield tls_row("tls-1m", "TLS proxy, 1 MiB replies", TLS_BULK, 1.00, 0.75)
    fresh = replace(TLS, load=replace(TLS.load, connections=8)).under(reconnect=1)
    yield tls_row("tls-handshake", "TLS proxy, handshakes", fresh, 1.00, 0.75)

    yield row("echo-1k", "Echo, 1 KiB", Match("echo", Load("echo"), rewritten(build, "echo")))

    measured = replace(build, binary=build.measured)
    yield Row(
        name="udp",
        title="UDP, 1,200 bytes, batched",
        table="applications",
        unit="ns",
        subject=program(
            "evloom", measured, "bench_datagrams", "batched", library=build.evloom, turns=10
        ),
        baseline=program("sendto and recvfrom", build, "bench_datagrams", "single", turns=10),
        must=0.15,
        goal=0.07,
        seconds=0.1,
        chart="UDP, 1,200 bytes, against {peer}",
    )


def latency(build: Build) -> Iterator[Row]:
    def row(name: str, title: str, match: Match, key: str) -> Row:
        rank = "median" if key == "p50" else f"{key[1:]}th percentile"
        made = make_row(build, f"{name}-{key}", f"{title}: {rank}", match, trial=trials.latency)
        return replace(made, table="latency", group=name, key=key, seconds=0.6, rounds=5, chart="")

    for name, title, match in [
        ("proxy", "Proxy", PROXY),
        ("httpd", "File server", HTTPD),
        ("kv", "Key-value store", KV),
        ("tls", "TLS proxy", TLS),
    ]:
        for key in ("p50", "p99", "p99.9"):
            yield row(f"latency-{name}", title, match.under(rate=REQUESTS_PER_SECOND), key)

    for name, title, match in [
        ("proxy", "Proxy", PROXY.under(greedy_bytes=4 * MIB)),
        ("kv", "Key-value store", KV.under(greedy_bytes=64, greedy_depth=20_000)),
    ]:
        polite = match.under(rate=POLITE_REQUESTS_PER_SECOND)
        yield row(f"greedy-{name}", f"{title}, beside a greedy client", polite, "p99")


def scale(build: Build) -> Iterator[Row]:
    def row(name: str, title: str, match: Match, load: Load) -> Row:
        made = make_row(build, name, title, replace(match, load=load))
        small = load.connections < 10_000
        return replace(
            made, table="scale", rounds=5 if small else 3, noise=False, brief=small, chart=""
        )

    for name, title, match, sizes in [
        # At 10,000 a proxy needs more descriptors than many systems allow a process.
        ("proxy", "Proxy", PROXY, [1]),
        ("httpd", "File server", HTTPD, [1, 10]),
        ("kv", "Key-value store", KV, [1, 10]),
    ]:
        for thousands in sizes:
            load = replace(match.load, connections=thousands * 1000)
            yield row(
                f"{name}-{thousands}k-clients", f"{title}, {thousands},000 connections", match, load
            )
    title = "File server, 100 connections, one loop for each core"
    yield row("httpd-every-core", title, HTTPD, replace(HTTPD.load, every_core=True))


def rows(build: Build) -> Iterator[Row]:
    for table in (applications, latency, scale):
        yield from table(build)
