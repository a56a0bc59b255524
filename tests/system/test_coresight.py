"""CoreSight: OpenCSD's test snapshots, as they are and inside perf.data."""

import hashlib
import random
import re
import shutil
import struct

import perf_data
from hardware import HardwareTest, snapshot_dumps
from harness import cases
from perf_data import Capture, words

# By trace id: instructions, exceptions and the addresses' hash, from the captures' ORIGIN.md.
SNAPSHOTS = {
    "Snowball": {0x10: (3968, 4, "1ed8233bfd33764a"), 0x11: (3577, 0, "15ce214ec25f341e")},
    "TC2": {0x10: (7205, 0, ""), 0x11: (7471, 0, ""), 0x12: (1947, 0, ""), 0x13: (9548, 0, "")},
    "juno_r1_1": {0x10: (38212, 48, "d09ec040aca959cc"), 0x11: (225, 0, "77d9974ccadb7a6d"),
                  0x13: (342, 1, "907182b22951546e"), 0x15: (1467, 2, "bd5e23f3519bb3c0")},
    "tc2-ptm-rstk-t32": {2: (192073, 2, "")},
    "001-ack_test": {2: (90654, 196, "089e8ccaa54e80bc")},
    "ete_spec_1": {1: (254, 1, "c3570acc8fd20644")},
    "trace_file_cid_vmid": {2: (29127, 35, "1f837bfe913cf3cd")},
}
JUNO_REGISTERS = (0x28000EA1, 0x4100F403, 0x488, 0, 0xCC)


class CoreSight(HardwareTest):
    def streams(self):
        return {stream["cpu"]: self.addresses("--stream", str(stream["id"]))
                for stream in self.info()["streams"] if stream["instructions"]}

    def copy(self, name):
        return shutil.copytree(self.captured(f"coresight/{name}"), self.folder / "copy",
                               copy_function=shutil.copyfile)

    def lister_ranges(self, folder):
        """The start and the count of each range that OpenCSD's own tool lists, by trace id."""
        self.need("trc_pkt_lister")
        text = self.execute("trc_pkt_lister", "-ss_dir", folder, "-decode_only",
                            "-logstdout").stdout.decode()
        ranges = {}
        for source, start, count in re.findall(
                r"ID:(\w+);.*exec range=(\w+):\[\w+\] num_i\((\d+)\)", text):
            ranges.setdefault(int(source, 16), []).append((int(start, 16), int(count)))
        return ranges

    @cases({re.sub(r"\W", "_", name): name for name in SNAPSHOTS})
    def test_snapshot(self, name):
        folder = self.captured(f"coresight/{name}")
        self.imports(folder)
        streams = self.streams()
        self.assertEqual(list(streams), list(SNAPSHOTS[name]))
        for number, (source, (count, exceptions, digest)) in enumerate(SNAPSHOTS[name].items(), 1):
            events = [item["event"] for item in self.items("--events", "--stream", str(number))]
            self.assertEqual((len(streams[source]), events.count("exception")), (count, exceptions))
            self.assertEqual(hashlib.sha256(streams[source]).hexdigest()[:len(digest)], digest)
        self.assertEqual(sum(row["self"] for row in self.functions().values()),
                         sum(map(len, streams.values())))
        self.assertTrue(self.items("--calls"))

        ranges = self.lister_ranges(folder)
        for listed, ours in zip((ranges[source] for source in sorted(ranges)), streams.values()):
            at = 0
            for start, count in listed:
                self.assertEqual(ours[at], start)
                at += count

    def test_frames_in_perf_data(self):
        """The ids come in records, as since Linux 6.3."""
        folder = self.captured("coresight/juno_r1_1")
        self.imports(folder)
        expected = {source - 0x10: addresses for source, addresses in self.streams().items()}
        capture = Capture()
        units = [word for cpu in range(6) for word in
                 (perf_data.ETM4_MAGIC, cpu, 7, 0xC1, 1 << 31 | 0x10 + 2 * cpu, *JUNO_REGISTERS)]
        capture.info(3, 1, perf_data.PMU << 32 | 6, 0, *units)
        for cpu in range(6):
            capture.add(perf_data.HW_ID, words(0x10 + cpu), 7, cpu=cpu)
        capture.trace((folder / "cstrace.bin").read_bytes(), 7)
        ((address, _, path),) = snapshot_dumps(folder / "cpu_0.ini")
        self.imports("--image", f"{path}@{address:#x}", "-", input=capture.piped())
        self.assertEqual(self.streams(), expected)

    @staticmethod
    def older_units(folder, version=1, snapshot=0):
        """A capture whose CPUs have the snapshot's ETMv3 and PTM units, in the order of ids."""
        devices = (dict(re.findall(r"(ETM\w+)\(\w+\)=(\w+)", path.read_text()))
                   for path in sorted(folder.glob("device_*.ini")))
        units = [[int(device[name], 16) for name in ("ETMCR", "ETMTRACEIDR", "ETMCCER", "ETMIDR")]
                 for device in devices if device]
        capture = Capture()
        capture.info(3, version, perf_data.PMU << 32 | len(units), snapshot, *(
            word for cpu, unit in enumerate(units)
            for word in (perf_data.ETM3_MAGIC, cpu, *[len(unit)] * version, *unit)))
        ((address, size, path),) = snapshot_dumps(folder / "cpu_0.ini")
        capture.map(7, address, size, 0, path)
        return capture

    @cases({"etm3_and_ptm": ("TC2", 1), "ptm_in_version_0": ("Snowball", 0)})
    def test_perf_data_with(self, case):
        folder = self.captured(f"coresight/{case[0]}")
        self.imports(folder)
        expected = {source - 0x10: addresses for source, addresses in self.streams().items()}
        capture = self.older_units(folder, version=case[1])
        capture.trace((folder / "cstrace.bin").read_bytes(), 7)
        self.imports(self.write("perf.data", capture.file()))
        self.assert_same_threads(self.streams(), expected)

    @cases({"wrapped": 4096, "with_room": 0})
    def test_turns_in_a_ring(self, lost):
        """Both CPUs share the first one's sink."""
        folder = self.captured("coresight/Snowball")
        capture = self.older_units(folder, snapshot=1)
        for tid, cpu in ((8, 0), (9, 1), (7, 0)):
            capture.add(perf_data.SWITCH, b"", 7, tid, cpu)
            capture.add(perf_data.SWITCH, b"", 7, tid, cpu, misc=perf_data.SWITCH_OUT)
        capture.overwrite(lost)
        capture.trace((folder / "cstrace.bin").read_bytes() + bytes(16), 7, told=False)
        self.imports(self.write("perf.data", capture.file()))
        self.assertEqual(list(map(len, self.streams().values())), [3968, 3577])
        marked = {thread["tid"] for thread in self.info()["threads"]
                  for item in self.items("--events", "--stream", str(thread["id"]))
                  if "overwritten" in (item.get("text") or "")}
        self.assertEqual(marked, {7, 8, 9} if lost else set())

    def test_a_trace_port_with_its_syncs(self):
        folder = self.copy("TC2")
        self.imports(folder)
        expected = self.streams()
        frames = struct.iter_unpack("6s10s", (folder / "cstrace.bin").read_bytes())
        (folder / "cstrace.bin").write_bytes(b"\x21\x42\x63" + b"".join(
            b"\xff\xff\xff\x7f" * (i % 7 == 0) + head + b"\xff\x7f" * (i % 3 == 0) + tail
            for i, (head, tail) in enumerate(frames)))
        metadata = folder / "trace.ini"
        metadata.write_text(metadata.read_text().replace("=coresight", "=dstream_coresight"))
        self.imports(folder)
        self.assertEqual(self.streams(), expected)

    def test_damage_is_a_gap_and_decoding_goes_on(self):
        folder = self.copy("001-ack_test")
        self.imports(folder)
        whole = self.addresses()
        trace = (folder / "session1.bin").read_bytes()
        noise = random.Random(1).randbytes(300)
        (folder / "session1.bin").write_bytes(trace[:5000] + noise + trace)
        self.imports(folder)
        self.assert_same(self.addresses()[-len(whole):], whole)
        self.assertIn("lost", [gap["reason"] for gap in self.info()["gap_list"]])

    def test_missing_files(self):
        folder = self.copy("Snowball")
        (folder / "kernel_dump.bin").unlink()
        self.assert_says(self.imports(folder), "kernel_dump.bin.*code is missing")
        self.assertEqual(self.info()["instructions"], 0)
        (folder / "cstrace.bin").unlink()
        self.assert_says(self.imports(folder, status=1), "cstrace.bin")
