"""What the tests of imports and of trace hardware share."""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import perf_data
from harness import PROGRAMS, SystemTest

CAPTURES = os.environ.get("BACKTRAIL_CAPTURES")
BTS_PROGRAM = PROGRAMS / "exact_count"
# The clock counts in nanoseconds.
BTS_INFO = (2, perf_data.PMU, 0, 1, 0, 0)


def code_segments(path):
    """The address, size and offset of each executable segment of a 64-bit ELF file."""
    data = Path(path).read_bytes()
    start, size, count = struct.unpack_from("<Q14xHH", data, 32)
    headers = (struct.unpack_from("<IIQQQQ", data, start + i * size) for i in range(count))
    return [(address, length, offset) for kind, flags, offset, address, _, length in headers
            if kind == 1 and flags & 1]


def snapshot_dumps(core):
    """The address, size and path of each dump that a CoreSight snapshot's core has."""
    found = re.findall(r"file=(\S+)\s+address=(\w+)\s+length=(\w+)", core.read_text())
    return [(int(address, 16), int(size, 16), core.parent / name) for name, address, size in found]


class HardwareTest(SystemTest):
    def captured(self, name):
        if not CAPTURES:
            self.skipTest("BACKTRAIL_CAPTURES does not name the folder of real captures")
        return Path(CAPTURES).resolve() / name

    def need(self, tool):
        if not shutil.which(tool):
            self.skipTest(f"{tool} is not installed")

    def need_perf_events(self):
        self.need("perf")
        if self.execute("perf", "stat", "-e", "cpu-clock:u", "true", status=None).returncode:
            self.skipTest("this user may not open perf events")

    def write(self, name, data):
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def imports(self, *arguments, **options):
        return self.execute(self.backtrail, "import", "--json", "-o", self.trail, *arguments,
                            **options)

    def items(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def assert_same(self, got, expected):
        """unittest would take minutes to describe how two long lists differ."""
        same = next((i for i, pair in enumerate(zip(got, expected)) if pair[0] != pair[1]), None)
        self.assertEqual((same, len(got)), (None, len(expected)))

    def by_thread(self):
        """Each thread's addresses, by its tid."""
        info = self.info()
        return {thread["tid"]: self.addresses("--stream", str(thread["id"]))
                for thread in info.get("threads") or info["streams"] if thread["instructions"]}

    def assert_same_threads(self, got, expected):
        self.assertEqual(got.keys(), expected.keys())
        for tid in expected:
            self.assert_same(got[tid], expected[tid])

    def branch_trace(self):
        """Records BTS_PROGRAM, and gives its addresses and the BTS records that it would make."""
        self.record(BTS_PROGRAM, status=None)
        ran = [(int(item["address"], 16), len(item["bytes"]) // 2) for item in self.items()
               if item["kind"] == "instruction"]
        return self.addresses(), perf_data.branch_records(ran)

    @staticmethod
    def start_program(capture, pid, path=BTS_PROGRAM, segments_from=BTS_PROGRAM):
        capture.execute(pid, Path(path).name)
        for segment in code_segments(segments_from):
            capture.map(pid, *segment, path)
