"""The tls_proxy example, against curl, openssl and Python's ssl."""

import os
import signal
import socket
import ssl
import struct
import unittest

from harness import EXAMPLES, HOST, PATIENCE, ServerCase, output_of, read_to_end


class TlsProxy(ServerCase):
    def setUp(self):
        super().setUp()
        self.certificate, self.key = self.folder / "cert.pem", self.folder / "key.pem"
        self.issue("first")

    def issue(self, name):
        """Replaces the files, and from now on trusts only the new certificate."""
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-keyout",
            self.key,
        ]
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
        output_of("openssl", "req", "-x509", *key, *names, "-out", self.certificate)
        self.trust = ssl.create_default_context(cafile=self.certificate)

    def start_before(self, port):
        return self.start("tls_proxy", f"{HOST}:{port}", self.certificate, self.key)

    def shake_hands(self, server):
        plain = self.connect(server)
        secure = self.trust.wrap_socket(plain, server_hostname=HOST, suppress_ragged_eofs=False)
        return self.enterContext(secure)

    def check_echo(self, client):
        client.sendall(b"hello")
        self.assertEqual(client.recv(5), b"hello")

    def open_pair(self):
        door = self.enterContext(socket.create_server((HOST, 0)))
        door.settimeout(PATIENCE)
        client = self.shake_hands(self.start_before(door.getsockname()[1]))
        upstream = self.enterContext(door.accept()[0])
        upstream.settimeout(PATIENCE)
        return client, upstream

    @unittest.skipUnless((EXAMPLES / "httpd").exists(), "httpd was not built")
    def test_curl_and_openssl(self):
        large = os.urandom(3 << 20)
        (self.folder / "large").write_bytes(large)
        where = f"{HOST}:{self.start_before(self.start('httpd', self.folder).port).port}"
        curl = ["curl", "-q", "-sS", "--noproxy", "*", "--cacert", self.certificate]
        self.assertTrue(output_of(*curl, f"https://{where}/large") == large)
        verify = ["-verify_return_error", "-CAfile", self.certificate]
        request = b"HEAD /large HTTP/1.0\r\n\r\n"
        answer = output_of("openssl", "s_client", "-quiet", *verify, where, text=request)
        self.assertIn(b"Content-Length: 3145728\r\n", answer)

    def test_silent_and_plain_clients_hold_up_nobody(self):
        server = self.start_before(self.start("echo").port)
        self.connect(server)
        self.connect(server).sendall(b"\x16\x03")
        plain = self.connect(server)
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        self.assertNotIn(b"GET", read_to_end(plain))
        self.check_echo(self.shake_hands(server))

    def test_sighup_reloads_and_a_bad_certificate_keeps_the_old(self):
        server = self.start_before(self.start("echo").port)
        early = self.shake_hands(server)
        self.certificate.write_text("rubbish")
        server.send_signal(signal.SIGHUP)
        self.assertRegex(server.stderr.readline(), "cert.pem: .*keeping the old")
        self.check_echo(self.shake_hands(server))
        self.issue("second")
        server.send_signal(signal.SIGHUP)
        self.assertIn("reloaded", server.stderr.readline())
        self.check_echo(self.shake_hands(server))
        self.check_echo(early)

    def test_passes_on_an_orderly_end(self):
        client, upstream = self.open_pair()
        upstream.sendall(b"answer")
        upstream.shutdown(socket.SHUT_WR)
        self.assertEqual(read_to_end(client), b"answer")
        client.sendall(b"more")
        client.unwrap()
        self.assertEqual(read_to_end(upstream), b"more")

    def test_an_end_without_close_notify_resets_the_upstream(self):
        client, upstream = self.open_pair()
        client.shutdown(socket.SHUT_WR)
        self.assertRaises(ConnectionResetError, read_to_end, upstream)

    def test_an_upstream_reset_does_not_seem_an_end(self):
        client, upstream = self.open_pair()
        upstream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        upstream.close()
        self.assertRaises((ConnectionResetError, ssl.SSLError), read_to_end, client)

    def test_names_bad_arguments(self):
        self.check_refusal("usage", "tls_proxy")
        files = [self.certificate, self.folder / "none"]
        self.check_refusal("none: No such file", "tls_proxy", f"{HOST}:0", f"{HOST}:1", *files)


if __name__ == "__main__":
    unittest.main()
