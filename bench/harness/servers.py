"""Runs a server on one core and its load on another, on loopback.

port = free_port()
with serve(["nghttpd", "--no-tls", "-a", HOST, str(port)], port, library=build.evloom) as server:
    return (yield from cpu_per_request(server, partial(h2load, url), seconds))
"""

import ctypes
import math
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Build, Failed, Turns, environment, run

HOST = "127.0.0.1"
PATIENCE_SECONDS = 20
WARM_UP_REQUESTS = 500
REQUESTS_PER_TURN = 1500
ASSUMED_REQUESTS_PER_SECOND = 50_000
SERVER_CPU = max(os.sched_getaffinity(0))
LOAD_CPU = min(os.sched_getaffinity(0))
ON_LOAD_CPU = "taskset", "-c", str(LOAD_CPU)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise Failed(f"no CPU clock for process {pid}: {os.strerror(error)}")
    return clock.value


@dataclass(frozen=True)
class Server:
    pid: int

    def processes(self) -> Iterator[int]:
        """The server and its workers: `serve` gave them a process group of their own."""
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == self.pid:
                    yield pid

    def cpu_seconds(self) -> float:
        """User and system time so far, of every process that is still there."""
        return sum(time.clock_gettime(cpu_clock(pid)) for pid in self.processes())

    def anonymous_bytes(self) -> int:
        """Resident memory that no file backs."""
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text("utf-8") for pid in self.processes())
        return sum(int(text.split("\nAnonymous:")[1].split()[0]) * 1024 for text in rollups)

    def confine(self, cpus: Collection[int]) -> None:
        """Undoes a server's own choice of cores: hitch moves its first worker to core 0."""
        for pid in self.processes():
            os.sched_setaffinity(pid, cpus)

    def has_mapped(self, file: Path) -> bool:
        maps = (Path(f"/proc/{pid}/maps").read_text("utf-8") for pid in self.processes())
        return any(str(file.resolve()) in text for text in maps)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serve(
    argv: Sequence[str | Path],
    port: int,
    *,
    library: Path | None = None,
    env: Mapping[str, str] | None = None,
    cpus: Collection[int] = (SERVER_CPU,),
) -> Iterator[Server]:
    """Starts a server and waits for its port. Checks that it used the libev.so.4 in `library`."""
    variables = dict(env or {}) | ({"LD_LIBRARY_PATH": str(library)} if library else {})
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            ["taskset", "-c", ",".join(map(str, cpus)), *argv],
            env=environment(variables),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            # Not a session, which the scheduler may treat as a group with a share of its own.
            process_group=0,
        )
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise Failed(f"{argv[0]} did not listen on port {port}: {log.read().strip()}")
                time.sleep(0.005)
            server = Server(process.pid)
            yield server
            if library and not server.has_mapped(library / "libev.so.4"):
                raise Failed(f"{argv[0]} did not run on {library}/libev.so.4")
        finally:
            # SIGTERM first, so that the server can remove its files.
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(2)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def echo_clients(
    build: Build, port: int, connections: int, size: int
) -> Iterator[Callable[[int], None]]:
    """Connections that stay open, and a function that makes requests of `size` bytes over them."""
    settings = f"port={port}", f"connections={connections}", f"bytes={size}"
    argv = [*ON_LOAD_CPU, str(build.program("bench_echo_load")), *settings]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True) as process:

        def request(count: int) -> None:
            assert process.stdin and process.stdout
            print(count, file=process.stdin, flush=True)
            if process.stdout.readline() != "\n":
                raise Failed("not every request was answered")

        yield request


def h2load(url: str, count: int) -> None:
    """Makes `count` requests over 50 connections, one at a time on each."""
    output = run([*ON_LOAD_CPU, "h2load", "-c", "50", "-m", "1", "-n", str(count), url])
    if not re.search(rf"\b{count} succeeded.*\b{count} 2xx", output, re.DOTALL):
        raise Failed(f"not every request was answered:\n{output}")


def cpu_per_request(server: Server, request: Callable[[int], object], seconds: float) -> Turns:
    """The server's CPU microseconds for each request that `request(count)` makes."""
    # Fixed counts give every contender the same work.
    turns = math.ceil(seconds * ASSUMED_REQUESTS_PER_SECOND / REQUESTS_PER_TURN)
    request(WARM_UP_REQUESTS)
    yield
    before = server.cpu_seconds()
    for _ in range(turns):
        request(REQUESTS_PER_TURN)
        yield
    return (server.cpu_seconds() - before) / (turns * REQUESTS_PER_TURN) * 1e6
