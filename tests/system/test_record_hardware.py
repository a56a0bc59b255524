"""record --source pt, bts and coresight, on the rings of tests/hardware/simulated_kernel.c."""

import re
import struct
from pathlib import Path

import perf_data
from hardware import BTS_INFO, HardwareTest, snapshot_dumps
from harness import BUILD, EXIT_RECORDER_FAILED, PROGRAMS, cases
from perf_data import IDS_SIZE, Capture, padded, words

WRITE_RECORD, WRITE_TRACE, LET_READER_RUN, SEND_SIGNAL = range(4)
ETE = {"trcidr/trcidr0": "0x8000aa1", "trcidr/trcidr1": "0x4100fff0",
       "trcidr/trcidr2": "0xc0001088", "trcidr/trcidr8": "0x0", "mgmt/trcdevarch": "0x47705a13"}
# As a Skylake's kernel has it, and one CPU with ETE.
SYSFS = {
    "intel_pt": {"type": 8, "format/pt": "config:0", "format/mtc": "config:9",
                 "format/tsc": "config:10", "format/branch": "config:13",
                 "format/mtc_period": "config:14-17", "format/psb_period": "config:24-27",
                 "caps/mtc": 1, "caps/mtc_periods": "249", "caps/psb_cyc": 1,
                 "caps/psb_periods": "3f", "nr_addr_filters": 2},
    "intel_bts": {"type": 9},
    "cs_etm": {"type": 10, **{f"cpu0/{name}": value for name, value in ETE.items()}},
}


def step(operation, ids=bytes(IDS_SIZE), data=b"", flags=0):
    return struct.pack("<IIQ", operation, len(data), flags) + ids + padded(data)


class Simulated(HardwareTest):
    def simulate(self, source, piped, piece, buffer=0, ring=0, filters=(), stalls=(),
                 signal_at=None, status=0):
        """Plays a capture, with its trace cut into pieces. The reader runs after each piece, but
        for those whose numbers are in `stalls`."""
        files = {"devices/system/cpu/online": "0-1"}
        records = list(perf_data.records_of(piped))
        info = next(each.whole[16:] for each in records if each.kind == perf_data.AUXTRACE_INFO)
        numbers = struct.unpack(f"<{len(info) // 8}Q", info)
        for pmu, entries in SYSFS.items():
            if source == "pt":
                entries = {**entries, "tsc_art_ratio": f"{numbers[12]}:{numbers[13]}"}
            files |= {f"bus/event_source/devices/{pmu}/{k}": v for k, v in entries.items()}
        for name, value in files.items():
            (self.folder / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / "sys" / name).write_text(f"{value}\n")

        script, latest, flags, pieces = [words(*numbers[1:4])], {}, 0, 0
        for each in records:
            if each.kind < perf_data.ATTR:
                ids = each.whole[-IDS_SIZE:]
                latest[ids[16]] = ids
                if each.kind == perf_data.AUX:
                    (flags,) = struct.unpack_from("<Q", each.whole, 24)
                else:
                    script.append(step(WRITE_RECORD, ids, each.whole[:-IDS_SIZE]))
            for start in range(0, len(each.trace), piece):
                script.append(step(WRITE_TRACE, latest[max(each.whole[40], 0)],
                                   each.trace[start:start + piece], flags))
                pieces += 1
                if pieces not in stalls:
                    script.append(step(SEND_SIGNAL if pieces == signal_at else LET_READER_RUN))
        self.trail = self.folder / "out.1"
        return self.execute(BUILD / "tests/simulated_kernel", "sys",
                            self.write("script", b"".join(script)), "out", source, str(buffer),
                            str(ring), *filters, status=status)

    def assert_all_but_gaps(self, expected):
        """What lies between the gaps is each a part of `expected`, in order."""
        edges = [int(gap["position"].split(":")[1]) - 1 for gap in self.info()["gap_list"]]
        got, whole, at = self.addresses(), expected.tobytes(), 0
        for start, end in zip([0, *edges], [*edges, len(got)]):
            at = whole.find(got[start:end].tobytes(), at)
            self.assertGreaterEqual(at, 0)
        self.assertEqual(got[-100:], expected[-100:])
        self.assertLess(len(got), len(expected))


class Pt(Simulated):
    def export(self, *command):
        self.record(*command, input=b"100000\n")
        return self.by_thread(), self.read("export", "--format", "pt").stdout

    def export_long_turn(self):
        """Part of `worker` with no system call, so that it stays on one CPU however slow it ran."""
        self.record(PROGRAMS / "worker", input=b"200000\n")
        calls = [int(item["position"].split(":")[1]) for item in self.items("--events")]
        start, end = max(zip(calls, calls[1:]), key=lambda pair: pair[1] - pair[0])
        part = ["--from", f"1:{start + 10}", "--to", f"1:{end - 10}"]
        return ({self.info()["streams"][0]["tid"]: self.addresses(*part)},
                self.read("export", "--format", "pt", *part).stdout)

    def test_rings_that_wrap(self):
        expected, piped = self.export("sh", "-c", f"{PROGRAMS}/worker | cat")
        result = self.simulate("pt", piped, piece=3001, buffer=8192)
        # What perf chose on the real machine of perf.data.intel_pt-4.14.
        self.assertEqual(result.stdout, b"event 8 0x300e601 on 0\nevent 8 0x300e601 on 1\n")
        self.assertNotIn("lost", [gap["reason"] for gap in self.info()["gap_list"]])
        self.assert_same_threads(self.by_thread(), expected)

    def test_a_slow_reader_loses_trace_and_then_goes_on(self):
        expected, piped = self.export_long_turn()
        self.simulate("pt", piped, piece=1000, buffer=8192, stalls=range(5, 18))
        gaps = self.info()["gap_list"]
        self.assertEqual({gap["text"] for gap in gaps}, {"the trace buffer was full"})
        (tid,) = expected
        got = self.addresses("--tid", str(tid))
        self.assertLess(len(got), len(expected[tid]))
        self.assertEqual((got[:1000], got[-1000:]), (expected[tid][:1000], expected[tid][-1000:]))

    def test_snapshots_hold_the_newest(self):
        expected, piped = self.export_long_turn()
        ((tid, addresses),) = expected.items()
        self.simulate("pt", piped, piece=3001, ring=65536, signal_at=1)
        self.assertIn(self.addresses()[:100].tobytes(), addresses.tobytes())
        self.trail = self.folder / "out.2"
        late = self.addresses("--tid", str(tid))
        self.assertIn(len(late), range(1000, len(addresses)))
        self.assertEqual(late[-1000:], addresses[-1000:])
        self.assertIn("the ring has overwritten it",
                      [gap["text"] for gap in self.info()["gap_list"]])

    def test_the_pause_for_an_earlier_snapshot_is_a_gap(self):
        expected, piped = self.export_long_turn()
        ((tid, addresses),) = expected.items()
        self.simulate("pt", piped, piece=3001, ring=1 << 22, signal_at=1)
        self.trail = self.folder / "out.2"
        self.assertEqual([gap["text"] for gap in self.info()["gap_list"]],
                         ["it ran between two snapshots"])
        got = self.addresses("--tid", str(tid))
        self.assertEqual((got[:1000], got[-1000:]), (addresses[:1000], addresses[-1000:]))

    def test_filters_in_the_kernels_syntax(self):
        _, piped = self.export("true")
        program = (PROGRAMS / "worker").resolve()
        start, size = re.search(r"(\w+) (\w+) t heads",
                                self.execute("nm", "-S", program).stdout.decode()).groups()
        filters = [f"heads@{program}", f"16/0x20@{program}"]
        said = self.simulate("pt", piped, 4096, filters=filters).stdout.decode().splitlines()
        self.assertEqual(said[1], f"filter {int(start, 16):#x}/{int(size, 16):#x}@{program},"
                                  f"filter 0x10/0x20@{program}")
        self.assert_says(self.simulate("pt", piped, 4096, filters=filters * 2, status=1), "takes 2")
        self.assert_says(self.simulate("pt", piped, 4096, filters=["nonesuch"], status=1),
                         "sleep has no function")


class Others(Simulated):
    def bts(self):
        expected, branches = self.branch_trace()
        capture = Capture()
        capture.info(*BTS_INFO, 0)
        self.start_program(capture, 7)
        capture.trace(b"".join(branches), 7)
        return expected, capture.piped()

    def test_bts_ring_that_wraps(self):
        expected, piped = self.bts()
        self.simulate("bts", piped, piece=24 * 97, buffer=8192)
        self.assert_whole()
        self.assert_same(self.addresses("--pid", "7"), expected)

    def test_bts_loss(self):
        expected, piped = self.bts()
        self.simulate("bts", piped, piece=24 * 97, buffer=8192, stalls=range(2, 8))
        self.assertEqual({gap["reason"] for gap in self.info()["gap_list"]}, {"lost"})
        self.assert_all_but_gaps(expected)

    def test_bts_snapshot(self):
        expected, piped = self.bts()
        result = self.simulate("bts", piped, piece=24 * 97, ring=8192)
        self.assertEqual(result.stdout, b"event 9 0x0 on -1\n")
        self.assertEqual([(gap["position"], gap["text"]) for gap in self.info()["gap_list"]],
                         [("1:1", "the ring has overwritten it")])
        self.assert_all_but_gaps(expected)

    def test_bts_pause_for_an_earlier_snapshot_is_a_gap(self):
        expected, piped = self.bts()
        self.simulate("bts", piped, piece=24 * 97, ring=1 << 20, signal_at=2)
        self.assertEqual(self.info()["gaps"], 0)
        first = len(self.addresses())
        self.trail = self.folder / "out.2"
        self.assertEqual([(gap["position"], gap["text"]) for gap in self.info()["gap_list"]],
                         [(f"1:{first + 1}", "it ran between two snapshots")])
        self.assertEqual(self.addresses()[-100:], expected[-100:])

    def test_bts_snapshot_of_a_ring_with_room(self):
        expected, piped = self.bts()
        self.simulate("bts", piped, piece=24 * 97, ring=1 << 20)
        self.assert_whole()
        self.assert_same(self.addresses(), expected)

    def test_coresight_ring_that_wraps(self):
        folder = self.captured("coresight/001-ack_test")
        self.imports(folder)
        expected = self.addresses()
        capture = Capture()
        capture.info(3, 0, 0, 0, 0)
        for address, size, path in snapshot_dumps(folder / "cpu_0.ini"):
            capture.map(7, address, size, 0, path)
        for _ in range(3):
            capture.trace((folder / "session1.bin").read_bytes(), 7, flags=perf_data.RAW_CORESIGHT)
        result = self.simulate("coresight", capture.piped(), piece=16384, buffer=16384)
        self.assertEqual(result.stdout, b"event 10 0x0 on 0\n")
        self.assert_same(self.addresses("--pid", "7"), expected * 3)


class Here(HardwareTest):
    @cases({"pt": ("pt", "intel_pt"), "bts": ("bts", "intel_bts"), "arm": ("coresight", "cs_etm")})
    def test_no_hardware_names_the_native_source(self, case):
        source, pmu = case
        if Path("/sys/bus/event_source/devices", pmu).exists():
            self.skipTest(f"this machine has {pmu}")
        result = self.execute(self.backtrail, "record", "--source", source, "--", "touch", "ran",
                              status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "has no .*--source native")
        self.assertEqual(list(self.folder.iterdir()), [])
