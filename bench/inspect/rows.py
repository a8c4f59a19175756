"""What observing costs nghttpd and a coroutine server, as a ratio to the same unobserved."""

import os
import pty
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread

from bench.cxx.rows import as_measured, echo_command, under_load
from bench.harness import Build, Contender, Failed, Row, Turns, existing
from bench.harness.servers import HOST, LOAD_CPU, Server, cpu_per_request, free_port, h2load, serve
from bench.servers.rows import nghttpd as unobserved

MONITOR_PERIOD_SECONDS = 0.1
ECHO_BYTES = 64


@dataclass(frozen=True)
class ObservedServer(Server):
    """Charges the server for the monitor too, which does the naming and writing."""

    def processes(self) -> Iterator[int]:
        yield from super().processes()
        maps = Path(f"/proc/{self.pid}/maps").read_text("utf-8")
        yield int(maps.split("/memfd:evloom.")[1].split(".")[0])

    def cpu_seconds(self) -> float:
        time.sleep(MONITOR_PERIOD_SECONDS)
        return super().cpu_seconds()


def command(build: Build) -> Path:
    return existing(build.measured / "bin" / "evloom")


@contextmanager
def nghttpd(build: Build, launcher: Sequence[str | Path]) -> Iterator[tuple[Server, str]]:
    with tempfile.TemporaryDirectory() as site:
        Path(site, "index.html").write_bytes(b"x" * 1024)
        port = free_port()
        argv = [*launcher, "/usr/sbin/nghttpd", "--no-tls", "-d", site, "-a", HOST, str(port)]
        # The command gives its programs a libev.so.4 of its own.
        library = build.evloom / "evloom" if launcher else build.evloom
        with serve(argv, port, library=library) as server:
            yield ObservedServer(server.pid), f"http://{HOST}:{port}/index.html"


def discard(screen: int) -> None:
    # Reading a terminal whose other side has closed fails with EIO.
    with suppress(OSError), open(screen, "rb", buffering=0) as output:
        while output.read(4096):
            pass


@contextmanager
def top(build: Build, pid: int) -> Iterator[None]:
    """Keeps `top` on a terminal, refreshing ten times as often as by default."""
    screen, terminal = pty.openpty()
    argv = ["taskset", "-c", str(LOAD_CPU), str(command(build)), "top", "-i", "100ms", str(pid)]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(argv, stdin=terminal, stdout=terminal, env=environment) as viewer:
        os.close(terminal)
        try:
            drawn = b""
            while b"quits" not in drawn:
                drawn += os.read(screen, 4096)
            Thread(target=discard, args=[os.dup(screen)]).start()
            yield
            if viewer.poll() is not None:
                raise Failed("evloom top ended early")
        finally:
            viewer.kill()
            os.close(screen)


def watched(build: Build, seconds: float) -> Turns:
    launcher = command(build), "run", "--stall", "50ms", "--"
    with nghttpd(build, launcher) as (server, url), top(build, server.pid):
        return (yield from cpu_per_request(server, partial(h2load, url), seconds))


def check_trace(text: bytes, expected: bytes) -> None:
    if expected not in text or b'"dropped_records":0,' not in text.replace(b" ", b""):
        raise Failed("the trace is empty or incomplete")


def traced(build: Build, seconds: float) -> Turns:
    with tempfile.NamedTemporaryFile() as trace:
        with nghttpd(build, [command(build), "trace", "-o", trace.name, "--"]) as (server, url):
            microseconds = yield from cpu_per_request(server, partial(h2load, url), seconds)
        check_trace(trace.read(), b'"cat":"callback"')
    return microseconds


@contextmanager
def echo(build: Build, launcher: Sequence[str | Path], port: int) -> Iterator[Server]:
    argv = [*launcher, *echo_command(as_measured(build), "bench_cxx_evloom", port)]
    library = build.evloom / "evloom" if launcher else build.evloom
    with serve(argv, port, library=library, env={"EVLOOM_ENGINE": ""}) as server:
        yield ObservedServer(server.pid) if launcher else server


def unobserved_tasks(build: Build, seconds: float) -> Turns:
    return under_load(build, partial(echo, build, []), ECHO_BYTES, seconds)


def watched_tasks(build: Build, seconds: float) -> Turns:
    @contextmanager
    def start(port: int) -> Iterator[Server]:
        launcher = command(build), "run", "--stall", "50ms", "--"
        with echo(build, launcher, port) as server, top(build, server.pid):
            yield server

    return under_load(build, start, ECHO_BYTES, seconds)


def traced_tasks(build: Build, seconds: float) -> Turns:
    with tempfile.NamedTemporaryFile() as trace:
        start = partial(echo, build, [command(build), "trace", "-o", trace.name, "--"])
        microseconds = yield from under_load(build, start, ECHO_BYTES, seconds)
        check_trace(trace.read(), b'"name":"echo_client"')
    return microseconds


def rows(build: Build) -> Iterator[Row]:
    def row(name: str, title: str, measure: Callable[[Build, float], Turns], must: float) -> Row:
        return Row(
            name=name,
            title=title,
            table="inspect",
            unit="µs",
            subject=Contender(name, partial(measure, build), ["evloom_cli"]),
            baseline=Contender("evloom", partial(unobserved, build, build.evloom), ["bench_ev"]),
            group="nghttpd",
            must=must,
            seconds=0.18,
            rounds=7,
        )

    yield row("inspect-top", "nghttpd with `--stall` and `top`: CPU per request", watched, 1.03)
    yield row("inspect-trace", "nghttpd with `trace`: CPU per request", traced, 1.10)

    echo_targets = ["bench_cxx_evloom", "bench_echo_load"]
    for name, title, measure, must in [
        ("inspect-tasks-top", "`--stall` and `top`", watched_tasks, 1.03),
        ("inspect-tasks-trace", "`trace`", traced_tasks, 1.10),
    ]:
        yield Row(
            name=name,
            title=f"Coroutine echo with {title}: CPU per request",
            table="inspect",
            unit="µs",
            subject=Contender(name, partial(measure, build), ["evloom_cli", *echo_targets]),
            baseline=Contender("evloom", partial(unobserved_tasks, build), echo_targets),
            group="observed echo",
            must=must,
            seconds=0.18,
            rounds=7,
        )
