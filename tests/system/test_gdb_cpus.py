"""Real GDB on trails whose streams are CPUs."""

import re

from gdb_tour import TourTest, functions
from guests import COUNTED, GuestTest
from harness import cases


class Cpus(GuestTest, TourTest):
    @cases({"cortex_m": "cortex_m", "riscv64": "riscv64"})
    def test_bare_metal(self, board):
        self.execute(*self.vm(qemu=self.bare_metal(board) + COUNTED))
        _, _, stack, back, info = self.gdb(
            "tbreak halve", "reverse-continue", "bt 3", "reverse-finish", "info record")
        self.assertEqual(functions(stack), ["halve", "step", "work"])
        self.assertIn("return pick(value)", back)
        self.assertIn(f"Recorded {self.info()['instructions']} instructions", info)

    def test_one_process_of_a_machine(self):
        self.install("arm64", "service.c", "service")
        qemu = self.linux("arm64", "service 1; service 2", "-smp", "2")
        output = self.execute(*self.vm("--scope", "user", "--symfs", self.root, qemu=qemu)).stdout
        pid, address = re.findall(rb"started (\d+) as \S+ at (\w+)", output)[0]
        threads, serve, _, _, _, stack, info, _, _, served, *_ = self.converse(
            [self.backtrail, "gdb", "--pid", pid], [
                "info threads", "p &serve", "thread 2", "tbreak halve", "reverse-continue", "bt 4",
                "info record", "thread 1", "tbreak serve", "reverse-continue"], [self.trail])
        self.assertEqual(re.findall(r'"(\w+)"', threads), ["renamed", "helper", "helper"])
        self.assertIn(address.decode(), serve)
        self.assertEqual(functions(stack), ["halve", "step", "work", "help"])
        self.assertRegex(served, r"breakpoint 2, .*serve \(")

        # A position names a CPU, and leads back to the thread that ran there.
        position = re.search(r"At position ([12]:\d+)", info)[1]
        start = [self.backtrail, "gdb", "--pid", pid]
        _, again = self.converse(start, [f"record goto {position}", "bt 4"], [self.trail])
        self.assertEqual(again, stack)
