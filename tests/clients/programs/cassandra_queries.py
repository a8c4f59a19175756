import queue
import socket
import socketserver
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from cassandra.connection import DefaultEndPoint
from cassandra.io.libevreactor import LibevConnection
from cassandra.protocol import QueryMessage


def text(s):
    return struct.pack(">H", len(s)) + s


class Node(socketserver.StreamRequestHandler):
    """Just enough CQL: a query is answered with its own text, as a keyspace name."""

    def handle(self):
        while header := self.rfile.read(9):
            _, _, stream, op, size = struct.unpack(">BBhBI", header)
            body = self.rfile.read(size)
            if op == 5:
                op, body = (
                    6,
                    b"\0\2"
                    + text(b"CQL_VERSION")
                    + b"\0\1"
                    + text(b"3.4.5")
                    + text(b"COMPRESSION")
                    + b"\0\0",
                )
            elif op == 1:
                op, body = 2, b""
            else:
                op, body = 8, b"\0\0\0\3" + text(body[4 : 4 + int.from_bytes(body[:4])])
            self.wfile.write(struct.pack(">BBhBI", 0x84, 0, stream, op, len(body)) + body)


def converse(n):
    link = LibevConnection.factory(
        DefaultEndPoint(*node.server_address),
        3,
        protocol_version=4,
        sockopts=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    texts = [f"q{n}_{i}" * (1 + i * 20) for i in range(100)]
    good = sum(
        link.wait_for_response(QueryMessage(t, 1), timeout=3).new_keyspace == t for t in texts
    )
    fired, start = queue.Queue(), time.monotonic()
    link.create_timer(0.1, lambda: fired.put(time.monotonic() - start))
    assert fired.get(timeout=3) >= 0.099
    link.close()
    return good


socketserver.ThreadingTCPServer.request_queue_size = 64
socketserver.ThreadingTCPServer.daemon_threads = True
node = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Node)
threading.Thread(target=node.serve_forever, daemon=True).start()
LibevConnection.initialize_reactor()
with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(converse, range(24))))
