"""A debugger that stops, steps, watches and goes back at random must change nothing in a program
that checks itself. What it sees in the past must be what it saw live, and the trail must verify."""

import os
import random
import re
import subprocess

from harness import PROGRAMS, SOURCE, SystemTest, cases, read_line
from test_gdb_server import Remote

SEED = int(os.environ.get("TEST_SEED", 1))
ROUNDS = int(os.environ.get("TEST_ROUNDS", 60))
HARD = [path.stem for path in sorted(SOURCE.glob("tests/programs/hard/*"))]
COMMANDS = {
    **{name: [name] for name in (*HARD, "inheriting_lock", "resumed_poll", "robust_lock",
                                 "shared_instructions", "sharing_process")},
    **{scene: ["subject_O2", scene] for scene in ("threads", "disturb", "children", "exec")},
}
PAUSED = ["threads", "disturb", "shared_instructions", "smc_views", "signal_syscall"]
ALL_SIGNALS = b"QPassSignals:" + b";".join(b"%x" % number for number in range(1, 0x97))
RSP, RIP = 7, 16
DIGITS = 16


class Ended(Exception):
    pass


class Pest:
    def __init__(self, test, remote):
        self.test = test
        self.ask = remote.ask
        self.random = random.Random(f"{SEED} {test.id()}")
        self.signal = None
        self.places = []
        self.ask(b"qSupported:swbreak+;exec-events+")
        self.ask(b"QStartNoAckMode")
        self.ask(ALL_SIGNALS)
        self.thread = re.search(rb"thread:(\w+)", self.ask(b"?"))[1]

    def registers(self):
        """The general ones and the pc."""
        text = self.ask(b"g").decode()
        values = [bytes.fromhex(text[i * DIGITS:(i + 1) * DIGITS]) for i in range(RIP + 1)]
        return [int.from_bytes(value, "little") for value in values]

    def resume(self, action, after=b""):
        """Returns whether the same thread stopped, and for no other reason than was asked for."""
        if self.signal:
            action = (b"C" if action == b"c" else b"S") + self.signal
        reply = self.ask(b"vCont;%s:%s;c" % (action, self.thread), after)
        if reply[:1] in b"WX":
            raise Ended(reply)
        before, self.thread = self.thread, re.search(rb"thread:(\w+)", reply)[1]
        had_signal = self.signal
        is_signal = not self.ask(b"qXfer:siginfo:read::0,8").startswith(b"E")
        self.signal = reply[1:3] if is_signal else None
        if b"exec:" not in reply:
            self.places.append(self.registers()[RIP])
        return bool(re.match(rb"T05\d\d:", reply)) and before == self.thread and not (
            is_signal or had_signal)

    def step_and_retrace(self):
        seen = []
        for _ in range(self.random.randrange(2, 30)):
            if not self.resume(b"s"):
                return
            seen.append(self.registers())
        if self.random.randrange(4):
            return
        self.ask(b"Hc" + self.thread)
        for packet, expected in [*((b"bs", one) for one in seen[-2::-1]),
                                 *((b"s", one) for one in seen[1:])]:
            self.test.assertRegex(self.ask(packet), b"^T05")
            self.test.assertEqual(self.registers(), expected)

    def step_range(self):
        pc = self.registers()[RIP]
        self.resume(b"r%x,%x" % (pc - 64, pc + 64))

    def run_with(self, *points):
        for point in points:
            self.test.assertEqual(self.ask(b"Z" + point), b"OK")
        self.resume(b"c")
        for point in points:
            self.ask(b"z" + point)

    def watch_stack(self):
        near = self.registers()[RSP] + 8 * self.random.randrange(-8, 8)
        self.run_with(b"4,%x,%x" % (near & (1 << 47) - 1, self.random.choice([1, 8, 200])),
                      *(b"0,%x,1" % place for place in self.places[-40:][:1]))

    def run_to_call(self):
        self.ask(b"QCatchSyscalls:1")
        self.run_with(*(b"0,%x,1" % self.random.choice(self.places) for _ in self.places[:3]))
        self.ask(b"QCatchSyscalls:0")

    def interrupt(self):
        self.resume(b"c", after=b"\3")

    def skip_calls(self):
        self.ask(b"QCatchSyscalls:1")
        for _ in range(self.random.randrange(12)):
            self.resume(b"c")
        self.ask(b"QCatchSyscalls:0")

    def pause(self):
        switch = b"qBacktrail.recording:%s,%d,1"
        self.test.assertNotRegex(self.ask(switch % (self.thread, 0)), b"^E")
        self.skip_calls()
        self.test.assertNotRegex(self.ask(switch % (self.thread, 1)), b"^E")

    def pester(self, pauses):
        """Returns the reply that told of the end."""
        moves = [self.step_and_retrace, self.step_range, self.watch_stack, self.run_to_call,
                 self.skip_calls, self.interrupt] + [self.pause] * pauses
        try:
            for _ in range(ROUNDS):
                self.random.choice(moves)()
            while True:
                self.resume(b"c")
        except Ended as end:
            return end.args[0]


class Pestered(SystemTest):
    @cases(COMMANDS)
    def test_program(self, command):
        self.pester(command, pauses=False)
        self.assert_whole()

    @cases({name: COMMANDS[name] for name in PAUSED})
    def test_with_pauses(self, command):
        self.pester(command, pauses=True)

    def pester(self, command, pauses):
        command = [PROGRAMS / command[0], *command[1:]]
        native = self.execute(*command)
        server = self.start(self.backtrail, "gdbserver", "--once", "-o", self.trail, ":0", *command,
                            stdin=subprocess.DEVNULL)
        read_line(server.stderr.fileno())
        remote = Remote(int(read_line(server.stderr.fileno()).split()[-1]))
        with remote.socket:
            end = Pest(self, remote).pester(pauses)
        result = self.finish(server, None, status=0)
        self.assertEqual((end, result.stdout), (b"W00", native.stdout), self.describe(result))
        self.read("verify")
