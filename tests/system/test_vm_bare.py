"""`backtrail vm` on bare metal, against QEMU's own log of single steps."""

import collections
import os
import signal

from guests import ALIAS, BOARDS, COUNTED, GuestTest, logged_addresses
from harness import EXIT_RECORDER_FAILED, cases, wait_until

EACH_BOARD = {name: name for name in BOARDS}


class BareMetal(GuestTest):
    def places(self, board, *prefixes):
        return {address + ALIAS * alias for name, address in self.symbols.items()
                if name.startswith(prefixes) for alias in range(BOARDS[board].aliases)}

    def compared_part(self, addresses):
        addresses = list(addresses)
        first = addresses.index(self.symbols.get("compared_from", self.symbols["_start"]))
        return addresses[first:addresses.index(self.symbols["done"]) + 1]

    def single_steps(self, board, qemu):
        """What a trail should hold: the log, less faulted attempts and a rep's iterations."""
        log = self.folder / "log"
        only_ours = ["-dfilter", "0x200000..0xbfffffff"] if board == "x86_64" else []
        self.execute(*qemu, "-accel", "tcg,one-insn-per-tb=on", "-d", "exec,nochain", *only_ours,
                     "-D", log)
        steps = self.compared_part(logged_addresses(log))
        faulting, repeating = self.places(board, "faults_"), self.places(board, "repeats")
        self.assertLessEqual(len(faulting) // BOARDS[board].aliases, len(faulting & set(steps)))
        steps.remove(next(iter(self.places(board, "retried") & set(steps))))
        last_of = {address: index for index, address in enumerate(steps) if address in repeating}
        return [address for index, address in enumerate(steps)
                if address not in faulting and last_of.get(address, index) == index]

    def without_timer(self, board, addresses):
        vectors = self.places(board, "interrupt_vector")
        handler = range(self.symbols["interrupt_start"], self.symbols["interrupt_end"])
        return [address for address in addresses if address not in vectors
                and address not in handler]

    def assert_same(self, recorded, expected):
        at = next((i for i, pair in enumerate(zip(recorded, expected)) if pair[0] != pair[1]),
                  min(len(recorded), len(expected)))
        around = slice(max(at - 5, 0), at + 5)
        self.assertEqual([*map(hex, recorded[around])], [*map(hex, expected[around])], f"at {at}")

    def assert_exceptions_fit(self, board):
        """Each comes just before its handler, and what it interrupted resumes at its pc."""
        addresses = self.addresses()
        types = collections.Counter()
        skipped = self.places(board, "faults_")
        waiting = []
        for event in self.events():
            index = int(event["position"].split(":")[1]) - 1
            if event["event"] == "exception":
                types[event["type"]] += 1
                waiting.append(event)
                # A handler may be interrupted before its first instruction.
                self.assertIn(addresses[index], {int(e["handler"], 16) for e in waiting}
                              | {self.symbols["interrupt_start"]})
                if event["type"] == "fault":
                    self.assertIn(int(event["pc"], 16), skipped | self.places(board, "retried"))
            elif event["event"] == "exception_return" and waiting:
                taken = waiting.pop()
                if taken["type"] != "fault":
                    self.assertEqual(event["pc"], taken["pc"], event)
        self.assertEqual(types["call"], 2)
        self.assertGreaterEqual(types["fault"], 4)
        return types

    @cases(EACH_BOARD)
    def test_equals_single_steps_with_interrupts(self, board):
        qemu = self.bare_metal(board) + COUNTED
        self.execute(*self.vm(qemu=qemu))
        self.assert_same(self.compared_part(self.addresses()), self.single_steps(board, qemu))
        self.assertGreater(self.assert_exceptions_fit(board)["interrupt"], 5)
        self.assertEqual(self.info()["gaps"], 1 if board == "x86_64" else 0)

    @cases(EACH_BOARD)
    def test_equals_single_steps_in_real_time(self, board):
        """QEMU then runs each CPU on a thread, and chains blocks that have no counter."""
        qemu = self.bare_metal(board)
        self.execute(*self.vm(qemu=qemu))
        recorded = self.compared_part(self.addresses())
        self.assert_same(self.without_timer(board, recorded),
                         self.without_timer(board, self.single_steps(board, qemu + COUNTED)))
        self.assert_exceptions_fit(board)

    @cases({"aarch64": "aarch64", "arm": "arm"})
    def test_starting_afresh_loses_nothing(self, board):
        qemu = self.bare_metal(board) + COUNTED
        self.execute(*self.vm(qemu=qemu))
        expected, size = self.addresses(), self.info()["bytes"]
        self.execute(*self.vm("--max-blocks", "25", qemu=qemu))
        self.assert_same(self.addresses(), expected)
        self.assertGreater(self.assert_whole()["bytes"], size * 1.2)

    @cases(EACH_BOARD)
    def test_kernel_and_user_scopes_divide_all(self, board):
        qemu = self.bare_metal(board) + COUNTED
        recorded = {}
        for scope in ("all", "kernel", "user"):
            self.execute(*self.vm("--scope", scope, qemu=qemu))
            recorded[scope] = list(self.addresses())
            if scope == "all":
                changes = [(int(event["position"].split(":")[1]) - 1, event.get("kernel", False))
                           for event in self.events() if event["event"] == "context"]
        expected = collections.defaultdict(list)
        for (start, privilege), (end, _) in zip(changes, [*changes[1:], (None, None)]):
            expected[privilege] += recorded["all"][start:end]
        self.assertIn(recorded["user"][0], self.places(board, "user_start"))
        self.assert_same(recorded["user"], expected[False])
        self.assert_same(self.compared_part(recorded["kernel"]),
                         self.compared_part(expected[True]))

    @cases({"arm": "arm", "cortex_m": "cortex_m", "riscv64": "riscv64"})
    def test_names_and_counts_calls(self, board):
        self.execute(*self.vm(qemu=self.bare_metal(board) + COUNTED))
        rounds = [80, 300, 100] if board == "cortex_m" else [80, 300]
        functions = self.functions()
        self.assertEqual((functions["work"]["calls"], functions["step"]["calls"]),
                         (len(rounds), sum(rounds)))
        self.assertEqual(functions["descend"]["calls"],
                         sum(i % 8 + 1 for count in rounds for i in range(count)))

    @cases(EACH_BOARD)
    def test_logs_data(self, board):
        qemu = self.bare_metal(board) + COUNTED
        self.execute(*self.vm("--scope", "kernel", qemu=qemu))
        plain = self.compared_part(self.addresses())
        self.execute(*self.vm("--scope", "kernel", "--data", qemu=qemu))
        addresses = self.addresses()
        self.assert_same(self.compared_part(addresses), plain)
        store = addresses.index(self.symbols["logged_store"]) + 1
        accesses = [event for event in self.events() if event["event"] == "access"]
        self.assertEqual([(e["position"], e["write"], e["size"], e["value"]) for e in accesses
                          if int(e["address"], 16) == self.symbols["cell"]],
                         [(f"1:{store}", True, 4, "0x1234"),
                          (f"1:{store + 1}", False, 4, "0x1234")])
        listed = self.read("history", "--data", "--from", f"1:{store}", "--to", f"1:{store + 1}")
        self.assertRegex(listed.stdout, rb"write 4 at \w+ = 0x1234\n.*logged_store")
        device = {"aarch64": 0x9000018, "arm": 0x9000018, "cortex_m": 0x40004004,
                  "riscv64": 0x10000005, "x86_64": 0xfee00030}[board]
        reads = [addresses[int(e["position"][2:]) - 1] for e in accesses
                 if int(e["address"], 16) == device]
        self.assertEqual(sorted(collections.Counter(reads).values()), [1, 3])

    def test_snapshot_on_hard_fault(self):
        qemu = self.bare_metal("cortex_m", "-DCRASH")
        result = self.execute(*self.vm("--snapshot-on", "panic", qemu=qemu))
        self.assert_says(result, "HardFault")
        self.trail = self.folder / "test.1.trail"
        self.assertEqual(self.addresses()[-3], self.symbols["logged_store"])

    def test_a_killed_qemu_leaves_a_whole_trail(self):
        qemu = self.bare_metal("aarch64", "-DFOREVER")
        pid_file = self.folder / "pid"
        process = self.start(*self.vm(qemu=[*qemu, "-pidfile", pid_file]))
        wait_until(lambda: self.trail.exists() and self.trail.stat().st_size > 2000, "it records")
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        self.finish(process, status=128 + signal.SIGKILL)
        self.assert_whole()

    def test_the_guest_outlives_the_recorder(self):
        qemu = self.bare_metal("aarch64", "-DFOREVER")
        process = self.start(*self.vm(qemu=[*qemu, "-serial", "stdio"]))
        self.assertEqual(process.stdout.read(1), b"!")
        os.kill(process.pid, signal.SIGKILL)
        self.assertEqual(process.stdout.read(4), b"!!!!")

    def test_a_signal_takes_a_snapshot_and_another_ends_it(self):
        qemu = self.bare_metal("aarch64", "-DFOREVER")
        pid_file = self.folder / "pid"
        process = self.start(*self.vm("--ring", "64K", "--snapshot-on", "SIGUSR1,exit",
                                      qemu=[*qemu, "-pidfile", pid_file, "-serial", "stdio"]))
        self.assertEqual(process.stdout.read(1), b"!")
        process.send_signal(signal.SIGUSR1)
        wait_until((self.folder / "test.1.trail").exists, "there is a snapshot")
        process.terminate()
        self.finish(process, status=0)
        for number in (1, 2):
            self.trail = self.folder / f"test.{number}.trail"
            self.assertIn("step", self.functions())

    def test_says_when_there_are_no_tasks(self):
        result = self.execute(*self.vm("--scope", "process:init", qemu=self.bare_metal("aarch64")),
                              status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "tasks can't be found")
        self.assertEqual(self.info()["instructions"], 0)

    def test_says_when_the_symbols_do_not_fit(self):
        other = self.bare_metal("aarch64", "-O0")[-1].rename(self.folder / "other.elf")
        result = self.execute(*self.vm("--scope", "kernel", "--vmlinux", other,
                                       qemu=self.bare_metal("aarch64", "-DSHIFTED")))
        self.assert_says(result, "does not fit")

    def test_reports_qemus_own_failure(self):
        result = self.execute(*self.vm(qemu=[*self.bare_metal("arm"), "-cpu", "nonesuch"]),
                              status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "nonesuch")
        self.assertFalse(self.trail.exists())


class Refusals(GuestTest):
    @cases({
        "no_command": ([], [], "QEMU's command line"),
        "not_qemu": ([], ["/bin/true"], "use `backtrail record`"),
        "other_target": ([], ["qemu-system-mips"], "is not qemu-system-arm"),
        "kvm": ([], ["qemu-system-x86_64", "-M", "q35,accel=kvm"], "-accel tcg"),
        "daemon": ([], ["qemu-system-arm", "-daemonize"], "background"),
        "scope": (["--scope", "users"], ["qemu-system-arm"], "no scope `users`"),
        "empty_name": (["--scope", "task:"], ["qemu-system-arm"], "give a name"),
        "huge_pid": (["--scope", "task:" + "9" * 30], ["qemu-system-arm"], "process id is from"),
        "tasks_on_x86": (["--scope", "task:1"], ["qemu-system-x86_64"], "only in Arm guests"),
        "trigger": (["--snapshot-on", "main"], ["qemu-system-arm"], "takes panic"),
        "symfs": (["--symfs", "."], ["qemu-system-arm"], "holds no ELF file"),
        "vmlinux": (["--vmlinux", "/bin/true"], ["qemu-system-arm"], "another processor"),
        "kallsyms": (["--kallsyms", "/bin/true"], ["qemu-system-arm"], "lists no symbol"),
    })
    def test_refuses(self, case):
        options, qemu, message = case
        self.assert_says(self.execute(*self.vm(*options, qemu=qemu), status=EXIT_RECORDER_FAILED),
                         message)
        self.assertFalse(self.trail.exists())

    def test_says_which_qemu_to_get(self):
        no_plugins = self.write_program("qemu-system-arm", b"#!/bin/sh\nexit 1\n")
        for qemu, status in ((no_plugins, EXIT_RECORDER_FAILED), ("./no/qemu-system-arm", 127)):
            self.assert_says(self.execute(*self.vm(qemu=[qemu]), status=status), "Use QEMU 10")
