"""evloom run observes a loop however its library was found, and whenever it was made."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from driver import (
    EVLOOM,
    HERE,
    LIBRARY,
    OBSERVED_LIBRARY,
    PLANTED,
    PROGRAMS,
    SANITIZED,
    Case,
    evloom,
)

OBSERVED = "backend 1\n"


@unittest.skipIf(SANITIZED, "plain programs cannot load an instrumented observer")
class Loader(Case):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        cls.other = cls.folder / "other"
        cls.other.mkdir()
        cls.libev = shutil.copy(LIBRARY, cls.other / "libev.so.4")
        (cls.other / "libev.so").symlink_to("libev.so.4")
        cls.rpath = f"-Wl,--disable-new-dtags,-rpath,{cls.other}"
        cls.plain = cls.build("plain", "MAIN USES_LOOP", cls.libev)
        cls.with_rpath = cls.build("with_rpath", "MAIN USES_LOOP", cls.libev, cls.rpath)
        cls.opener = cls.build("opener", "MAIN OPENS", f"-Wl,-rpath,{cls.folder}")
        cls.plugin = cls.build("plugin.so", "USES_LOOP", cls.libev)
        cls.rpath_plugin = cls.build("rpath_plugin.so", "USES_LOOP", cls.libev, cls.rpath)

    @classmethod
    def build(cls, name, parts, *flags):
        output = cls.folder / name
        command = [os.environ["CC"], "-fPIC", f"-I{HERE.parents[1]}/include", HERE / "loaded.c"]
        command += [f"-D{part}" for part in parts.split()] + ["-shared"] * (".so" in name)
        command += [f"-Wl,--no-as-needed,-rpath-link,{cls.other}", *flags, "-o", output]
        subprocess.run(command, check=True)
        return output

    def build_with_absolute_libev(self, name, parts):
        """The linker records the path of a library that has no SONAME."""
        path = self.scratch / "libev.so.4"
        names = "ev_loop_new", "ev_once", "ev_run", "ev_backend"
        aliases = [f"-Wl,--defsym,{each}=event_add" for each in names]
        shutil.copy(self.build("stub.so", "EVENT", *aliases), path)
        built = self.build(name, parts, path)
        shutil.copy(LIBRARY, path)
        return built

    def launch(self, *command, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return self.succeed("run", "--backend", "select", "--", *command, env=environment)

    def assert_observed(self, *command, output=OBSERVED, **variables):
        done = self.launch(*command, **variables)
        self.assertEqual((done.stdout, done.stderr), (output, ""))

    def test_a_loop_made_by_a_constructor_that_runs_once(self):
        for flags in [], [self.rpath], ["-Wl,-z,initfirst"]:
            library = self.build("early.so", "USES_LOOP CONSTRUCTOR", self.libev, *flags)
            program = self.build("early", "MAIN", library)
            self.assert_observed(program, output="constructed\n" + OBSERVED)

    def test_a_loop_made_before_any_constructor(self):
        program = self.build("preinit", "MAIN USES_LOOP PREINIT", self.libev, self.rpath)
        self.assert_observed(program)
        self.assertIn("stall: slow", self.succeed("run", "--stall", "5ms", program).stderr)

    def test_a_library_opened_by_a_constructor(self):
        program = self.build("early_opener", "MAIN", self.build("opens.so", "OPENS CONSTRUCTOR"))
        for library in self.rpath_plugin, self.libev:
            self.assert_observed(program, OPEN=library, HOW="dlopen")

    def test_search_paths_through_a_wrapper(self):
        runpath = f"-Wl,--enable-new-dtags,-rpath,{self.other}"
        with_runpath = self.build("with_runpath", "MAIN USES_LOOP", self.libev, runpath)
        for program in self.plain, self.with_rpath, with_runpath:
            for change in (
                "",
                f"LD_LIBRARY_PATH={self.other}",
                f'LD_PRELOAD="{self.libev} $LD_PRELOAD"',
                f'LD_PRELOAD="$LD_PRELOAD {self.libev}"',
            ):
                with self.subTest(program=program.name, change=change):
                    self.assert_observed("sh", "-c", f'{change} exec "$0"', program)

    def test_variables_that_were_set_before(self):
        self.assert_observed(self.plain, LD_PRELOAD=self.libev)
        self.assert_observed(self.plain, LD_LIBRARY_PATH=self.other)

    def test_a_wrapper_that_drops_one_variable(self):
        self.assert_observed("env", "-u", "LD_PRELOAD", self.plain)
        if "libev.so.4 " not in subprocess.getoutput("/sbin/ldconfig -p"):
            self.skipTest("the loader's cache has no libev")
        self.assert_observed("env", "-u", "LD_LIBRARY_PATH", self.plain)

    def test_a_dependency_named_by_its_path(self):
        self.assert_observed(self.build_with_absolute_libev("absolute", "MAIN USES_LOOP"))

    def test_the_loader_as_a_command(self):
        loader = re.search(rb"/[\w/.-]*/ld[\w.-]*\.so[.\d]*", self.plain.read_bytes())[0].decode()
        self.assert_observed(loader, self.with_rpath)
        self.assert_observed(loader, "--library-path", self.other, self.plain)

    def test_a_restart_leaves_no_trace(self):
        event = self.build("libevent-2.so", "EVENT", "-Wl,-soname,libevent-2.so")
        paths = f"{self.rpath}:{self.folder}"
        program = self.build("both", "MAIN USES_LOOP", event, self.libev, paths)
        (self.scratch / "alias").symlink_to(program)
        preload = self.launch(self.plain, "x").stdout.splitlines()[1]
        lines = self.launch(self.scratch / "alias", "", "a b", "x" * 5000).stdout.splitlines()
        self.assertEqual(lines, ["alias", preload, str(event), f"<><a b><{'x' * 5000}>"])

    def test_a_program_without_a_name(self):
        copy = shutil.copy(self.with_rpath, self.scratch)
        script = "import os, sys; fd = os.open(p := sys.argv[1], 0); os.unlink(p); "
        script += "os.execve(fd, [p], os.environ)"
        self.assert_observed(sys.executable, "-c", script, copy)

    def test_the_interpreter_of_a_script(self):
        script = self.scratch / "script"
        script.write_text(f"#!{self.with_rpath} option\n")
        script.chmod(0o755)
        lines = self.launch(script, "word").stdout.splitlines()
        self.assertEqual(lines[2:], [str(OBSERVED_LIBRARY), f"<option><{script}><word>"])

    def test_libraries_opened_later(self):
        names = ["libev.so.4", "libev.so", self.libev, "$ORIGIN/other/libev.so", self.plugin]
        for how in "dlopen", "deepbind", "dlmopen":
            for name in names + [self.rpath_plugin] * (how != "dlmopen"):
                with self.subTest(how=how, name=name):
                    self.assert_observed(self.opener, OPEN=name, HOW=how)

    def test_dlopen_still_searches_for_its_caller_and_fails_as_it_would(self):
        for how in "dlopen", "dlmopen":
            self.assert_observed(self.opener, OPEN="plugin.so", HOW=how)
        absent = os.environ | {"OPEN": "/absent/libev.so.4", "HOW": "dlopen"}
        self.assertIn("No such file", evloom("run", self.opener, env=absent).stdout)

    def test_a_program_with_a_sanitizer(self):
        for sanitizer in "address", "thread":
            flags = self.libev, self.rpath, f"-fsanitize={sanitizer}"
            program = self.build(sanitizer, "MAIN USES_LOOP", *flags)
            if evloom(command=program).returncode != 0:
                self.skipTest(f"the {sanitizer} sanitizer does not work here")
            self.assert_observed(program)

    def test_what_cannot_be_redirected_is_named(self):
        plugin = self.build_with_absolute_libev("absolute.so", "USES_LOOP")
        for library, how, libev in (
            (plugin, "dlopen", self.scratch / "libev.so.4"),
            (self.rpath_plugin, "dlmopen", self.libev),
        ):
            done = self.launch(self.opener, OPEN=library, HOW=how)
            self.assertEqual(done.stdout, "backend 2\n")
            self.assertIn(f"is not observed: it has loaded {libev} in a way", done.stderr)

    def test_other_reasons_for_seeing_no_loop(self):
        hooks = self.build("hooks", "MAIN USES_LOOP OWN_HOOKS", self.libev)
        indirect = self.build("indirect", "MAIN", self.plugin)
        for command, reason in [
            (["env", "-i", self.with_rpath], "given a new environment"),
            ([hooks], "creation hooks of its own"),
            ([indirect, "no loop"], "has loaded libev, but ended without creating a loop"),
        ]:
            self.assertIn(reason, self.launch(*command).stderr)


class TraceThatCannotStart(Case):
    def assert_file_left_alone(self, status, program, prelude="", redirection=""):
        script = f'{prelude} exec "$0" trace -o "$1" -- "$2" backend {redirection}'
        for earlier in ([] if redirection else [None]) + ["earlier\n"]:
            if earlier:
                self.trace_file.write_text(earlier)
            done = evloom("-c", script, EVLOOM, self.trace_file, program, command="sh")
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertNotIn("does not use", done.stderr)
            left = self.trace_file.read_text() if self.trace_file.exists() else None
            self.assertEqual(left and left[: len(earlier or "?")], earlier)

    @unittest.skipIf(SANITIZED, "sanitizers need the address space")
    def test_without_address_space(self):
        self.assert_file_left_alone(125, PLANTED, prelude="ulimit -v 500000;")

    def test_when_errors_go_to_the_same_file(self):
        self.assert_file_left_alone(125, PLANTED, redirection='2>>"$1"')

    def test_without_an_interpreter(self):
        script = self.scratch / "script"
        script.write_text("#!/absent\n")
        script.chmod(0o755)
        self.assert_file_left_alone(127, script)

    def test_without_a_library(self):
        broken = self.scratch / "broken"
        broken.write_bytes((PROGRAMS / "plain").read_bytes().replace(b"libc.so.6", b"libc.so.X"))
        broken.chmod(0o755)
        self.assert_file_left_alone(127, broken)

    def test_on_a_full_device(self):
        done = evloom("trace", "-o", "/dev/full", PLANTED, "backend")
        self.assertEqual((done.returncode, done.stdout), (125, ""))
        self.assertIn("No space left", done.stderr)

    def test_one_that_starts_replaces_a_longer_file(self):
        for program in "planted", "plain", "plain" if SANITIZED else "plain_static":
            self.trace_file.write_text("earlier\n" * 10000)
            evloom("trace", "-o", self.trace_file, PROGRAMS / program, "backend")
            self.assertIn("traceEvents", self.trace())
