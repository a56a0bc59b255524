"""Walking through tests/programs/touring/tour.c in real GDB, one command's output at a time."""

import re
import shutil
import subprocess

from harness import ENVIRONMENT, PROGRAMS, SOURCE, SystemTest

TOUR = PROGRAMS / "tour"
OPTIMISED_TOUR = PROGRAMS / "tour_optimised"
TEXT = (SOURCE / "tests/programs/touring/tour.c").read_text().splitlines()
DIVIDER = "~~~~"


def line_of(comment):
    return next(n for n, line in enumerate(TEXT, 1) if line.endswith(f"/* {comment} */"))


def break_at(comment):
    return f"tbreak tour.c:{line_of(comment)}"


def functions(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", backtrace, re.MULTILINE)


def stops(outputs):
    """For each output, the comment on the last source line in it; or else all of it."""
    found = (re.findall(r"^(?:0x\w+\t)?\d+\t.*/\* (.*) \*/$", out, re.MULTILINE) for out in outputs)
    return [comments[-1] if comments else out for comments, out in zip(found, outputs)]


class TourTest(SystemTest):
    def converse(self, start, commands, end=()):
        """Returns what each command printed, on either stream."""
        if not shutil.which("gdb"):
            self.skipTest("GDB is not installed")
        script = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
        # Reading the C library's debug information would take most of each test's time.
        script += ["-iex", "set debug-file-directory /nonexistent"]
        for command in commands:
            script += ["-ex", f"echo {DIVIDER}\\n", "-ex", command]
        script += ["-ex", f"echo {DIVIDER}\\n"]
        environment = {**ENVIRONMENT, "XDG_CACHE_HOME": str(self.folder / "cache")}
        process = self.start(*start, *script, *end, stderr=subprocess.STDOUT, env=environment)
        output = self.finish(process).stdout.decode(errors="replace")
        self.assertFalse(re.search("Python Exception|Traceback|internal-error", output), output)
        self.everything = output
        outputs = output.split(f"{DIVIDER}\n")[1:-1]
        self.assertEqual(len(outputs), len(commands), output)
        return outputs

    def gdb(self, *commands, trail=None):
        return self.converse([self.backtrail, "gdb"], commands, [trail or self.trail])

    def live_gdb(self, *commands, options=(), program=(TOUR,)):
        start = [self.backtrail, "gdb", "-o", self.trail, *options]
        return self.converse(start, commands, ["--", *program])

    def plain_gdb(self, *commands, program=TOUR, gdb="gdb"):
        """With no extension."""
        connect = f"target remote | {self.backtrail} gdbserver --once - {self.trail}"
        return self.converse([gdb, program, "-ex", connect], commands)

    def record_tour(self, *arguments, program=TOUR, options=(), status=0):
        self.execute(self.backtrail, "record", *options, "-o", self.trail, "--", program,
                     *arguments, status=status)

    def assert_walks(self, *steps):
        """Each step is a command, or one and the comment on the line that it must stop at."""
        steps = [(step, None) if isinstance(step, str) else step for step in steps]
        outputs = self.gdb(*(command for command, _ in steps))
        arrived = [(command, stop) for (command, wanted), stop in zip(steps, stops(outputs))
                   if wanted]
        self.assertEqual(arrived, [step for step in steps if step[1]], "".join(outputs))
        return outputs
