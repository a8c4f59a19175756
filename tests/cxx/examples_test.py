"""Runs the C++ examples against real clients. The argument is the folder that holds them."""

import os
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

EXAMPLES = Path(sys.argv.pop(1))
HOST = "127.0.0.1"
LISTED_HOST = f"{int.from_bytes(socket.inet_aton(HOST), sys.byteorder):08X}"
PATIENCE = 30


def read_to_end(peer):
    pieces = []
    while piece := peer.recv(1 << 16):
        pieces.append(piece)
    return b"".join(pieces)


class ServerCase(unittest.TestCase):
    def start(self, name, *arguments):
        """Returns the process and its port. The server must end with 0 on SIGTERM."""
        server = subprocess.Popen(
            [EXAMPLES / name, f"{HOST}:0", *arguments], stderr=subprocess.PIPE, text=True
        )
        self.addCleanup(self.finish, server)
        line = server.stderr.readline()
        self.assertRegex(line, r"^listening on ")
        return server, int(line.rsplit(":", 1)[1])

    def finish(self, server):
        with server:
            try:
                server.terminate()
                _, errors = server.communicate(timeout=PATIENCE)
                self.assertEqual(server.returncode, 0, errors)
            finally:
                server.kill()

    def connect(self, port):
        return self.enterContext(socket.create_connection((HOST, port), PATIENCE))

    def terminate(self, server, port):
        """Returns once the server has stopped accepting."""
        server.send_signal(signal.SIGTERM)
        self.wait_until_unlisted(f"{LISTED_HOST}:{port:04X} 00000000:0000 0A")

    def wait_until_unlisted(self, entry):
        deadline = time.monotonic() + PATIENCE
        while entry in Path("/proc/net/tcp").read_text():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)

    def check_little_is_queued(self, port, client):
        """Behind megabytes of queued bytes, a slow reader looks like one that has stopped."""
        time.sleep(0.1)
        entry = rf":{port:04X} {LISTED_HOST}:{client.getsockname()[1]:04X} 01 (\w+):"
        deadline = time.monotonic() + PATIENCE
        # A listing can skip entries while other connections come and go.
        while not (queued := re.search(entry, Path("/proc/net/tcp").read_text())):
            self.assertLess(time.monotonic(), deadline)
        self.assertLess(int(queued[1], 16), 1 << 19)

    def check_echo(self, port):
        sent = os.urandom(4 << 20)
        client = self.connect(port)

        def send():
            client.sendall(sent)
            client.shutdown(socket.SHUT_WR)

        sender = threading.Thread(target=send)
        sender.start()
        self.assertTrue(read_to_end(client) == sent)
        sender.join()

    def check_drain(self, server, port):
        client = self.connect(port)
        client.sendall(b"a")
        self.assertEqual(client.recv(1), b"a")
        self.terminate(server, port)
        # timeout(1) sends one to its child, and another to its whole group.
        server.send_signal(signal.SIGTERM)
        client.sendall(b"b")
        self.assertEqual(client.recv(1), b"b")
        client.close()
        self.assertEqual(server.wait(PATIENCE), 0)

    def check_refusal(self, cause, name, *arguments):
        done = subprocess.run(
            [EXAMPLES / name, *arguments], capture_output=True, text=True, timeout=PATIENCE
        )
        self.assertEqual(done.returncode, 1)
        self.assertIn(cause, done.stderr)


def setUpModule():
    # Its 5.5 seconds pass while the other tests run.
    StdinTimeout.unfed = unittest.enterModuleContext(
        subprocess.Popen(
            [EXAMPLES / "stdin_timeout"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    )


class StdinTimeout(unittest.TestCase):
    def test_times_out(self):
        self.assertEqual(self.unfed.wait(PATIENCE), 0)
        self.assertEqual(self.unfed.stdout.read(), b"timeout\n")

    def test_sees_input(self):
        output = subprocess.check_output([EXAMPLES / "stdin_timeout"], input=b"x", timeout=PATIENCE)
        self.assertEqual(output, b"stdin ready\n")


class Echo(ServerCase):
    def test_echoes_and_drains(self):
        server, port = self.start("echo")
        self.check_echo(port)
        self.check_drain(server, port)

    def test_names_a_bad_address(self):
        self.check_refusal("::1:80: an IPv6 address needs brackets", "echo", "::1:80")
        self.check_refusal("usage", "echo")


class Proxy(ServerCase):
    def start_with_own_upstream(self, *arguments, backlog=8):
        upstream = self.enterContext(socket.create_server((HOST, 0), backlog=backlog))
        upstream.settimeout(PATIENCE)
        _, port = self.start("proxy", f"{HOST}:{upstream.getsockname()[1]}", *arguments)
        return upstream, port

    def accept(self, upstream):
        peer = self.enterContext(upstream.accept()[0])
        peer.settimeout(PATIENCE)
        return peer

    def check_reset(self, port):
        with self.assertRaises(ConnectionResetError):
            self.connect(port).recv(1)

    def test_relays_with_half_close_and_drains(self):
        _, upstream = self.start("echo")
        server, port = self.start("proxy", f"{HOST}:{upstream}")
        self.check_echo(port)
        self.check_drain(server, port)

    def test_a_slow_reader_holds_back_the_sender(self):
        upstream, port = self.start_with_own_upstream()
        client = self.connect(port)
        peer = self.accept(upstream)
        client.settimeout(0.2)
        sent = 0
        with self.assertRaises(TimeoutError):
            while sent < 256 << 20:
                sent += client.send(bytes(1 << 20))
        self.check_little_is_queued(peer.getpeername()[1], peer)
        client.close()
        self.assertEqual(len(read_to_end(peer)), sent)

    def test_a_stream_that_is_cut_short_does_not_seem_whole(self):
        upstream, port = self.start_with_own_upstream("1")
        client = self.connect(port)
        with self.assertRaises(ConnectionError):
            self.accept(upstream).sendall(bytes(256 << 20))
        self.assertRaises(ConnectionResetError, read_to_end, client)

    def test_passes_on_a_reset(self):
        upstream, port = self.start_with_own_upstream()
        client = self.connect(port)
        peer = self.accept(upstream)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        self.assertRaises(ConnectionResetError, client.recv, 1)

    def test_cuts_off_an_idle_pair(self):
        upstream, port = self.start_with_own_upstream("0.1")
        start = time.monotonic()
        client = self.connect(port)
        self.assertEqual(self.accept(upstream).recv(1), b"")
        self.assertEqual(client.recv(1), b"")
        self.assertGreaterEqual(time.monotonic() - start, 0.1)

    def test_gives_up_on_a_silent_upstream(self):
        upstream, port = self.start_with_own_upstream("60", "0.1", backlog=0)
        self.connect(upstream.getsockname()[1])
        self.check_reset(port)

    def test_survives_a_refusing_upstream(self):
        reserved = self.enterContext(socket.socket())
        reserved.bind((HOST, 0))
        _, port = self.start("proxy", f"{HOST}:{reserved.getsockname()[1]}")
        self.check_reset(port)
        self.check_reset(port)

    def test_survives_the_end_of_its_log(self):
        reserved = self.enterContext(socket.socket())
        reserved.bind((HOST, 0))
        server, port = self.start("proxy", f"{HOST}:{reserved.getsockname()[1]}")
        server.stderr.close()
        server.stderr = None
        self.check_reset(port)
        self.check_reset(port)

    def test_names_bad_arguments(self):
        self.check_refusal("upstream: the port is missing", "proxy", f"{HOST}:0", "upstream")
        self.check_refusal("soon: not a positive number", "proxy", f"{HOST}:0", ":1", "soon")


@unittest.skipUnless((EXAMPLES / "httpd").exists(), "httpd was not built")
class Httpd(ServerCase):
    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.site = self.top / "site"
        (self.site / "sub").mkdir(parents=True)
        (self.site / "index.html").write_text("home")
        (self.site / "sub" / "a b.txt").write_text("spaced")
        (self.top / "secret").write_text("secret")

    def serve(self, *arguments):
        self.server, self.port = self.start("httpd", self.site, *arguments)
        self.url = f"http://{HOST}:{self.port}"

    def ask(self, request):
        with socket.create_connection((HOST, self.port), PATIENCE) as client:
            client.sendall(request)
            return read_to_end(client)

    def status(self, target, method="GET"):
        return int(self.ask(f"{method} {target} HTTP/1.0\r\n\r\n".encode()).split()[1])

    def curl(self, *arguments):
        command = ["curl", "-q", "-sS", "--noproxy", "*", *arguments]
        return subprocess.check_output(command, timeout=PATIENCE)

    def test_curl_gets_files_over_one_connection(self):
        large = os.urandom(3 << 20)
        (self.site / "large").write_bytes(large)
        self.serve()
        self.assertTrue(self.curl(f"{self.url}/large") == large)
        both = self.curl("-w", " %{num_connects};", self.url, f"{self.url}/sub/a%20b.txt?x=1")
        self.assertEqual(both, b"home 1;spaced 0;")
        head = self.curl("-I", f"{self.url}/sub/a%20b.txt")
        self.assertIn(b"Content-Length: 6\r\n", head)
        self.assertIn(b"Content-Type: text/plain", head)

    def test_pipelined_requests_and_statuses(self):
        self.serve()
        answer = self.ask(b"HEAD / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n")
        self.assertEqual((answer.count(b"200 OK"), answer.count(b"home")), (2, 1))
        self.assertIn(b"Location: /sub/\r\n", self.ask(b"GET //sub HTTP/1.0\r\n\r\n"))
        self.assertEqual(self.status("/missing"), 404)
        self.assertEqual(self.status("/", "DELETE"), 405)
        for malformed in ["/%zz", "/%4", "/index.html%00", "nonsense"]:
            self.assertEqual(self.status(malformed), 400, malformed)

    def test_awkward_names(self):
        (self.site / "PHOTO.JPG").touch()
        (self.site / "odd" / "index.html").mkdir(parents=True)
        os.mknod(self.site / "socket", stat.S_IFSOCK | 0o600)
        self.serve()
        self.assertIn(b"image/jpeg", self.ask(b"GET /PHOTO.JPG HTTP/1.0\r\n\r\n"))
        self.assertIn(b"Location: /sub/?a=1\r\n", self.ask(b"GET /sub?a=1 HTTP/1.0\r\n\r\n"))
        self.assertEqual((self.status("/odd/"), self.status("/socket")), (403, 403))

    def test_follows_a_link_upwards_while_other_files_are_renamed(self):
        (self.site / "sub" / "up").symlink_to("../sub/" * 8 + "../index.html")
        self.serve()
        done = threading.Event()

        def rename():
            while not done.is_set():
                (self.top / "secret").rename(self.top / "moved").rename(self.top / "secret")

        renamer = threading.Thread(target=rename)
        renamer.start()
        self.addCleanup(renamer.join)
        self.addCleanup(done.set)
        answer = self.ask(b"HEAD /sub/up HTTP/1.1\r\n\r\n" * 999 + b"HEAD / HTTP/1.0\r\n\r\n")
        self.assertEqual(answer.count(b"200 OK"), 1000)

    def test_serves_nothing_outside_its_folder(self):
        (self.site / "out").symlink_to("../secret")
        (self.site / "absolute").symlink_to(self.top)
        (self.site / "in").symlink_to("index.html")
        os.mkfifo(self.site / "fifo")
        self.serve()
        for target in [
            "/../secret",
            "/sub/%2E%2e/..%2fsecret",
            "/out",
            "/absolute/secret",
            "/fifo",
        ]:
            self.assertEqual(self.status(target), 403, target)
        self.assertEqual(self.status(f"/%2f{self.top}/secret"), 403)
        self.assertEqual(self.status(f"/{self.top}/secret"), 404)
        self.assertEqual(self.status("/in"), 200)

    def test_cuts_off_oversized_requests(self):
        self.serve()
        self.assertEqual(self.status("/" + "a" * 20000), 431)
        answer = self.ask(b"GET / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n" + bytes(20000))
        self.assertRegex(answer, rb"^HTTP/1.1 413 ")

    def test_cuts_off_slow_clients(self):
        with (self.site / "huge").open("wb") as huge:
            huge.truncate(1 << 28)
        self.serve("1")
        silent = self.connect(self.port)
        slow = self.connect(self.port)
        slow.sendall(b"GET / HT")
        deaf = self.connect(self.port)
        deaf.sendall(b"GET /huge HTTP/1.0\r\n\r\n")
        self.assertEqual(deaf.recv(1), b"H")
        with_blank_line = self.connect(self.port)
        with_blank_line.sendall(b"GET / HTTP/1.1\r\n\r\n\r\n")
        self.assertRegex(read_to_end(with_blank_line), rb"home$")
        self.assertEqual(read_to_end(silent), b"")
        self.assertRegex(read_to_end(slow), rb"^HTTP/1.1 408 ")
        # Once the server has closed its end, that is no longer ESTABLISHED.
        self.wait_until_unlisted(f":{self.port:04X} {LISTED_HOST}:{deaf.getsockname()[1]:04X} 01")
        self.assertLess(len(read_to_end(deaf)), 1 << 28)

    def test_drains_on_sigterm(self):
        with (self.site / "large").open("wb") as large:
            large.truncate(16 << 20)
        self.serve()
        idle, busy = self.connect(self.port), self.connect(self.port)
        idle.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
        idle.recv(1000)
        busy.sendall(b"GET /large HTTP/1.1\r\n\r\n")
        first = busy.recv(1)
        self.check_little_is_queued(self.port, busy)
        self.terminate(self.server, self.port)
        self.server.send_signal(signal.SIGTERM)
        self.assertEqual(read_to_end(idle), b"")
        idle.close()
        self.assertEqual(len((first + read_to_end(busy)).split(b"\r\n\r\n")[1]), 16 << 20)
        busy.close()
        self.assertEqual(self.server.wait(PATIENCE), 0)

    def test_a_drain_serves_a_first_request_and_resets_no_response(self):
        (self.site / "large").write_bytes(b"x" * (16 << 20))
        self.serve()
        fresh, busy = self.connect(self.port), self.connect(self.port)
        busy.sendall(b"GET /large HTTP/1.1\r\n\r\n")
        busy.recv(1)
        # A listener's receive queue is the number of clients that it has yet to accept.
        self.wait_until_unlisted(f":{self.port:04X} 00000000:0000 0A 00000000:00000001")
        self.terminate(self.server, self.port)
        busy.sendall(b"HEAD / HTTP/1.1\r\n\r\n")
        fresh.sendall(b"GET / HTTP/1.1\r\n\r\n")
        self.assertRegex(read_to_end(fresh), rb"(?s)Connection: close.*home$")
        self.assertTrue(b"x" * (16 << 20) in read_to_end(busy))
        fresh.close()
        busy.close()
        self.assertEqual(self.server.wait(PATIENCE), 0)

    @unittest.skipUnless(shutil.which("wrk"), "wrk is not installed")
    def test_wrk_sees_no_errors(self):
        self.serve()
        report = subprocess.check_output(
            ["wrk", "-t1", "-c32", "-d1s", "--timeout", "20s", self.url],
            text=True,
            timeout=PATIENCE,
        )
        self.assertGreater(int(re.search(r"(\d+) requests in", report)[1]), 0)
        self.assertNotRegex(report, "Socket errors|Non-2xx")

    def test_names_a_missing_folder(self):
        self.check_refusal("none: No such file", "httpd", f"{HOST}:0", self.top / "none")


if __name__ == "__main__":
    unittest.main()
