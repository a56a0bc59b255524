"""Benchmarks of other ISAs, captured by a rerun. The oracle is plain QEMU, which runs them."""

import json
import shutil

import cross
from harness import cases
from test_extract import Extracting

ISAS = {isa: isa for isa in ["aarch64", "riscv64", "ppc64", "ppc64le", "s390x"]}


class Rerunning(Extracting):
    def record_regions(self, isa, *arguments, **options):
        self.isa = isa
        self.program = shutil.copy(cross.build(isa, "cross/regions.c", "-lm"), self.folder)
        self.record(self.program, *arguments, **options)

    def run_benchmark(self, benchmark, *arguments, status=0):
        return self.execute(cross.qemu(self.isa)[0], self.folder / "out" / benchmark["file"],
                            *arguments, status=status)


class Benchmarks(Rerunning):
    @cases(ISAS)
    def test_repeat_and_pass_their_checks(self, isa):
        self.record_regions(isa)
        patches = {}
        for function in ["bulk", "divide", "calls", "ticks"]:
            [benchmark] = self.extract("--function", function)["benchmarks"]
            lines = self.run_benchmark(benchmark, "2").stdout.decode().splitlines()
            self.assertEqual([line.split()[0] for line in lines],
                             ["iteration=1", "iteration=2", "ok:"])
            patches[function] = benchmark["patches"]
        self.assertEqual((patches["bulk"], patches["divide"], patches["calls"]), (1, 1, 8))
        self.assertGreaterEqual(patches["ticks"], 2)

    @cases(ISAS)
    def test_windows_start_and_end_anywhere(self, isa):
        self.record_regions(isa)
        result = self.extract("--window", "997", "--first", "90", "--to", "1:60000")
        self.assertEqual(result["refused"], 0)
        self.assertGreater(len(result["benchmarks"]), 50)

    @cases(ISAS)
    def test_tampered_page_fails_the_check(self, isa):
        self.record_regions(isa)
        [benchmark] = self.extract("--function", "mix")["benchmarks"]
        path = self.folder / "out" / benchmark["file"]
        content = path.read_bytes()
        seed = content.rindex(
            0x1122334455667788.to_bytes(8, "big" if isa in ("ppc64", "s390x") else "little"))
        for at, what in ((seed, "register"), (seed + 4090, "page")):
            path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1:])
            self.assert_says(self.run_benchmark(benchmark, status=1), f"this {what} differs")

    def test_phases_come_back_from_the_store(self):
        self.record_regions("ppc64")
        result = self.extract("--auto", "--clusters=4", "--window", "5000", "--store", "run.db")
        self.execute("rm", self.program, self.trail)
        self.execute(self.backtrail, "store", "-o", "again", "run.db")
        self.assertEqual(len(result["benchmarks"]), 4)
        for benchmark in result["benchmarks"]:
            self.execute("cmp", f"out/{benchmark['file']}", f"again/{benchmark['file']}")

    def test_threads_and_children_are_found(self):
        self.record_regions("riscv64", "others")
        first, second = self.extract("--function", "in_thread", "--all")["benchmarks"]
        self.assertLess(first["instructions"], second["instructions"])
        self.assertEqual(len(self.extract("--function", "in_child")["benchmarks"]), 1)


class Straying(Rerunning):
    def test_another_path_inside_is_refused(self):
        self.record_regions("aarch64")
        (self.folder / "steer").touch()
        self.assert_says(self.refusal("--function", "steered"),
                         r"rerun left the recorded path at 1:\d+")

    def test_region_that_is_never_reached_is_refused(self):
        (self.folder / "steer").touch()
        self.record_regions("aarch64")
        (self.folder / "steer").unlink()
        self.assert_says(self.refusal("--function", "if_file_exists"), "never came to it")

    def test_another_path_before_is_reported(self):
        self.record_regions("aarch64")
        command = ("extract", "--json", "--function", "mix", "--invocation", "7")
        self.assertEqual(self.read(*command).stderr, b"")
        result = self.execute("env", "MORE=1", self.backtrail, *command, self.trail)
        self.assert_says(result, "left the recorded path before")
        self.assertEqual(json.loads(result.stdout)["refused"], 0)

    def test_input_is_passed_on(self):
        self.record_regions("s390x", input=b"a")
        self.read("extract", "--function", "digest", input=b"a")
        self.assert_says(self.read("extract", "--function", "digest", input=b"b", status=1),
                         "left the recorded path at")

    def test_signal_and_missing_program_are_explained(self):
        self.record_regions("riscv64")
        self.assert_says(self.refusal("--function", "signalled"), "signal 10 arrives")
        self.execute("rm", self.program)
        self.assert_says(self.refusal("--window", "100"), "runs the program again")

    def test_arm_is_only_listed(self):
        self.record_regions("arm")
        self.assertEqual(len(self.listed("--function", "bulk")), 20)
        self.assert_says(self.refusal("--function", "mix"), "can only be listed")
