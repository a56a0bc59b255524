"""`pack`, and what a trail with state keeps by itself: reading with the original files gone."""

import json
import os
import shutil

from harness import ENVIRONMENT, SOURCE, SystemTest, cases

ELSEWHERE = {**ENVIRONMENT, "BACKTRAIL_DEBUG_DIRS": ""}


class Pack(SystemTest):
    def build(self, *flags):
        self.project = self.folder / "project"
        self.project.mkdir()
        self.source = shutil.copy(SOURCE / "tests/programs/values/calls.c", self.project)
        self.program = self.project / "calls"
        self.execute("cc", "-g", *flags, "-o", self.program, self.source)

    def split_debug_file(self):
        debug = self.project / "calls.debug"
        keep = ["--only-keep-debug", "--compress-debug-sections"]
        self.execute("objcopy", *keep, self.program, debug)
        self.execute("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", self.program)
        return debug

    def record_with(self, *options):
        self.execute(self.backtrail, "record", *options, "-o", self.trail, self.program)

    def pack(self):
        packed = self.folder / f"{self.trail.stem}-packed.trail"
        result = json.loads(self.read("pack", "--json", env=ELSEWHERE).stdout)
        self.assertEqual(result["bytes"], packed.stat().st_size)
        self.assertEqual(packed.stat().st_mode & 0o777, 0o600)
        self.trail = packed
        return result

    def views(self, *commands):
        results = [self.read(*command.split(), env=ELSEWHERE) for command in commands]
        self.assertEqual([result.stderr for result in results], [b""] * len(results))
        return [result.stdout for result in results]

    @cases({"with_state": True, "without_state": False})
    def test_reads_the_same_with_the_files_gone(self, has_state):
        self.build("-O2")
        self.split_debug_file()
        self.record_with(*["--state"] * has_state)
        commands = ["history --lines -f main", "history --events", "report --json"]
        commands += ["history --args -f main", "verify"] * has_state
        before = self.views(*commands)
        self.assertIn(b"variadic(2, 3, 4);", before[0])
        streams = self.info()["streams"]

        packed = {(file["kind"], file["module"]) for file in self.pack()["packed"]}
        own = {(kind, "calls") for kind in ("binary", "debug", "source")}
        self.assertLessEqual(own | {("binary", "libc.so.6"), ("binary", "[vdso]")}, packed)
        shutil.rmtree(self.project)
        self.assertEqual(self.views(*commands), before)
        self.assertEqual(self.assert_whole()["streams"], streams)

        size = self.trail.stat().st_size
        self.assertEqual(self.pack()["bytes"], size)

    def test_is_preferred_to_what_is_here(self):
        self.build()
        self.record_with()
        before = self.views("history --lines -f main")
        self.pack()
        with open(self.source, "w") as source:
            source.write("other text\n" * 500)
        os.utime(self.source, (1, 1))
        self.assertEqual(self.views("history --lines -f main"), before)

    @cases({"debug": "debug", "source": "source", "binary": "binary"})
    def test_says_what_is_missing(self, kind):
        self.build()
        debug = self.split_debug_file()
        self.record_with()
        os.unlink({"debug": debug, "source": self.source, "binary": self.program}[kind])
        words = {"debug": "debug file of", "source": "1 source file of", "binary": "version of"}
        said = self.read("pack", "-o", "other.trail", env=ELSEWHERE)
        self.assert_says(said, words[kind] + r" \S*calls")
        missing = [file["kind"] for file in self.pack()["missing"] if file["module"] == "calls"]
        self.assertEqual(missing, [kind])

    def test_refuses_its_input_and_a_part(self):
        self.record("true")
        content = self.trail.read_bytes()
        self.assert_says(self.read("pack", "-o", self.trail, status=1), "the trail itself")
        self.assert_says(self.read("pack", "--to", "1:5", status=1), "whole trail")
        self.assertEqual(self.trail.read_bytes(), content)

    def test_hides_no_fault(self):
        self.record("true")
        content = bytearray(self.trail.read_bytes())
        self.trail.write_bytes(content[:-10])
        self.read("pack", "-o", "short.trail")
        short = self.execute(self.backtrail, "info", "--json", "short.trail")
        self.assertFalse(json.loads(short.stdout)["complete"])

        content[len(content) // 2] ^= 1
        self.trail.write_bytes(content)
        self.assert_says(self.read("pack", "-o", "bad.trail", status=1), "damaged")
        self.assertFalse((self.folder / "bad.trail").exists())

    def test_state_keeps_the_program_by_itself(self):
        self.build()
        self.record_with("--state")
        before = self.views("history --args -f main")
        self.assertIn(b"tail_callee(n=1) = 3", before[0])
        shutil.rmtree(self.project)
        self.assertEqual(self.views("history --args -f main"), before)

    def test_a_cut_keeps_the_files_and_drops_the_state(self):
        self.build()
        self.record_with("--state")
        self.pack()
        shutil.rmtree(self.project)
        self.assert_says(self.read("cut", "--from", "1:100", "-o", "cut.trail"), "holds no state")
        self.trail = self.folder / "cut.trail"
        self.assertIn(b"variadic(2, 3, 4);", self.views("history --lines -f main")[0])
        self.assert_says(self.read("verify", status=1), "holds no state")
