"""What the tests of coroutine programs share."""

import json
import os
import socket

from driver import HERE, PATIENCE, PROGRAMS, Case

SOURCE = HERE / "planted_tasks.cpp"
HOSTILE = 'a"b\\\033[31m\n\u202eé\udcff'


def marked(mark):
    """The line of planted_tasks.cpp that ends in this comment."""
    lines = SOURCE.read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"  // {mark}"))


class TaskCase(Case):
    program = PROGRAMS / "planted_tasks"

    def answer(self, command, pid, ready=lambda loops: True):
        """On a busy machine a loop may miss a question."""

        def ask():
            loops = json.loads(self.succeed(*command.split(), "--json", pid).stdout)["loops"]
            return all(loop["answered"] for loop in loops) and ready(loops) and loops

        return self.eventually(ask)

    def text(self, *arguments):
        def ask():
            text = self.succeed(*arguments).stdout
            return "No answer" not in text and text

        return self.eventually(ask)

    def server(self, engine, *launcher):
        """Gives the process, and a function that connects a client and has it served once."""
        environment = os.environ | {"EVLOOM_ENGINE": engine}
        process = self.start(*launcher, self.program, "serve", engine, env=environment)
        port = process.stdout.readline()
        if not port and process.wait(PATIENCE) == 77:
            self.skipTest("there is no io_uring")

        def connect():
            client = socket.create_connection(("127.0.0.1", int(port)), PATIENCE)
            self.addCleanup(client.close)
            self.request(client, b"x")
            return client

        return process, connect

    def request(self, client, command):
        client.sendall(command)
        self.assertEqual(client.recv(1), b"!")

    def until_reading(self, pid):
        """Gives the server's loop once each client's task has suspended in its read."""

        def all_read(loops):
            served = [task for task in loops[0]["tasks"] if task["function"] == "serve"]
            places = {(task["state"], task["line"]) for task in served}
            return places == {("waiting", marked("serve reads"))}

        return self.answer("tasks", pid, all_read)[0]

    def check_hang(self, pid):
        (loop,) = self.answer("tasks", pid)
        tasks = loop["tasks"]
        waiters = [task for task in tasks if task["function"] == "wants_permit"]
        self.assertEqual((len(waiters), len(tasks), loop["task_count"]), (20, 23, 23))
        self.assertEqual({task["line"] for task in waiters}, {marked("wants")})
        (wait,) = waiters[0]["waits"]
        self.assertEqual(wait["what"], "semaphore.acquire")
        self.assertEqual({permit["semaphore"] for permit in loop["permits"]}, {wait["semaphore"]})

        heir, stray, captured, kept = loop["permits"]
        self.assertEqual(
            [tasks[permit["holder"]]["line"] for permit in (heir, captured, kept)],
            [marked("heir sleeps"), marked("captor sleeps"), marked("keeper sleeps")],
        )
        self.assertEqual(
            (stray["holder"], stray["function"], stray["line"]),
            (None, "hang", marked("stray taken")),
        )
