"""How each server is started: the examples, and their peers on their best ordinary settings."""

import os
import resource
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Build
from bench.harness.servers import HOST


@dataclass(frozen=True)
class Place:
    """What a server is given. The folder holds the files to serve, cert.pem and key.pem."""

    folder: Path
    port: int
    upstream: int
    connections: int
    cores: int

    def write(self, name: str, text: str) -> Path:
        file = self.folder / name
        file.write_text(text, "utf-8")
        return file


@dataclass(frozen=True)
class Program:
    name: str
    file: Path
    arguments: Callable[[Place], Sequence[str | Path]]
    targets: Sequence[str] = ()
    #: The folder of the libev.so.4 that it must run on.
    library: Path | None = None


def example(build: Build, name: str) -> Program:
    def arguments(place: Place) -> Sequence[str | Path]:
        upstream = f"{HOST}:{place.upstream}"
        rest: dict[str, Sequence[str | Path]] = {
            "proxy": [upstream],
            "httpd": [place.folder],
            "tls_proxy": [upstream, place.folder / "cert.pem", place.folder / "key.pem"],
        }
        return [f"{HOST}:{place.port}", *rest.get(name, [])]

    return Program("evloom", build.example(name), arguments, [name], build.evloom)


def rewritten(build: Build, name: str) -> list[Program]:
    """The example of that name, written on Asio and on libuv."""

    def arguments(place: Place) -> Sequence[str | Path]:
        ports = str(place.port), str(place.upstream)
        files = place.folder / "cert.pem", place.folder / "key.pem"
        return (*ports, *files)[: {"echo": 1, "proxy": 2, "tls_proxy": 4}[name]]

    targets = {"Asio": "bench_server_asio", "libuv": "bench_server_libuv"}
    return [Program(key, build.program(each), arguments, [each]) for key, each in targets.items()]


def haproxy(
    name: str = "haproxy", *, tuning: str = "", option: str = "", tls: bool = False
) -> Program:
    def arguments(place: Place) -> Sequence[str | Path]:
        text = f"""
            global
              nbthread {place.cores}
              maxconn {place.connections + 100}
              {tuning}
            listen only
              mode tcp
              timeout connect 5s
              timeout client 60s
              timeout server 60s
              {option}
              bind {HOST}:{place.port} {f"ssl crt {place.folder}/both.pem" if tls else ""}
              server origin {HOST}:{place.upstream}
        """
        return ["-db", "-f", place.write("haproxy.cfg", text.rstrip() + "\n")]

    return Program(name, Path("/usr/sbin/haproxy"), arguments)


def hitch() -> Program:
    def arguments(place: Place) -> Sequence[str | Path]:
        return [
            f"--frontend=[{HOST}]:{place.port}",
            f"--backend=[{HOST}]:{place.upstream}",
            f"--workers={place.cores}",
            "--backlog=4096",
            "--log-level=0",
            "--ocsp-dir=",
            # It refuses to serve as root.
            *(["--user=nobody"] if os.geteuid() == 0 else []),
            place.folder / "both.pem",
        ]

    return Program("hitch", Path("/usr/sbin/hitch"), arguments)


def nginx(name: str, settings: str) -> Program:
    def arguments(place: Place) -> Sequence[str | Path]:
        scratch = "client_body", "fastcgi", "proxy", "scgi", "uwsgi"
        # nginx closes idle connections once fewer than a sixteenth of its slots are free.
        slots = min(place.connections * 5 // 4 + 100, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        text = f"""
            daemon off; pid nginx.pid;
            {"master_process off" if place.cores == 1 else f"worker_processes {place.cores}"};
            events {{ worker_connections {slots}; }}
            http {{
              {" ".join(f"{kind}_temp_path {kind};" for kind in scratch)}
              access_log off; keepalive_requests 1000000000; {settings}
              server {{ listen {HOST}:{place.port} reuseport backlog=4096; root {place.folder}; }}
            }}
        """
        return ["-p", place.folder, "-e", "stderr", "-c", place.write("nginx.conf", text)]

    return Program(name, Path("/usr/sbin/nginx"), arguments)


def redis() -> Program:
    def arguments(place: Place) -> Sequence[str | Path]:
        return [
            *("--bind", HOST, "--port", str(place.port), "--dir", place.folder),
            *("--save", "", "--appendonly", "no", "--latency-tracking", "no"),
            *("--maxclients", str(place.connections + 100)),
        ]

    return Program("Redis", Path("/usr/bin/redis-server"), arguments)
