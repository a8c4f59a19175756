"""What a simulation costs: beside real loopback, while idle, and with many hosts."""

from collections.abc import Iterator
from dataclasses import replace

from bench.harness import Build, Contender, Row, program


def rows(build: Build) -> Iterator[Row]:
    def contender(name: str, *arguments: str) -> Contender:
        return program(
            name,
            replace(build, binary=build.measured),
            "bench_sim",
            *arguments,
            library=build.evloom,
            env={"EVLOOM_ENGINE": ""},
            turns=5,
        )

    yield Row(
        name="sim-request",
        title="A simulated request and reply",
        table="sim",
        unit="ns",
        subject=contender("evloom", "simulated"),
        baseline=contender("real loopback", "real"),
        must=0.5,
    )
    yield Row(
        name="sim-idle",
        title="An hour with one request each minute",
        table="sim",
        unit="ns",
        subject=contender("evloom", "idle"),
        must=1_000_000,
    )
    yield Row(
        name="sim-hosts",
        title="A request and reply among 1,000 hosts",
        table="sim",
        unit="ns",
        subject=contender("evloom", "simulated", "hosts=1000"),
        baseline=contender("10 hosts", "simulated", "hosts=10"),
        must=2.0,
        seconds=0.1,
    )
