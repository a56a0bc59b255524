"""Real GDB on trails whose streams are CPUs."""

import re

from gdb_tour import OPTIMISED_TOUR, TourTest, break_at, functions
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


class Imported(TourTest):
    def through_pt(self):
        self.read("export", "--format", "pt", "-o", "perf.data")
        self.execute(self.backtrail, "import", "-o", self.trail, "perf.data")

    def test_pt_of_one_thread(self):
        self.record_tour()
        self.through_pt()
        self.assert_walks(
            break_at("main 2"), ("reverse-continue", "main 2"), ("next", "main 3"),
            "tbreak compare", ("continue", "compare"), "tbreak leaf", ("reverse-continue", "leaf"),
            ("reverse-finish", "bottom"))
        _, _, stack = self.gdb("break compare", "reverse-continue", "bt")
        self.assertEqual((functions(stack)[0], functions(stack)[-1]), ("compare", "main"))

    def test_pt_of_threads_is_as_the_native_trail(self):
        self.record_tour("threads")
        commands = ["info threads", "break leaf", "thread 3", "reverse-continue", "bt", "thread 2",
                    "reverse-continue", "reverse-continue", "bt", "thread 1", "reverse-continue",
                    "bt"]
        native = self.gdb(*commands)
        self.through_pt()
        imported = self.gdb(*commands)
        self.assertEqual(imported, native)
        self.assertEqual([functions(imported[i])[:3] for i in (4, 8, 11)],
                         [["leaf", "middle", outer] for outer in ("work", "work", "forward")])

    def test_pt_across_an_exec(self):
        self.record_tour("exec", OPTIMISED_TOUR)
        self.through_pt()
        placed, _, stack = self.gdb("break compare", "reverse-continue", "bt")
        self.assertIn(f"Reading symbols from {OPTIMISED_TOUR}...", self.everything)
        self.assertNotIn("locations", placed)
        self.assertEqual((functions(stack)[0], functions(stack)[-1]), ("compare", "main"))
