"""Real GDB's tracepoints, live and after the fact. The oracle is what the program prints."""

import json
import re
import shutil
import subprocess
import unittest

from harness import PROGRAMS, SOURCE, SystemTest, cases

PLAIN = PROGRAMS / "traced_O0"
OPTIMIZED = PROGRAMS / "traced_O2"
QUIET = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex",
         "set debug-file-directory none"]
WHEN = {"live": True, "after_the_fact": False}
ROUNDS = 10
THREADS = 3
VISITS = 200
AWKWARD = PROGRAMS / "traced_awkwardly"
SUM_LINE = 1 + next(
    number for number, line in enumerate((SOURCE / "tests/programs/traced.c").open())
    if "after the sum" in line)


def tracepoint(location, *actions):
    return "\n".join([f"trace {location}", "actions", *actions, "end", ""])


def each_frame(form, *values, find="tfind"):
    """Prints a line for each frame, for `shown` to find."""
    return "\n".join(["tfind none", find, "while $trace_frame != -1",
                      f'printf "<{form}>\\n", {", ".join(values)}', find, "end", ""])


def shown(output):
    return re.findall(r"^<(.*)>$", output, re.MULTILINE)


WORK = tracepoint("work", "collect $regs, $args, total, label", "collect/s label + 0")
SHOW_WORK = each_frame("%d %ld %s", "round", "total", "label")


@unittest.skipUnless(shutil.which("gdb"), "GDB is not installed")
class TracepointTest(SystemTest):
    def run_gdb(self, gdb, script, *operands, status=0):
        path = self.folder / "script.gdb"
        path.write_text(script)
        result = self.execute(*gdb, *QUIET, "-x", path, *operands, status=status,
                              stderr=subprocess.STDOUT)
        return result.stdout.decode(errors="replace")

    def on_trail(self, script, trail=None, status=0):
        return self.run_gdb([self.backtrail, "gdb"], script, trail or self.trail, status=status)

    def on_tfile(self, path, script, program=PLAIN):
        return self.run_gdb(["gdb"], f"file {program}\ntarget tfile {path}\n{script}")

    def record_state(self, *command):
        recording = [self.backtrail, "record", "--state", "-o", self.trail, "--", *command]
        return self.execute(*recording, status=None).stdout.decode()

    def trace(self, live, definitions, afterwards, program=PLAIN, *arguments, options=()):
        """Collects from all of the program's `main`. Returns its output, and GDB's."""
        if not live:
            printed = self.record_state(program, *arguments)
            return printed + self.on_trail(f"{definitions}tstart\ntstop\n{afterwards}")
        script = f"break main\ncontinue\n{definitions}break done\ntstart\ncontinue\n"
        script += "python gdb.execute('tstop' if 'is running' in gdb.execute('tstatus', "
        script += f"to_string=True) else 'echo')\n{afterwards}"
        return self.run_gdb([self.backtrail, "gdb", "-o", self.trail, *options], script, "--",
                            program, *arguments)

    def printed_work(self, output):
        lines = re.findall(r"^work (.*)$", output, re.MULTILINE)
        self.assertEqual(len(lines), ROUNDS, output)
        return lines


class Collecting(TracepointTest):
    @cases({f"{when}_{name}": (live, program) for when, live in WHEN.items()
            for name, program in (("O0", PLAIN), ("O2", OPTIMIZED))})
    def test_values_equal_what_was_printed(self, case):
        live, program = case
        output = self.trace(live, WORK, SHOW_WORK + each_frame("%g", "scale * 2"), program)
        self.assertEqual(shown(output), self.printed_work(output) + list(map(str, range(ROUNDS))))
        code = re.compile(r"^code ..$", re.MULTILINE)
        self.assertEqual(code.findall(output), code.findall(self.execute(program).stdout.decode()))

    @cases(WHEN)
    def test_conditions_variables_and_locals(self, live):
        definitions = "tvariable $sum = 100\n" + tracepoint(
            f"traced.c:{SUM_LINE} if round % 3 == 1", "teval $sum = $sum + square",
            "collect $locals, $sum")
        output = self.trace(live, definitions,
                            each_frame("%ld %ld", "square", "$sum") + 'printf "<%ld>\\n", $sum\n')
        self.assertEqual(shown(output), ["1 101", "16 117", "49 166", "166"])

    @cases(WHEN)
    def test_only_what_was_collected_is_shown(self, live):
        definitions = tracepoint("work", "collect node->next->value, round")
        output = self.trace(live, definitions, "tfind start\ntdump\nprint total\ntfind\ntdump\n"
                            "print constant\nx/i strtol\n", OPTIMIZED)
        self.assertRegex(output, r'"never collected"\n.*<str.*>:\t[a-z]')
        self.assertRegex(output, r"(?s)node->next->value = <unavailable>\nround = 0\n"
                                 r"\$1 = <unavailable>\n.*node->next->value = 101\nround = 1\n")

    @cases(WHEN)
    def test_threads_libraries_and_handlers(self, live):
        definitions = (tracepoint("visit", "collect $args") + tracepoint("*strtol", "collect $regs")
                       + tracepoint("handle", "collect number"))
        first = 2 if live else 1
        afterwards = (each_frame("%ld %ld", "thread", "number", find=f"tfind tracepoint {first}")
                      + each_frame("base %d", "$rdx", find=f"tfind tracepoint {first + 1}")
                      + each_frame("signal %d", "number", find=f"tfind tracepoint {first + 2}"))
        lines = shown(self.trace(live, definitions, afterwards))
        for thread in range(THREADS):
            self.assertEqual([line for line in lines if line.startswith(f"{thread} ")],
                             [f"{thread} {number}" for number in range(VISITS)])
        self.assertEqual(lines[THREADS * VISITS:], ["base 10"] * ROUNDS + ["signal 14"])

    @cases(WHEN)
    def test_while_stepping_follows_the_recorded_path(self, live):
        steps = 300
        definitions = tracepoint("*strtol if *(char *) $rdi == 0x37", f"while-stepping {steps}",
                                 "collect $regs", "end")
        output = self.trace(live, definitions, each_frame("%lx", "$pc"))
        path = [int(pc, 16) for pc in shown(output)]
        recorded = self.addresses().tolist()
        start = [at for at, pc in enumerate(recorded) if pc == path[0]][7]
        self.assertEqual(path, recorded[start:start + steps + 1])

    @cases(WHEN)
    def test_pass_count(self, live):
        output = self.trace(live, WORK + "passcount 4\n", "tstatus\ninfo tracepoints\n" + SHOW_WORK)
        self.assertEqual(shown(output), self.printed_work(output)[:4])
        self.assertRegex(output, r"(?s)stopped by tracepoint \d.*already hit 4 times")

    @cases({f"{when}_{kind}": (live, kind) for when, live in WHEN.items()
            for kind in ("on", "off")})
    def test_small_buffer_circular(self, case):
        live, circular = case
        settings = f"set trace-buffer-size 300\nset circular-trace-buffer {circular}\n"
        definitions = "tvariable $n\n" + tracepoint("work", "collect $n = $n + 1")
        output = self.trace(live, settings + definitions, "tstatus\n" + each_frame("%d", "$n - 1"))
        rounds = list(map(int, shown(output)))
        self.assertIn(len(rounds), range(2, ROUNDS))
        first = ROUNDS - len(rounds) if circular == "on" else 0
        self.assertEqual(rounds, list(range(first, first + len(rounds))))
        self.assertIn("(of 10 created total)" if circular == "on" else "buffer was full", output)

    @cases(WHEN)
    def test_failing_condition_says_why(self, live):
        output = self.trace(live, "trace work if 1 / (round - 2)\n", "tstatus\n")
        self.assertRegex(output, r"stopped by an error \(divide by zero.*\nCollected 1 trace")

    @cases(WHEN)
    def test_an_instruction_that_faults_is_collected_once(self, live):
        """The first is tried again, the second is left by longjmp, and the last one kills."""
        stop_at_last = "handle SIGSEGV nostop noprint\ncatch signal SIGSEGV\nignore $bpnum 2\n"
        definitions = stop_at_last + tracepoint("*store", "collect $regs")
        output = self.trace(live, definitions, each_frame("%d", "$esi"), AWKWARD, "faults")
        self.assertEqual(shown(output), ["1", "2", "3", "4"])

    @cases(WHEN)
    def test_signals_neither_add_nor_hide_hits(self, live):
        definitions = ("handle SIGALRM nostop noprint pass\ntrace tick\n"
                       + tracepoint("*store", "while-stepping 1", "collect $rip", "end"))
        output = self.trace(live, definitions, "tstatus\ninfo tracepoints\n", AWKWARD, "signals")
        self.assertEqual(re.findall(r"already hit (\d+) time", output), shown(output)[0].split())

    def test_every_form_of_tfind(self):
        show = 'printf "<%d>\\n", $trace_frame\n'
        finds = {"start": 0, "": 1, "tracepoint 2": 5, "-": 4, "pc": 6, "line halfway": -1, "2": 2,
                 "range halfway, halfway + 9": 5, "outside halfway, halfway + 9": 6, "end": -1,
                 "line work": 0, "none": -1}
        finds = {find.replace("line work", f"line traced.c:{SUM_LINE}"): frame
                 for find, frame in finds.items()}
        output = self.trace(False, f"trace traced.c:{SUM_LINE}\ntrace halfway\n",
                            "".join(f"tfind {find}\n{show}" for find in finds))
        self.assertEqual(list(map(int, shown(output))), list(finds.values()))


class Live(TracepointTest):
    @cases({"with_state": [], "flow_only": ["--no-state"]})
    def test_changes_while_it_runs(self, options):
        script = ("break main\ncontinue\nbreak halfway\nbreak done\n"
                  + tracepoint("*strtol", "collect $regs") + "tstart\ncontinue\n"
                  + "disable 4\ntrace work if round != 7\ncontinue\ntstop\n"
                  + each_frame("%d", "$tracepoint"))
        output = self.run_gdb([self.backtrail, "gdb", "-o", self.trail, *options], script, "--",
                              PLAIN)
        self.assertEqual(shown(output), ["4"] * 5 + ["5"] * 4)

    def test_threads_that_run_in_parallel(self):
        definitions = "tvariable $count\n" + tracepoint("visit", "collect $count = $count + 1")
        output = self.trace(True, definitions, each_frame("%d", "$count"), options=["--no-state"])
        self.assertEqual(shown(output), [str(n + 1) for n in range(THREADS * VISITS)])

    def test_a_breakpoint_there_does_not_double_the_hits(self):
        script = ("break main\ncontinue\n" + WORK + "break work if round == 3\nbreak done\ntstart\n"
                  "continue\nstepi\ncontinue\ntstop\n" + SHOW_WORK + "continue\n")
        output = self.run_gdb([self.backtrail, "gdb", "-o", self.trail], script, "--", PLAIN)
        self.assertEqual(shown(output), self.printed_work(output))
        self.read("verify")

    def test_exec_retires_the_old_addresses(self):
        """The next program has `work` where this one has `store`."""
        script = ("break main\ncontinue\ndelete\ntrace store\ntrace done\nbreak done\ntstart\n"
                  "continue\ntstop\n" + each_frame("%d", "$tracepoint"))
        output = self.run_gdb([self.backtrail, "gdb", "-o", self.trail], script, "--", AWKWARD,
                              PLAIN)
        self.assertEqual(shown(output), ["2", "3"])

    def test_timestamps_and_saving(self):
        output = self.trace(True, tracepoint("work", "collect $trace_timestamp, total"),
                            each_frame("%ld", "$trace_timestamp") + "tsave -r saved.trail\n")
        times = list(map(int, shown(output)))
        self.assertEqual((len(times), times), (ROUNDS, sorted(times)))
        self.assertGreater(times[0], 0)
        again = self.on_trail(each_frame("%ld", "total"), self.folder / "saved.trail")
        self.assertEqual(shown(again), [line.split()[1] for line in self.printed_work(output)])


class Recorded(TracepointTest):
    def export(self, trail, *options):
        result = self.execute(self.backtrail, "export", "--format", "tfile", "--json", "-o",
                              "exported.tf", *options, trail)
        return json.loads(result.stdout)["frames"]

    def test_frames_have_their_positions_and_nothing_moves(self):
        output = self.trace(False, "monitor position\n" + WORK,
                            "monitor position\ntfind 6\nmonitor tframe\ninfo all-registers\n")
        before, after, at = re.findall(r"\b\d+:\d+\b", output[output.index("code "):])[-3:]
        self.assertEqual(before, after)
        there = self.run_gdb([self.backtrail, "gdb", "--at", at], "info all-registers\n",
                             self.trail)
        self.assertEqual(output[output.index("\nrax "):], there[there.index("\nrax "):])

    def test_every_way_of_saving_gives_the_same_frames(self):
        output = self.trace(False, WORK, "tsave here.tf\ntsave -r there.tf\ntsave -r test.trail\n")
        expected = self.printed_work(output)
        self.execute(self.backtrail, "pack", "-o", "packed.trail", self.trail)
        self.assertEqual(self.export("packed.trail"), ROUNDS)
        # A tfile does not say where a position-independent program was, so this one is not.
        for path in "here.tf", "there.tf", "exported.tf":
            read = self.on_tfile(path, "tstatus\n" + SHOW_WORK + "tfind 3\ntdump\n")
            self.assertEqual(shown(read), expected)
            self.assertRegex(read, r"(?s)Collected 10 trace frames.*\nrax .*\nround = 3\n")
        self.assertEqual(shown(self.on_trail(SHOW_WORK)), expected)
        self.assertEqual(shown(self.on_trail(f"tstart\ntstop\n{SHOW_WORK}")), expected)
        self.read("verify")

    def test_a_cut_keeps_the_frames_in_its_range(self):
        output = self.trace(False, WORK, "tfind 4\nmonitor tframe\ntsave -r test.trail\n")
        at = re.search(r"frame 4 is at (\d+:\d+)", output)[1]
        self.assertEqual(self.export(self.trail, "--to", at), 4)
        self.execute(self.backtrail, "cut", "--from", at, "-o", "cut.trail", self.trail)
        self.assertEqual(self.export("cut.trail"), ROUNDS - 4)
        expected = self.printed_work(output)[4:]
        self.assertEqual(shown(self.on_tfile("exported.tf", SHOW_WORK)), expected)
        self.assertEqual(shown(self.on_trail(SHOW_WORK, "cut.trail")), expected)

    def test_through_mi(self):
        self.record_state(PLAIN)
        commands = ["-trace-define-variable $n 5", "-break-insert -a work",
                    '-break-commands 1 "collect round, $n"', "-trace-start",
                    "-trace-status", "-trace-stop", "-trace-find frame-number 8",
                    "-trace-frame-collected", "-gdb-exit", ""]
        output = self.execute(self.backtrail, "gdb", "-nx", "-i=mi", self.trail,
                              input="\n".join(commands).encode()).stdout.decode()
        self.assertNotIn("^error", output)
        self.assertIn('frames="10"', output)
        self.assertIn('explicit-variables=[{name="round",value="8"}]', output)
        self.assertIn('tvars=[{name="$n",current="5"}]', output)

    def test_refusals(self):
        self.record(PLAIN)
        self.assertIn("record it with --state", self.on_trail("trace work\ntstart\n", status=1))
        kept = self.write_program("kept.tf", b"kept")
        self.assert_says(self.read("export", "--format", "tfile", "-o", kept, status=1),
                         "no tracepoint frames.*tsave -r")
        self.assertEqual(kept.read_bytes(), b"kept")
