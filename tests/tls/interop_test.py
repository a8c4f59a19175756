"""Both ends against curl, OpenSSL's and GnuTLS's tools, and Python. The argument is the peer."""

import random
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from harness import HOST, PATIENCE, Case, run, server_context

PEER = sys.argv.pop(1)
GET = b"GET / HTTP/1.0\r\n\r\n"
BULK = random.Random(1).randbytes(3 << 20)
VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


class OurServer(Case):
    def start(self, *names, client_ca="-"):
        command = [PEER, "server", client_ca, *(names or ["server"])]
        self.server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.addCleanup(self.finish, self.server)
        self.port = int(self.server.stderr.readline().rsplit(":", 1)[1])

    def finish(self, server):
        with server:
            try:
                server.terminate()
                _, errors = server.communicate(timeout=PATIENCE)
                self.assertEqual(server.returncode, 0, errors)
            finally:
                server.kill()

    def curl(self, *options, name="localhost", scheme="https", data=b""):
        place = ["--noproxy", "*", "--resolve", f"{name}:{self.port}:{HOST}"]
        url = f"{scheme}://{name}:{self.port}/"
        return run("curl", "-qsS", "--cacert", "ca.pem", *place, *options, url, data=data)

    def s_client(self, *options):
        place = ["-connect", f"{HOST}:{self.port}", "-CAfile", "ca.pem", "-verify_return_error"]
        return run("openssl", "s_client", "-quiet", *place, *options, data=GET)

    @needs("curl")
    def test_curl_sends_and_receives_megabytes(self):
        self.start("chained")
        for version in VERSIONS:
            options = ["--tls-max", version, "-H", "Expect:", "--data-binary", "@-"]
            done = self.curl(*options, data=BULK)
            self.assertEqual(done.returncode, 0, done.stderr)
            line, body = done.stdout.split(b"\n", 1)
            self.assertIn(f"TLSv{version} name=localhost protocol=http/1.1 ", line.decode())
            self.assertTrue(body == BULK)

    @needs("curl")
    def test_curl_gets_a_certificate_by_name_and_shows_its_own(self):
        self.start("server", "wild", client_ca="ca.pem")
        done = self.curl("--cert", "client.pem", "--key", "client.key", name="a.wild.test")
        self.assertRegex(done.stdout, b"name=a.wild.test .* subject=CN=client ")
        self.assertEqual(self.server.stderr.readline(), "served\n")
        self.assertNotEqual(self.curl().returncode, 0)
        self.assertIn("client certificate is required", self.server.stderr.readline())
        self.assertNotEqual(self.curl(scheme="http").returncode, 0)
        self.assertIn("plain text", self.server.stderr.readline())

    def test_openssl_resumes(self):
        self.start()
        session = Path(self.enterContext(tempfile.TemporaryDirectory())) / "session"
        for version in ("-tls1_2", "-tls1_3"):
            self.assertIn(b"resumed=no", self.s_client(version, "-sess_out", session).stdout)
            self.assertIn(b"resumed=yes", self.s_client(version, "-sess_in", session).stdout)

    def test_openssl_is_asked_for_another_key_share_and_gets_a_key_that_it_knows(self):
        self.start("server", "rsa")
        for options in (
            ["-groups", "ffdhe2048:P-384"],
            ["-sigalgs", "rsa_pss_rsae_sha256"],
            ["-sigalgs", "ecdsa_secp256r1_sha256"],
        ):
            done = self.s_client("-servername", "localhost", *options)
            self.assertIn(b"TLSv1.3 name=localhost", done.stdout, done.stderr)

    def test_old_versions_and_ciphers_are_refused(self):
        self.start("rsa")
        for options, cause in (
            (["-tls1_1", "-cipher", "DEFAULT@SECLEVEL=0"], "no version of TLS in common"),
            (["-tls1_2", "-cipher", "AES128-GCM-SHA256:ECDHE-RSA-AES128-SHA"], "no cipher"),
        ):
            self.assertNotEqual(self.s_client(*options).returncode, 0)
            self.assertIn(cause, self.server.stderr.readline())

    @needs("gnutls-cli")
    def test_gnutls(self):
        self.start(client_ca="ca.pem")
        for version in VERSIONS:
            done = run(
                *("gnutls-cli", "--x509cafile=ca.pem", "--alpn=first", f"--port={self.port}", HOST),
                *("--x509certfile=client.pem", "--x509keyfile=client.key"),
                f"--priority=NORMAL:-VERS-ALL:+VERS-TLS{version}",
                data=GET,
            )
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn(f"TLSv{version} name= protocol=first subject=CN=client", str(done.stdout))

    def test_python_resumes_while_silent_clients_wait(self):
        self.start()
        for _ in range(3):
            self.enterContext(socket.create_connection((HOST, self.port), PATIENCE))
        for version in VERSIONS.values():
            context = ssl.create_default_context(cafile="ca.pem")
            context.maximum_version = version
            context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
            session = None
            for resumed in (b"no", b"yes"):
                with context.wrap_socket(
                    socket.create_connection((HOST, self.port), PATIENCE),
                    server_hostname="localhost",
                    session=session,
                    suppress_ragged_eofs=False,
                ) as peer:
                    peer.sendall(GET)
                    self.assertIn(b"resumed=" + resumed, peer.makefile("rb").read())
                    session = peer.session
                self.assertEqual(self.server.stderr.readline(), "served\n")


class OurClient(Case):
    def call(self, port, *identity):
        return run(PEER, "client", f"{HOST}:{port}", "localhost", *identity, data=GET)

    def start_tool(self, *command):
        """Fills in {port} with a free one, and returns it once the server listens."""
        with socket.create_server((HOST, 0)) as door:
            port = door.getsockname()[1]
        words = [word.format(port=port) for word in command]
        server = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        deadline = time.monotonic() + PATIENCE
        while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
            self.assertIsNone(server.poll())
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        return port

    def check_two_sessions(self, done, version, protocol):
        self.assertEqual(done.returncode, 0, done.stderr)
        line = f"TLSv{version} name=localhost protocol={protocol} subject=CN=server resumed="
        self.assertEqual(done.stderr.decode(), f"{line}no\n{line}yes\n")

    def test_openssl(self):
        for version in VERSIONS:
            port = self.start_tool(
                *("openssl", "s_server", "-www", "-accept", HOST + ":{port}", "-alpn", "first"),
                *("-cert", "server.pem", "-key", "server.key", "-CAfile", "ca.pem", "-Verify", "1"),
                "-tls" + version.replace(".", "_"),
            )
            done = self.call(port, "client")
            self.check_two_sessions(done, version, "first")
            self.assertIn(b"CN=client", done.stdout)

    @needs("gnutls-serv")
    def test_gnutls(self):
        # It has no option for the address to listen on.
        for version in VERSIONS:
            port = self.start_tool(
                *("gnutls-serv", "--http", "--port={port}", "--alpn=http/1.1"),
                *("--x509certfile=server.pem", "--x509keyfile=server.key"),
                f"--priority=NORMAL:-VERS-ALL:+VERS-TLS{version}",
            )
            done = self.call(port)
            self.check_two_sessions(done, version, "http/1.1")
            self.assertIn(b"GnuTLS", done.stdout)

    def test_python_sends_megabytes(self):
        for version, number in VERSIONS.items():
            context = server_context()
            context.maximum_version = number
            done = self.call(self.serve(lambda _: BULK, context, times=2))
            self.check_two_sessions(done, version, "")
            self.assertTrue(done.stdout == 2 * BULK)


if __name__ == "__main__":
    unittest.main()
