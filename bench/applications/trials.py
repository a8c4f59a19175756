"""Puts a server under bench_load, and takes its CPU time, its latency or its memory."""

import json
import math
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bench.applications.servers import Place, Program
from bench.harness import Build, Failed, Turns, check_status, existing, run
from bench.harness.servers import LOAD_CPU, SERVER_CPU, Server, free_port, serve

#: The largest reply, and room for its slice to start anywhere.
PAYLOAD_BYTES = (4 << 20) + 4096
HTTP_FILES = 4
TURN_SECONDS = 0.04
PACED_TURN_SECONDS = 0.01
#: Of the paced turns. The rest are those in which the machine took the most time for other things.
COUNTED_SHARE = 0.5


@dataclass(frozen=True)
class Load:
    protocol: str
    size: int = 1024
    connections: int = 100
    #: More settings for bench_load.
    more: Mapping[str, int] = field(default_factory=dict)
    every_core: bool = False


#: Gives bench_load a command and returns its answer.
Command = Callable[[str], dict[str, float]]


@cache
def fixtures() -> dict[str, bytes]:
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    both = run(["openssl", *request.split(), "-keyout", "-", "-out", "-"]).encode()
    split = both.index(b"-----BEGIN CERTIFICATE")
    payload = random.Random(1).randbytes(PAYLOAD_BYTES)
    return {"both.pem": both, "key.pem": both[:split], "cert.pem": both[split:], "payload": payload}


@contextmanager
def site(load: Load) -> Iterator[Path]:
    files = dict(fixtures())
    if load.protocol == "http":
        files |= {str(n): files["payload"][n : n + load.size] for n in range(HTTP_FILES)}
    with tempfile.TemporaryDirectory() as folder:
        # Workers that give up root must still read it.
        os.chmod(folder, 0o755)
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        yield Path(folder)


@contextmanager
def clients(build: Build, load: Load, place: Place) -> Iterator[Command]:
    has_own_core = not load.every_core and LOAD_CPU != SERVER_CPU
    settings = {"port": place.port, "bytes": load.size, "spin": int(has_own_core), **load.more}
    settings["server_core"] = SERVER_CPU
    if load.protocol == "origin":
        settings["origin"] = place.upstream
    argv = [str(existing(build.program("bench_load"))), load.protocol]
    argv += [f"{name}={value}" for name, value in settings.items()]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=place.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:

        def answer() -> dict[str, float]:
            assert process.stdout and process.stderr
            if not (line := process.stdout.readline()):
                check_status(argv, process.wait(), process.stderr.read())
                raise Failed("the load ended early")
            return dict(json.loads(line))

        def command(line: str) -> dict[str, float]:
            print(line, file=process.stdin, flush=True)
            return answer()

        try:
            answer()
            if has_own_core:
                os.sched_setaffinity(process.pid, [LOAD_CPU])
            yield command
        finally:
            process.kill()


@contextmanager
def connected(
    build: Build, program: Program, load: Load, connections: int
) -> Iterator[tuple[Server, Command]]:
    """Starts both sides, and opens that many of the load's connections."""
    cpus = os.sched_getaffinity(0) if load.every_core else {SERVER_CPU}
    file = existing(program.file)
    with site(load) as folder:
        port = upstream = free_port()
        while upstream == port:
            upstream = free_port()
        place = Place(folder, port, upstream, load.connections, len(cpus))
        argv = [file, *program.arguments(place)]
        # The server is stopped last, so that it has no clients to wait for.
        with (
            serve(argv, port, library=program.library, cpus=cpus) as server,
            clients(build, load, place) as command,
        ):
            command(f"open {connections}")
            server.confine(cpus)
            yield server, command


def cpu(build: Build, program: Program, load: Load, seconds: float) -> Turns:
    """The server's CPU microseconds for each request."""
    turn = f"run {min(seconds, TURN_SECONDS)}"
    with connected(build, program, load, load.connections) as (server, command):
        command(turn)
        yield
        before, requests, spent = server.cpu_seconds(), 0.0, 0.0
        while spent < seconds:
            start = time.monotonic()
            requests += command(turn)["requests"]
            spent += time.monotonic() - start
            yield
        used = server.cpu_seconds() - before
        yield
    return used / requests * 1e6


def latency(build: Build, program: Program, load: Load, seconds: float) -> Turns:
    """The percentiles of the delay at the load's rate, in microseconds."""
    turns = math.ceil(seconds / PACED_TURN_SECONDS)
    with connected(build, program, load, load.connections) as (server, command):
        command(f"run {min(seconds, TURN_SECONDS)}")
        has_own_core = LOAD_CPU != SERVER_CPU
        for process in server.processes() if has_own_core else ():
            command(f"watch {process}")
        for _turn in range(turns):
            yield
            command(f"pace {seconds / turns}")
        percentiles = command(f"rank {COUNTED_SHARE if has_own_core else 1}")
        yield
    return percentiles


def idle_memory(build: Build, program: Program, load: Load, _seconds: float) -> float:
    """What each connection adds to the server's memory, once its one request has been answered."""
    # The first ones pay for pools and tables that do not grow further.
    first = load.connections // 8
    with connected(build, program, load, first) as (server, command):
        before = server.anonymous_bytes()
        command(f"open {load.connections - first}")
        return (server.anonymous_bytes() - before) / (load.connections - first)
