"""Changing code is recorded as it ran, and gets its names from /tmp/perf-PID.map."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

from continuity import assert_continuous
from harness import NOBODY, PROGRAMS, SOURCE, SystemTest, cases, read_line, wait_until
from test_attach import is_recorded

JIT = PROGRAMS / "jit"
SECOND = "JS:*second @scope/a b.js:1"
# Leaves a map under its own process id, as an earlier process might have, and then runs a command.
STALE = """
import os, sys, time
with open(f"/tmp/perf-{os.getpid()}.map", "x") as stale:
    stale.write(sys.argv[1])
time.sleep(0.05)
os.execv(sys.argv[2], sys.argv[2:])
"""


class Jit(SystemTest):
    def map_of(self, pid):
        path = Path(f"/tmp/perf-{int(pid)}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def history(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def test_history_shows_the_bytes_that_ran(self):
        address = int(self.record(JIT, "early").stdout.split()[1], 16)
        ran = [item["bytes"].replace(" ", "") for item in self.history("--insns", "--last", "20000")
               if item["kind"] == "instruction" and int(item["address"], 16) == address + 2]
        self.assertEqual(ran, ["b801000000"] * 10 + ["b802000000"] * 20 + ["b803000000"] * 30)

    def test_functions_at_one_address_keep_their_names(self):
        self.record(JIT, "early")
        first, second, third = (
            (function["calls"], function["self"]) for prefix in ["first", SECOND, "third "]
            for name, function in self.functions().items() if name.startswith(prefix)
        )
        self.assertEqual((first, second, third), ((10, 30), (20, 60), (30, 90)))
        for reader in (["report", "--limit", "0"], ["history", "--calls"]):
            text = self.read(*reader).stdout
            self.assertIn(SECOND.encode(), text)
            self.assertNotIn(b"\033", text)

    def test_crash_names_the_function(self):
        result = self.record(JIT, "crash", status=128 + signal.SIGILL)
        self.assert_says(result, "doomed")
        self.assertEqual(self.info()["crash"]["stack"][0], "doomed")
        self.assertIn("main", self.info()["crash"]["stack"])

    def test_snapshot_holds_the_names(self):
        self.execute(self.backtrail, "record", "-o", self.trail, "--ring", "1M", "--snapshot-on",
                     "crash", "--", JIT, "crash", status=128 + signal.SIGILL)
        (self.trail,) = self.folder.glob("*.trail")
        self.assertEqual(self.functions()[SECOND]["calls"], 20)
        self.assertEqual(self.info()["crash"]["stack"][0], "doomed")

    def test_cut_holds_the_names(self):
        self.record(JIT, "early")
        self.read("cut", "--from", "1:1000", "-o", "cut.trail")
        self.trail = self.folder / "cut.trail"
        self.assertEqual(self.functions()[SECOND]["calls"], 20)

    def test_map_written_at_exit(self):
        self.record(JIT, "late")
        self.assertEqual(self.functions()["first"]["calls"], 10)

    def test_each_process_has_its_own_names(self):
        self.record("setarch", "-R", "sh", "-c", f"{JIT} late; {JIT} wait")
        self.assertEqual(self.functions()["first"]["calls"], 10)

    def record_with_outside_map(self, make, *launcher):
        """Returns whether the function got the name that `make` was given."""
        process = self.start(*self.recording(*launcher, JIT, "wait"))
        pid, address = read_line(process.stdout.fileno()).decode().split()
        make(self.map_of(pid), f"{address} 8 outside\n")
        self.finish(process, status=0)
        self.assert_whole()
        functions = self.functions()
        self.assertEqual((functions.get("outside") or functions[address])["calls"], 10)
        return "outside" in functions

    def test_map_written_by_another_process(self):
        self.assertTrue(self.record_with_outside_map(Path.write_text))

    def test_map_from_before_an_attach(self):
        process = self.start(JIT, "wait")
        pid, address = read_line(process.stdout.fileno()).decode().split()
        self.map_of(pid).write_text(f"{address} 8 earlier\n")
        recorder = self.start(self.backtrail, "record", "-o", self.trail, "-p", pid)
        wait_until(lambda: recorder.poll() is not None or is_recorded(pid), "it attaches")
        self.finish(process, b"xx", status=0)
        if b"ptrace is not permitted" in self.finish(recorder).stderr:
            self.skipTest("ptrace is not permitted here")
        self.assertEqual(self.functions()["earlier"]["calls"], 20)

    def test_huge_map_is_read_in_part(self):
        def make(path, line):
            path.write_text(line)
            os.truncate(path, 1 << 40)

        self.assertTrue(self.record_with_outside_map(make))

    def test_fifo_is_not_read(self):
        self.assertFalse(self.record_with_outside_map(lambda path, line: os.mkfifo(path)))

    def test_link_is_not_followed(self):
        def make(path, line):
            (self.folder / "target").write_text(line)
            path.symlink_to(self.folder / "target")

        self.assertFalse(self.record_with_outside_map(make))

    def test_another_users_map_is_not_read(self):
        if os.geteuid() != 0:
            self.skipTest("only root can give a file to another user")

        def make(path, line):
            path.touch()
            os.chown(path, NOBODY, NOBODY)
            path.write_text(line)

        self.assertFalse(self.record_with_outside_map(make))

    def test_stale_map_is_not_read(self):
        def expect(path, line):
            self.assertEqual(path.read_text(), line)

        address = self.record("setarch", "-R", JIT, "wait").stdout.split()[1].decode()
        launcher = ["setarch", "-R", sys.executable, "-c", STALE, f"{address} 8 outside\n"]
        self.assertFalse(self.record_with_outside_map(expect, *launcher))

    @cases({
        "node": (["node", "--perf-basic-prof", SOURCE / "bench/programs/jit.js", "1"], "countTree"),
        "java": (["java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-Xbatch",
                  "Jit", "1"], "Jit.countTree"),
    })
    def test_real(self, case):
        command, name = case
        if not shutil.which("javac" if command[0] == "java" else command[0]):
            self.skipTest(f"{command[0]} is not installed")
        if command[0] == "java":
            self.execute("javac", "-d", ".", SOURCE / "bench/programs/Jit.java")
        self.record(*command)
        self.map_of(self.assert_whole()["streams"][0]["pid"]).unlink()
        rows = json.loads(self.read("report", "--json").stdout)["functions"]
        self.assertGreater(sum(row["self"] for row in rows if name in row["name"]), 10**5)
        assert_continuous(self)
