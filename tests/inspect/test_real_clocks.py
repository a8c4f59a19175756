"""--all-clocks on unmodified programs."""

import socket
from datetime import datetime

from driver import PATIENCE, Case

ALL_CLOCKS = "run", "--virtual-time", "--all-clocks"

# Each line would come out otherwise, or never, if a clock or a deadline were left behind.
AN_HOUR_OF_GEVENT = """
import datetime, gevent, gevent.event, gevent.queue, os, threading, time
gevent.config.loop = "libev-cext"
clocks = time.time, time.monotonic, time.perf_counter, lambda: datetime.datetime.now().timestamp()
starts = [clock() for clock in clocks]
def say(what): print(what, *{round((c() - s) / 60) for c, s in zip(clocks, starts)})

def poll_until(deadline):
    while time.monotonic() < deadline and len(polls) < 100:
        polls.append(gevent.sleep(300.1))
polls = []
poller = gevent.spawn(poll_until, time.monotonic() + 3600)
gevent.sleep(600); say("slept")
with gevent.Timeout(1200, False): gevent.event.Event().wait()
say("timed out")
try: gevent.queue.Queue().get(timeout=900)
except gevent.queue.Empty: say("empty")
poller.join(); say(f"{len(polls)} polls")

time.sleep(0.01); threading.Event().wait(0.01)
thread = threading.Thread(target=say, args=["thread"]); thread.start(); thread.join(5)
if os.fork() == 0: say("child"); os._exit(0)
os.wait()
print("cpu", round(time.process_time() / 600))
"""


class Gevent(Case):
    def test_an_hour_of_sleeps_and_timeouts(self):
        script = "/usr/bin/python3", "-I", "-u", "-c", AN_HOUR_OF_GEVENT
        lines = ["slept 10", "timed out 30", "empty 45", "12 polls 60", "thread 60", "child 60"]
        self.assertEqual(self.succeed(*ALL_CLOCKS, *script).stdout.splitlines(), [*lines, "cpu 0"])
        self.assertIn("slept 0\n", self.succeed("run", "--virtual-time", *script).stdout)


class Tasks(Case):
    def test_the_timers_of_the_cxx_api_agree_with_std_chrono(self):
        program = self.build_on_cxx_api("clocks_task.cpp")
        self.assertEqual(self.succeed(*ALL_CLOCKS, program).stdout, "60 60 60\n120 120 120\n")


class Nghttpx(Case):
    """Its worker is a forked child, which drops an idle client and dates its log by std::chrono."""

    def minutes_that_its_log_shows_for_an_idle_hour(self, *launcher):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        log = self.scratch / f"{len(launcher)}.log"
        server = self.start(
            *launcher,
            "/usr/sbin/nghttpx",
            "--conf=/dev/null",
            f"--frontend=127.0.0.1,{address[1]};no-tls;healthmon",
            f"--backend={address[0]},{address[1]}",
            "--no-ocsp",
            "--frontend-keep-alive-timeout=1h",
            "--frontend-read-timeout=1h",
            f"--accesslog-file={log}",
            "--accesslog-format=$time_iso8601",
        )
        self.addCleanup(server.wait, PATIENCE)
        self.addCleanup(server.terminate)

        def idle_until_dropped():
            with socket.socket() as client:
                client.settimeout(PATIENCE)
                if client.connect_ex(address) != 0:
                    return False
                try:
                    client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    return b"200 OK" in b"".join(iter(lambda: client.recv(4096), b""))
                except ConnectionError:
                    return False

        self.eventually(idle_until_dropped)
        self.eventually(idle_until_dropped)
        first, second = (datetime.fromisoformat(line[:23]) for line in log.read_text().split()[-2:])
        return (second - first).total_seconds() / 60

    def test_the_idle_timeout(self):
        self.assertGreaterEqual(self.minutes_that_its_log_shows_for_an_idle_hour(*ALL_CLOCKS), 60)
        self.assertLess(
            self.minutes_that_its_log_shows_for_an_idle_hour("run", "--virtual-time"), 5
        )
