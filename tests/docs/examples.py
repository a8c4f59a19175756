"""Builds each C and C++ example in the docs, and runs those that have a main.

An example is a fenced c or cpp block in Markdown, or .EX to .EE in a man page. CONTRIBUTING.md
describes the comment that may stand before one.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
PATIENCE_SECONDS = 30
SECONDS_BEFORE_SIGNAL = 1.5
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-unused-function"]
SETTINGS = {"args", "prints", "status", "send", "reply", "tls", "peer", "signal", "run"}

BLOCK = re.compile(
    r'(?:^ *(?:<!--|\.\\") example:(?P<settings>.*?)(?:-->)? *\n\s*?)?'
    r"^ *(?:```(?P<language>c|cpp|c\+\+)|\.EX) *\n(?P<code>(?s:.*?))^ *(?:```|\.EE) *$",
    re.MULTILINE,
)
LOOPBACK = re.compile(r"\b(localhost|127\.0\.0\.1):([1-9]\d*)")
ANY_HOST = re.compile(r'"(?:https?://([\w.-]+)|([\w.-]*|\[[\w:]*\]):\d+")')


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


@dataclass
class Example:
    page: Path
    line: int
    is_c: bool
    code: str
    comment: str

    def settings(self):
        found = dict(word.partition("=")[::2] for word in shlex.split(self.comment))
        if unknown := found.keys() - SETTINGS:
            raise Failed(f"'{unknown.pop()}' is not one of: {', '.join(sorted(SETTINGS))}")
        return {name: value.replace(r"\n", "\n") for name, value in found.items()}


def examples_in(page):
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code")) + 1
        is_c = block["language"] in ("c", None)
        yield Example(page, line, is_c, block["code"], block["settings"] or "")


def call(*argv):
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failed(done.stderr)


class Builder:
    def __init__(self, options, scratch):
        self.options, self.scratch = options, scratch
        self.libraries = dict(entry.split("=", 1) for entry in options.library)
        flags = [f"-I{options.include}", *WARNINGS, "-pthread"]
        self.cc = [os.environ.get("CC", "cc"), "-std=gnu17", *flags]
        self.cxx = [os.environ.get("CXX", "c++"), "-std=c++20", *flags]
        self.header = scratch / "precompiled.hpp"
        if "evloom" in self.libraries:
            self.header.write_text("#include <evloom/evloom.hpp>\n")
            call(*self.cxx, "-xc++-header", self.header, "-o", f"{self.header}.gch")

    def build(self, example, code, folder):
        """Returns the program, or None for a fragment."""
        wanted = set(re.findall(r"#include <evloom/(\w+)", code))
        # Only where the example includes it anyway, so that a missing #include still shows.
        precompiled = ["-include", self.header] if "evloom" in wanted else []
        wanted |= {"evloom"} if wanted else set()
        if missing := wanted & set(self.options.without):
            raise Skipped(f"evloom::{missing.pop()} is not in this build")
        # Errors show the page's line. The name is the file's own: given another by #line, g++
        # takes the code for a header and warns about its lambdas.
        source = folder / f"{example.page.name}.{'c' if example.is_c else 'cpp'}"
        source.write_text(f"#line {example.line}\n{code}")
        compiler = [*(self.cc if example.is_c else self.cxx), *precompiled, source]
        if not re.search(r"\bint main\(", code):
            call(*compiler, "-fsyntax-only")
            return None
        files = [file for name, file in self.libraries.items() if name in wanted]
        files.append(self.options.core)
        paths = [f"-Wl,-rpath,{Path(file).parent}" for file in files]
        call(*compiler, *files, *paths, "-o", folder / "example")
        return folder / "example"


def make_files(folder):
    """What every example finds in its working folder."""
    folder.mkdir()
    (folder / "input.txt").write_text("hello\nworld\n")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = f"subjectAltName=DNS:localhost,IP:{HOST}"
    files = "-keyout", folder / "key.pem", "-out", folder / "cert.pem"
    call("openssl", *request.split(), "-addext", names, *files)
    shutil.copy(folder / "cert.pem", folder / "ca.pem")


def reserve_port():
    """Others are not given a bound port, but with SO_REUSEADDR the example can listen on it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder


def start_echo(door, folder, secure):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")

    def echo(peer):
        with suppress(OSError), context.wrap_socket(peer, True) if secure else peer as stream:
            while data := stream.recv(4096):
                stream.sendall(data)
            if secure:
                stream.unwrap()

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=echo, args=[door.accept()[0]], daemon=True).start()

    door.listen()
    threading.Thread(target=accept, daemon=True).start()


def wait_until(condition, process, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and process.poll() is None:
        if time.monotonic() > deadline:
            raise Failed(f"it never {what}")
        time.sleep(0.02)


def converse(process, port, folder, settings):
    with socket.socket() as plain:
        wait_until(lambda: plain.connect_ex((HOST, port)) == 0, process, "listened")
        plain.settimeout(PATIENCE_SECONDS)
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        secure = "tls" in settings
        with context.wrap_socket(plain, server_hostname="localhost") if secure else plain as client:
            client.sendall(settings.get("send", "").encode())
            answer = b""
            while settings.get("reply", "").encode() not in answer:
                if not (data := client.recv(4096)):
                    raise Failed(f"it answered {answer!r}")
                answer += data


def handles(process, number):
    status = Path(f"/proc/{process.pid}/status").read_text()
    masks = re.findall(r"^Sig(?:Cgt|Blk):\s*(\w+)", status, re.MULTILINE)
    return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)


def stop_by_signal(process, code, settings, printed):
    named = re.search(r"\bSIG(INT|TERM)\b", code)
    name = settings.get("signal", named[1] if named else "none")
    if name == "none":
        return
    number = signal.Signals[f"SIG{name}"]
    if "prints" in settings or "reply" in settings:
        wait_until(lambda: settings.get("prints", "") in printed(), process, "printed that")
    else:
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_BEFORE_SIGNAL)
    wait_until(lambda: handles(process, number), process, f"handled SIG{name}")
    process.send_signal(number)


def run(program, code, settings, door):
    folder, log = program.parent, program.with_name("output.log")
    if "peer" in settings:
        start_echo(door, folder, secure={"echo": False, "tls-echo": True}[settings["peer"]])
    with log.open("w") as output, (folder / "input.txt").open() as lines:
        process = subprocess.Popen(
            ["stdbuf", "-oL", program, *shlex.split(settings.get("args", ""))],
            cwd=folder,
            env=os.environ | {"SSL_CERT_FILE": str(folder / "ca.pem")},
            stdin=lines,
            stdout=output,
            stderr=output,
        )
    try:
        if "send" in settings or "reply" in settings:
            converse(process, door.getsockname()[1], folder, settings)
        stop_by_signal(process, code, settings, log.read_text)
        if (status := process.wait(PATIENCE_SECONDS)) != int(settings.get("status", 0)):
            raise Failed(f"it ended with status {status}")
        if settings.get("prints", "") not in log.read_text():
            raise Failed(f"it did not print {settings['prints']!r}")
    except (Failed, OSError, subprocess.TimeoutExpired) as error:
        raise Failed(f"{error}\n{log.read_text()}") from error
    finally:
        process.kill()
        process.wait()


def check(example, builder):
    """Returns how far the example was taken."""
    settings = example.settings()
    folder = builder.scratch / f"{example.page.name}.{example.line}"
    shutil.copytree(builder.scratch / "files", folder)
    with ExitStack() as stack:
        doors = {}

        def free_address(match):
            if match[2] not in doors:
                doors[match[2]] = stack.enter_context(reserve_port())
            return f"{match[1]}:{doors[match[2]].getsockname()[1]}"

        code = LOOPBACK.sub(free_address, example.code)
        settings["args"] = LOOPBACK.sub(free_address, settings.get("args", ""))
        program = builder.build(example, code, folder)
        if not program or settings.get("run") == "no":
            return "only built"
        quoted = code + "".join(f'"{word}"' for word in shlex.split(settings["args"]))
        hosts = {in_url or bare for in_url, bare in ANY_HOST.findall(quoted)}
        if simulated := re.findall(r'\.add_host\("([\w.-]+)"', code):
            hosts -= {"", *simulated}
        if others := hosts - {"localhost", HOST}:
            raise Failed(f"it names the host '{others.pop()}': use localhost, or mark it run=no")
        if not doors and settings.keys() & {"peer", "send", "reply"}:
            raise Failed("peer, send and reply need an address such as localhost:7000")
        run(program, code, settings, next(iter(doors.values()), None))
    return "ran"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--include", required=True, help="the folder of evloom's headers")
    parser.add_argument("--core", required=True, help="the file of libev")
    parser.add_argument("--library", action="append", default=[], metavar="NAME=FILE")
    parser.add_argument("--without", action="append", default=[], metavar="NAME")
    parser.add_argument("pages", nargs="+", type=Path)
    options = parser.parse_args()
    examples = [example for page in options.pages for example in examples_in(page)]

    with tempfile.TemporaryDirectory() as scratch:
        make_files(Path(scratch, "files"))
        builder = Builder(options, Path(scratch))

        def attempt(example):
            try:
                outcome, why = check(example, builder), ""
            except (Failed, Skipped) as error:
                outcome, why = type(error).__name__.lower(), f": {error}"
            print(f"{example.page.name}:{example.line} {outcome}{why}", flush=True)
            return outcome

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes = list(pool.map(attempt, examples))
    kinds = "ran", "only built", "skipped", "failed"
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in kinds))
    return 0 if examples and "failed" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
