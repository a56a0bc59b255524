"""Recording only what matters, and what sets off snapshots."""

import json
import signal
import subprocess

from harness import (EXIT_RECORDER_FAILED, PROGRAMS, SOURCE, SystemTest, cases, read_line,
                     wait_until)

STEERED = PROGRAMS / "steered"
STATIC = PROGRAMS / "steered_static"


def address_of(symbol, program):
    table = subprocess.check_output(["nm", program], text=True).splitlines()
    return next(int(line.split()[0], 16) for line in table if line.endswith(" " + symbol))


class Steered(SystemTest):
    def steering(self, options, scenes, program=STEERED):
        return [self.backtrail, "record", "-o", self.trail, *options.split(), "--", program,
                *scenes.split()]

    def steer(self, options, scenes, program=STEERED, status=0):
        return self.execute(*self.steering(options, scenes, program), status=status)

    def calls(self, *names):
        functions = self.functions()
        return [functions.get(name, {"calls": 0})["calls"] for name in names]

    def snapshots(self):
        return sorted(path.name for path in self.folder.glob("*.trail"))

    def open_snapshot(self, number):
        self.trail = self.folder / f"test.{number}.trail"

    def converse(self, options):
        recorder = self.start(*self.steering(options, "converse"))
        read_line(recorder.stdout.fileno())

        def request(line):
            recorder.stdin.write(line)
            recorder.stdin.flush()
            self.assertEqual(read_line(recorder.stdout.fileno()), b"done\n")

        return recorder, request


class StartAndStop(Steered):
    def test_window_is_a_slice_of_the_whole_run(self):
        self.steer("", "serve", STATIC)
        whole = self.addresses()
        entry = address_of("handle", STATIC)
        entries = [i for i, address in enumerate(whole) if address == entry]
        self.steer("--start handle#10 --stop handle#20", "serve", STATIC)
        self.assertEqual(self.addresses(), whole[entries[9]:entries[19]])
        info = self.info()
        self.assertEqual((info["complete"], info["gaps"], info["exit"]["code"]), (True, 2, 0))
        self.assertIn(b"filtered", self.read("history", "--events").stdout)

    def test_they_alternate(self):
        self.steer("--start handle --stop count_down", "serve")
        self.assertEqual(self.calls("before", "handle", "count_down", "after"), [0, 100, 0, 0])
        self.assertEqual(self.info()["gaps"], 101)

    def test_a_loop_to_the_first_instruction_is_no_call(self):
        self.steer("--stop count_down#3", "serve")
        self.assertEqual(self.calls("handle", "count_down"), [3, 2])

    @cases({"fixed": STATIC, "position_independent": STEERED})
    def test_address_inside_a_block(self, program):
        address = address_of("mid_block", program)
        self.steer(f"--start {address:#x} --stop after", "serve", program)
        addresses = self.addresses()
        self.assertEqual(addresses[0] % 4096, address % 4096)
        self.assertEqual(addresses.count(addresses[0]), 100)
        self.assertNotIn(addresses[0] - 1, addresses)

    def test_signals_do_not_change_the_count(self):
        self.steer("--start handle#299001", "storm")
        self.assertEqual(self.calls("handle"), [1000])

    def test_library_function_that_is_chosen_at_load_time(self):
        self.steer("--start before --stop strspn", "ifunc")
        self.assertEqual(self.calls("before", "after"), [1, 0])

    def test_other_threads_switch_in_step(self):
        self.steer("--start handle --stop after", "turns")
        self.assertEqual(self.calls("in_helper", "in_bystander"), [16, 0])

    def test_signal_to_the_program(self):
        self.steer("--start SIGUSR1 --stop after", "raise")
        self.assertEqual(self.calls("before", "in_helper", "after"), [0, 1, 0])

    def test_signal_to_the_recorder(self):
        recorder, request = self.converse("--start signal:usr2 --snapshot-on SIGUSR1")
        request(b"after\n")
        recorder.send_signal(signal.SIGUSR2)
        # The recorder takes signals in turn, so a snapshot shows that it has had the first.
        wait_until(lambda: recorder.send_signal(signal.SIGUSR1) or self.snapshots(), "a snapshot")
        for _ in range(3):
            request(b"handle\n")
        taken = len(self.snapshots())
        for _ in range(2):
            recorder.send_signal(signal.SIGUSR1)
            wait_until(lambda: len(self.snapshots()) > taken, "another snapshot")
            taken = len(self.snapshots())
        self.finish(recorder, status=0)
        self.open_snapshot(len(self.snapshots()))
        self.assertEqual(self.calls("after", "handle"), [0, 3])

    def test_time(self):
        recorder, request = self.converse("--stop 50ms --snapshot-on 60ms,exit")
        wait_until(self.snapshots, "the time has passed")
        request(b"handle\n")
        self.finish(recorder, status=0)
        self.open_snapshot(2)
        self.assertEqual(self.calls("handle"), [0])
        self.assertEqual(self.info()["gaps"], 1)

    def test_crash_while_stopped_is_still_told(self):
        self.steer("--stop handle", "serve abort", status=128 + signal.SIGABRT)
        self.assertEqual(self.info()["exit"]["signal"], signal.SIGABRT)

    @cases({
        "unknown_function": ("--start no_such_thing", "no function of that name"),
        "idle_function": ("--start never_called", "never reached"),
        "late_call": ("--start handle#101", "never reached"),
        "wild_address": ("--start 0x10", "in no code"),
        "late_time": ("--stop 1h", "never reached"),
        "fast_calls": ("--snapshot-on slow:after:1h", "no call"),
        "process": ("--process nobody", "no process matched"),
        "thread": ("--thread nobody", "no thread matched"),
        "manual": ("--start manual", "never called backtrail_start"),
    })
    def test_says_what_never_came(self, case):
        self.assert_says(self.steer(case[0], "serve"), case[1])

    def test_says_that_an_address_was_never_reached(self):
        address = address_of("never_called", STEERED)
        self.assert_says(self.steer(f"--start {address:#x}", "serve"), "never reached")
        self.assertEqual(self.info()["instructions"], 0)

    @cases({
        "time": ("--start 5", "needs a unit"),
        "count": ("--start handle#0", "count from 1"),
        "address": ("--stop 0xzz", "hex digits"),
        "signal": ("--start SIGNOPE", "no such signal"),
        "uncatchable": ("--snapshot-on SIGKILL", "can't be caught"),
        "misplaced": ("--start crash", "only for --snapshot-on"),
        "limit": ("--snapshot-on slow:handle", "slow:FUNCTION:10ms"),
        "many": ("--start " + ",".join(f"f{i}" for i in range(33)), "at most 32"),
        "empty": ("--start a,,b", "empty item"),
        "size": ("--ring big", "takes a size"),
        "timeout": ("--timeout soon", "takes a time"),
        "cache": ("--cache 5000", "at most 1024"),
        "both": ("-p 1", "not both"),
    })
    def test_refuses(self, case):
        self.assert_says(self.steer(case[0], "serve", status=EXIT_RECORDER_FAILED), case[1])
        self.assertEqual(self.snapshots(), [])


class Choosing(Steered):
    @cases({"own_name": ("helper", [273, 0, 0]), "given_name": ("byst*", [0, 1, 0]),
            "main": ("main", [0, 0, 1]), "ordinal": ("#2,#3", [273, 1, 0])})
    def test_thread(self, case):
        self.steer(f"--thread {case[0]}", "turns")
        self.assertEqual(self.calls("in_helper", "in_bystander", "handle"), case[1])
        self.assertEqual(len(self.info()["streams"]), 3)

    def test_process(self):
        self.record(PROGRAMS / "exact_count")
        counted = self.addresses()
        script = f"{STEERED} serve; env {PROGRAMS}/exact_count; exit 3"
        self.execute(self.backtrail, "record", "-o", self.trail, "--process", "exact_count",
                     "sh", "-c", script, status=3)
        self.assertEqual(self.addresses(), counted)
        self.assertEqual(self.info()["exit"]["code"], 3)


class Snapshots(Steered):
    def test_at_a_call_in_any_thread(self):
        self.steer("--ring 16M --snapshot-on in_helper#5", "turns")
        self.assertEqual(self.snapshots(), ["test.1.trail"])
        self.open_snapshot(1)
        self.assertEqual(self.calls("in_helper"), [5])
        self.assertEqual(len(self.info()["streams"]), 3)

    def test_while_the_program_waits(self):
        recorder, request = self.converse("--snapshot-on handle")
        request(b"handle\n")
        wait_until(self.snapshots, "a snapshot")
        request(b"after\n")
        self.finish(recorder, status=0)

    def test_they_are_limited(self):
        result = self.steer("--snapshot-on handle,exit --max-snapshots 2", "serve")
        self.assert_says(result, "limit of 2")
        self.assertEqual(self.snapshots(), [f"test.{n}.trail" for n in (1, 2, 3)])
        for number, calls in ((1, 1), (2, 2), (3, 100)):
            self.open_snapshot(number)
            self.assertEqual(self.calls("handle"), [calls])

    def test_call_with_many_instructions(self):
        self.steer("--snapshot-on slow:handle:100000", "serve")
        self.assertEqual(self.snapshots(), ["test.1.trail"])
        self.open_snapshot(1)
        self.assertEqual(self.calls("handle", "after"), [70, 69])

    def test_call_that_takes_long(self):
        self.execute(self.backtrail, "record", "-o", self.trail, "--snapshot-on",
                     "slow:nanosleep:50ms", "sleep", "0.06")
        self.open_snapshot(1)
        self.assertIn(b"nanosleep, from", self.read("history", "--events").stdout)

    def test_call_that_was_left_is_not_slow(self):
        self.steer("--snapshot-on slow:risky:100000", "longjmp")
        self.assertEqual(self.snapshots(), [])

    def test_crash(self):
        result = self.steer("--ring 1M", "serve abort", status=128 + signal.SIGABRT)
        self.assert_says(result, "abort")
        self.assertEqual(self.snapshots(), ["test.1.trail"])
        self.open_snapshot(1)
        self.assertIn("abort", self.info()["crash"]["stack"])

    def test_crash_of_a_child(self):
        self.steer("--snapshot-on crash", "child")
        self.open_snapshot(1)
        self.assertEqual(self.calls("in_helper", "abort"), [1, 1])

    def test_kill_is_a_crash(self):
        self.execute(self.backtrail, "record", "-o", self.trail, "--snapshot-on", "crash",
                     "sh", "-c", "kill -9 $$", status=128 + signal.SIGKILL)
        self.open_snapshot(1)
        self.assertEqual(self.info()["exit"]["signal"], signal.SIGKILL)

    def test_no_crash_no_file(self):
        self.steer("--snapshot-on crash", "serve")
        self.assertEqual(self.snapshots(), [])


class Control(Steered):
    def test_does_nothing_natively(self):
        self.execute(STEERED, "steer")

    def test_start_stop_and_mark(self):
        self.steer("--start manual", "steer")
        self.assertEqual(self.calls("before", "handle", "after"), [0, 2, 0])
        events = self.read("history", "--events").stdout
        self.assertIn(b"half \\x1b[1mway", events)
        self.assertIn(b"asked", events)

    def test_snapshot(self):
        self.steer("--ring 1M --snapshot-on manual", "steer")
        self.assertEqual(self.snapshots(), ["test.1.trail"])
        self.open_snapshot(1)
        self.assertEqual(self.calls("before", "handle"), [1, 1])

    @cases({"c89": ["gcc", "-xc", "-std=c89"], "cxx": ["g++", "-xc++"]})
    def test_header_stands_alone(self, compiler):
        self.execute(*compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
                     f"-I{SOURCE}/include", "-",
                     input=b"#include <backtrail/control.h>\nint main(void) { return 0; }\n")


class Costs(Steered):
    PHASES = {"startup", "translation", "execution", "system_calls", "compression", "io"}

    def test_stats_on_standard_error(self):
        result = self.steer("--stats", "serve")
        for phase in ("start-up", "translation", "execution", "system calls", "compression", "I/O"):
            self.assert_says(result, phase + r" +[\d.]+ ms")

    def test_stats_agree_with_the_trail(self):
        self.steer("--stats=costs.json", "serve")
        costs = json.loads((self.folder / "costs.json").read_text())
        self.assertEqual(costs["bytes"], self.trail.stat().st_size)
        self.assertEqual(costs["instructions"], self.info()["instructions"])
        self.assertEqual({p for p in self.PHASES if costs["phases"][p] > 0}, self.PHASES)

    @cases({level: level for level in ("translate", "log", "compress")})
    def test_level_writes_nothing(self, level):
        self.assertEqual(self.steer(f"--level {level}", "storm").stdout, b"signals came: ok\n")
        self.assertEqual(self.snapshots(), [])
