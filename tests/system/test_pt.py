"""Intel PT: exports that perf and we decode, and raw captures with no sideband."""

import json
import os
import shutil
import struct
from collections import defaultdict

import pe_machine
import perf_data
from hardware import HardwareTest
from harness import PROGRAMS, cases, read_addresses, wait_until

# Each program is dynamic, and between them they fork, exec, start threads and take signals.
COMMANDS = {
    "processes": ["sh", "-c", "echo a | cat; date"],
    "threads": ["sh", "-c", "seq 3000 | xz -T3 -0 --block-size=4KiB"],
    "signals": [PROGRAMS / "signals"],
    "odd_control": [PROGRAMS / "odd_control"],
}


class PtTest(HardwareTest):
    def importing(self, *arguments):
        return [self.backtrail, "import", "-o", self.trail, *arguments]


class Export(PtTest):
    def export(self, command):
        self.record(*command)
        self.data = self.folder / "perf.data"
        self.read("export", "--format", "pt", "-o", self.data)
        return self.by_thread()

    def threads_with_gaps(self):
        return {thread["tid"] for thread in self.info()["threads"]
                for item in self.items("--events", "--stream", str(thread["id"]))
                if item["event"] == "gap"}

    def perf_script(self, *arguments, **options):
        if not shutil.which("perf"):
            self.skipTest("perf is not installed")
        result = self.execute("perf", "script", "--itrace=i1ie", "-F", "tid,ip", *arguments,
                              env={"PATH": os.defpath, "HOME": str(self.folder)}, **options)
        self.assertNotIn(b"error", result.stdout)
        words = result.stdout.split()
        threads = defaultdict(list)
        for tid, address in zip(words[::2], words[1::2]):
            threads[int(tid)].append(int(address, 16))
        return threads

    def test_perf_decodes_processes_and_threads(self):
        expected = self.export(["sh", "-c", f"{PROGRAMS}/signals; "
                                "seq 100 | xz -T2 -0 --block-size=128 >/dev/null"])
        self.assertGreaterEqual(len(expected), 5)
        self.assert_same_threads(self.perf_script("-i", self.data), expected)

    @cases(COMMANDS)
    def test_import_gives_it_back(self, command):
        expected = self.export(command)
        self.execute(*self.importing(self.data))
        self.assert_same_threads(self.by_thread(), expected)

    def test_switches_from_the_tracepoint(self):
        """Each record of a switch becomes a sample of sched_switch, and one of another event."""
        expected = self.export(COMMANDS["threads"])
        piped = self.read("export", "--format", "pt").stdout
        record, words = perf_data.record, perf_data.words
        attr = perf_data.Capture(kind=2, sample_type=perf_data.IDS | 1024).attr
        parts, switches = [piped[:16]], 0
        for each in perf_data.records_of(piped):
            if each.kind == perf_data.AUXTRACE_INFO:
                for number, name in ((98, b"sched:sched_switch\0"), (99, b"irq:other\0")):
                    parts += [record(perf_data.ATTR, attr + words(number)),
                              record(perf_data.EVENT_UPDATE, words(2, number) + name)]
                parts.append(each.whole[:72] + words(1) + each.whole[80:])
            elif each.kind != perf_data.SWITCH_CPU_WIDE:
                parts.append(each.whole + each.trace)
            elif struct.unpack_from("<H", each.whole, 4)[0] & perf_data.SWITCH_OUT:
                ids = each.whole[-perf_data.IDS_SIZE:-8]
                for number, following in ((98, each.whole[12:16]), (99, b"\x39\x30")):
                    raw = struct.pack("<I56x4s8x", 68, following)
                    parts.append(record(perf_data.SAMPLE, words(number, 0) + ids + raw))
                switches += 1
        self.assertGreater(switches, 3)
        self.execute(*self.importing(self.write("switched.data", b"".join(parts))))
        self.assert_same_threads(self.by_thread(), expected)

    def test_turns_after_a_loss_are_gaps(self):
        """Each CPU's trace turns to noise early on, so whole turns and threads have none."""
        expected = self.export(COMMANDS["processes"])
        piped = self.read("export", "--format", "pt").stdout
        self.execute(*self.importing("-"), input=piped[:16] + b"".join(
            each.whole + each.trace[:200].ljust(len(each.trace), b"\x02")
            for each in perf_data.records_of(piped)))
        self.assertEqual(self.threads_with_gaps(), set(expected))

    def test_a_capture_that_is_cut_among_its_records_ends_in_gaps(self):
        self.record("true")
        expected = self.addresses()
        piped = self.read("export", "--format", "pt").stdout
        self.execute(*self.importing("-"), input=piped + b"\3\0\0", status=1)
        info = self.info()
        self.assertEqual(info["instructions"], len(expected))
        self.assertEqual({gap["position"] for gap in info["gap_list"]},
                         {f"{cpu['id']}:{cpu['instructions'] + 1}" for cpu in info["streams"]})

    def test_a_cpu_whose_trace_never_came(self):
        expected = self.export(COMMANDS["processes"])
        piped = self.read("export", "--format", "pt").stdout
        kept = [each for each in perf_data.records_of(piped)
                if each.kind != perf_data.AUXTRACE or each.whole[40] != 0]
        ids = [each.whole[-perf_data.IDS_SIZE:] for each in kept if each.kind < perf_data.ATTR]
        told = perf_data.record(perf_data.AUX, perf_data.words(0, 4096, 0) +
                                next(each for each in ids if each[16] == 0 and any(each[8:16])))
        result = self.execute(*self.importing("-"), input=piped[:16] + b"".join(
            each.whole + each.trace for each in kept) + told)
        self.assert_says(result, "lacks all the trace of some CPUs")
        got = self.by_thread()
        short = {tid for tid in expected if got.get(tid) != expected[tid]}
        self.assertTrue(short)
        self.assertLessEqual(short, self.threads_with_gaps())

    def test_a_cpu_that_was_left_out(self):
        expected = self.export(COMMANDS["processes"])
        piped = self.read("export", "--format", "pt").stdout
        online = perf_data.record(perf_data.FEATURE, struct.pack("<QII", perf_data.NRCPUS, 4, 3))
        result = self.execute(*self.importing("-"), input=piped[:16] + b"".join(
            each.whole + each.trace for each in perf_data.records_of(piped)
            if each.kind != perf_data.AUXTRACE or each.whole[40] != 0) + online)
        self.assert_says(result, "traced only 2 of 3 CPUs.*taskset")
        got = self.by_thread()
        short = {tid for tid in got if got[tid] != expected[tid]}
        self.assertTrue(short)
        self.assertLessEqual(short, self.threads_with_gaps())

    @cases({"file": "moved.data", "pipe": "-"})
    def test_an_exec_on_a_cpu_with_no_trace(self, source):
        expected = self.export([PROGRAMS / "odd_control"])
        piped = self.read("export", "--format", "pt").stdout
        first = next(each.whole for each in perf_data.records_of(piped)
                     if each.kind == perf_data.MMAP2)
        moved = piped.replace(first, first[:-16] + perf_data.words(7) + first[-8:])
        self.write("moved.data", moved)
        self.execute(*self.importing(source), input=moved)
        self.assert_same_threads(self.by_thread(), expected)
        [thread] = self.info()["threads"]
        events = [item["event"] for item in self.items("--events", "--stream", str(thread["id"]))
                  if item.get("text", "").endswith("/odd_control")]
        self.assertEqual(events, ["exec", "map"])

    def test_many_rounds_through_a_pipe(self):
        self.record("lua5.4", "-e", "local t = {} for i = 1, 2e5 do t[i % 99] = tostring(i) end")
        expected = self.info()["instructions"], self.functions()
        piped = self.read("export", "--format", "pt").stdout
        self.assertGreater(len(piped), 4 << 20)
        self.execute(*self.importing("--jobs", "3", "-"), input=piped)
        self.assertEqual(self.assert_whole()["instructions"], expected[0])
        for name, function in self.functions().items():
            self.assertEqual((name, function["self"], function["calls"]),
                             (name, expected[1][name]["self"], expected[1][name]["calls"]))

    def test_perf_decodes_a_part_from_a_pipe(self):
        self.record("true")
        part = ["--from", "1:20001", "--to", "1:60000"]
        piped = self.read("export", "--format", "pt", *part).stdout
        (decoded,) = self.perf_script("-i", "-", input=piped).values()
        self.assert_same(decoded, self.addresses(*part))

    def test_code_from_no_file_is_warned_of(self):
        self.record(PROGRAMS / "jit")
        data = self.folder / "perf.data"
        self.assert_says(self.read("export", "--format", "pt", "-o", data), "from no file")
        self.execute(*self.importing(data))
        self.assertGreater(self.info()["gaps"], 0)


class Snapshot(PtTest):
    @cases({"has_no_times": (0, b"\x02\x82" * 8 + b"\x02\x23"), "has_no_psb": (0x400, b"")})
    def test_wrapped_ring_that(self, case):
        config, psb = case
        capture = perf_data.Capture(config=config)
        capture.info(1, perf_data.PMU, 0, 1, 0, 1, 0x400, 0x800, 2, 1, 1)
        capture.add(perf_data.SWITCH, b"", 7)
        capture.overwrite(4096)
        capture.trace(b"\x06" * 64 + psb, 7, told=False)
        self.execute(*self.importing("-"), input=capture.piped())
        self.assertIn("the ring has overwritten it",
                      [gap["text"] for gap in self.info()["gap_list"]])


class Raw(PtTest):
    def link(self, name, image):
        (self.folder / "code.s").write_text(image.assembly())
        self.execute("as", "-o", "code.o", "code.s")
        self.execute("ld", "-m", "i386pep", "--dll", "--export-all-symbols", "-e", "0",
                     "--image-base", hex(pe_machine.PROGRAM_BASE), "-o", name, "code.o")

    def setUp(self):
        super().setUp()
        self.machine = pe_machine.Machine(seed=7)
        self.link("kernel.sys", pe_machine.KERNEL)
        self.images = ["--image", f"kernel.sys@{pe_machine.KERNEL_BASE:#x}"]
        for name, process in zip(self.machine.NAMES, self.machine.processes):
            self.link(f"{name}.exe", process.image)
            guest = f",vmcs={process.vmcs:#x}" if process.vmcs else ""
            self.images += ["--image", f"{name}.exe,cr3={process.cr3:#x}{guest}"]

    def finished_trace(self, turns=100):
        self.machine.run(turns)
        cpu = self.machine.cpus[0]
        cpu.stop()
        return bytes(cpu.trace), cpu.ran

    def assert_exact(self):
        info = self.assert_whole()
        for stream, cpu in enumerate(self.machine.cpus, 1):
            self.assert_same(self.addresses("--stream", str(stream)), cpu.ran)
        self.assertEqual(sorted((thread["pid"], thread["name"]) for thread in info["threads"]),
                         [(1, "alpha.exe"), (2, "beta.exe"), (3, "gamma.exe")])
        report = self.read("report", "--json")
        self.assertEqual(report.stderr, b"")
        calls = {item["name"]: item["calls"] for item in json.loads(report.stdout)["functions"]}
        for pid, process in enumerate(self.machine.processes, 1):
            self.assert_same(self.addresses("--pid", str(pid)), process.ran)
            for name, entry in list(process.image.entries.items())[1:]:
                self.assertEqual((name, calls.get(name, 0)), (name, process.calls[entry]))

    def test_three_pe_processes_live_through_pipes(self):
        paths = [self.folder / "cpu0", self.folder / "cpu1"]
        for path in paths:
            os.mkfifo(path)
        importer = self.start(*self.importing(*self.images, "--pt-clock", "mhz=3000", *paths))
        with paths[0].open("wb", 0) as first, paths[1].open("wb", 0) as second:
            for _ in range(3):
                sent = [len(cpu.trace) if cpu.ran else 0 for cpu in self.machine.cpus]
                self.machine.run(60)
                for pipe, cpu, start in zip((first, second), self.machine.cpus, sent):
                    pipe.write(cpu.trace[start:])
                total = sum(len(cpu.ran) for cpu in self.machine.cpus)
                wait_until(lambda: self.instructions_so_far() == total, "the trail has it all")
        self.finish(importer, status=0)
        self.assert_exact()

    def instructions_so_far(self):
        result = self.read("info", "--json", status=None)
        return json.loads(result.stdout)["instructions"] if result.returncode == 0 else 0

    def test_a_raw_dump_serves_as_an_image(self):
        trace, ran = self.finished_trace()
        (self.folder / "memory").write_bytes(pe_machine.KERNEL.bytes)
        self.images[1] = f"memory@{pe_machine.KERNEL_BASE + pe_machine.TEXT}"
        self.execute(*self.importing(*self.images, "-"), input=trace)
        self.assert_same(self.addresses(), ran)
        self.assertEqual(self.read("report").stderr, b"")
        self.assertEqual(json.loads(self.read("pack", "--json").stdout)["missing"], [])

    def test_a_process_with_no_image_is_gaps(self):
        trace, ran = self.finished_trace()
        self.execute(*self.importing(*self.images[:-4], "-"), input=trace)
        self.assertGreater(self.info()["gaps"], 0)
        self.assertIn(b"no image holds 0x1400", self.read("info").stdout)
        alpha = set(self.machine.processes[0].image.instructions) | set(
            pe_machine.KERNEL.instructions)
        self.assertLessEqual(set(self.addresses()), alpha)
        self.assertGreater(len(self.addresses("--pid", "1")), len(ran) / 5)

    def write_ring(self, trace):
        size = len(trace) * 2 // 3
        wrap = len(trace) - size
        (self.folder / "ring").write_bytes(trace[size:] + trace[wrap:size])
        return wrap

    def test_a_ring_decodes_to_its_newest_byte(self):
        trace, ran = self.finished_trace(400)
        wrap = self.write_ring(trace)
        self.execute(*self.importing(*self.images, "--wrap", hex(wrap), "ring"))
        self.assertGreater(self.assert_whole()["instructions"], len(ran) / 2)
        self.assert_same(self.addresses(), ran[-self.info()["instructions"]:])

    def test_a_ring_is_unwrapped_by_its_times(self):
        trace, ran = self.finished_trace(400)
        self.write_ring(trace)
        self.assert_says(self.execute(*self.importing(*self.images, "ring")), "--wrap")
        self.assertEqual(self.info()["gaps"], 1)
        got = self.addresses()
        self.assertGreater(len(got), len(ran) / 2)
        self.assertIn(got.tobytes(), read_addresses(ran).tobytes())

    @cases({
        "address": (["--image", "alpha.exe@zero"], "no number"),
        "file": (["--image", "absent@0x1000"], "can't open absent"),
        "dump": (["--image", "code.s"], "FILE@ADDRESS"),
        "cr3": (["--image", "cr3=0x1000"], "must follow a file"),
        "cpu": (["--cpu", "skylake"], "6/85/4"),
        "clock": (["--pt-clock", "mtc=16"], "mtc=3"),
        "filter": (["--pt-filter", "0x1000"], "0x401000/0x2000"),
        "wrap": (["--wrap", "999999999"], "give an offset"),
    })
    def test_refuses_a_bad(self, case):
        (self.folder / "trace").write_bytes(self.finished_trace(4)[0])
        result = self.execute(*self.importing(*case[0], "trace"), status=None)
        self.assertNotEqual(result.returncode, 0)
        self.assert_says(result, case[1])
        self.assertFalse(self.trail.exists())

    def test_too_many_switches_end_a_trail_that_still_opens(self):
        (self.folder / "loop").write_bytes(b"\x0f\x22\xd8\xeb\xfb")
        start = pe_machine.PSB + b"\x99\x01\x7d\x00\x10\0\0\0\0\x02\x23"
        switches = b"\x02\x43\0\1\0\0\0\0\x02\x43\0\2\0\0\0\0" * 1000000
        (self.folder / "trace").write_bytes(start + switches)
        result = self.execute(*self.importing("--image", "loop@0x1000", "trace"), status=None)
        self.assertNotEqual(result.returncode, 0)
        self.assert_says(result, "can hold no more")
        self.assertGreater(self.info()["instructions"], 2000000)

    def test_refuses_a_pipe_with_no_psb(self):
        result = self.execute(*self.importing("-"), input=b"not a trace" * 100, status=None)
        self.assertNotEqual(result.returncode, 0)
        self.assert_says(result, "no PSB")
