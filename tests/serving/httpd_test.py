"""The httpd example's dates, backlog and timing. tests/cxx/examples_test.py has the rest."""

import email.utils
import os
import re
import signal
import socket
import time
import unittest

from harness import PATIENCE, ServerCase, read_to_end


class Httpd(ServerCase):
    def setUp(self):
        super().setUp()
        (self.folder / "index.html").write_text("home")
        self.server = self.start("httpd", self.folder)

    def get(self, target):
        with self.connect(self.server) as client:
            client.sendall(f"GET {target} HTTP/1.0\r\n\r\n".encode())
            return read_to_end(client)

    def date_of(self, target):
        field = re.search(
            rb"\r\nDate: (\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT)\r\n", self.get(target)
        )
        return email.utils.parsedate_to_datetime(field[1].decode()).timestamp()

    def test_the_date_follows_the_clock(self):
        for target in ["/", "/missing", "/%zz"]:
            before = int(time.time())
            self.assertTrue(before - 1 <= self.date_of(target) <= time.time())
        self.wait_until(lambda: self.date_of("/") > before)

    def test_files_of_every_size_arrive_whole(self):
        for size in [0, 1, 16383, 16384, 16385, 300000]:
            contents = os.urandom(size)
            (self.folder / str(size)).write_bytes(contents)
            self.assertTrue(self.get(f"/{size}").split(b"\r\n\r\n", 1)[1] == contents, size)

    def test_a_request_may_come_a_byte_at_a_time(self):
        client = self.connect(self.server)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"\r\nGET /ind%65x.html HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n":
            client.sendall(bytes([byte]))
            time.sleep(0.001)
        self.assertEqual(read_to_end(client).count(b"home"), 2)

    def test_sigterm_serves_the_backlog(self):
        self.server.send_signal(signal.SIGSTOP)
        clients = [self.connect(self.server) for _ in range(600)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        self.server.send_signal(signal.SIGTERM)
        self.server.send_signal(signal.SIGCONT)
        for client in clients:
            self.assertRegex(read_to_end(client), rb"home$")
            client.close()
        self.assertEqual(self.server.wait(PATIENCE), 0)


if __name__ == "__main__":
    unittest.main()
