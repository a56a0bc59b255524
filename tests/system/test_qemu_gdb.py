"""Stock GDB on a program under qemu-user, and the data that can be logged there."""

import json
import re
import shutil
import signal

import cross
from harness import PROGRAMS, SystemTest, cases, read_line
from test_vm_gdb import frames_in, list_frames

AFTER_STORE = 17  # a line of values.c


def printed(output):
    return [tuple(map(int, line.split())) for line in output.splitlines()]


class Gdb(SystemTest):
    def start_both(self, isa, script, *arguments):
        if not shutil.which("gdb-multiarch"):
            self.skipTest("gdb-multiarch is not installed")
        self.program = cross.build(isa, "cross/values.c", "-O0")
        socket = self.folder / "gdb"
        self.recorder = self.start(self.backtrail, "record", "--gdb", socket, "-o", self.trail,
                                   "--", self.program, *arguments)
        self.assertIn(b"listening", read_line(self.recorder.stderr.fileno()))
        path = self.folder / "script.gdb"
        path.write_text(f"set confirm off\nset remotetimeout 100\nset auto-solib-add off\n"
                        f"set sysroot {cross.sysroot(isa)}\ntarget remote {socket}\n{script}\n")
        return self.start("gdb-multiarch", "-nx", "-batch", "-x", path, self.program)

    def debug(self, isa, script):
        """Returns what GDB printed, and the program."""
        result = self.finish(self.start_both(isa, script), status=0)
        return result.stdout.decode(), printed(self.finish(self.recorder, status=0).stdout)

    @cases(cross.ISAS)
    def test_tracepoints_collect_what_the_program_prints(self, isa):
        output, truth = self.debug(isa, f"""
            break finish
            trace values.c:{AFTER_STORE} if round % 2
            actions
              collect $regs, round, value, cell
            end
            tstart
            continue
            tstop
            {list_frames("round", "value", "cell")}
            continue
        """)
        self.assertEqual(frames_in(output), [line[:3] for line in truth[1::2]])
        self.assert_whole()
        debugged = self.functions()
        self.record(self.program)
        for name, function in self.functions().items():
            if name in ("main", "mix", "finish"):
                self.assertEqual(debugged[name]["self"], function["self"])

    def test_changed_at_a_breakpoint_and_stepping(self):
        output, truth = self.debug("thumb", f"""
            break mix if round == 40
            continue
            next
            printf "stopped %u\\n", cell
            delete
            break finish
            trace *mix
            passcount 3
            actions
              while-stepping 40
                collect $pc
              end
            end
            tstart
            continue
            tstatus
            {list_frames("$pc")}
            continue
        """)
        self.assertIn(f"stopped {truth[40][2]}\n", output)
        steps = [pc for pc, in frames_in(output)]
        self.assertEqual(len(steps), 3 * 41)
        executed = self.addresses().tolist()
        start = [i for i, address in enumerate(executed) if address == steps[0]][41]
        self.assertEqual(steps[:41], executed[start:start + 41])

    def test_interrupt(self):
        gdb = self.start_both("aarch64", "continue\nbacktrace 1\nset var is_held = 0\ncontinue",
                              "hold")
        for _ in range(50):
            self.assertTrue(read_line(self.recorder.stdout.fileno()))
        gdb.send_signal(signal.SIGINT)
        self.assertRegex(self.finish(gdb, status=0).stdout, b"(?s)SIGINT.*exited normally")
        self.finish(self.recorder, status=0)
        self.assert_whole()

    def test_native_program(self):
        result = self.execute(self.backtrail, "record", "--gdb", self.folder / "gdb", "--",
                              PROGRAMS / "cross_values", status=125)
        self.assert_says(result, "need --source qemu")


class Data(SystemTest):
    @cases(cross.ISAS)
    def test_stores_are_what_the_program_prints(self, isa):
        program = cross.build(isa, "cross/values.c", "-static")
        truth = printed(self.record(program).stdout)
        flow = self.addresses()
        self.execute(self.backtrail, "record", "--data", "-o", self.trail, "--", program)
        self.assertEqual(self.addresses(), flow)

        symbols = self.execute(cross.tool(isa, "nm"), program).stdout.decode()
        events = json.loads(self.read("history", "--events", "--json").stdout)["items"]
        for name, size, column in ("cell", 4, 2), ("half", 2, 3):
            address = int(re.search(rf"^(\w+) . {name}$", symbols, re.MULTILINE)[1], 16)
            stores = [event for event in events
                      if event.get("write") and int(event["address"], 16) == address]
            self.assertEqual([(event["size"], int(event["value"], 16)) for event in stores],
                             [(size, line[column]) for line in truth])
            listing = self.read("history", "--insns", "--from", stores[7]["position"]).stdout
            instruction = re.search(rb"^\S+ +0x.*", listing, re.MULTILINE)[0]
            self.assertRegex(instruction, rb"0x\w+ +s[thw]\w*(\.w)? .* mix\+")
