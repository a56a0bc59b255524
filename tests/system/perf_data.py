"""Writes and takes apart perf.data, for captures that no machine here can make.

As a program, it writes seeds for the fuzz target into the folder that it is given.
"""

import struct
import sys
from dataclasses import dataclass
from pathlib import Path

MMAP, LOST, COMM, FORK, SAMPLE, AUX, ITRACE_START, SWITCH, HW_ID = 1, 2, 3, 7, 9, 11, 12, 14, 21
ATTR, BUILD_ID, ROUND, AUXTRACE_INFO, AUXTRACE = 64, 67, 68, 70, 71
MMAP2, FEATURE, NRCPUS = 10, 80, 7
THROTTLE, LOST_SAMPLES, SWITCH_CPU_WIDE, EVENT_UPDATE, COMPRESSED2 = 5, 13, 15, 78, 83
KERNEL, USER, EXEC, SWITCH_OUT = 1, 2, 1 << 13, 1 << 13
TRUNCATED, RAW_CORESIGHT = 1, 1 << 8
PMU = 8
NONE = 0xFFFFFFFF
IN_KERNEL = 0xFFFFFFFF81000000
ETM3_MAGIC, ETM4_MAGIC, ETE_MAGIC = 0x3030303030303030, 0x4040404040404040, 0x5050505050505050

# IP, TID, TIME, CPU and IDENTIFIER; and then CALLCHAIN and BRANCH_STACK.
IDS = 1 | 2 | 4 | 128 | 1 << 16
WITH_STACKS = IDS | 32 | 2048
IDS_SIZE = 32
EXCLUDE_KERNEL, SAMPLE_ID_ALL = 1 << 5, 1 << 18


def words(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def padded(data):
    return data + bytes(-len(data) % 8)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(padded(body))) + padded(body)


def ids(pid, tid, time, cpu):
    return struct.pack("<IIQQQ", pid, tid, time, cpu, 1)


class Capture:
    """One event's records. Each that is added has the next time."""

    def __init__(self, kind=PMU, config=0, sample_type=IDS):
        self.attr = struct.pack("<IIQQQQQ", kind, 128, config, 1, sample_type, 0,
                                EXCLUDE_KERNEL | SAMPLE_ID_ALL).ljust(128, b"\0")
        self.records = []
        self.time = 1000
        self.offsets = {}

    def add(self, kind, body, pid, tid=None, cpu=0, misc=USER):
        self.time += 1000
        self.records.append(record(kind, padded(body) + ids(pid, tid or pid, self.time, cpu), misc))

    def info(self, *numbers):
        self.records.append(record(AUXTRACE_INFO, words(*numbers)))

    def execute(self, pid, name, cpu=0):
        self.add(COMM, struct.pack("<II", pid, pid) + name.encode() + b"\0", pid,
                 cpu=cpu, misc=EXEC)

    def map(self, pid, address, size, offset, path, cpu=0):
        body = struct.pack("<IIQQQ", pid, pid, address, size, offset) + bytes(Path(path)) + b"\0"
        self.add(MMAP, body, pid, cpu=cpu, misc=KERNEL if pid == NONE else USER)

    def fork(self, parent, pid, tid):
        self.add(FORK, struct.pack("<IIIIQ", pid, parent, tid, parent, 0), parent)

    def sample(self, pid, ip, callers=(), branches=()):
        self.time += 1000
        chain = words(len(callers) + 2, 2**64 - 512, ip, *callers)
        stack = words(len(branches), *(word for branch in branches for word in branch))
        body = words(1, ip) + struct.pack("<IIQQ", pid, pid, self.time, 0) + chain + stack
        self.records.append(record(SAMPLE, body, USER))

    def overwrite(self, size, cpu=0):
        """The ring has lost that much before its next snapshot; or if negative, repeats it."""
        self.offsets[cpu] = self.offsets.get(cpu, 0) + size

    def trace(self, data, pid, cpu=0, flags=0, told=True, per_thread=False, tid=None):
        """`told` adds the kernel's AUX record."""
        offset = self.offsets.get(cpu, 0)
        self.offsets[cpu] = offset + len(data)
        if told:
            self.add(AUX, words(offset, len(data), flags), pid, tid, cpu)
        header = struct.pack("<QQQIiiI", len(padded(data)), offset, self.time + 1, cpu, pid,
                             -1 if per_thread else cpu, 0)
        self.records += [record(AUXTRACE, header) + padded(data), record(ROUND, b"")]

    def piped(self):
        return b"PERFILE2" + words(16) + record(ATTR, self.attr + words(1)) + b"".join(self.records)

    def file(self):
        data = b"".join(self.records)
        header = b"PERFILE2" + words(104, 144, 112, 144, 256, len(data), 0, 0, 0, 0, 0, 0)
        return header + words(1) + self.attr + words(104, 8) + data


@dataclass
class Record:
    kind: int
    whole: bytes
    trace: bytes


def records_of(piped):
    at = 16
    while at < len(piped):
        kind, _, size = struct.unpack_from("<IHH", piped, at)
        extra = struct.unpack_from("<Q", piped, at + 8)[0] if kind == AUXTRACE else 0
        yield Record(kind, piped[at:at + size], piped[at + size:at + size + extra])
        at += size + extra


def compressed(data, piece):
    """COMPRESSED2 records, each with that much of one zstd stream, whose blocks are stored."""
    blocks = (data[at:at + 100] for at in range(0, len(data), 100))
    stream = b"\x28\xb5\x2f\xfd\0\x50" + b"".join(
        (len(block) << 3).to_bytes(3, "little") + block for block in blocks)
    parts = (stream[at:at + piece] for at in range(0, len(stream), piece))
    return [record(COMPRESSED2, words(len(part)) + part) for part in parts]


def branch_records(instructions):
    """BTS of user code that ran these (address, length) pairs, and then entered the kernel."""
    branches = [(IN_KERNEL, instructions[0][0])]
    for (address, length), (following, _) in zip(instructions, instructions[1:]):
        if following != address + length:
            branches.append((address, following))
    branches.append((instructions[-1][0], IN_KERNEL))
    return [words(source, target, 0) for source, target in branches]


def write_seeds(folder):
    folder.mkdir(exist_ok=True)
    (folder / "x86").write_bytes(b"\x90\x75\xfd\xff\xe0")  # nop; jne back; jmp rax
    (folder / "arm").write_bytes(bytes.fromhex("1f2003d5e1ffff5400001fd6"))  # the same
    psb = b"\x02\x82" * 8 + b"\x19" + words(5000)[:7] + b"\x99\x01\x7d\0\x10\0\0\0\0\x02\x23"
    etm = bytes(11) + b"\x80\x01\x00\x04\x85" + words(0x800)[:8] + b"\x30\xf7\xf7\xf6\xf7"
    traces = {
        "pt": ((1, PMU, 0, 1, 0, 1, 0x400, 0x800, 2, 0, 1), "x86", psb + b"\x1c\x2d\0\x10" * 3, 0),
        "bts": ((2, PMU, 0, 0, 0, 0, 0), "x86", words(0x1001, 0x1000, 0, 0x1003, 0x1000, 0), 0),
        "coresight": ((3, 1, PMU << 32 | 1, 0, ETM4_MAGIC, 0, 7, 1, 0x10, 0x28000EA1, 0x4100F403,
                       0x488, 0, 0), "arm", etm, RAW_CORESIGHT),
        "samples": (None, "x86", None, 0),
    }
    for name, (info, code, trace, flags) in traces.items():
        capture = Capture(config=0x400) if info else Capture(0, 0, WITH_STACKS)
        if info:
            capture.info(*info)
        capture.execute(7, "seed")
        capture.map(7, 0x1000, 0x1000, 0, folder / code)
        capture.map(NONE, IN_KERNEL, 0x1000, IN_KERNEL, "[kernel.kallsyms]_text")
        capture.fork(7, 8, 8)
        for pid in (7, 8, 7):
            if info:
                capture.add(SWITCH, b"", pid)
                capture.trace(trace, pid, flags=flags)
                capture.add(SWITCH, b"", pid, misc=SWITCH_OUT)
            else:
                capture.sample(pid, 0x1001, [0x1003, IN_KERNEL], [(0x1001, 0x1000, 0x51)])
        capture.add(LOST, words(1, 2), 7)
        (folder / f"{name}.data").write_bytes(capture.file())
        (folder / f"{name}.piped").write_bytes(capture.piped())


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]).resolve())
