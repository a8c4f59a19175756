"""Runs the fetch example, which is the argument, against servers that behave and misbehave."""

import os
import random
import socket
import sys
import unittest

from harness import HOST, Case, run, server_context

FETCH = sys.argv.pop(1)
OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
BULK = random.Random(1).randbytes(2 << 20)


class Fetch(Case):
    def fetch(self, response, certificate="server", says_goodbye=True, **options):
        context = server_context(certificate) if certificate else None
        port = self.serve(lambda _: response, context, says_goodbye=says_goodbye)
        scheme = "https" if certificate else "http"
        return run(FETCH, f"{scheme}://{HOST}:{port}/", "ca.pem", **options)

    def check_body(self, done, body):
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        self.assertTrue(done.stdout == body, done.stdout[:200])

    def check_failure(self, done, cause):
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr.decode(), rf"\Afetch: .*{cause}.*\n\Z")

    def test_every_way_of_ending_a_body(self):
        for certificate in (None, "server"):
            for response, body in (
                (HELLO + b"surplus", b"hello"),
                (OK + b"\r\n" + BULK, BULK),
                (CHUNKED + b"2\r\nhe\r\nA;x=y\r\nllo, world\r\n0\r\nA: b\r\n\r\n", b"hello, world"),
                (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO, b"hello"),
                (b"HTTP/1.1 204 No Content\r\n\r\n", b""),
            ):
                with self.subTest(response=response[:60], certificate=certificate):
                    self.check_body(self.fetch(response, certificate), body)

    def test_close_notify_matters_only_where_nothing_else_marks_the_end(self):
        self.check_body(self.fetch(HELLO, says_goodbye=False), b"hello")
        self.check_failure(self.fetch(OK + b"\r\nhello", says_goodbye=False), "cut short")

    def test_bad_responses(self):
        for response, cause in (
            (b"", "cut short"),
            (OK + b"Content-Le", "cut short"),
            (HELLO[:-1], "cut short"),
            (CHUNKED + b"5\r\nhello\r\n", "cut short"),
            (CHUNKED + b"zz\r\n", "not valid HTTP"),
            (b"SSH-2.0-server\r\n", "not valid HTTP"),
        ):
            with self.subTest(response):
                self.check_failure(self.fetch(response, None), cause)

    def test_another_status_fails_and_prints_no_body(self):
        for status in ("404 Not Found", "301 Moved Permanently", "101 Switching Protocols"):
            done = self.fetch(HELLO.replace(b"200 OK", status.encode()))
            self.check_failure(done, f"answered {status}")
            self.assertEqual(done.stdout, b"")

    def test_the_request_follows_the_url(self):
        for rest, target in (
            ("", "/"),
            ("?a=b#c", "/?a=b"),
            ("#top", "/"),
            ("/a#b c", "/a"),
            ("/A%20b/?c \n", "/A%20b/?c"),
            ("/é?ü", "/%C3%A9?%C3%BC"),
        ):
            port = self.serve(lambda request: OK + b"\r\n" + request, server_context())
            done = run(FETCH, f" HTTPS://LocalHost:{port}{rest}", "ca.pem")
            head = f"GET {target} HTTP/1.1\r\nHost: LocalHost:{port}\r\n"
            self.assertTrue(done.stdout.startswith(head.encode()), done)

    def test_bad_arguments(self):
        for arguments, cause in (
            ([], "usage"),
            ([""], "must start with http"),
            (["localhost/a"], "must start with http"),
            (["ftp://localhost/"], "must start with http"),
            (["http://"], "malformed"),
            (["http://localhost:99999/"], "malformed"),
            (["http://localhost/a b"], "malformed"),
            (["http://localhost/a\r\nEvil: 1"], "malformed"),
            (["http://localhost/" + "a" * 70000], "too long"),
            (["http://me:secret@localhost/"], "user"),
            (["https://localhost/", "missing.pem"], "missing.pem: No such file"),
            (["https://localhost/", ""], "CA_FILE is empty"),
        ):
            with self.subTest(str(arguments)[:60]):
                self.check_failure(run(FETCH, *arguments), cause)

    def test_bad_servers(self):
        for certificate, cause in (
            ("expired", "has expired"),
            ("other", "another name"),
            ("foreign", "unknown issuer"),
        ):
            self.check_failure(self.fetch(HELLO, certificate), cause)
        port = self.serve(lambda _: HELLO)
        self.check_failure(run(FETCH, f"https://{HOST}:{port}/", "ca.pem"), "plain text")
        with socket.socket() as deaf:
            deaf.bind((HOST, 0))
            self.check_failure(run(FETCH, f"http://{HOST}:{deaf.getsockname()[1]}/"), "refused")

    def test_without_a_ca_file_the_system_decides(self):
        url = f"https://{HOST}:{self.serve(lambda _: HELLO, server_context(), times=2)}/"
        self.check_failure(run(FETCH, url), "unknown issuer")
        self.check_body(run(FETCH, url, env=os.environ | {"SSL_CERT_FILE": "ca.pem"}), b"hello")

    def test_a_full_disk_is_reported(self):
        with open("/dev/full", "wb") as full:
            self.check_failure(self.fetch(HELLO, stdout=full), "standard output: No space")


if __name__ == "__main__":
    unittest.main()
