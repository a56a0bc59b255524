"""import: perf.data in all its forms, LBR and BTS. test_pt.py and test_coresight.py have more."""

import json
import os
import re
import shutil
import struct
from collections import Counter

import perf_data
from hardware import BTS_INFO, BTS_PROGRAM, HardwareTest, code_segments
from harness import ENVIRONMENT, PROGRAMS, SOURCE, cases
from perf_data import IN_KERNEL, NONE, Capture, words

# Stacks and branches, from the captures' ORIGIN.md.
LBR = {
    "intel": ("perf.data.branch-4.14", 13, 416),
    "hardware_index": ("perf.data.branch_stack_hw_index", 5, 116),
    "amd": ("perf.data.branch_stack_spec", 8, 128),
    "call_chains": ("perf.data.callgraph_and_branch-3.8", 1856, 29696),
}
PT = {"file": ("perf.data.intel_pt-4.14", 12213), "pipe": ("perf.data.piped.intel_pt-4.14", 12041)}
FORMS = {"file": [], "compressed": ["-z"], "folder": ["--threads"],
         "compressed_folder": ["--threads", "-z"], "pipe": [], "compressed_pipe": ["-z"]}


class RealCaptures(HardwareTest):
    @cases(LBR)
    def test_branch_stacks(self, case):
        name, stacks, branches = case
        path = self.captured(f"perf-data/{name}")
        self.imports(path)
        info = self.info()
        self.assertEqual((info["branch_stacks"], info["branches"]), (stacks, branches))

        self.need("perf")
        script = self.execute("perf", "script", "-f", "-i", path, "-F", "brstack").stdout.decode()
        found = re.findall(r"(0x\w+|0)/(0x\w+|0)/(.)/./[A-]/(\d+)", script)
        theirs = Counter((int(a, 16), int(b, 16), kind == "M", int(n)) for a, b, kind, n in found)
        ours = Counter((int(each["from"]["address"], 16), int(each["to"]["address"], 16),
                        each["mispredicted"], each["cycles"])
                       for sample in self.items() for each in sample["branches"])
        self.assertEqual(ours, theirs)

        script = self.execute("perf", "script", "-f", "-i", path, "-G", "-F", "ip,dso").stdout
        in_user_code = re.findall(r"(?m)^ +(\w{1,12}) \(/.*/(.*)\)", script.decode())
        self.assertEqual([(sample["place"]["address"][2:], sample["place"]["module"])
                          for sample in self.items() if not sample["kernel"]
                          and sample["place"]["module"] != "[vdso]"], in_user_code)

    @cases(PT)
    def test_pt_with_no_code(self, case):
        """perf's figure counts the samples of cycles too."""
        name, addresses = case
        path = self.captured(f"perf-data/{name}")
        piped = "piped" in name
        totals = json.loads(self.imports("-" if piped else path,
                                         input=path.read_bytes() if piped else b"").stdout)
        self.assertEqual(totals["addresses"] + totals["samples"], addresses)
        info = self.info()
        self.assertEqual(len(info["streams"]), 2)
        self.assertIn("echo", [thread["name"] for thread in info["threads"]])
        self.assertEqual({gap["reason"] for gap in info["gap_list"]}, {"code missing"})


class FromPerf(HardwareTest):
    @cases({name: name for name in FORMS})
    def test_samples_are_those_that_perf_reads(self, form):
        self.need_perf_events()
        piped = form.endswith("pipe")
        home = {**ENVIRONMENT, "HOME": str(self.folder)}
        result = self.execute("perf", "record", "-e", "page-faults:u", "-c", "1", "-g",
                              *FORMS[form], "-o", "-" if piped else "perf.data", "--", "sh", "-c",
                              f"({PROGRAMS}/threads count; {PROGRAMS}/sort_pie) >/dev/null",
                              env=home)
        if piped:
            self.write("perf.data", result.stdout)
        self.imports("-" if piped else "perf.data", input=result.stdout)
        script = self.execute("perf", "script", "-G", "-F", "tid,ip,dso", "-i", "perf.data",
                              env=home)
        theirs = re.findall(r"(\d+) +(\w+) \(.*?([^/]*)\)", script.stdout.decode())
        ours = [(str(each["tid"]), each["place"]["address"][2:], each["place"]["module"])
                for each in self.items()]
        self.assertGreater(len(ours), 100)
        self.assertEqual(Counter(ours), Counter(theirs))

    def test_build_id_cache_stands_in_for_a_changed_file(self):
        self.need_perf_events()
        program = shutil.copy(PROGRAMS / "threads", self.folder / "counting")
        home = {**ENVIRONMENT, "HOME": str(self.folder)}
        self.execute("perf", "record", "-e", "page-faults:u", "-c", "1", "-o", "perf.data", program,
                     env=home)
        program.unlink()
        shutil.copy(PROGRAMS / "sort_pie", program)
        self.imports("perf.data", env=home)
        self.assertEqual(self.functions()["_start"]["total"], self.functions()["_start"]["self"])
        named = json.loads(self.read("report", "--json").stdout)["functions"]
        self.assertIn(("_start", "counting"), [(row["name"], row["module"]) for row in named])
        self.imports("--buildid-dir", "nowhere", "perf.data")
        self.assert_says(self.read("report"), "counting has changed")


class Samples(HardwareTest):
    def capture(self):
        """Two processes, in which main is sampled once and heads four times, after calls."""
        symbols = self.execute("nm", PROGRAMS / "worker").stdout.decode()
        at = {name: 0x10000 + int(address, 16)
              for address, name in re.findall(r"(\w+) [tT] (\w+)", symbols)}
        capture = Capture(0, 0, perf_data.WITH_STACKS)
        capture.execute(7, "worker")
        for address, size, offset in code_segments(PROGRAMS / "worker"):
            capture.map(7, 0x10000 + address, size, offset, PROGRAMS / "worker")
        capture.fork(7, 8, 8)
        capture.sample(7, at["main"] + 1)
        for pid in (7, 7, 7, 8):
            capture.sample(pid, at["heads"], [at["main"] + 9, at["main"] + 20],
                           [(at["main"] + 4, at["heads"], 1)])
        capture.add(perf_data.LOST, words(1, 6), 7)
        return self.write("perf.data", capture.file())

    def figures(self, *arguments):
        return {name: (row["self"], row["total"], row["calls"])
                for name, row in self.functions(*arguments).items()}

    def test_report_counts_them(self):
        self.imports(self.capture())
        self.assertEqual(self.figures(), {"heads": (4, 4, 4), "main": (1, 5, 0)})
        self.assertEqual(self.figures("--pid", "8"), {"heads": (1, 1, 1), "main": (0, 1, 0)})
        self.assertEqual(self.info()["lost_samples"], 6)
        self.assertRegex(self.read("report", "--by", "branch").stdout.decode(),
                         r"4 100.0% +4  main\+0x4 -> heads\n")
        self.assertIn(b"worker.c:", self.read("report", "--by", "line").stdout)
        self.assert_says(self.read("history", "--calls", status=1), "only samples")
        self.assert_says(self.read("export", "--format", "addresses", status=1), "only samples")

    @cases({"cut": ["cut", "--pid", "8"], "pack": ["pack"]})
    def test_they_survive(self, command):
        self.imports(self.capture())
        expected = self.items(*command[1:])
        self.assertNotIn(b"instructions", self.read(*command, "-o", "copy.trail").stderr)
        self.trail = self.folder / "copy.trail"
        self.assertEqual(self.items(), expected)

    def test_losses_that_only_perfs_last_sum_tells_of(self):
        capture = Capture(0, 0, perf_data.WITH_STACKS)
        capture.sample(7, 0x1000)
        capture.add(perf_data.LOST, words(1, 6), 7)
        capture.add(perf_data.THROTTLE, words(0, 1, 1), 7)
        capture.records.append(perf_data.record(perf_data.LOST_SAMPLES,
                                                words(10) + perf_data.ids(0, 0, 0, 0)))
        self.assert_says(self.imports("-", input=capture.piped()), "paused sampling")
        self.assertEqual(self.info()["lost_samples"], 10)

    def test_a_kernel_that_old_perf_starts_too_low(self):
        capture = Capture(0, 0, perf_data.WITH_STACKS)
        capture.map(NONE, 0x15600000, 2**64 - 0x15600001, IN_KERNEL, "[kernel.kallsyms]_stext")
        capture.map(7, 0x20000000, 0x1000, 0, "/gone/program")
        capture.sample(7, 0x20000010)
        capture.sample(7, IN_KERNEL + 16)
        self.imports("-", input=capture.piped())
        self.assertEqual([each["place"]["module"] for each in self.items()],
                         ["program", "[kernel.kallsyms]"])

    def test_version_1_reads_the_same(self):
        self.trail = SOURCE / "tests/data/version-1-samples.trail"
        self.assertEqual(self.info()["sample_events"], [
            {"name": "cycles", "period": 1, "samples": 3, "lost_samples": 2, "branch_stacks": 3,
             "branches": 3}])
        sample = self.items()[1]
        self.assertEqual((sample["pid"], sample["time"], sample["place"]["offset"]),
                         (8, 5001, "0x1"))
        self.assertEqual([each["address"] for each in sample["callers"]],
                         ["0x1003", hex(IN_KERNEL)])
        (branch,) = sample["branches"]
        self.assertEqual((branch["to"]["address"], branch["cycles"], branch["mispredicted"]),
                         ("0x1000", 5, True))


class BranchTrace(HardwareTest):
    def setUp(self):
        super().setUp()
        self.expected, self.branches = self.branch_trace()

    def capture(self, snapshot=0, path=BTS_PROGRAM):
        capture = Capture()
        capture.info(*BTS_INFO, snapshot)
        self.start_program(capture, 7, path)
        return capture

    def test_raw_records(self):
        self.imports("--image", BTS_PROGRAM, self.write("raw", b"".join(self.branches)))
        self.assert_whole()
        self.assert_same(self.addresses(), self.expected)

    def test_interrupts_that_left_no_record_of_their_start(self):
        resumed = [record + words(IN_KERNEL, struct.unpack("<3Q", record)[1], 0)
                   for record in self.branches[:-1]]
        self.imports("--image", BTS_PROGRAM, "-", input=b"".join(resumed + self.branches[-1:]))
        self.assert_whole()
        self.assert_same(self.addresses(), self.expected)

    def test_perf_reads_the_same_capture(self):
        capture = self.capture()
        capture.trace(b"".join(self.branches) + bytes(24), 7, per_thread=True)
        self.imports(self.write("perf.data", capture.file()))
        self.assert_same(self.addresses("--pid", "7"), self.expected)
        self.need("perf")
        script = self.execute("perf", "script", "--itrace=b", "-F", "hw:ip,addr", "-i",
                              "perf.data").stdout
        self.assert_same([words(int(a, 16), int(b, 16), 0)
                          for a, b in re.findall(rb"(\w+) => +(\w+)", script)], self.branches)

    def test_an_exec_on_a_cpu_with_no_trace(self):
        capture = self.capture()
        capture.execute(9, "untraced", cpu=2)
        capture.map(9, 0x1000, 0x1000, 0, "/gone/untraced", cpu=2)
        capture.trace(b"".join(self.branches), 7, cpu=1)
        for source, data in ((self.write("perf.data", capture.file()), b""),
                             ("-", capture.piped())):
            self.imports(source, input=data)
            [thread] = self.assert_whole()["threads"]
            self.assert_same_threads(self.by_thread(), {7: self.expected})
            self.assertIn(("exec", str(BTS_PROGRAM)), [
                (item["event"], item.get("text"))
                for item in self.items("--events", "--stream", str(thread["id"]))])

    def test_processes_that_share_and_change_cpus(self):
        capture = self.capture()
        capture.fork(7, 8, 8)
        for turn, start in enumerate(range(0, len(self.branches), 101)):
            for pid in (7, 8):
                capture.trace(b"".join(self.branches[start:start + 101]), pid,
                              (turn + pid) // 2 % 2)
        for source, data in ((self.write("perf.data", capture.file()), b""),
                             ("-", capture.piped())):
            self.imports(source, input=data)
            self.assert_whole()
            self.assert_same_threads(self.by_thread(), {7: self.expected, 8: self.expected})

    def snapshots(self, *ends):
        """As perf takes them of a ring of 8 KiB, when it has had so many records."""
        capture, room, before = self.capture(snapshot=1), 8192 // 24, 0
        for end in ends:
            start = end - room if end >= room else before
            capture.offsets[0] = start % room * 24
            capture.trace(b"".join(self.branches[start:end]), 7, told=False, per_thread=True)
            before = end
        self.imports(self.write("perf.data", capture.file()))
        return [gap["text"] for gap in self.info()["gap_list"]]

    @cases({"with_room": (100, 300), "that_wraps_between": (300, 500), "wrapped": (400, 600),
            "whose_head_goes_back": (600, 700)})
    def test_two_snapshots_repeat_and_drop_nothing_of_a_ring(self, ends):
        """The program's loops repeat. The first branch after a gap has an unknown start."""
        self.assertEqual(self.snapshots(*ends)[-1], "it ran between two snapshots")
        got = self.addresses()
        first = max(ends[0] - 8192 // 24, 0)
        sources = [struct.unpack("<3Q", record)[0] for record in self.branches[first:ends[1]]]
        taken = set(sources) - {IN_KERNEL}
        lengths = {int(item["address"], 16): len(item["bytes"]) // 2 for item in self.items()
                   if item["kind"] == "instruction"}
        self.assertEqual([address for address, following in zip(got, [*got[1:], 0])
                          if address in taken and following != address + lengths[address]],
                         [source for source in sources if source != IN_KERNEL])

    def test_a_ring_that_wrapped_to_its_very_start(self):
        self.assertEqual(self.snapshots(2 * (8192 // 24)), ["the ring has overwritten it"])

    def test_what_a_ring_overwrote_is_a_gap(self):
        capture = self.capture(snapshot=1)
        capture.overwrite(24 * 100)
        capture.trace(b"".join(self.branches[100:]), 7, told=False, per_thread=True)
        self.imports(self.write("perf.data", capture.file()))
        first = next(item for item in self.items("--tid", "7")
                     if item["kind"] == "instruction" or item.get("event") == "gap")
        self.assertEqual((first.get("text"), self.info()["gaps"]),
                         ("the ring has overwritten it", 1))
        kept = self.addresses("--tid", "7")
        self.assert_same(kept, self.expected[-len(kept):])

    def test_newer_compressed_records(self):
        """Their sizes need padding, and the records inside lie across them."""
        capture = self.capture()
        capture.records[1:] = perf_data.compressed(b"".join(capture.records[1:]), 37)
        capture.trace(b"".join(self.branches), 7)
        for data in (capture.file(), capture.piped()):
            self.imports(self.write("perf.data", data))
            self.assert_whole()
            self.assert_same(self.addresses("--pid", "7"), self.expected)
        capture.records.append(perf_data.record(perf_data.COMPRESSED2, words(9, 0)))
        self.assert_says(self.imports("-", input=capture.piped(), status=1), "cut short")

    @cases({"unnamed": "[kernel.kallsyms]", "by_its_path": "/gone/vmlinux-6.1"})
    def test_vmlinux_from_the_build_id_cache(self, listed):
        """As in a real one, per-CPU data is linked at 0, and the kernel ran at another address."""
        self.write("kernel.s", b".text\n.type entry,@function\nentry: call inner; sysretq\n"
                   b".size entry,8\n.type inner,@function\ninner: nop; ret\n.size inner,2\n"
                   b".data\n.quad 1\n")
        self.write("kernel.ld", b"PHDRS { text PT_LOAD; percpu PT_LOAD; note PT_NOTE; } SECTIONS {"
                   b" .text %#x : { *(.text) } :text .notes : { *(.note.*) } :text :note"
                   b" .data 0 : AT(%#x) { *(.data) } :percpu }" % (IN_KERNEL, IN_KERNEL + 0x1000))
        build_id = bytes(range(1, 21))
        cached = self.folder / "cache/.build-id/01" / build_id[1:].hex()
        cached.mkdir(parents=True)
        self.execute("as", "-o", "kernel.o", "kernel.s")
        self.execute("ld", "-T", "kernel.ld", f"--build-id=0x{build_id.hex()}", "-o",
                     cached / "elf", "kernel.o")

        text = IN_KERNEL + 0x2400000
        capture = Capture()
        capture.info(*BTS_INFO, 0)
        for path, number in (("/lib/modules/a.ko.xz", bytes(20)), (listed, build_id)):
            body = struct.pack("<I24s", NONE, number) + path.encode() + b"\0"
            capture.records.append(perf_data.record(perf_data.BUILD_ID, body, perf_data.KERNEL))
        capture.map(NONE, text, 0x1000, text, "[kernel.kallsyms]_text")
        capture.map(7, 0x1000, 4, 0, self.write("user", b"\x0f\x05\xeb\xfe"))
        capture.trace(words(0x1000, text, 0, text, text + 8, 0, text + 9, text + 5, 0, text + 5,
                            0x1002, 0), 7)
        self.imports("--buildid-dir", "cache", "-", input=capture.piped())
        self.assert_whole()
        self.assertEqual(list(self.addresses()), [0x1000, text, text + 8, text + 9, text + 5])
        self.assertEqual([self.functions()[name]["total"] for name in ("entry", "inner")], [4, 2])

    def test_symfs_and_image_supply_missing_code(self):
        capture = self.capture(path="/gone/program")
        capture.trace(b"".join(self.branches), 7)
        data = self.write("perf.data", capture.file())
        self.imports(data)
        self.assertIn("/gone/program", self.info()["gap_list"][0]["text"])
        (self.folder / "root/gone").mkdir(parents=True)
        shutil.copy(BTS_PROGRAM, self.folder / "root/gone/program")
        for option in (["--symfs", "root"], ["--image", BTS_PROGRAM]):
            self.imports(*option, data)
            self.assert_same(self.addresses(), self.expected)

    def test_a_file_that_is_newer_than_a_capture_with_no_build_ids(self):
        capture = self.capture()
        capture.trace(b"".join(self.branches), 7)
        data = self.write("perf.data", capture.file())
        self.assertNotIn(b"newer", self.imports(data).stderr)
        os.utime(data, (1, 1))
        self.assert_says(self.imports(data), "exact_count is newer than the capture")

    def test_kcore_and_kallsyms_in_a_folder(self):
        """A user program calls the kernel twice, where `entry` calls `inner` and returns."""
        user = self.write("user", b"\x0f\x05\x0f\x05\xeb\xfe")
        kernel = b"\xe8\x03\0\0\0\x48\x0f\x07" + b"\x90\xc3"
        core = (b"\x7fELF\2\1\1".ljust(16, b"\0") +
                struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0) +
                struct.pack("<IIQQQQQQ", 1, 7, 120, IN_KERNEL, 0, len(kernel), len(kernel), 1))
        capture = Capture()
        capture.info(*BTS_INFO, 0)
        capture.map(NONE, IN_KERNEL, 0x1000, IN_KERNEL, "[kernel.kallsyms]_text")
        capture.map(7, 0x1000, 6, 0, user)
        for call in (0x1000, 0x1002):
            capture.trace(words(call, IN_KERNEL, 0, IN_KERNEL, IN_KERNEL + 8, 0, IN_KERNEL + 9,
                                IN_KERNEL + 5, 0, IN_KERNEL + 5, call + 2, 0), 7)
        (self.folder / "perf.data/kcore_dir").mkdir(parents=True)
        self.write("perf.data/data", capture.file())
        self.write("perf.data/kcore_dir/kcore", core + kernel)
        self.write("perf.data/kcore_dir/kallsyms", b"%x T entry\n%x t inner\n%x T _etext\n"
                   % (IN_KERNEL, IN_KERNEL + 8, IN_KERNEL + 10))
        self.imports("perf.data")
        self.assertEqual(self.assert_whole()["instructions"], 10)
        rows = {name: (row["calls"], row["total"]) for name, row in self.functions().items()}
        self.assertEqual((rows["entry"], rows["inner"]), ((2, 8), (2, 4)))
        self.assertIn(10, [total for _, total in rows.values()])

    def test_what_comes_before_a_cut_is_kept(self):
        capture = self.capture()
        capture.trace(b"".join(self.branches), 7)
        result = self.imports(self.write("perf.data", capture.file()[:-2400]), status=1)
        self.assert_says(result, "cut short")
        kept = self.addresses()
        self.assertGreater(len(kept), 1000)
        self.assert_same(kept, self.expected[:len(kept)])
        self.assertEqual([gap["reason"] for gap in self.info()["gap_list"]], ["lost"])


class BadInput(HardwareTest):
    @cases({
        "empty": (b"", "is empty"),
        "text": (b"hello\n" * 50, "not a capture"),
        "gzip": (b"\x1f\x8b\x08" + bytes(99), "unpack it"),
        "tar": (bytes(257) + b"ustar" + b"\x02\x82" * 8, "unpack it"),
        "big_endian": (b"2ELIFREP" + bytes(200), "big-endian"),
        "short_header": (b"PERFILE2" + words(104), "inside its header"),
        "huge_list": (b"PERFILE2" + words(104, 144, 104, 2**60) + bytes(200), "impossible"),
        "no_events": (b"PERFILE2" + words(16), "no event"),
        "no_size": (Capture().piped() + bytes(8), "has no size"),
    })
    def test_refusal(self, case):
        content, words_said = case
        self.assert_says(self.imports(self.write("capture", content), status=1), words_said)
        self.assertFalse(self.trail.exists())

    def test_a_pipe_that_claims_too_much(self):
        claim = perf_data.record(perf_data.AUXTRACE, words(2**50, 0, 0, 0, 0))
        self.assert_says(self.imports("-", input=Capture().piped() + claim, status=1), "limit")

    @cases({name: name for name in ("image", "symfs", "kcore", "kallsyms")})
    def test_an_option_costs_no_file(self, name):
        data = self.write("perf.data", Capture().file())
        self.trail.write_text("earlier")
        self.assert_says(self.imports(f"--{name}", "nonesuch", data, status=1), "nonesuch")
        self.assert_says(self.imports(f"--{name}", self.trail, data, status=1), "another file")
        self.assertEqual(self.trail.read_text(), "earlier")

    def test_an_option_for_another_format(self):
        self.assert_says(self.imports("--wrap", "5", "-", input=Capture().piped()), "is ignored")

    def test_the_capture_is_never_the_output(self):
        self.trail = self.write("perf.data", Capture().file())
        self.assert_says(self.imports(self.trail, status=1), "the capture itself")
        self.assertEqual(self.trail.read_bytes(), Capture().file())
