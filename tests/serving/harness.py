"""Starts the example servers. The script's argument is the folder that holds them."""

import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

EXAMPLES = Path(sys.argv.pop(1))
HOST = "127.0.0.1"
PATIENCE = 30


def read_to_end(peer):
    pieces = []
    while piece := peer.recv(1 << 16):
        pieces.append(piece)
    return b"".join(pieces)


def output_of(*command, text=b""):
    done = subprocess.run(
        [str(word) for word in command], input=text, capture_output=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def resident_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) << 10


def is_sanitized(process):
    return re.search(rb"__[at]san_init", Path(f"/proc/{process.pid}/exe").read_bytes()) is not None


class ServerCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, name, *arguments, launcher=()):
        """Returns the process, with its `port`. If it still runs, it must end with 0 on SIGTERM."""
        command = [*launcher, EXAMPLES / name, f"{HOST}:0", *arguments]
        server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.addCleanup(self.finish, server)
        line = server.stderr.readline()
        self.assertRegex(line, r"^listening on ")
        server.port = int(line.rsplit(":", 1)[1])
        return server

    def finish(self, server):
        with server:
            if server.returncode is not None:
                return
            try:
                server.terminate()
                _, errors = server.communicate(timeout=PATIENCE)
                self.assertEqual(server.returncode, 0, errors)
            finally:
                server.kill()

    def connect(self, server):
        return self.enterContext(socket.create_connection((HOST, server.port), PATIENCE))

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def check_refusal(self, cause, name, *arguments):
        done = subprocess.run(
            [EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=PATIENCE
        )
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(cause, done.stderr)
