"""What the tests against other programs share. They run in the folder of the certificates."""

import contextlib
import socket
import ssl
import subprocess
import threading
import unittest

HOST = "127.0.0.1"
PATIENCE = 30


def run(*command, data=b"", **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(command, input=data, stderr=subprocess.PIPE, timeout=PATIENCE, **options)


def server_context(name="server"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    return context


class Case(unittest.TestCase):
    def serve(self, answer, context=None, times=1, says_goodbye=True):
        """Returns the port of a server that sends what `answer` makes of each request's head."""
        door = self.enterContext(socket.create_server((HOST, 0)))
        door.settimeout(PATIENCE)

        def work():
            for _ in range(times):
                # Some tests have the client give up.
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    peer = stack.enter_context(door.accept()[0])
                    peer.settimeout(PATIENCE)
                    if context:
                        peer = stack.enter_context(context.wrap_socket(peer, server_side=True))
                    peer.sendall(answer(peer.recv(65536)))
                    if context and says_goodbye:
                        peer.unwrap()

        thread = threading.Thread(target=work)
        thread.start()
        self.addCleanup(thread.join)
        return door.getsockname()[1]
