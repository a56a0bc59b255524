"""Stock GDB on a guest that is being recorded: tracepoints, scopes and ordinary debugging."""

import re
import signal

from guests import BOARDS, COUNTED, GuestTest
from harness import EXIT_RECORDER_FAILED, cases, read_line

LIST_FRAMES = """
tfind start
while $trace_frame != -1
  printf "frame {}\\n", {}
  tfind
end
"""


def step_values(rounds):
    """The arguments of each call of step() in work.c."""
    value = 1
    for number in range(rounds):
        yield number, value
        below, total = 1, 0
        for depth in range(1, number % 8 + 1):
            below, total = below + depth, total + below
        picked = (value * 2654435761 & 0xffffffff) >> 7 if number % 4 else value // 2 + 1
        value = picked + below + total


def list_frames(*expressions):
    return LIST_FRAMES.format(" ".join(["%lu"] * len(expressions)), ", ".join(expressions))


def frames_in(output):
    return [tuple(map(int, line.split())) for line in re.findall(r"^frame (.*)", output, re.M)]


class VmGdb(GuestTest):
    def serve(self, *options, qemu):
        self.socket = self.folder / "gdb"
        server = self.start(*self.vm("--gdb", self.socket, *options, qemu=qemu))
        while b"listening" not in (line := read_line(server.stderr.fileno())):
            self.assertTrue(line)
        return server

    def start_gdb(self, program, script, connects=True):
        path = self.folder / "script.gdb"
        path.write_text("set confirm off\nset remotetimeout 100\n"
                        + f"target remote {self.socket}\n" * connects + script)
        return self.start("gdb-multiarch", "-nx", "-batch", "-x", path, program)

    def gdb(self, program, script, connects=True):
        result = self.finish(self.start_gdb(program, script, connects), status=0)
        return (result.stdout + result.stderr).decode()

    @cases({name: name for name in BOARDS})
    def test_tracepoints_collect_what_the_program_computes(self, board):
        server = self.serve("--scope", "kernel", qemu=[*self.bare_metal(board), "-S"])
        cell = f"*(unsigned *) {self.symbols['cell']}"
        output = self.gdb(self.image, f"""
            hbreak *logged_store
            trace *step
            actions
              collect $regs, $args, {cell}
            end
            tstart
            continue
            tstop
            {list_frames("round", "value", "$pc", cell)}
            tsave frames.tf
            target tfile frames.tf
            tfind 7
            printf "saved %u\\n", value
        """)
        # Two boards do half of the work at another address.
        expected = list(step_values(80 // (2 if BOARDS[board].aliases > 1 else 1)))
        self.assertEqual(frames_in(output), [(*pair, self.symbols["step"], 0) for pair in expected])
        self.assertIn(f"saved {expected[7][1]}\n", output)
        self.finish(server, status=0)

    def test_conditions_variables_steps_and_changes_while_tracing(self):
        server = self.serve(qemu=[*self.bare_metal("riscv64"), *COUNTED, "-S"])
        output = self.gdb(self.image, f"""
            tvariable $calls
            trace *step
            actions
              teval $calls = $calls + 1
            end
            trace *step if $a0 % 20 == 3
            actions
              collect $a0
            end
            trace *retried
            actions
              while-stepping 3
                collect $regs
              end
            end
            disable 1
            tstart
            tbreak *user_start
            continue
            enable 1
            disable 2
            trace *after_fault
            tbreak *done
            continue
            tstop
            printf "calls %d\\n", $calls
            {list_frames("$tracepoint", "$pc", "$tracepoint == 2 ? $a0 : 0")}
            continue
        """)
        frames = frames_in(output)
        self.assertIn("calls 300\n", output)
        self.assertEqual([frame[2] for frame in frames if frame[0] == 2], [3, 23, 43, 63])
        self.assertEqual(sum(frame[0] == 5 for frame in frames), 200)
        self.finish(server, status=0)
        # It faults first, and is still hit once. Its steps go on in the handler.
        stepped = [frame[1] for frame in frames if frame[0] == 3]
        addresses = self.addresses()
        first = addresses.index(self.symbols["retried"] - 2) + 1
        self.assertEqual(stepped, [self.symbols["retried"], *addresses[first:first + 3]])

    def test_ordinary_debugging_leaves_the_trail_exact(self):
        qemu = self.bare_metal("aarch64") + COUNTED
        self.execute(*self.vm("--scope", "user", qemu=qemu))
        undisturbed = self.addresses()
        server = self.serve("--scope", "user", qemu=[*qemu, "-S"])
        output = self.gdb(self.image, """
            watch *(unsigned *) &cell
            continue
            delete
            break *(user_start + 0x80000000)
            continue
            stepi 20
            set $d1.u = 77
            maintenance flush register-cache
            printf "register %d %#lx\\n", $d1.u, $VBAR
            monitor info status
            monitor help
            detach
        """)
        self.assertIn("New value = 4660", output)
        self.assertIn(f"register 77 {self.symbols['vectors']:#x}\n", output)
        self.assertRegex(output, r"(?s)VM status: paused.*scope \[SCOPE\].*system_reset")
        self.finish(server, status=0)
        self.assert_whole()
        self.assertEqual(self.addresses(), undisturbed)

    @cases({"threaded": [], "counted": COUNTED})
    def test_interrupt_and_change_the_scope(self, options):
        qemu = self.bare_metal("aarch64", "-DFOREVER") + options
        server = self.serve("--scope", "none", qemu=[*qemu, "-S", "-serial", "stdio"])
        gdb = self.start_gdb(self.image, f"""
            continue
            monitor scope
            monitor scope kernel
            trace *step
            actions
              collect $args
            end
            tstart
            break *work
            ignore 2 2
            continue
            tstop
            {list_frames("round", "value")}
            monitor scope none
            continue
            kill
        """)
        self.assertEqual(server.stdout.read(1), b"!")
        gdb.send_signal(signal.SIGINT)
        result = self.finish(gdb)
        output = (result.stdout + result.stderr).decode()
        self.assertRegex(output, r"(?s)The scope is none.*The scope is kernel")
        frames = frames_in(output)
        self.assertEqual(frames[-80:], list(step_values(40)) * 2)
        self.finish(server, status=0)
        self.assertEqual(self.addresses().count(self.symbols["step"]), len(frames))
        self.assertEqual([event["reason"] for event in self.events() if event["event"] == "gap"],
                         ["filtered"])

    def test_refuses_a_second_stub_and_a_bad_scope(self):
        qemu = [*self.bare_metal("riscv64"), "-S"]
        self.assert_says(self.execute(*self.vm("--gdb", "./gdb", qemu=[*qemu, "-s"]),
                                      status=EXIT_RECORDER_FAILED), "leave those out")
        server = self.serve(qemu=qemu)
        self.assert_says(self.finish(self.start_gdb(self.image, "monitor scope task:1")),
                         "only in Arm guests")
        self.finish(server, status=0)

    @cases({"arm64": "arm64", "armhf": "armhf"})
    def test_values_equal_what_one_linux_process_printed(self, part):
        program = self.install(part, "service.c", "chosen", "left", "right", flags=["-static"])
        qemu = self.linux(part, "left 1 & chosen 2 & right 3; wait", "-smp", "2", "-S",
                          "-no-shutdown")
        server = self.serve("--scope", "process:chosen", "--symfs", self.root, qemu=qemu)
        output = self.gdb(program, f"""
            trace *serve
            actions
              collect $args, total
            end
            tstart
            continue
            tstop
            {list_frames("request", "value", "total")}
            monitor loaded
            tsave -r {self.folder}/frames.trail
            disconnect
        """)
        server.terminate()
        printed = self.finish(server, status=0).stdout.decode()
        pid = re.search(r"started (\d+) as chosen", printed)[1]
        served = re.findall(rf"serve {pid} (\d+) (\d+) (\d+)", printed)
        self.assertEqual((len(served), printed.count("serve")), (6, 18))
        self.assertEqual(frames_in(output), [tuple(map(int, row)) for row in served])
        self.assertRegex(output, r"add-symbol-file \S+/bin/chosen -o 0x0\n")
        self.assert_whole()

        self.trail = self.folder / "frames.trail"
        self.read("export", "--format", "tfile", "-o", "frames.tf")
        script = "target tfile frames.tf" + list_frames("request", "value", "total")
        saved = self.gdb(program, script, connects=False)
        self.assertEqual(frames_in(saved), frames_in(output))
