"""Benchmarks of other ISAs, captured by a rerun. The oracle is plain QEMU, which runs them."""

import configparser
import json
import os
import shutil

import cross
from harness import BUILD, ENVIRONMENT, cases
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
        result = self.extract("--window", "2999", "--all", "--to", "1:60000")
        self.assertEqual(result["refused"], 0)
        self.assertGreater(len(result["benchmarks"]), 15)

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
        self.assertNotIn("predicted_nanoseconds", result)
        for benchmark in result["benchmarks"]:
            self.execute("cmp", f"out/{benchmark['file']}", f"again/{benchmark['file']}")

    def test_threads_and_children_are_found(self):
        self.record_regions("riscv64", "others")
        first, second = self.extract("--function", "in_thread", "--all")["benchmarks"]
        self.assertLess(first["instructions"], second["instructions"])
        self.assertEqual(len(self.extract("--function", "in_child")["benchmarks"]), 1)

    def test_another_thread_may_write_the_same_page(self):
        self.record_regions("aarch64", "others")
        result = self.extract("--function", "beside_another", "--all")
        self.assertEqual(len(result["benchmarks"]), 8)

    def test_another_threads_write_that_matters_is_refused(self):
        self.record_regions("aarch64", "sharing")
        self.assert_says(self.refusal("--function", "await_another"), "another thread wrote")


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
        self.record_regions("aarch64", env={**ENVIRONMENT, "MORE": "a secret"})
        command = ("extract", "--json", "--function", "mix", "--invocation", "7")
        self.assertEqual(self.read(*command, env={"MORE": "a secret", **ENVIRONMENT}).stderr, b"")
        result = self.read(*command)
        self.assert_says(result, "left the recorded path before .* with the variable MORE\n")
        self.assertEqual(json.loads(result.stdout)["refused"], 0)

    @cases({"device": "/dev/null", "terminal": None})
    def test_rerun_has_the_recorded_surroundings(self, path):
        ends = [os.open(path, os.O_WRONLY)] if path else os.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        program = cross.build("riscv64", "cross/greeting.c")
        self.record(program, stdout=ends[-1], env={"_": "/usr/bin/backtrail", **ENVIRONMENT})
        self.execute(self.backtrail, "cut", "-o", "copy.trail", self.trail)
        result = self.execute(self.backtrail, "extract", "--function", "main", "copy.trail",
                              env={**ENVIRONMENT, "_": "/bin/time", "NEW": "1"})
        self.assertEqual(result.stderr, b"")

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

    def test_missing_harness_names_its_tools(self):
        self.record_regions("s390x")
        for name in ["backtrail", "backtrail-runtime"]:
            shutil.copy(BUILD / name, self.folder)
        self.backtrail = self.folder / "backtrail"
        self.assert_says(self.refusal("--function", "mix"), "s390x need Clang")

    def test_arm_is_only_listed(self):
        self.record_regions("arm")
        self.assertEqual(len(self.listed("--function", "bulk")), 20)
        self.assert_says(self.refusal("--function", "mix"), "can only be listed")


class Microprobe(Rerunning):
    def load(self, folder, benchmark):
        """The test's code by address, its registers and memory, and its accesses."""
        definition = configparser.ConfigParser()
        definition.read(self.folder / folder / f"{benchmark['file']}.mpt")
        self.assertEqual(definition["MPT"]["mpt_version"], "0.5")
        order = "big" if self.isa in ("ppc64", "s390x") else "little"
        code, address = {}, None
        for word in definition["CODE"]["instructions"].split():
            if word.endswith(":"):
                address = int(word[:-1], 16)
            else:
                code.update(enumerate(int(word, 16).to_bytes(4, order), address))
                address += 4
        state, trace = (
            [line.split() for line in (self.folder / folder / name).read_text().splitlines()]
            for name in (definition["STATE"]["contents"],
                         definition["TRACE"]["roi_memory_access_trace"]))
        registers = {name: int(value, 16) for kind, name, value in state if kind == "R"}
        memory = {at: byte for kind, start, text in state if kind == "M"
                  for at, byte in enumerate(bytes.fromhex(text), int(start, 16))}
        return code, registers, memory, [(kind + way, int(at, 16), int(size))
                                         for kind, way, at, size in trace]

    @cases(ISAS)
    def test_files_agree_with_the_trail(self, isa):
        self.record_regions(isa)
        path = self.addresses()
        for function in ["calls", "mix"]:
            [benchmark] = self.extract("--function", function, "--format", "mpt")["benchmarks"]
            code, registers, memory, trace = self.load("out", benchmark)
            first = int(benchmark["start"].split(":")[1]) - 1
            self.assertEqual([at for kind, at, _ in trace if kind == "IR"],
                             list(path[first:first + benchmark["instructions"]]))
            self.assertEqual(registers["PSW_ADDR" if isa == "s390x" else "PC"], path[first])
            for kind, at, size in trace:
                self.assertTrue(all(byte in code or (kind != "IR" and byte in memory)
                                    for byte in range(at, at + size)), (kind, hex(at)))
        argument = {"aarch64": "X0", "riscv64": "X10", "s390x": "GR2"}.get(isa, "GPR3")
        self.assertEqual(registers[argument], 100)
        stores = [at for kind, at, size in trace if (kind, size) == ("DW", 8)]
        table = next(at for at in stores if at % 4096 == 8) - 8
        self.assertEqual([at for at in stores if 0 <= at - table < 4096],
                         list(range(table + 8, table + 808, 8)))
        self.assertEqual(sorted(memory[table + i] for i in range(8)), list(range(0x11, 0x99, 0x11)))

    def test_files_come_back_from_the_store(self):
        self.record_regions("riscv64")
        self.extract("--function", "calls", "--format", "mpt", "--store", "run.db")
        self.execute("rm", self.program, self.trail)
        self.execute(self.backtrail, "store", "--format", "mpt", "-o", "again", "run.db")
        for suffix in ["mpt", "mps", "trace"]:
            self.execute("cmp", f"out/calls-1.{suffix}", f"again/calls-1.{suffix}")

    def test_x86_is_refused(self):
        self.record_scene()
        self.assert_says(self.refusal("--function", "scale", "--format", "mpt"), "Microprobe lacks")
