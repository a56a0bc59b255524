"""`backtrail gdbserver` as IDEs use it, and the command lines of both commands."""

import random
import re
import socket

from harness import PATIENCE, cases, read_line
from test_gdb_replay import BANK, LEVELS, ReplayTest, functions, show


class Remote:
    """Speaks the protocol itself."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.received = b""

    def ask(self, payload, after=b""):
        self.socket.sendall(b"$%s#%02x%s" % (payload, sum(payload) % 256, after))
        # Console output may come first.
        while not (found := re.search(rb"\$(?!O[0-9a-f]*#)([^#]*)#..", self.received)):
            more = self.socket.recv(65536)
            if not more:
                raise AssertionError(f"the server hung up after {payload[:50]}")
            self.received += more
        self.received = self.received[found.end():]
        return found[1]


class ServerTest(ReplayTest):
    def serve(self, *options):
        self.server = self.start(self.backtrail, "gdbserver", *options, ":0", self.trail)
        said = read_line(self.server.stderr.fileno())
        return int(re.fullmatch(rb"Listening on port (\d+)\n", said)[1])

    def connect(self, *options):
        remote = Remote(self.serve(*options))
        self.addCleanup(remote.socket.close)
        return remote


class Serving(ServerTest):
    def test_plain_gdb_needs_no_file_and_may_come_again(self):
        self.record_bank()
        connect = f"target remote 127.0.0.1:{self.serve()}"
        outputs = self.converse(["gdb"], [connect, "break square", "reverse-continue", "bt"])
        self.assertEqual(functions(outputs[3]), ["square", "sums", "main"])
        self.converse(["gdb"], [connect, show("cells[39]"), "monitor exit"])
        self.assert_shown(39)
        self.finish(self.server, status=0)

    def test_gdb_shows_why_a_write_is_refused(self):
        self.record_bank()
        connect = f"target remote 127.0.0.1:{self.serve('--once')}"
        outputs = self.converse(["gdb", BANK],
                                [connect, "set var cells[39] = 1", show("cells[39]")])
        self.assertIn("the past can't be changed", outputs[1])
        self.assert_shown(39)

    def test_control_c_abandons_a_slow_packet(self):
        self.record_bank("spin", "30000000")
        remote = self.connect("--at", "begin")
        remote.ask(b"qSupported:qRelocInsn+")
        remote.ask(b"QStartNoAckMode")
        # This is a GDB that quits at the first output, and so leaves the probe after it unanswered.
        go = b"qRcmd," + b"goto end".hex().encode()
        remote.socket.sendall(b"$%s#%02x" % (go, sum(go) % 256))
        while not remote.received.endswith(b"%$"):
            remote.received += remote.socket.recv(1)
        self.assertEqual(remote.received, b"$O#4f%$")
        remote.received = b""
        self.assertRegex(remote.ask(b"qC"), b"^QC")
        self.assertEqual(remote.received, b"")

    def test_once_and_run(self):
        self.record_bank()
        connect = f"target extended-remote 127.0.0.1:{self.serve('--once')}"
        self.converse(["gdb", BANK], [connect, "break square", "run", show("n")])
        self.assert_shown(1)
        self.finish(self.server, status=0)

    def test_a_gdb_that_reads_no_description(self):
        self.record_bank()
        connect = f"target remote | {self.backtrail} gdbserver - {self.trail}"
        self.converse(["gdb", BANK], ["set remote target-features-packet off", connect,
                                      "break vectors_loaded", "reverse-continue",
                                      show("(long)($xmm7.v2_double[1] * 4)", "own_number")])
        self.assert_shown("-9 5")

    @cases({"forwards": ("begin", b"c"), "backwards": ("end", b"bc")})
    def test_control_c_interrupts(self, case):
        start, packet = case
        self.record_bank("spin", "30000000")
        remote = self.connect("--at", start)
        self.assertEqual(remote.ask(b"Z2,1000,8"), b"OK")
        self.assertRegex(remote.ask(packet, after=b"\3"), b"^T02")
        self.assertRegex(remote.ask(b"s" if start == "begin" else b"bs"), b"^T0506")
        self.assertIn(b"replaylog:", remote.ask(packet))

    def test_bad_packets_get_errors(self):
        self.record_bank()
        remote = self.connect()
        for packet in (b"m" + b"0" * 1_000_000, b"mffffffffffffffff,ffffffffffffffff", b"m0,1",
                       b"Z0,zz", b"vCont;s:p1.\xff", b"P10=00", b"Hgffffff", b"g",
                       b"qXfer:auxv:read::x"):
            self.assertRegex(remote.ask(packet), b"^E", packet[:50])
        self.assertEqual(remote.ask(b"vFile:open:%s,0,0" % b"/etc/passwd".hex().encode()), b"F-1,2")
        self.assertRegex(remote.ask(b"?"), b"^T05")
        self.assertEqual(remote.ask(b"Z2,0,ffffffffffffffff"), b"OK")
        self.assertIn(b"watch:", remote.ask(b"bc"))


class Mutants(ServerTest):
    @cases({"state": ["--state"], "flow": []})
    def test_a_real_target_survives_mutated_packets(self, options):
        self.record_bank("threads", options=options)
        remote = self.connect()
        thread = re.search(rb"thread:(\w+)", remote.ask(b"?"))[1]
        pc = b"%x" % int.from_bytes(bytes.fromhex(remote.ask(b"p10").decode()), "little")
        samples = [b"bs", b"bc", b"c", b"g", b"Hc" + thread, b"Hc0", b"Hg" + thread, b"m%s,40" % pc,
                   b"vCont;r0,%s:%s;c" % (pc, thread), b"Z0,%s,1;X6,260010221727" % pc,
                   b"Z4,%s,100" % pc, b"z4,%s,100" % pc, b"QCatchSyscalls:1;ca", b"vRun;",
                   b"qGetTLSAddr:%s,8,%s" % (thread, pc), b"qXfer:siginfo:read::0,80",
                   b"qXfer:exec-file:read::0,80", b"vFile:pread:1,100,0",
                   b"vFile:open:%s,0,0" % b"/proc/1/maps".hex().encode()]
        generator = random.Random(1)
        for _ in range(300):
            packet = bytearray(generator.choice(samples))
            if generator.random() < 0.5:
                packet[generator.randrange(len(packet))] = generator.choice(b"0189af,;:-p.")
            remote.ask(bytes(packet))
        self.assertRegex(remote.ask(b"?"), b"^T..")


class Machine(ServerTest):
    def order(self, command, until=r"\^done"):
        self.gdb_process.stdin.write(command.encode() + b"\n")
        self.gdb_process.stdin.flush()
        while text := read_line(self.gdb_process.stdout.fileno()).decode():
            self.assertNotRegex(text, r"^\^error", command)
            if re.match(until, text):
                return text
        self.fail(f"GDB ended during {command}")

    def move(self, command):
        return self.order(command, until=r"\*stopped")

    @cases(LEVELS)
    def test_as_an_ide_does(self, program):
        self.record_bank("threads", program=program)
        port = self.serve("--once", "--at", "begin")
        self.gdb_process = self.start("gdb", "-nx", "--interpreter=mi", "-iex", "set sysroot",
                                      "-iex", "set debug-file-directory /nonexistent", program)
        self.order("-gdb-set mi-async on")
        self.order(f"-target-select remote 127.0.0.1:{port}", until=r"\^connected")
        self.assertIn('"reverse"', self.order("-list-target-features"))
        self.order('-break-insert -c "own_number == 22" all_arrived')
        self.assertRegex(self.move("-exec-continue"), 'breakpoint-hit.*func="all_arrived"')
        self.assertIn('func="work"', self.order("-stack-list-frames"))
        self.assertRegex(self.order("-stack-list-variables --all-values"), 'number",.*value="2"')
        self.assertIn('func="work"', self.move("-exec-finish --reverse"))
        self.order("-break-delete")
        self.order("-break-watch cells[2]")
        self.assertRegex(self.move("-exec-continue"), 'watchpoint-trigger.*old="0",new="22"')
        self.order("-break-delete")
        self.assertIn("end-stepping-range", self.move("-exec-next --reverse"))
        self.assertIn("ld-linux", self.move("-exec-continue --reverse"))
        self.order('-interpreter-exec console "monitor position"', until=r'@"1:1\\n"')
        self.order("-gdb-exit", until=r"\^exit")
        self.finish(self.server, status=0)

    def test_through_our_own_command(self):
        self.record_bank("crash", status=139)
        self.gdb_process = self.start(self.backtrail, "gdb", "-nx", "-i", "mi", self.trail)
        self.assertIn('func="crash"', self.order("-stack-info-frame"))
        self.assertIn("end-stepping-range", self.move("-exec-step-instruction --reverse"))


class CommandLine(ServerTest):
    def test_gdb_gets_its_options_and_gives_its_status(self):
        self.record_bank()
        self.execute(self.backtrail, "gdb", "-nx", "--batch", "--eval-command=p 1", "-ex", "quit 7",
                     env={"PATH": "/usr/bin:/bin", "TMPDIR": str(self.folder)}, status=7)
        self.assertEqual([path.name for path in self.folder.iterdir()], [self.trail.name])

    def test_a_live_program_can_stop_at_its_exit(self):
        self.converse([self.backtrail, "gdb", "--stop-at-exit"],
                      ["continue", "tbreak square", "reverse-continue", show("n"), "continue",
                       "continue", "continue"], ["--", BANK])
        self.assert_told("about to exit", "<7>", "exited normally")

    def test_ending_it_ends_gdb_and_leaves_nothing(self):
        self.record_bank()
        process = self.start(self.backtrail, "gdb", "-nx", "-ex", "echo ready\\n",
                             env={"PATH": "/usr/bin:/bin", "TMPDIR": str(self.folder)})
        while read_line(process.stdout.fileno()) not in (b"ready\n", b""):
            pass
        process.terminate()
        process.wait(PATIENCE)
        self.assertEqual([path.name for path in self.folder.iterdir()], [self.trail.name])

    def test_mistakes_are_explained(self):
        self.record_bank()
        for arguments, status, message in (
            (["gdb", "--gdb", "/nonexistent", self.trail], 1, "can't run /nonexistent"),
            (["gdb", "--pid", "1", self.trail], 1, "no instructions of process 1"),
            (["gdb", "--at", "9:1", self.trail], 1, "stream 9"),
            (["gdb", "--at", "soon", self.trail], 1, "begin, end or a position"),
            (["gdb", self.trail, "--", BANK], 2, "either a trail"),
            (["gdb", BANK], 1, "not a trail"),
            (["gdbserver", ":0"], 2, "TRAIL or PROGRAM is missing"),
            (["gdbserver", "nowhere", self.trail], 1, "not an address"),
            (["gdbserver", ":0", "missing.trail"], 1, "missing.trail"),
            (["gdbserver", f":{self.serve()}", self.trail], 1, "can't listen"),
        ):
            self.assert_says(self.execute(self.backtrail, *arguments, status=status), message)
