"""Each C++ header compiles alone, and misuse is refused with a message that says what to do.

The arguments are the compiler and the include folder.
"""

import subprocess
import sys
import unittest
from pathlib import Path

COMPILER, INCLUDE = sys.argv.pop(1), Path(sys.argv.pop(1))
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
# libev's old function ev_loop shadows the struct of that name.
FLAGS = ["-std=c++20", "-fsyntax-only", "-DEV_COMPAT3=0", *WARNINGS]

PRELUDE = """#include <evloom/evloom.hpp>
using namespace evloom;
task<> work(int);
task<> change(int&);
task<int> count();
"""

MISUSES = {
    "not spawn(f(x))": "void a(scope& s) { s.spawn(work(1)); }",
    "wrap a reference in std::ref": "void b(scope& s, int x) { s.spawn(change, x); }",
    "must return task<>": "void c(scope& s) { s.spawn(count); }",
    "write co_await std::move": "task<> d() { auto t = work(1); co_await t; }",
    "only tasks and evloom's own": "task<> e() { co_await std::suspend_always(); }",
    "must not own its captures": "task<> f(std::string s) { co_await in_thread([s] {}); }",
    "might be a C string": "void i(connection& c) { char b[4]{}; (void)c.write_all(b); }",
    "nodiscard": "void j(loop& l) { timer_watcher(l, std::chrono::seconds(1), [] {}); }",
    "cannot be a task": "void g(loop& l) { idle_watcher w(l, [] { return work(1); }); }",
    "at most 64 bytes": "void h(loop& l, std::array<int, 99> x) { idle_watcher w(l, [x] {}); }",
}


def compile_text(source):
    command = [COMPILER, *FLAGS, f"-I{INCLUDE}", "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


class Headers(unittest.TestCase):
    def test_each_stands_alone(self):
        headers = sorted((INCLUDE / "evloom").glob("*.hpp"))
        self.assertTrue(headers)
        for header in headers:
            done = compile_text(f"#include <evloom/{header.name}>\n")
            self.assertEqual(done.returncode, 0, done.stderr)

    def test_a_temporary_aggregate_is_refused_where_it_would_be_destroyed_twice(self):
        done = compile_text(
            PRELUDE
            + """struct note { std::string text; };
            task<> f(channel<note>& c) { (void)co_await c.send(note{"x"}); }"""
        )
        affected = compile_text("#if defined __clang__ || __GNUC__ > 12\n#error\n#endif\n")
        self.assertEqual("members twice" in done.stderr, affected.returncode == 0, done.stderr)
        self.assertEqual(done.returncode != 0, affected.returncode == 0, done.stderr)

    def test_the_first_error_asks_for_std_move(self):
        for owner, call in [
            ("scope& s", "s.spawn(f, c)"),
            ("scope& s", "(void)s.spawn_with_handle(f, c)"),
            ("loop& l", "l.spawn(f, c)"),
        ]:
            source = f"task<> f(connection); void g({owner}, connection c) {{ {call}; }}"
            errors = compile_text(PRELUDE + source).stderr.split("error: ")[1:]
            self.assertIn("needs std::move(name)", errors[0].splitlines()[0], call)

    def test_common_words_stay_free_for_programs(self):
        words = "streams", "file_system", "serving", "tls", "dns", "sim", "fs", "options", "flush"
        uses = "".join(f"int {word}; int use_{word}() {{ return {word}; }}\n" for word in words)
        done = compile_text(PRELUDE + uses)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_misuse_is_refused(self):
        for message, source in MISUSES.items():
            with self.subTest(source):
                done = compile_text(PRELUDE + source)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(message, done.stderr)


if __name__ == "__main__":
    unittest.main()
