"""Importing CoreSight trace, against OpenCSD decoding it and writing nothing.

The trace is ETE: that of a made-up loop, and if BACKTRAIL_CAPTURES names the folder of real
captures, many copies of OpenCSD's 001-ack_test.
"""

import configparser
import json
import os
import random
import struct
from pathlib import Path

from experiments import WORKLOADS_SCRIPT, Bench, median_cost
from measure import BenchError
from results import Figure

BENCH = WORKLOADS_SCRIPT.parent
TRACE_BYTES = 8 << 20
START = 0x10000
BRANCHES = 60

NOP, SKIP_ONE_IF_EQUAL, BRANCH = 0xD503201F, 0x54000040, 0x14000000
# A-sync, trace info, trace on, and the head of a 64-bit address with context.
OPENING = bytes(11) + b"\x80\x01\x00\x04\x85"
AARCH64_USER = b"\x30"
THREE_ATOMS = 0xF8

UNIT = {"TRCCONFIGR": 1, "TRCTRACEIDR": 2, "TRCDEVARCH": 0x47705A13, "TRCIDR0": 0x8000AA1,
        "TRCIDR1": 0x4100FFF0, "TRCIDR2": 0xC0001088, "TRCIDR8": 0}

Dumps = list[tuple[int, bytes]]


def made_up(size: int) -> tuple[bytes, Dumps]:
    """A loop with a branch in every five instructions or so, each taken at random."""
    words = [NOP, NOP, NOP, NOP, SKIP_ONE_IF_EQUAL, NOP] * (BRANCHES - 1)
    words.append(BRANCH | -len(words) & 0x3FFFFFF)
    chance = random.Random(1)
    trace = bytearray(OPENING + struct.pack("<BB6s", 0, START >> 9 & 0x7F,
                                            (START >> 16).to_bytes(6, "little")) + AARCH64_USER)
    while len(trace) < size:
        trace += bytes(THREE_ATOMS | chance.getrandbits(3) for _ in range(BRANCHES // 3))
        trace[-1] |= 4
    return bytes(trace), [(START, struct.pack(f"<{len(words)}I", *words))]


def repeated(folder: Path, size: int) -> tuple[bytes, Dumps]:
    core = configparser.ConfigParser()
    core.read(folder / "cpu_0.ini")
    trace = (folder / "session1.bin").read_bytes()
    return trace * max(1, size // len(trace)), [
        (int(dump["address"], 16), (folder / dump["file"]).read_bytes())
        for name, dump in core.items() if name.startswith("dump")]


def write_snapshot(folder: Path, trace: bytes, dumps: Dumps) -> None:
    registers = "".join(f"{name}={value:#x}\n" for name, value in UNIT.items())
    core = "".join(f"[dump{address}]\nfile={address}\naddress={address:#x}\n"
                   for address, _ in dumps)
    texts = {
        "snapshot.ini": "[device_list]\na=core.ini\nb=unit.ini\n[trace]\nmetadata=trace.ini\n",
        "core.ini": f"[device]\nname=core\nclass=core\ntype=Cortex-A53\n{core}",
        "unit.ini": f"[device]\nname=unit\nclass=trace_source\ntype=ETE\n[regs]\n{registers}",
        "trace.ini": "[trace_buffers]\nbuffers=b\n[b]\nname=b\nfile=trace\nformat=source_data\n"
                     "[source_buffers]\nunit=b\n[core_trace_sources]\ncore=unit\n",
    }
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    for address, code in dumps:
        (folder / str(address)).write_bytes(code)
    (folder / "trace").write_bytes(trace)


def ratio(bench: Bench, trace: bytes, dumps: Dumps) -> float:
    folder = bench.runner.folder / "snapshot"
    write_snapshot(folder, trace, dumps)
    code = [word for address, _ in dumps for word in (str(address), str(folder / str(address)))]
    alone, ours = [], []
    for _ in range(bench.repeats):
        alone.append(bench.runner.time([folder.parent / "coresight_alone", folder / "trace",
                                        *code]))
        expected = int(bench.runner.output.read_text())
        bench.trail.unlink(missing_ok=True)
        ours.append(bench.runner.time([bench.backtrail, "import", "--json", "-o", bench.trail,
                                       folder]))
        totals = json.loads(bench.runner.output.read_text())
        if not expected or totals["instructions"] != expected:
            raise BenchError(f"the import has not the {expected} instructions: {totals}")
    return median_cost(ours).cpu / median_cost(alone).cpu


def measure(bench: Bench, _workloads: list[str]) -> list[Figure]:
    bench.runner.time(["gcc", "-O2", "-o", "coresight_alone", BENCH / "coresight_alone.c",
                       "-lopencsd_c_api"])
    size = TRACE_BYTES * bench.size // 100
    traces = {"a made-up loop": made_up(size)}
    if captures := os.environ.get("BACKTRAIL_CAPTURES"):
        traces["001-ack_test"] = repeated(Path(captures, "coresight/001-ack_test"), size)
    return [Figure(f"CoreSight to a trail over OpenCSD alone, CPU time, {name}",
                   ratio(bench, *trace), "x", 1.3) for name, trace in traces.items()]
