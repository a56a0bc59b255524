"""Stock GDB on a guest that is being recorded: tracepoints, scopes and ordinary debugging."""

import re
import signal
import subprocess

from guests import BOARDS, COUNTED, GuestTest
from harness import EXIT_RECORDER_FAILED, cases, read_line, wait_until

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

    def connect_non_stop(self):
        """GDB resumes in the background only from its prompt, so this one reads a pipe."""
        self.session = self.start("gdb-multiarch", "-nx", "-q", "-iex", "set non-stop on",
                                  "-iex", "set confirm off", "-iex", "set remotetimeout 100",
                                  self.image, stderr=subprocess.STDOUT)
        self.ask(f"target remote {self.socket}")

    def ask(self, commands):
        self.session.stdin.write(f"{commands.strip()}\necho \\nanswered\\n\n".encode())
        self.session.stdin.flush()
        output = b""
        while (line := read_line(self.session.stdout.fileno())) != b"answered\n":
            self.assertTrue(line, output)
            output += line
        return output.decode()

    def await_frames(self, more):
        def count():
            return int(re.search(r"Collected (\d+)", self.ask("tstatus"))[1])
        wanted = count() + more
        wait_until(lambda: count() >= wanted, "more frames")

    def test_non_stop_mode_traces_a_guest_that_never_stops(self):
        qemu = self.bare_metal("aarch64", "-DFOREVER")
        server = self.serve("--scope", "none", qemu=[*qemu, "-smp", "2", "-S"])
        self.connect_non_stop()
        self.assertIn("<work+8>", self.ask("tbreak *work\ncontinue\nstepi 2\nprint $pc"))
        self.ask("continue &\nset disconnected-tracing on")
        self.ask("trace *step if $x0 == 7\nactions\ncollect $args\nend\ntstart")
        self.ask("monitor scope kernel")
        self.await_frames(2)
        self.ask("set default-collect $args\ntrace *step if $x0 == 9\ndisable 2")
        self.await_frames(2)
        self.finish(self.session, input=b"disconnect\n", status=0)

        self.connect_non_stop()
        self.await_frames(2)
        self.ask("break *done")  # GDB sends the tracepoints back by now
        self.await_frames(2)
        self.assertEqual(self.ask("info threads").count("(running)"), 2)
        self.ask("tstop\nmonitor scope none")
        frames = frames_in(self.ask(list_frames("round", "value")))
        first, second = (list(step_values(40))[number] for number in (7, 9))
        self.assertEqual((set(frames), frames[:2], frames[-4:]),
                         ({first, second}, [first] * 2, [second] * 4))
        self.finish(self.session, input=b"monitor quit\n")
        self.finish(server, status=0)

    def test_non_stop_mode_hears_of_watchpoints_and_the_end(self):
        qemu = self.bare_metal("aarch64") + COUNTED
        self.execute(*self.vm("--scope", "user", qemu=qemu))
        undisturbed = self.addresses()
        server = self.serve("--scope", "user", qemu=[*qemu, "-S"])
        output = self.gdb(self.image, f"""
            set non-stop on
            target remote {self.socket}
            monitor info status
            watch *(unsigned *) &cell
            continue
            continue
        """, connects=False)
        self.assertRegex(output, r"(?s)New value = 4660.*exited normally")
        self.finish(server, status=0)
        self.assertEqual(self.addresses(), undisturbed)

    def test_every_step_is_made_while_interrupts_come(self):
        qemu = self.bare_metal("aarch64", "-DFOREVER", "-DPERIOD=30000")
        server = self.serve(qemu=[*qemu, "-S"])
        output = self.gdb(self.image, """
            break *step
            commands
              silent
              printf "frame %d\\n", $x0
            end
            """ + "continue\n" * 400 + "kill")
        self.assertEqual(frames_in(output), [(number % 40,) for number in range(400)])
        self.finish(server, status=0)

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
