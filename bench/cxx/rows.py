"""The C++ API beside hand-written libev callbacks, Asio's coroutines and nginx."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.harness import Build, Contender, Row, Turns, Unavailable, existing, program
from bench.harness.servers import (
    HOST,
    LOAD_CPU,
    Server,
    cpu_per_request,
    echo_clients,
    free_port,
    serve,
)

NGINX = Path("/usr/sbin/nginx")
NGINX_STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")

#: Starts a server on a port.
Starter = Callable[[int], AbstractContextManager[Server]]


def under_load(build: Build, start: Starter, size: int, seconds: float) -> Turns:
    port = free_port()
    with start(port) as server, echo_clients(build, port, 100, size) as request:
        return (yield from cpu_per_request(server, request, seconds))


def as_measured(build: Build) -> Build:
    """Where the programs on libevloom are."""
    return replace(build, binary=build.measured)


def echo_command(build: Build, target: str, port: int) -> list[str]:
    return [str(existing(build.program(target))), "echo", f"port={port}"]


def echo_servers(build: Build, size: int) -> dict[str, Contender]:
    def contender(name: str, target: str, library: Path | None, engine: str = "") -> Contender:
        def start(port: int) -> AbstractContextManager[Server]:
            command = echo_command(
                as_measured(build) if "evloom" in target else build, target, port
            )
            return serve(command, port, library=library, env={"EVLOOM_ENGINE": engine})

        return Contender(name, partial(under_load, build, start, size), [target, "bench_echo_load"])

    return {
        "evloom": contender("evloom", "bench_cxx_evloom", build.evloom),
        "readiness": contender("readiness", "bench_cxx_evloom", build.evloom, "readiness"),
        "callbacks": contender("libev callbacks", "bench_cxx_callbacks", build.libev),
        "asio": contender("Asio", "bench_cxx_asio", None),
    }


def echo_rows(build: Build, size: int, label: str, must: float, goal: float) -> Iterator[Row]:
    servers = echo_servers(build, size)
    for name, title, subject, baseline, targets in [
        ("callbacks", "over libev callbacks", "evloom", "callbacks", (must, goal)),
        ("asio", "over Asio coroutines", "evloom", "asio", (0.97, 0.75)),
        (
            "engines",
            "on the readiness engine, over libev callbacks",
            "readiness",
            "callbacks",
            (None, None),
        ),
    ]:
        yield Row(
            name=f"cxx-echo-{size}-{name}",
            title=f"Coroutine echo, {label}, {title}",
            table="cxx",
            unit="µs",
            subject=servers[subject],
            baseline=servers[baseline],
            must=targets[0],
            goal=targets[1],
            group=f"echo {size}",
            seconds=0.24 if size < 1000 else 0.12,
            rounds=7,
            noise=name == "callbacks",
        )


@contextmanager
def our_proxy(build: Build, port: int, upstream: int) -> Iterator[Server]:
    command = [str(existing(build.example("proxy"))), f"{HOST}:{port}", f"{HOST}:{upstream}"]
    with serve(command, port, library=build.evloom, env={"EVLOOM_ENGINE": ""}) as server:
        yield server


@contextmanager
def nginx_proxy(_build: Build, port: int, upstream: int) -> Iterator[Server]:
    if not (NGINX.exists() and NGINX_STREAM_MODULE.exists()):
        raise Unavailable("nginx or its stream module is missing")
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "nginx.conf")
        settings.write_text(
            f"load_module {NGINX_STREAM_MODULE}; daemon off; master_process off; pid nginx.pid;"
            "events { worker_connections 1024; }"
            f"stream {{ server {{ listen {HOST}:{port}; proxy_pass {HOST}:{upstream}; }} }}",
            "utf-8",
        )
        with serve([NGINX, "-p", folder, "-e", "stderr", "-c", settings], port) as server:
            yield server


def through_proxy(
    build: Build,
    proxy: Callable[[Build, int, int], AbstractContextManager[Server]],
    seconds: float,
) -> Turns:
    upstream = free_port()
    origin = echo_command(build, "bench_cxx_callbacks", upstream)
    with serve(origin, upstream, library=build.libev, cpus=[LOAD_CPU]):
        return (
            yield from under_load(build, lambda port: proxy(build, port, upstream), 64, seconds)
        )


def rows(build: Build) -> Iterator[Row]:
    yield from echo_rows(build, 64, "64 B", must=1.00, goal=0.88)
    yield from echo_rows(build, 16384, "16 KiB", must=1.03, goal=0.92)

    def ours(target: str, workload: str, turns: int = 0) -> Contender:
        variables = {"EVLOOM_ENGINE": ""}
        return program(
            "evloom",
            as_measured(build),
            target,
            workload,
            library=build.evloom,
            env=variables,
            turns=turns,
        )

    for workload, title in [
        ("spawn", "Spawn and finish a task"),
        ("timeout", "A timeout that does not fire"),
        ("channel", "A channel message"),
    ]:
        yield Row(
            name=f"cxx-{workload}",
            title=title,
            table="cxx",
            unit="ns",
            subject=ours("bench_cxx_evloom", workload, turns=5),
            baseline=program("Asio", build, "bench_cxx_asio", workload, turns=5),
            must=0.50,
            goal=0.20,
        )

    for workload, title, unit, must, goal in [
        ("allocations", "Heap allocations for a request", "calls", 0, 0),
        ("idle", "Memory for an idle connection", "B", 400, 256),
    ]:
        yield Row(
            name=f"cxx-{workload}",
            title=title,
            table="cxx",
            unit=unit,
            subject=ours("bench_cxx_memory", workload),
            must=must,
            goal=goal,
            rounds=1,
        )

    load = ["bench_cxx_callbacks", "bench_echo_load"]
    yield Row(
        name="cxx-proxy",
        title="The proxy example, 64 B, over nginx's stream proxy",
        table="cxx",
        unit="µs",
        subject=Contender("evloom", partial(through_proxy, build, our_proxy), [*load, "proxy"]),
        baseline=Contender("nginx", partial(through_proxy, build, nginx_proxy), load),
        must=1.0,
        goal=0.83,
        seconds=0.15,
        rounds=7,
    )
