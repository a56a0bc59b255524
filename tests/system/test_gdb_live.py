"""Real GDB on a program that runs while it is recorded. GDB's own native debugging is the oracle
for what the present looks like, and `verify` for what was logged."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import termios
import unittest
from pathlib import Path
from subprocess import STDOUT

from harness import PROGRAMS, SystemTest, cases, read_line, wait_until

SUBJECT = PROGRAMS / "subject_O0"
OPTIMIZED = PROGRAMS / "subject_O2"
MODES = {"with_state": [], "flow_only": ["--no-state"]}
QUIET = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]


def show(*expressions):
    """A command that prints one line, for `shown` to find."""
    return f'printf "<{" ".join(["%ld"] * len(expressions))}>\\n", {", ".join(expressions)}'


def shown(output):
    return re.findall(r"^<([-\d ]+)>\r?$", output, re.MULTILINE)


def as_options(commands):
    return [word for command in commands for word in ("-ex", command)]


@unittest.skipUnless(shutil.which("gdb"), "GDB is not installed")
class LiveTest(SystemTest):
    def command(self, commands, *arguments, options=(), program=SUBJECT):
        return [self.backtrail, "gdb", "-o", self.trail, *options, *QUIET, *as_options(commands),
                "--", program, *arguments]

    def debug(self, commands, *arguments, input=b"", **how):
        process = self.start(*self.command(commands, *arguments, **how), stderr=STDOUT)
        self.output = self.finish(process, input).stdout.decode(errors="replace")
        return self.output

    def serve(self, *arguments, options=("--once",)):
        server = self.start(self.backtrail, "gdbserver", *options, "-o", self.trail, "localhost:0",
                            SUBJECT, *arguments)
        while line := read_line(server.stderr.fileno()):
            if port := re.search(rb"Listening on port (\d+)", line):
                return server, int(port[1])
        self.fail("the server did not listen")

    def assert_shown(self, *expected):
        self.assertEqual(shown(self.output), [str(line) for line in expected], self.output)

    def assert_total(self, total):
        self.assertIn(f"total {total}\n", self.output)
        self.assertIn("exited normally", self.output)

    def assert_sound(self, options=()):
        self.assert_whole()
        if not options:
            self.read("verify")

    def assert_like_native(self, commands, *arguments, options=(), program=SUBJECT):
        start = ["break ready", "run"]
        native = self.execute("gdb", *QUIET, *as_options(start + commands), "--args", program,
                              *arguments, status=None)
        if b"ptrace" in native.stderr:
            self.skipTest("ptrace is not allowed here, so there is no oracle")
        expected = shown(native.stdout.decode())
        self.assertTrue(expected, self.describe(native))
        self.debug(["break ready", "continue", *commands], *arguments, options=options,
                   program=program)
        self.assert_shown(*expected)
        self.assert_sound(options)


class Present(LiveTest):
    @cases({"O0": SUBJECT, "O2": OPTIMIZED})
    def test_steps_like_native(self, program):
        where = show("$pc - (long)&main", "total")
        moves = ["stepi"] * 12 + ["step"] * 6 + ["next"] * 6 + ["nexti", "finish", "until"]
        self.assert_like_native([line for move in moves for line in (move, where)], "sum",
                                program=program)

    @cases(MODES)
    def test_breakpoints_like_native(self, options):
        self.assert_like_native(
            ["break add if amount % 4 == 0", "continue", show("amount", "total"), "continue",
             show("amount", "total"), "delete", "tbreak done", "continue", show("total"),
             "continue"], "sum", options=options)
        self.assert_total(55)

    @cases(MODES)
    def test_watchpoints_like_native(self, options):
        seen = ["continue", show("$pc - (long)&main", "total", "cells[3]")]
        self.assert_like_native(
            ["watch cells[3]", *seen, "awatch total", *seen, *seen, *seen, "delete", "rwatch total",
             *seen, *seen, "delete", "watch total", "step", "step", "step", *seen], "sum",
            options=options)

    def test_more_watchpoints_than_the_processor_has(self):
        self.debug(["break ready", "continue", *(f"watch cells[{i}]" for i in range(8)),
                    *["continue", show("i")] * 9], "sum")
        self.assert_shown(*range(1, 10))

    def test_watchpoint_sees_rep_and_the_kernel(self):
        self.debug(["break ready", "continue", "watch buffer[100]",
                    *["continue", show("buffer[100]")] * 2, "continue"], "fill")
        self.assert_shown(1, 2)
        self.assert_total(2)
        self.assert_sound()

    def test_shared_memory(self):
        self.debug(["break ready", "continue", "set var *shared = 10", "watch -l *shared",
                    "continue", show("*shared"), "delete", "break add if *shared == 16", "continue",
                    show("total"), "continue"], "share")
        self.assert_shown(11, 24)
        self.assert_total(40)
        self.assert_sound()

    @cases(MODES)
    def test_changes_are_logged(self, options):
        self.debug(["break add", "continue", "delete", "set var amount = 101", "call add(1000)",
                    show("(long)scale(2.5, 4)"), "break add", "continue", "delete", "return",
                    "continue"], "sum", options=options)
        self.assert_shown(10)
        self.assert_total(55 + 100 + 1000 - 2)
        self.assert_sound(options)
        self.assertIn(b"the debugger changed", self.read("history", "--events").stdout)

    def test_an_ordinary_user(self):
        program, = self.drop_privileges(SUBJECT)
        self.debug(["break add if amount == 4", "continue", "reverse-finish", show("i"), "delete",
                    "until +1", "set var *(unsigned char *)add = 0xc3", "continue"], "sum",
                   options=["--no-extension"], program=program)
        self.assert_shown(4)
        self.assert_total(10)
        self.assert_sound()

    def test_machine_interface(self):
        commands = ["-break-insert -c amount==4 add", "-exec-continue", "-break-watch total",
                    "-exec-continue --reverse", "-break-delete", "-exec-continue", "-gdb-exit"]
        result = self.execute(self.backtrail, "gdb", "-o", self.trail, "-nx", "-i=mi", "--",
                              OPTIMIZED, "sum", input="\n".join(commands).encode() + b"\n")
        output = result.stdout.decode()
        self.assertEqual(re.findall(r'^\*stopped.*?reason="(.*?)"', output, re.MULTILINE),
                         ["breakpoint-hit", "watchpoint-trigger", "exited-normally"], output)
        self.assertIn('value={old="6",new="3"}', output)

    def test_patching_code_that_has_run(self):
        self.debug(["break add if amount == 4", "continue", "finish", "delete",
                    "set var *(unsigned char *)add = 0xc3", "continue"], "sum")
        self.assert_total(10)
        self.assert_sound()

    def test_signals(self):
        self.debug(["continue", show("$_siginfo.si_signo"), "continue", show("handled"),
                    "signal SIGUSR2"], "signals")
        self.assert_shown(signal.SIGUSR1.value, signal.SIGUSR1.value)
        self.assert_total(signal.SIGUSR1 + signal.SIGUSR2)
        self.assert_sound()

    def test_signals_discarded_passed_and_stepped_into(self):
        self.debug(["continue", "signal 0", "stepi", show("$pc == &on_signal"), "continue"],
                   "signals")
        self.assert_shown(1)
        self.assert_total(signal.SIGUSR1.value)
        self.debug(["handle SIGUSR1 nostop noprint", "continue"], "signals")
        self.assert_total(2 * signal.SIGUSR1)

    def test_a_program_that_stops_itself(self):
        self.debug(["continue", "bt", "set var total = 3", "continue"], "suspend")
        self.assertRegex(self.output, r"(?s)SIGSTOP.*raise")
        self.assert_total(3)
        self.assert_sound()

    def test_crash(self):
        self.debug(["continue", show("total"), "continue"], "crash")
        self.assert_shown(6)
        self.assertIn("terminated with signal SIGSEGV", self.output)
        self.assertEqual(self.info()["crash"]["stack"][0], "crash")
        self.assert_sound()

    def test_catching_calls(self):
        self.debug(["break ready", "continue", "catch syscall read", "continue",
                    show("buffer[100]"), "continue", show("buffer[100]", "$rax"), "continue"],
                   "fill")
        self.assert_shown(1, "2 1")
        self.assertRegex(self.output, r"(?s)call to syscall read.*returned from syscall read")

    @cases({"run": ["break main", "r"], "start": ["start"]})
    def test_starting_with(self, commands):
        self.debug([*commands, show("argc"), "run", "continue"], "sum")
        self.assert_shown(2)
        self.assertIn("can't be started again", self.output)
        self.assert_total(55)

    def test_the_program_has_the_input(self):
        self.debug(["continue"], "input", input=b"A")
        self.assert_total(65)

    def test_quitting_leaves_a_whole_trail(self):
        self.debug(["break add if amount == 5", "continue"], "sum")
        self.assertEqual(self.functions()["add"]["calls"], 5)
        self.assert_sound()

    def test_detaching(self):
        self.debug(["break add", "watch total", "continue", "detach"], "sum")
        self.assertIn("total 55\n", self.output)
        self.assertEqual(self.functions()["add"]["calls"], 10)
        self.assert_sound()

    def test_no_such_program(self):
        result = self.execute(*self.command([], program="./absent"), status=127)
        self.assert_says(result, "absent")


class Family(LiveTest):
    @cases(MODES)
    def test_every_hit_in_every_thread_is_reported_once(self, options):
        self.debug(["break add", *["continue", show("amount", "$_inferior_thread_count")] * 15,
                    "continue"], "threads", options=options)
        self.assertEqual(sorted(shown(self.output)), ["1 4"] * 5 + ["2 4"] * 5 + ["3 4"] * 5)
        self.assert_total(30)
        self.assert_sound(options)

    def test_stops_do_not_disturb_a_sleeper(self):
        self.debug(["break add", *["continue", "next", "next"] * 10, "continue"], "disturb")
        self.assert_total(55)
        self.assert_sound()

    def test_one_thread_alone(self):
        self.debug(["break add", "continue", "set var $first = $_thread",
                    "set scheduler-locking on",
                    *["continue", show("$_thread == $first")] * 4, "set scheduler-locking off",
                    "delete", "continue"], "threads")
        self.assert_shown(1, 1, 1, 1)
        self.assert_total(30)
        self.assert_sound()

    def test_children_are_recorded_and_do_not_stop(self):
        self.debug(["break add", "awatch total", "ignore 2 100",
                    *["continue", show("amount")] * 2, "continue"], "children")
        self.assert_shown(10, 5)
        self.assert_total(115)
        self.assertEqual(self.functions()["add"]["calls"], 7)
        self.assert_sound()

    def test_exec(self):
        self.debug(["break add if amount == 3", "continue", show("total"), "reverse-finish",
                    show("i"), "delete", "continue"], "exec")
        self.assertIn("is executing new program", self.output)
        self.assert_shown(3, 3)
        self.assert_total(55)
        self.assert_sound()


class Past(LiveTest):
    def test_back_and_on_past_the_end(self):
        self.debug(["break add if amount == 6", "continue", "delete", "watch total",
                    *["reverse-continue", show("total")] * 2, "set var total = 0", "delete",
                    "break add if amount == 9", "continue", show("total"), "delete",
                    "break add if amount == 2", "reverse-continue", show("total"), "delete",
                    "continue"], "sum")
        self.assert_shown(10, 6, 36, 1)
        self.assert_total(55)
        self.assertEqual(self.functions()["add"]["calls"], 10)
        self.assert_sound()

    @cases(MODES)
    def test_steps_retrace_and_cross_the_end(self, options):
        where = show("$pc")
        self.debug(["break add", "continue", "delete", where, *["stepi", where] * 8,
                    *["reverse-stepi", where] * 8, *["stepi", where] * 12,
                    *["reverse-stepi", where] * 12], "sum", options=options)
        places = shown(self.output)
        self.assertEqual(len(places), 41, self.output)
        first, second = places[:9], places[16:29]
        self.assertEqual(len(set(second)), 13)
        self.assertEqual(places[8:17], first[::-1])
        self.assertEqual(second[:9], first)
        self.assertEqual(places[28:], second[::-1])

    @cases(MODES)
    def test_to_the_beginning_and_back(self, options):
        self.debug([show("$pc"), "tbreak done", "continue", "reverse-continue", show("$pc"),
                    "continue"], "sum", options=options)
        first, again = shown(self.output)
        self.assertEqual(first, again)
        self.assertIn("No more reverse-execution history", self.output)
        self.assert_total(55)

    def test_back_after_the_exit(self):
        self.debug(["continue", "record restore", "break add", "reverse-continue", show("amount")],
                   "sum")
        self.assertIn('enter "record restore"', self.output)
        self.assert_shown(10)

    def test_flow_has_a_stack_and_no_stale_values(self):
        self.debug(["break add", "continue", "continue", "reverse-finish", "bt", show("total"),
                    "record goto end", show("total")], "sum", options=["--no-state"])
        self.assertRegex(self.output, r"#0 .* count .*\n#1 .* sum .*\n#2 .* main ")
        self.assertNotIn("extension", self.output)
        self.assert_shown(1)

    def test_the_debuggers_write_is_in_the_history(self):
        self.debug(["break add if amount == 3", "continue", "set var total = 100", "delete",
                    "break done", "continue", "break add if amount == 4", "reverse-continue",
                    show("total"), "break add if amount == 2", "reverse-continue", show("total")],
                   "sum")
        self.assert_shown(103, 1)

    def test_threads(self):
        self.debug(["break add", *["continue"] * 6, show("total"), "reverse-continue",
                    "reverse-continue", "continue", "continue", show("total"), *["continue"] * 6,
                    "delete", "break done", "continue",
                    "watch total", *["reverse-continue"] * 15, show("total"), "delete", "continue"],
                   "threads")
        before, after, start = shown(self.output)
        self.assertEqual((after, start), (before, "0"), self.output)
        self.assert_total(30)
        self.assert_sound()

    def test_a_signal_is_not_lost(self):
        self.debug(["continue", "reverse-stepi", "reverse-stepi", "continue", show("handled"),
                    "continue", "continue"], "signals")
        self.assert_shown(0)
        self.assertEqual(self.output.count("received signal SIGUSR1"), 3)
        self.assert_total(2 * signal.SIGUSR1)


class Pausing(LiveTest):
    @cases(MODES)
    def test_stop_and_start(self, options):
        self.debug(["break add if amount == 3", "break add if amount == 7", "continue", "finish",
                    "record stop", "continue", "finish", "record", "break done", "continue",
                    "break add", "reverse-continue", "reverse-continue", "reverse-continue",
                    "delete", "continue"], "sum", options=options)
        self.assert_total(55)
        self.assertEqual(self.info()["gaps"], 1)
        self.assertEqual(self.functions()["add"]["calls"], 6)
        if not options:
            self.read("verify")

    @cases(MODES)
    def test_chosen_threads(self, options):
        self.debug(["break ready", "continue", "record stop 2-3", "break done", "continue",
                    "record start", show("total"), "delete", "stepi 20", "reverse-stepi 5",
                    "continue"], "threads", options=options)
        self.assert_shown(30)
        self.assert_total(30)
        self.assertEqual((self.info()["gaps"], self.functions()["add"]["calls"]), (2, 5))

    def test_children_born_in_a_pause_are_not_recorded(self):
        self.debug(["break ready", "continue", "record stop", "break done", "continue", "record",
                    "continue"], "children")
        self.assert_total(115)
        self.assertNotIn("add", self.functions())
        self.read("verify")

    def test_exec_in_a_pause(self):
        self.debug(["record stop", "break ready", "continue", "record", "break done", "continue",
                    "watch total", "reverse-continue", show("total"), "delete", "continue"], "exec")
        self.assert_shown(45)
        self.assert_total(55)
        self.read("verify")

    def test_state_begins_again_with_threads(self):
        self.debug(["break ready", "continue", "record stop", "break add", "continue", "continue",
                    "record", show("total"), "delete", "break done", "continue", "delete",
                    "reverse-continue", show("total"), "continue"], "threads")
        at_start, again = shown(self.output)
        self.assertEqual(at_start, again)
        self.assert_total(30)
        self.assertTrue(json.loads(self.read("verify", "--json").stdout)["verified"])


class Tracing(LiveTest):
    @cases(MODES)
    def test_each_hit_is_collected_once(self, options):
        script = self.folder / "trace.gdb"
        script.write_text("trace add\nactions\ncollect amount, total, $regs\nend\n")
        self.debug(["break ready", "continue", f"source {script}", "break add if amount == 4",
                    "break done", "tstart", "continue", "delete 3", "next", "next", *["step"] * 4,
                    "continue", "tstop", *["tfind", show("amount", "total")] * 10, "tfind",
                    show("$trace_frame")], "sum", options=options)
        self.assert_shown(*(f"{i} {i * (i - 1) // 2}" for i in range(1, 11)), -1)
        self.assert_sound(options)

    def test_frames_are_not_lost_at_the_exit(self):
        script = self.folder / "trace.gdb"
        script.write_text("trace add\nactions\ncollect amount\nend\n")
        self.debug([f"source {script}", "tstart", "continue", "tstop", "tfind 9", show("amount"),
                    "tfind none", "continue"], "sum")
        self.assert_shown(10)
        self.assert_total(55)
        self.debug(["trace add if amount > 10", "tstart", "continue"], "sum")
        self.assert_total(55)

    def test_disconnected(self):
        script = self.folder / "trace.gdb"
        script.write_text("trace add\nactions\ncollect amount\nend\n")
        server, port = self.serve("sum", options=[])
        gdb = ["gdb", *QUIET, SUBJECT, "-ex", "set sysroot", "-ex", f"target remote :{port}"]
        self.execute(*gdb, *as_options([f"source {script}", "set disconnected-tracing on", "tstart",
                                        "detach"]))
        while b"about to exit" not in (line := read_line(server.stderr.fileno())):
            self.assertTrue(line)
        self.output = self.execute(*gdb, *as_options(["tstop", "tfind 9", show("amount"),
                                                      "tfind none", "continue"])).stdout.decode()
        self.assert_shown(10)
        self.assertEqual(self.finish(server, status=0).stdout, b"total 55\n")

    def test_while_stepping(self):
        script = self.folder / "trace.gdb"
        script.write_text("trace *add if $rdi == 2\nactions\ncollect $regs\nwhile-stepping 5\n"
                          "collect $regs\nend\nend\n")
        self.debug(["break ready", "continue", f"source {script}", "break *add if $rdi == 5",
                    "tstart", "continue", "tstop", show("$pc"), *["stepi", show("$pc")] * 5,
                    *["tfind", show("$pc")] * 6], "sum")
        places = shown(self.output)
        self.assertEqual(len(places), 12, self.output)
        self.assertEqual(places[6:], places[:6])
        self.assert_sound()


class Interrupting(LiveTest):
    COMMANDS = ["continue", show("total > 0"), "reverse-stepi", "stepi", "set var keeps_going = 0",
                "continue"]

    def test_through_gdbserver(self):
        server, port = self.serve("spin")
        gdb = self.start("gdb", *QUIET, SUBJECT,
                         *as_options([f"target remote localhost:{port}", *self.COMMANDS]))
        self.assertEqual(read_line(server.stdout.fileno()), b"spinning\n")
        gdb.send_signal(signal.SIGINT)
        self.assertIn(b"received signal SIGINT", self.finish(gdb).stdout)
        self.assertEqual(self.finish(server, status=0).stdout, b"total 7\n")
        self.assert_sound()

    def test_on_a_shared_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start(*self.command(self.COMMANDS, "spin"), stdin=theirs, stdout=theirs,
                             stderr=theirs, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(theirs)
        while b"spinning" not in read_line(ours):
            pass
        os.write(ours, b"\x03")
        output = b""
        while b"exited" not in output:
            output += read_line(ours)
        self.finish(process, None, status=0)
        self.assertEqual(output.count(b"received signal SIGINT"), 1)
        self.assertIn(b"total 7", output)
        self.assert_sound()

    def test_a_terminated_server_completes_the_trail(self):
        server, _ = self.serve("spin")
        server.terminate()
        self.finish(server, status=128 + signal.SIGTERM)
        self.assertTrue(self.info()["complete"])

    def test_the_program_dies_with_the_server(self):
        server, _ = self.serve("spin")
        server.kill()
        # The output ends only when the program, which has it too, is gone.
        self.assertEqual(self.finish(server).stdout, b"")


class Attaching(LiveTest):
    def resident(self):
        process = self.start(SUBJECT, "resident")
        self.assertEqual(read_line(process.stdout.fileno()), b"spinning\n")
        return process

    def attach(self, process, commands, *options):
        result = self.execute(self.backtrail, "gdb", "-o", self.trail, *QUIET, *options,
                              *as_options(commands), "--attach", str(process.pid), stderr=STDOUT,
                              status=None)
        self.output = result.stdout.decode()
        if "ptrace is not permitted" in self.output:
            self.skipTest(self.output)

    def test_attach_go_back_and_leave(self):
        process = self.resident()
        self.attach(process, [show("$_inferior_thread_count"), "watch total", "continue",
                              "set var $first = total", "continue", "continue", "reverse-continue",
                              show("total - $first"), "break add"])
        self.assert_shown(2, 1)
        self.assertIn("detached", self.output)
        self.read("verify")
        self.attach(process, ["set var keeps_going = 0", "break done", "continue", "detach"])
        self.assertEqual(self.finish(process, status=0).stdout, b"total 7\n")

    def test_attach_to_threads_in_non_stop_mode(self):
        process = self.resident()
        self.attach(process, [show("$_inferior_thread_count")], "-iex", "set non-stop on")
        self.assert_shown(2)
        self.assertIn("detached", self.output)

    def test_attach_and_see_the_end(self):
        process = self.resident()
        self.attach(process, ["set var keeps_going = 0", "continue"])
        self.assertIn("exited normally", self.output)
        self.finish(process, status=0)
        self.assert_sound()

    @cases({"terminated": signal.SIGTERM, "killed": signal.SIGKILL})
    def test_an_attached_process_outlives_its_server(self, number):
        process = self.resident()
        server = self.start(self.backtrail, "gdbserver", "-o", self.trail, ":0", "--attach",
                            str(process.pid))
        if b"Attached" not in (said := read_line(server.stderr.fileno())):
            self.assertIn(b"ptrace is not permitted", said)
            self.skipTest(said.decode())
        server.send_signal(number)
        self.finish(server, status=128 + number)
        wait_until(lambda: "SYSV" not in Path(f"/proc/{process.pid}/maps").read_text(), "it leaves")
        self.attach(process, ["set var keeps_going = 0", "continue"])
        self.assertEqual(self.finish(process, status=0).stdout, b"total 7\n")


class NonStop(LiveTest):
    """GDB acts on a stop only between commands that it reads from its input."""

    def converse(self, *arguments):
        command = [word for word in self.command([], *arguments) if word != "-batch"]
        command[2:2] = ["-iex", "set non-stop on", "-iex", "set confirm off"]
        self.gdb = self.start(*command, stderr=STDOUT)
        self.output = ""

    def ask(self, command, pattern):
        self.gdb.stdin.write(command.encode() + b"\n")
        self.gdb.stdin.flush()
        while line := read_line(self.gdb.stdout.fileno()).decode():
            self.output += line
            if match := re.search(pattern, line):
                return match
        self.fail(self.output)

    def value(self, expression):
        return int(self.ask(show(expression), r"<(-?\d+)>")[1])

    def test_one_thread_stops_while_another_runs(self):
        self.converse("race")
        self.ask("break add\ncontinue", "hit Breakpoint 1")
        first = self.value("cells[0]")
        wait_until(lambda: self.value("cells[0]") > first, "the other thread has run")
        self.ask("info threads", r"^\s*2 .*\(running\)")
        self.ask("continue", r"add \(amount=2\)")
        self.ask("finish", r"count \(")
        self.assertEqual(self.value("total"), 3)

        self.ask("interrupt -a", r"Thread 2 .* stopped")
        self.ask("reverse-continue", r"add \(amount=2\)")
        self.assertEqual(self.value("total"), 1)
        self.ask("delete\nrecord goto end\nset var keeps_going = 0\ncontinue -a", "total 55")
        self.finish(self.gdb, status=0)
        self.assert_sound()
