"""`history --args` and `--data`, against what programs print of themselves, and against GDB."""

import json
import re
import shutil

from harness import PROGRAMS, SOURCE, SystemTest, cases

BUILDS = ["calls_O0", "calls_O2", "calls_dwarf4", "classes_O0", "classes_O2"]


class ValuesTest(SystemTest):
    def record_state(self, *command):
        return self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--", *command)

    def items(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def shown_calls(self, *arguments):
        text = self.read("history", "--calls", "--args", *arguments).stdout.decode()
        calls = [line.split(None, 1)[1].split("  ")[0] for line in text.splitlines()]
        return [call.replace(" (tail call)", "") for call in calls]


class Arguments(ValuesTest):
    def check_against_output(self, program):
        printed = self.record_state(program).stdout.decode().splitlines()
        names = tuple({line.split("(")[0] for line in printed})
        shown = [call for call in self.shown_calls("-f", "main") if call.startswith(names)]
        self.assertEqual(len(shown), len(printed))
        for call, line in zip(shown, printed):
            if line.startswith("reshaped") and "O0" not in program.name:
                # What was optimized out may be unknown, but nothing may be wrong.
                self.assertIn(re.search(r"varying=\d+", line)[0], call)
                for value in re.findall(r"\w*=[ ]?-?\d+", call):
                    self.assertIn(value, line)
            elif line.startswith("after_empty"):
                self.assertEqual(call.replace("(?,", "({},"), line)
            else:
                self.assertEqual(call, line)

    @cases({name: name for name in BUILDS})
    def test_match_what_the_program_prints(self, name):
        self.check_against_output(PROGRAMS / name)

    @cases({"O0": "-O0", "O2": "-O2"})
    def test_from_clang(self, level):
        if not shutil.which("clang"):
            self.skipTest("clang is not installed")
        program = self.folder / f"calls{level}"
        self.execute("clang", "-g", level, "-o", program, SOURCE / "tests/programs/values/calls.c")
        self.check_against_output(program)

    def test_match_gdb(self):
        if not shutil.which("gdb"):
            self.skipTest("GDB is not installed")
        script = ["break integers", "break crowded", "run", "info args", "continue", "info args"]
        options = [word for command in script for word in ("-ex", command)]
        output = self.execute("gdb", "-nx", "-batch", *options, PROGRAMS / "calls_O2", status=None)
        expected = re.findall(r"^(\w+) = (-?\d+)", output.stdout.decode(), re.MULTILINE)
        if not expected and b"ptrace" in output.stderr:
            self.skipTest("GDB can't trace a program here")
        self.record_state(PROGRAMS / "calls_O2")
        found = [
            (argument["name"], str(argument["value"]))
            for name in ("integers", "crowded")
            for argument in self.items("--args", "-f", name)[0]["arguments"]
            if argument["kind"] == "integer"
        ]
        self.assertEqual(len(found), 14)
        self.assertEqual(found, expected)

    def test_json(self):
        self.record_state(PROGRAMS / "calls_O0")
        calls = {item.get("function"): item for item in self.items("--args", "-f", "main")}
        red = {"name": "colour", "kind": "enum", "value": -2, "text": "RED"}
        self.assertEqual(calls["kinds"]["arguments"][0], red)
        self.assertEqual(calls["reals"]["arguments"][4]["value"], "inf")
        self.assertEqual(calls["strings"]["result"]["text"], "ello")
        self.assertTrue(calls["strings"]["arguments"][1]["cut"])
        self.assertEqual([m["value"] for m in calls["crowded"]["result"]["members"]], [7, 8])
        self.assertTrue(calls["variadic"]["more_arguments"])
        self.assertNotIn("result", calls["variadic"])

    def test_open_calls_have_theirs_too(self):
        self.record_state(PROGRAMS / "calls_O0")
        last = self.items("--calls", "-f", "tail_callee")[0]["position"]
        shown = self.shown_calls("--from", f"1:{int(last[2:]) + 1}")
        self.assertIn("tail_caller(n=0) = 3", shown)
        self.assertIn("tail_callee(n=1) = 3", shown)

    def test_without_types_only_the_register_is_shown(self):
        self.record_state(PROGRAMS / "calls_g1")
        self.assertEqual(self.shown_calls("-f", "tail_callee")[0], "tail_callee = ? (rax 0x3)")

    def test_need_state(self):
        self.record(PROGRAMS / "accesses")
        for option in ("--args", "--data"):
            self.assert_says(self.read("history", option, status=1), "record with --state")
        self.assert_says(self.read("history", "--lines", "--args", status=2), "only to --calls")
        self.assert_says(self.read("history", "--calls", "--data", status=2), "only to --insns")


class Data(ValuesTest):
    def test_each_access(self):
        self.record_state(PROGRAMS / "accesses")
        symbols = self.execute("nm", PROGRAMS / "accesses").stdout.decode()
        cells = int(re.search(r"(\w+) D cells", symbols)[1], 16)
        found = [
            (int(access["address"], 16) - cells, access["size"])
            + (access.get("read"), access.get("written"))
            for item in self.items("--data")
            for access in item.get("accesses", [])
        ]
        zero = "00" * 8
        expected = [
            (0, 4, "88776655", None),
            (8, 2, None, "8877"),
            (8, 8, "8877000000000000", "8a77000000000000"),
            (16, 8, zero, None),
            (16, 8, zero, "0500000000000000"),
            (0, 16, "88776655443322118a77000000000000", None),
            (32, 3, b"abc".hex(), None),
            (40, 3, None, b"abc".hex()),
            (32, 5, b"abcde".hex(), None),
            (40, 200, None, "65" * 64),
        ]
        self.assertEqual(found, expected)
        text = self.read("history", "--data").stdout.decode()
        self.assertIn(f"[{cells + 8:#x}] -> 0x0000000000007788 <- 0x000000000000778a", text)

    def test_a_load_gives_what_was_last_stored(self):
        self.record_state(PROGRAMS / "calls_O2")
        memory = {}
        checked = 0
        for item in self.items("--data", "--last", "10000"):
            if item["kind"] == "event":
                memory.clear()
            for access in item.get("accesses", []):
                start = int(access["address"], 16)
                for at, byte in enumerate(bytes.fromhex(access.get("read", "")), start):
                    checked += at in memory
                    self.assertEqual(memory.setdefault(at, byte), byte, item)
                if access["size"] > 64:
                    memory.clear()
                memory.update(enumerate(bytes.fromhex(access.get("written", "")), start))
        self.assertGreater(checked, 2500)

    @cases({name: name for name in ("threads", "signals", "children")})
    def test_returns_load_the_next_address(self, name):
        """The flow is the oracle, across thread switches, signals and forks."""
        arguments = [PROGRAMS / "exact_count"] if name == "children" else []
        self.record_state(PROGRAMS / name, *arguments)
        items = self.items("--data", "--last", "600")
        returns = [
            (item["accesses"][0]["read"], int(after["address"], 16).to_bytes(8, "little").hex())
            for item, after in zip(items, items[1:])
            if item.get("text") == "ret" and after["kind"] == "instruction"
        ]
        self.assertGreater(len(returns), 5)
        self.assertEqual([pair for pair in returns if pair[0] != pair[1]], [])

    def test_past_the_end_of_the_state(self):
        self.record_state(PROGRAMS / "stateless")
        known = [
            "values_unknown" not in item
            for item in self.items("--args", "-f", "doubled")
            if item["kind"] == "call"
        ]
        self.assertEqual(known, [True, False, False])
        self.assertEqual(self.shown_calls("-f", "doubled")[1], "doubled (values unknown)")
        self.assertIn(b"(values unknown)", self.read("history", "--data", "-n", "50").stdout)
