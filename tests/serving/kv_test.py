"""The kv example, against Redis's own clients and against crashes."""

import random
import shutil
import socket
import subprocess
import time
import unittest

from harness import HOST, PATIENCE, ServerCase, is_sanitized, output_of, read_to_end, resident_bytes

OK = b"+OK\r\n"
MISSING = b"$-1\r\n"


def bulk(word):
    word = word if isinstance(word, bytes) else str(word).encode()
    return b"$%d\r\n%s\r\n" % (len(word), word)


def array(*words):
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def receive(client, count):
    received = bytearray()
    while len(received) < count and (piece := client.recv(count - len(received))):
        received += piece
    return bytes(received)


class KvCase(ServerCase):
    def ask(self, server, request):
        with socket.create_connection((HOST, server.port), PATIENCE) as client:
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            return read_to_end(client)

    def expect(self, client, reply):
        self.assertEqual(receive(client, len(reply)), reply)

    def check_replies(self, *pairs):
        server = self.start("kv")
        for request, reply in pairs:
            self.assertEqual(self.ask(server, request), reply, request[:80])


class Commands(KvCase):
    def test_commands(self):
        every_byte = bytes(range(256))
        self.check_replies(
            (b"PING\r\npInG hi\n\r\n*0\r\n", b"+PONG\r\n" + bulk("hi")),
            (
                array("set", every_byte, every_byte) + array("GET", every_byte),
                OK + bulk(every_byte),
            ),
            (
                b"SET k ''\r\nGET k\r\nDEL k k none\r\nGET k\r\n",
                OK + bulk("") + b":1\r\n" + MISSING,
            ),
            (b'  set "a b"\t"\\x41\\n\\"" \r\nget \'a b\'\r\n', OK + bulk('A\n"')),
            (b"INCR n\r\nSET n -2\r\nINCR n\r\nGET n\r\n", b":1\r\n+OK\r\n:-1\r\n" + bulk(-1)),
            (b"CONFIG GET appendonly\r\nconfig get x\r\n", array("appendonly", "no") + b"*0\r\n"),
        )

    def test_errors(self):
        not_integer = b"-ERR value is not an integer or out of range\r\n"
        bad_time = b"-ERR invalid expire time in 'set' command\r\n"
        overflow = b"-ERR increment or decrement would overflow\r\n"
        self.check_replies(
            (b"GET\r\n", b"-ERR wrong number of arguments for 'get' command\r\n"),
            (
                array("a\r\nb", 1),
                b"-ERR unknown command 'a  b', with args beginning with: '1' \r\n",
            ),
            (b"SET k v EX\r\nSET k v EX 1 PX 1\r\nSET k v AX 1\r\n", b"-ERR syntax error\r\n" * 3),
            (b"SET k v EX soon\r\nGET k\r\n", not_integer + MISSING),
            (b"SET k v PX 0\r\nSET k v EX %d\r\n" % (2**63 // 1000), bad_time * 2),
            (b"SET n %d\r\nINCR n\r\nGET n\r\n" % (2**63 - 1), OK + overflow + bulk(2**63 - 1)),
            *(
                (array("SET", "n", text) + b"INCR n\r\n", OK + not_integer)
                for text in ["", "01", "+1", " 1", "1.0", "-0", 2**63]
            ),
        )

    def test_a_malformed_or_oversized_request_ends_the_connection(self):
        self.check_replies(
            *(
                (b"PING\r\n" + request + b"PING\r\n", b"+PONG\r\n-ERR Protocol error: %s\r\n" % why)
                for request, why in [
                    (b"*x\r\n", b"invalid multibulk length"),
                    (b"*65537\r\n", b"invalid multibulk length"),
                    (b"*" + b"0" * 40, b"invalid multibulk length"),
                    (b"*1\r\n$-1\r\n", b"invalid bulk length"),
                    (b"*1\r\n$16777216\r\n", b"invalid bulk length"),
                    (b"*1\r\n$%d\r\n" % (2**63 - 1), b"invalid bulk length"),
                    (b"*1\r\n:1\r\n", b"expected '$'"),
                    (b"*1\r\n$1\r\nab\r\n", b"expected the end of a bulk string"),
                    (b'GET "k\r\n', b"unbalanced quotes in request"),
                    (b"a" * 70000, b"too big inline request"),
                ]
            )
        )

    def test_a_byte_at_a_time_and_a_long_pipeline(self):
        client = self.connect(self.start("kv"))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in array("SET", "k", "0123456789") + b"GET k\r\n":
            client.sendall(bytes([byte]))
            time.sleep(0.001)
        self.expect(client, OK + bulk("0123456789"))
        client.sendall(array("INCR", "n") * 20000)
        self.expect(client, b"".join(b":%d\r\n" % (count + 1) for count in range(20000)))

    def test_keys_that_come_and_go_are_all_found(self):
        seed = random.randrange(1 << 32)
        print("seed", seed)
        chance = random.Random(seed)
        kept, requests, replies = {}, [], []
        for value in range(6000):
            key = chance.randrange(1 + value // 10)
            requests.append(array("GET", key))
            replies.append(bulk(kept[key]) if key in kept else MISSING)
            if chance.random() < 0.4:
                requests.append(array("DEL", key))
                replies.append(b":%d\r\n" % (kept.pop(key, None) is not None))
            else:
                requests.append(array("SET", key, value))
                replies.append(OK)
                kept[key] = value
        client = self.connect(self.start("kv"))
        for first in range(0, len(requests), 500):
            client.sendall(b"".join(requests[first : first + 500]))
            self.expect(client, b"".join(replies[first : first + 500]))

    def test_expiry(self):
        server = self.start("kv")
        setting = b"SET a 1 px 50\r\nINCR a\r\nSET b 1 PX 50\r\nSET b 2\r\nSET c 3 EX 50\r\n"
        self.ask(server, setting)
        time.sleep(0.07)
        replies = self.ask(server, b"GET a\r\nDEL a\r\nGET b\r\nGET c\r\n")
        self.assertEqual(replies, MISSING + b":0\r\n" + bulk(2) + bulk(3))

    def test_publishing(self):
        server = self.start("kv")
        both, one = self.connect(server), self.connect(server)
        subscribed = b"*3\r\n$9\r\nsubscribe\r\n$1\r\n%s\r\n:%d\r\n"
        both.sendall(b"SUBSCRIBE a b a\r\n")
        self.expect(both, subscribed % (b"a", 1) + subscribed % (b"b", 2) + subscribed % (b"a", 2))
        one.sendall(b"SUBSCRIBE a\r\n")
        self.expect(one, subscribed % (b"a", 1))
        counts = self.ask(server, b"PUBLISH a x\r\nPUBLISH b y\r\nPUBLISH c z\r\n")
        self.assertEqual(counts, b":2\r\n:1\r\n:0\r\n")
        self.expect(both, array("message", "a", "x") + array("message", "b", "y"))
        one.sendall(b"PING\r\nGET k\r\n")
        self.expect(one, array("message", "a", "x") + array("pong", "") + b"-ERR Can't execute")
        both.close()
        self.wait_until(lambda: self.ask(server, b"PUBLISH b y\r\n") == b":0\r\n")

    @unittest.skipUnless(shutil.which("redis-benchmark"), "redis-tools is not installed")
    def test_redis_clients(self):
        where = ["-h", HOST, "-p", self.start("kv", self.folder / "log").port]
        report = output_of(
            "redis-benchmark",
            *where,
            "-q",
            "-n",
            1600,
            "-c",
            10,
            "-P",
            16,
            "-t",
            "ping,set,get,incr",
        )
        self.assertEqual(report.count(b"requests per second"), 5, report)
        self.assertNotRegex(report, rb"WARN|ERR")
        script = b"set k 'a b' ex 99\nget k\ndel k\nget counter:__rand_int__\n"
        self.assertEqual(output_of("redis-cli", *where, text=script), b"OK\na b\n1\n1600\n")

    def test_names_bad_arguments(self):
        self.check_refusal("usage", "kv")
        self.check_refusal("none/log: No such file", "kv", f"{HOST}:0", self.folder / "none/log")


class Memory(KvCase):
    def start_measured(self):
        server = self.start("kv")
        if is_sanitized(server):
            self.skipTest("a sanitizer keeps freed memory")
        return server

    def test_expired_keys_are_freed_unasked(self):
        server = self.start_measured()
        before = resident_bytes(server)
        self.ask(server, b"".join(array("SET", key, bytes(2 << 20), "PX", 1) for key in range(16)))
        self.ask(server, b"PING\r\n")
        time.sleep(0.3)
        self.ask(server, b"".join(array("SET", -key, bytes(2 << 20)) for key in range(1, 17)))
        self.assertLess(resident_bytes(server) - before, 56 << 20)

    def test_a_client_that_does_not_read_is_held_back(self):
        server = self.start_measured()
        self.ask(server, array("SET", "k", bytes(1 << 20)))
        before = resident_bytes(server)
        deaf = self.connect(server)
        deaf.sendall(b"GET k\r\n" * 200)
        self.expect(deaf, b"$")
        self.assertEqual(self.ask(server, b"PING\r\n"), b"+PONG\r\n")
        self.assertLess(resident_bytes(server) - before, 8 << 20)
        self.assertTrue(
            b"$" + receive(deaf, 40 * len(bulk(bytes(1 << 20))) - 1) == bulk(bytes(1 << 20)) * 40
        )

    def test_a_subscriber_that_does_not_read_is_cut_off(self):
        server = self.start("kv")
        deaf = self.connect(server)
        deaf.sendall(b"SUBSCRIBE c\r\n")
        self.expect(deaf, b"*3")
        counts = self.ask(server, array("PUBLISH", "c", bytes(1 << 20)) * 32).split()
        self.assertEqual((counts[0], counts[-1]), (b":1", b":0"))
        self.assertRaises(ConnectionResetError, read_to_end, deaf)


class Log(KvCase):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"

    def run_and_kill(self, request):
        server = self.start("kv", self.log)
        replies = self.ask(server, request)
        server.kill()
        server.wait()
        return replies

    def test_a_restart_keeps_values_deletions_and_absolute_times(self):
        self.run_and_kill(
            b"SET a 1\r\nSET b 1\r\nDEL b\r\nSET c 1 PX 300\r\nINCR c\r\nSET d 1 EX 99\r\n"
        )
        time.sleep(0.3)
        replies = self.run_and_kill(b"GET a\r\nGET b\r\nGET c\r\nGET d\r\n")
        self.assertEqual(replies, bulk(1) + MISSING * 2 + bulk(1))

    def test_a_kill_during_writes_loses_nothing_acknowledged(self):
        seed = random.randrange(1 << 32)
        print("seed", seed)
        chance = random.Random(seed)
        acknowledged = 0
        for _ in range(5):
            server = self.start("kv", self.log)
            client = self.connect(server)
            replies = self.enterContext(client.makefile("rb"))
            client.sendall(b"INCR n\r\n")
            self.assertGreater(int(replies.readline()[1:]), acknowledged)
            client.sendall(b"INCR n\r\n" * 8000)
            for _ in range(chance.randrange(1, 4000)):
                acknowledged = int(replies.readline()[1:])
            server.kill()
            server.wait()

    @unittest.skipUnless(shutil.which("strace"), "strace is not installed")
    def test_a_reply_waits_for_the_sync_even_another_clients(self):
        if subprocess.run(["strace", "-o/dev/null", "true"]).returncode != 0:
            self.skipTest("strace may not trace here")
        failing = "inject=fdatasync:error=EIO:delay_enter=300ms"
        tracer = ["strace", "-Df", "-o/dev/null", "-e", "trace=fdatasync", "-e", failing]
        # LeakSanitizer cannot work under a tracer.
        server = self.start(
            "kv", self.log, launcher=["env", "LSAN_OPTIONS=detect_leaks=0", *tracer]
        )
        writer, reader = self.connect(server), self.connect(server)
        reader.sendall(b"PING\r\n")
        self.expect(reader, b"+PONG\r\n")
        writer.sendall(b"SET k v\r\n")
        self.wait_until(lambda: b"SET" in self.log.read_bytes())
        for client in [reader, writer]:
            with self.assertRaises(ConnectionError):
                client.sendall(b"GET k\r\n")
                client.recv(1)
        self.assertEqual(server.wait(PATIENCE), 1)
        self.assertIn("log: Input/output error", server.stderr.readline())

    def test_a_failed_write_is_never_acknowledged(self):
        server = self.start("kv", self.log, launcher=["prlimit", "--fsize=1000000"])
        self.assertEqual(self.ask(server, b"SET a 1\r\n"), OK)
        self.assertRaises(OSError, self.ask, server, array("SET", "b", bytes(1 << 20)))
        self.assertEqual(server.wait(PATIENCE), 1)
        self.assertIn("log: File too large", server.stderr.read())
        self.assertEqual(self.run_and_kill(b"GET a\r\nGET b\r\n"), bulk(1) + MISSING)

    def test_a_torn_last_record_is_dropped(self):
        self.run_and_kill(b"SET a 1\r\n")
        first = self.log.read_bytes()
        self.run_and_kill(array("SET", "b", first))
        both = self.log.read_bytes()
        torn = [both[:size] for size in range(len(both) - 1, len(first), -7)]
        for contents in [*torn, first + b"*", first + bytes(99), both[:-20] + bytes(99)]:
            self.log.write_bytes(contents)
            self.assertEqual(self.run_and_kill(b"GET a\r\nGET b\r\n"), bulk(1) + MISSING)
            self.assertEqual(self.log.read_bytes(), first)

    def test_other_damage_is_refused_and_left_alone(self):
        self.run_and_kill(b"SET a 0123456789\r\nSET b last\r\n")
        whole = self.log.read_bytes()
        for contents in [
            whole.replace(b"0123", b"0124"),
            whole.replace(b"last", b"lost"),
            whole.replace(b"$10\r\n0123", b"$99\r\n0123"),
            whole.replace(b"*5", b"?5", 1),
            b"Some other file.\n",
            bytes(1024) + b"Another, which starts with zeros.\n",
        ]:
            self.log.write_bytes(contents)
            self.check_refusal("is damaged", "kv", f"{HOST}:0", self.log)
            self.assertEqual(self.log.read_bytes(), contents)


if __name__ == "__main__":
    unittest.main()
