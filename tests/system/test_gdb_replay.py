"""Real GDB on trails with state. Its own native debugging is the oracle for going forwards, and
going forwards is the oracle for going back."""

import json
import re
import shutil

from gdb_tour import TourTest, functions
from harness import PROGRAMS, SOURCE, cases, read_line, wait_until
from test_attach import is_recorded

BANK = PROGRAMS / "bank_O0"
LEVELS = {"O0": BANK, "O2": PROGRAMS / "bank_O2"}
LINKAGES = {**LEVELS, "static": PROGRAMS / "bank_static"}
FOLDER = SOURCE / "tests/programs/debugged"


def line(mark):
    lines = (FOLDER / "bank.c").read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(f"/* mark: {mark} */"))


def show(*expressions):
    return f'printf "<{" ".join(["%ld"] * len(expressions))}>\\n", {", ".join(expressions)}'


class ReplayTest(TourTest):
    def record_bank(self, *arguments, program=BANK, status=0, options=("--state",)):
        self.record_tour(*arguments, program=program, options=options, status=status)

    def debug(self, *commands, options=("--no-extension",)):
        return self.converse([self.backtrail, "gdb", *options], commands, [self.trail])

    def shown(self):
        return re.findall(r"^<([-\d ]+)>$", self.everything, re.MULTILINE)

    def assert_shown(self, *expected):
        self.assertEqual(self.shown(), [str(value) for value in expected], self.everything)

    def assert_told(self, *patterns):
        self.assertRegex(self.everything, "(?s)" + ".*".join(patterns))


class Moving(ReplayTest):
    @cases(LEVELS)
    def test_forwards_like_native(self, program):
        where = show("$pc - (long)&main", "balance", "cells[1]")
        moves = ["next"] * 6 + ["step", "finish"] + ["stepi"] * 3 + ["next"] * 14
        walk = [command for move in moves for command in (move, where)]
        self.converse(["gdb", program], ["break sums", "run", *walk])
        if "ptrace" in self.everything:
            self.skipTest("ptrace is not allowed here, so there is no oracle")
        native = self.shown()
        self.assertEqual(len(native), len(moves), self.everything)
        self.record_bank(program=program)
        self.debug("break sums", "reverse-continue", *walk)
        # Libraries lie at another distance from the program.
        near = [[re.sub(r"^-?\d{7,}", "far", text) for text in run]
                for run in (self.shown(), native)]
        self.assertEqual(*near)

    @cases(LEVELS)
    def test_reverse_stepi_retraces_stepi(self, program):
        state = show("$pc", "$sp", "$rax", "$eflags", "balance")
        self.record_bank(program=program)
        self.debug("tbreak sums", "reverse-continue", *[state, "stepi"] * 60,
                   *["reverse-stepi", state] * 60)
        shown = self.shown()
        self.assertEqual(len(set(shown)), 60)
        self.assertEqual(shown[:60], shown[:59:-1])

    def test_reverse_next_step_and_finish(self):
        self.record_bank()
        outputs = self.debug(f"tbreak bank.c:{line('third')}", "reverse-continue", show("cells[1]"),
                             "reverse-next", show("cells[1]", "cells[0]"), "reverse-step", "bt",
                             show("n"), "reverse-finish", show("cells[0]"), "next", "next",
                             show("cells[1]"))
        self.assert_shown(49, "0 36", 6, 0, 49)
        self.assertIn("mark: second", outputs[3])
        self.assertEqual(functions(outputs[6]), ["square", "sums", "main"])
        self.assertIn("mark: first", outputs[8])

    def test_both_ends_of_history(self):
        self.record_bank()
        outputs = self.debug("bt", "continue", "reverse-continue", "monitor position",
                             "reverse-stepi", "continue", "monitor position")
        self.assertRegex(functions(outputs[0])[0], "_exit|_Exit")
        for index in (1, 2, 4, 5):
            self.assertIn("No more reverse-execution history", outputs[index])
        end = self.info()["instructions"] + 1
        self.assertEqual((outputs[3], outputs[6]), ("1:1\n", f"1:{end}\n"))

    def test_goto_shows_libraries_again(self):
        self.record_bank()
        outputs = self.debug("monitor goto begin", "stepi", "monitor position", "info shared",
                             "monitor goto end", "stepi", "info shared", "monitor goto 1:0")
        self.assertEqual(outputs[2], "1:1\n")
        self.assertNotIn("libledger", outputs[3])
        self.assertIn("libledger", outputs[6])
        self.assertIn("1:0", outputs[7])


class Stopping(ReplayTest):
    @cases(LEVELS)
    def test_conditions_are_evaluated_in_the_server(self, program):
        self.record_bank(program=program)
        outputs = self.debug("break ledger_post if $rsi == 4 || balance == 30",
                             "reverse-continue", show("$rsi"),
                             "set debug remote 1", "reverse-continue", "set debug remote 0",
                             show("$rsi"), "continue", show("$rsi"))
        self.assert_shown(25, 4, 25)
        self.assertEqual(outputs[4].count("Sending packet: $bc#"), 1)

    @cases(LEVELS)
    def test_watchpoint_in_both_directions(self, program):
        self.record_bank(program=program)
        self.debug("watch balance", *["reverse-continue", show("balance")] * 3,
                   *["continue", show("balance")] * 2)
        self.assert_shown(30, 14, 5, 14, 30)

    def test_read_and_access_watchpoints(self):
        self.record_bank()
        outputs = self.debug("rwatch cells[0]", "reverse-continue", "delete", "awatch cells[0]",
                             "reverse-continue", "continue", "continue")
        marks = [re.findall(r"mark: (\w+)", outputs[i])[-1] for i in (1, 4, 5, 6)]
        self.assertEqual(marks, ["third", "first", "second", "third"], self.everything)

    def test_many_watchpoints(self):
        self.record_bank()
        self.debug(*(f"watch cells[{i}]" for i in range(3, 40, 2)),
                   *["reverse-continue", show("i")] * 19)
        self.assert_shown(*range(39, 2, -2))

    def test_watchpoint_sees_the_kernel(self):
        self.record_bank()
        outputs = self.debug("watch received", "reverse-continue", "bt", show("received[0]"),
                             "continue", show("received[0]"))
        self.assertIn("read", functions(outputs[2])[0])
        self.assert_shown(0, ord("h"))

    def test_system_calls_are_caught(self):
        self.record_bank()
        self.debug("catch syscall write", "reverse-continue", show("$rax"), "reverse-continue",
                   show("$rdx"), "continue")
        self.assert_shown(5, 5)
        self.assert_told("returned from syscall write", "call to syscall write", "returned from")


class Values(ReplayTest):
    def test_vector_and_x87_registers(self):
        self.record_bank()
        outputs = self.debug("break vectors_loaded", "reverse-continue", "p $xmm7.v2_double",
                             "p $st0", "p/x $ftag")
        self.assertIn("{1.5, -2.25}", outputs[2])
        self.assertIn("3.14159265358979323", outputs[3])
        self.assertIn("0x3fff", outputs[4])

    def test_the_past_is_read_only(self):
        self.record_bank()
        outputs = self.debug("set var balance = 1", "set var $rax = 1", "call square(2)",
                             show("balance"))
        self.assertGreaterEqual(self.everything.count("the past can't be changed"), 3)
        self.assertNotIn("= 4", outputs[2])
        self.assert_shown(55)


class Threads(ReplayTest):
    @cases(LINKAGES)
    def test_each_has_its_own_variables(self, program):
        self.record_bank("threads", program=program)
        own = show("$rdi", "own_number", "ledger_posts")
        outputs = self.debug(show("own_number"), "break *all_arrived",
                             *["reverse-continue", own] * 3, "info threads", "thread apply all bt",
                             "reverse-continue", "info threads")
        self.assertEqual(sorted(self.shown()), ["1 11 101", "2 22 102", "3 33 103", "5"],
                         self.everything)
        self.assertEqual([outputs[i].count("Thread ") for i in (8, 11)], [4, 1])
        self.assertEqual(functions(outputs[9]).count("work"), 3)

    def test_no_hit_is_lost_under_chaos(self):
        for seed in range(3):
            self.record_bank("threads", options=["--chaos", "--seed", str(seed)])
            hit = show("own_number", "$pc - (long)&ledger_post")
            self.debug("break ledger_post", "break *ledger_post", "break all_arrived",
                       *["reverse-continue", hit] * 15, "reverse-continue", *["continue", hit] * 15)
            shown = self.shown()
            for hits in (shown[:15], shown[15:]):
                numbers = [text.split()[0] for text in hits]
                self.assertEqual([numbers.count(n) for n in ("11", "22", "33")], [3, 5, 7],
                                 self.everything)
            self.assertEqual(self.everything.count("No more reverse-execution history"), 1)

    def test_the_selected_thread_steps(self):
        self.record_bank("threads")
        outputs = self.debug("tbreak all_arrived", "reverse-continue", "thread 1",
                             "monitor position", "info threads", "reverse-stepi",
                             "monitor position", "stepi", "monitor position")
        before, back, again = (outputs[i].strip().split(":") for i in (3, 6, 8))
        self.assertEqual((back, again), (["1", str(int(before[1]) - 1)], before))


class Signals(ReplayTest):
    def test_it_starts_at_the_crash(self):
        self.record_bank("crash", status=139)
        outputs = self.debug("bt", show("(long)$_siginfo._sifields._sigfault.si_addr"),
                             "reverse-finish", "continue", "continue")
        self.assertEqual(functions(outputs[0])[0], "crash")
        self.assert_shown(8)
        self.assert_told("terminated with signal SIGSEGV", "received signal SIGSEGV", "No more")

    def test_signals_stop_in_both_directions(self):
        self.record_bank("signals")
        outputs = self.debug("reverse-continue", "bt", show("balance"), "stepi", "bt",
                             "reverse-stepi", "reverse-continue", "continue", "continue")
        for index in (0, 5, 7):
            self.assertIn("received signal SIGUSR1", outputs[index])
        self.assertNotIn("on_signal", outputs[1])
        self.assertEqual(functions(outputs[4])[:2], ["on_signal", "<signal"])
        self.assertNotIn("SIGALRM", self.everything)
        self.assert_shown(0)

    def test_each_shows_the_registers_that_it_interrupted(self):
        self.record_bank("nested")
        state = show("$_siginfo.si_signo", "$rax", "(long)($xmm7.v2_double[1] * 4)",
                     "$pc == &on_signal", "$_siginfo._sifields._kill.si_pid")
        self.debug("reverse-continue", state, "reverse-continue", state)
        pid = self.info()["streams"][0]["pid"]
        self.assert_shown(f"12 0 0 1 {pid}", f"10 0 -9 0 {pid}")

    def test_a_fault_that_is_handled(self):
        self.record_bank("fault")
        outputs = self.debug("reverse-continue", "bt",
                             show("address", "$_siginfo._sifields._sigfault.si_addr"),
                             "stepi", "bt")
        self.assertIn("received signal SIGSEGV", outputs[0])
        self.assertEqual(functions(outputs[1]), ["crash", "main"])
        self.assertEqual(functions(outputs[4]), ["on_fault", "<signal", "crash", "main"])
        self.assert_shown("8 8")

    def test_a_watchpoint_stops_before_a_signal_that_follows(self):
        self.record_bank("trap")
        outputs = self.debug("handle SIGILL nostop noprint", "tbreak write_and_trap",
                             "reverse-continue", "handle SIGILL stop", "watch balance", "continue",
                             "bt", "stepi", "stepi", "bt")
        self.assertIn("New value = 9", outputs[5])
        self.assertEqual(functions(outputs[6]), ["write_and_trap", "main"])
        self.assertIn("received signal SIGILL", outputs[7])
        self.assertEqual(functions(outputs[9])[0], "on_fault")

    def test_next_passes_over_a_quiet_signal(self):
        self.record_bank("signals")
        outputs = self.debug(f"tbreak bank.c:{line('alarm')}", "reverse-continue", "next",
                             show("balance"), "reverse-next", show("balance"))
        self.assertIn("mark: after alarm", outputs[2])
        self.assertIn("mark: alarm", outputs[4])
        self.assert_shown(14, 10)


class Processes(ReplayTest):
    def test_a_child_is_chosen_by_pid(self):
        self.record_bank("fork")
        parent, child = (stream["pid"] for stream in self.info()["streams"])
        self.debug(show("balance"))
        self.assert_shown(0)
        outputs = self.debug(show("balance"), "break in_child", "reverse-continue", "bt",
                             "reverse-continue", "monitor goto 1:1", options=["--pid", str(child)])
        self.assert_shown(77)
        self.assertEqual(functions(outputs[3]), ["in_child", "main"])
        self.assert_told("began with a fork", "No more", f"in process {parent}")

    def test_continuing_crosses_an_exec(self):
        self.record_bank("exec", LEVELS["O2"])
        self.debug("break main", "continue", show("argc"), "continue", show("argc"),
                   options=["--at", "begin"])
        self.assert_told("is executing new program: .*bank_O2")
        self.assert_shown(3, 1)

    def test_an_attached_process(self):
        process = self.start(BANK, "wait")
        read_line(process.stdout.fileno())
        recorder = self.start(self.backtrail, "record", "--state", "-o", self.trail, "-p",
                              str(process.pid))
        wait_until(lambda: recorder.poll() is not None or is_recorded(process.pid), "it attaches")
        if recorder.returncode is not None and b"ptrace" in self.finish(recorder).stderr:
            self.skipTest("ptrace is not allowed here")
        self.finish(process, b"x", status=0)
        self.finish(recorder)
        outputs = self.debug("break ledger_post", "reverse-continue", "bt",
                             show("amount", "ledger_posts"))
        self.assertEqual(functions(outputs[2]), ["ledger_post", "sums", "main"])
        self.assert_shown("25 104")


class Files(ReplayTest):
    def test_a_library_that_was_unloaded(self):
        self.record_bank("plugin", PROGRAMS / "liblate_ledger.so")
        self.debug("set breakpoint pending on", "break late_post", "reverse-continue",
                   show("amount"), "reverse-continue", "continue", "next", show("late_posts"))
        self.assert_shown(9, 101)

    def build(self):
        if not shutil.which("gcc"):
            self.skipTest("GCC is not installed")
        work = self.folder / "work"
        shutil.copytree(FOLDER, work)
        self.execute("gcc", "-g", "-shared", "-fPIC", "-Wl,-soname,libl.so.1", "-o", "libl.so.1.0",
                     "ledger.c", cwd=work)
        (work / "libl.so.1").symlink_to("libl.so.1.0")
        self.execute("gcc", "-g", "-o", "bank", "../work/bank.c", "libl.so.1", f"-Wl,-rpath,{work}",
                     cwd=work)
        return work

    def assert_debugs(self):
        outputs = self.debug("break ledger_post", "reverse-continue", "bt", show("amount"), "up")
        self.assertEqual(functions(outputs[2]), ["ledger_post", "sums", "main"], self.everything)
        self.assert_shown(25)

    def test_after_a_rebuild(self):
        work = self.build()
        self.record_bank(program=work / "bank")
        for name in ("bank", "libl.so.1.0"):
            shutil.copy("/bin/true", work / name)
        self.assert_debugs()

    def test_packed_with_all_else_gone(self):
        work = self.build()
        self.execute("objcopy", "--only-keep-debug", "bank", "bank.debug", cwd=work)
        self.execute("objcopy", "-g", "--add-gnu-debuglink=bank.debug", "bank", cwd=work)
        self.record_bank(program=work / "bank")
        self.trail = json.loads(self.read("pack", "--json").stdout)["output"]
        shutil.rmtree(work)
        self.assert_debugs()
        self.assert_told(r"ledger_posts\+\+", r"ledger_post\(&balance, square")
