"""Names in real recordings, against GDB and addr2line. tests/symbols has the finer cases."""

import json
import re
import shutil
import signal

from harness import BUILD, SystemTest, cases

SHAPES = BUILD / "tests/symbols/shapes"
CRASHED = 128 + signal.SIGSEGV
AREA = "geometry::Square<int>::area() const"


class Symbols(SystemTest):
    def frames(self):
        return self.info()["crash"]["frames"]

    def lines_at(self, program, *addresses):
        output = self.execute("addr2line", "-e", program, *addresses).stdout.decode()
        return re.findall(r"(?m)^.*:\d+", output)

    @cases({"pie": (SHAPES, "offset"), "fixed": (SHAPES.with_name("shapes_fixed"), "address")})
    def test_crash_stack_is_gdbs(self, case):
        program, address = case
        gdb = self.execute("gdb", "-nx", "-batch", "-ex", "run", "-ex", "backtrace", "--args",
                           program, "crash", status=None)
        if b"ptrace" in gdb.stderr:
            self.skipTest("GDB can't use ptrace here")
        expected = re.findall(r"(?m)^#\d+ +(?:0x\w+ in )?(\S+) .*:(\d+)$", gdb.stdout.decode())
        self.assertEqual(len(expected), 4, self.describe(gdb))

        self.record(program, "crash", status=CRASHED)
        frames = self.frames()[:4]
        ours = [(frame["function"].split("(")[0], str(frame["line"])) for frame in frames]
        # Of several lines at one address, GDB takes the statement's and addr2line the last.
        [innermost] = self.lines_at(program, frames[0][address])
        expected[0] = (expected[0][0], innermost.split(":")[-1])
        self.assertEqual(ours, expected)
        self.assertEqual([f.get("inlined", False) for f in frames], [True, True, False, False])

    def test_lines_are_addr2lines(self):
        self.record(SHAPES)
        items = json.loads(self.read("history", "--lines", "--json").stdout)["items"]
        lines = [item for item in items if "file" in item and item["module"] == "shapes"]
        self.assertGreater(len(lines), 15)
        self.assertEqual([f"{line['file']}:{line['line']}" for line in lines],
                         self.lines_at(SHAPES, *(line["offset"] for line in lines)))

    def test_exception_lands_in_its_handler(self):
        self.record(SHAPES)
        self.assertRegex(self.read("history", "--calls", "--function", "main").stdout.decode(),
                         r"(?s)check\(double\).*check\(int\).*__cxa_throw[^\n]*\n[^\n]*to main\n")

    def test_debug_file_may_arrive_after_the_recording(self):
        self.execute("objcopy", "--only-keep-debug", SHAPES, "shapes.debug")
        self.execute("objcopy", "-S", "--add-gnu-debuglink=shapes.debug", SHAPES, "shapes")
        (self.folder / "shapes.debug").rename(self.folder / "away")
        self.record("./shapes", "crash", status=CRASHED)
        self.assertRegex(self.frames()[0]["function"], r"^shapes\+0x")
        (self.folder / "away").rename(self.folder / "shapes.debug")
        self.assertEqual(self.frames()[2]["function"], AREA)

    def test_rebuilt_binary_gives_no_names(self):
        program = shutil.copy(SHAPES, self.folder)
        self.record(program, "crash", status=CRASHED)
        self.assertIn(AREA, self.info()["crash"]["stack"])

        shutil.copy(SHAPES.with_name("shapes_fixed"), program)
        for reader in (["info"], ["history", "--calls"], ["history", "-n99"], ["report", "-n0"]):
            result = self.read(*reader)
            self.assert_says(result, "shapes has changed since the recording")
            self.assertNotRegex(result.stdout, rb"geometry|shapes\.cc")

        shutil.copy(SHAPES, program)
        self.assertIn(AREA, self.info()["crash"]["stack"])
