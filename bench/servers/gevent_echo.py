"""An ordinary gevent echo server, on the loopback port that its argument names."""

import socket
import sys

from gevent.server import StreamServer  # type: ignore[import]


def echo(peer: socket.socket, _address: object) -> None:
    while data := peer.recv(4096):
        peer.sendall(data)


if __name__ == "__main__":
    StreamServer(("127.0.0.1", int(sys.argv[1])), echo).serve_forever()
