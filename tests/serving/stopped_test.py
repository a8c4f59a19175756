"""A server that was stopped for longer than its idle limit must not blame its clients."""

import resource
import selectors
import signal
import threading
import time
import unittest

from harness import HOST, PATIENCE, ServerCase

CONNECTIONS = 2000
REQUEST = b"GET / HTTP/1.1\r\n\r\n"


class Stopped(ServerCase):
    def setUp(self):
        super().setUp()
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if most < 3 * CONNECTIONS:
            self.skipTest("too few descriptors are allowed")
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        (self.folder / "index.html").write_text("home")
        self.clients = self.enterContext(selectors.DefaultSelector())

    def turn(self):
        """Asks again on each connection that has its answer, and returns those."""
        ready = [key.fileobj for key, _ in self.clients.select(PATIENCE)]
        self.assertTrue(ready)
        for client in ready:
            self.assertRegex(client.recv(4096), rb"(?s)^HTTP/1.1 200.*home$")
            client.sendall(REQUEST)
        return ready

    def check_survival(self, proxy, stopped):
        for count in range(CONNECTIONS):
            client = self.connect(proxy)
            client.sendall(REQUEST)
            self.clients.register(client, selectors.EVENT_READ)
            if count % 200 == 199:
                self.turn()
        stopped.send_signal(signal.SIGSTOP)
        waker = threading.Timer(2, stopped.send_signal, [signal.SIGCONT])
        waker.start()
        self.addCleanup(waker.join)
        end = time.monotonic() + 3.5
        while time.monotonic() < end:
            self.turn()
        answered = set()
        while len(answered) < CONNECTIONS:
            answered.update(self.turn())

    def test_the_proxy_is_stopped(self):
        httpd = self.start("httpd", self.folder, "60")
        proxy = self.start("proxy", f"{HOST}:{httpd.port}", "1")
        self.check_survival(proxy, proxy)

    def test_httpd_is_stopped(self):
        httpd = self.start("httpd", self.folder, "1")
        proxy = self.start("proxy", f"{HOST}:{httpd.port}", "60")
        self.check_survival(proxy, httpd)


if __name__ == "__main__":
    unittest.main()
