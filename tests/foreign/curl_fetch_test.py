"""Runs examples/foreign/curl_fetch, whose path is in $EXAMPLE, against a server on loopback."""

import http.server
import os
import socket
import subprocess
import threading
import unittest

PATIENCE = 20
TOGETHER = 12


class Handler(http.server.BaseHTTPRequestHandler):
    """/size/N sends N bytes. /together/N does too, once TOGETHER such requests are waiting."""

    protocol_version = "HTTP/1.1"
    barrier = threading.Barrier(TOGETHER, timeout=PATIENCE)

    def do_GET(self):
        _, kind, size = self.path.split("/")
        if kind == "together":
            self.barrier.wait()
        self.send_response(404 if kind == "missing" else 200)
        self.send_header("Content-Length", size)
        self.end_headers()
        self.wfile.write(bytes(int(size)))

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 2 * TOGETHER


def fetch(*urls):
    return subprocess.run(
        [os.environ["EXAMPLE"], *urls],
        capture_output=True,
        text=True,
        env=os.environ | {"no_proxy": "*"},
        timeout=2 * PATIENCE,
        check=False,
    )


class CurlFetch(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.site = f"http://127.0.0.1:{server.server_port}"

    def test_transfers_run_at_the_same_time(self):
        urls = {size: f"{self.site}/together/{size}" for size in range(TOGETHER)}
        result = fetch(*urls.values())
        self.assertEqual(result.returncode, 0, result.stderr)
        wanted = [f"200 {size} {url}" for size, url in urls.items()]
        self.assertCountEqual(result.stdout.splitlines(), wanted)

    def test_a_large_body_arrives_whole(self):
        url = f"{self.site}/size/20000000"
        self.assertEqual(fetch(url).stdout, f"200 20000000 {url}\n")

    def test_a_failure_is_named_and_spares_the_others(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            refused = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
            result = fetch(refused, f"{self.site}/missing/3")
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"{refused}: ", result.stderr)
        self.assertEqual(result.stdout, f"404 3 {self.site}/missing/3\n")


unittest.main()
