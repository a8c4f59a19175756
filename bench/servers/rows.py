"""The distribution's own servers, unmodified, on each libev.so.4: CPU per request."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.harness import Build, Contender, Row, Turns
from bench.harness.servers import (
    HOST,
    LOAD_CPU,
    SERVER_CPU,
    Server,
    cpu_per_request,
    echo_clients,
    free_port,
    h2load,
    serve,
)


@contextmanager
def file_server(library: Path, cpu: int) -> Iterator[tuple[Server, int]]:
    with tempfile.TemporaryDirectory() as site:
        Path(site, "index.html").write_bytes(b"x" * 1024)
        port = free_port()
        argv = ["/usr/sbin/nghttpd", "--no-tls", "-d", site, "-a", HOST, str(port)]
        with serve(argv, port, library=library, cpus=[cpu]) as server:
            yield server, port


def under_h2load(server: Server, port: int, seconds: float) -> Turns:
    return cpu_per_request(server, partial(h2load, f"http://{HOST}:{port}/index.html"), seconds)


def nghttpd(_build: Build, library: Path, seconds: float) -> Turns:
    with file_server(library, SERVER_CPU) as (server, port):
        return (yield from under_h2load(server, port, seconds))


def nghttpx(build: Build, library: Path, seconds: float) -> Turns:
    # The origin is part of the load, so it is the same for both: on libev, on the load's core.
    with file_server(build.libev, LOAD_CPU) as (_, origin):
        port = free_port()
        argv = [
            "/usr/sbin/nghttpx",
            f"--conf={os.devnull}",
            f"--frontend={HOST},{port};no-tls",
            f"--backend={HOST},{origin};;proto=h2",
            "--single-process",
        ]
        with serve(argv, port, library=library) as server:
            return (yield from under_h2load(server, port, seconds))


def gevent(build: Build, library: Path, seconds: float) -> Turns:
    port = free_port()
    argv = [sys.executable, "-I", str(Path(__file__).with_name("gevent_echo.py")), str(port)]
    with (
        serve(argv, port, library=library, env={"GEVENT_LOOP": "libev-cext"}) as server,
        echo_clients(build, port, 50, 64) as request,
    ):
        return (yield from cpu_per_request(server, request, seconds))


def rows(build: Build) -> Iterator[Row]:
    targets = ["bench_ev", "bench_echo_load"]
    for measure, title in [
        (nghttpd, "nghttpd under h2load"),
        (nghttpx, "nghttpx under h2load"),
        (gevent, "gevent echo server"),
    ]:
        yield Row(
            name=f"server-{measure.__name__}",
            title=title,
            table="servers",
            unit="µs",
            subject=Contender("evloom", partial(measure, build, build.evloom), targets),
            baseline=Contender("libev", partial(measure, build, build.libev), targets),
            must=1.02,
            goal=0.90,
            group=measure.__name__,
            seconds=0.18,
            rounds=7,
            chart=title,
        )
