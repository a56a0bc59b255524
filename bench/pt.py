"""Decoding Intel PT that `export --format pt` made from the workloads."""

import json
import os
import select
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from experiments import WORKLOADS_SCRIPT, Bench, median_cost
from measure import MEGABYTE, BenchError, Command
from results import Figure

BENCH = WORKLOADS_SCRIPT.parent
# Percent of full size: each makes about a billion instructions, which is 25 to 110 MB of trace.
SHARES = {"gzip": 35, "bzip2": 25, "xz": 40, "sqlite": 10, "lua": 10, "python": 10, "cc1": 20}
MEMORY_WORKLOAD = "lua"
LIBIPT_SECONDS = 3
DELAY_SAMPLES = 20
PATIENCE = 10

# A loop of `ptwrite eax` at 0x1000, a PSB+ that starts there, and the head of a PTW packet.
PTWRITE_LOOP = b"\xf3\x0f\xae\xe0\xeb\xfa"
PSB_PLUS = b"\x02\x82" * 8 + b"\x99\x01\x7d\x00\x10\0\0\0\0\x02\x23"
PTW = b"\x02\x12"


@dataclass
class Speeds:
    """In MB of trace a second."""

    libipt: float
    one_core: float
    two_cores: float


def capture(bench: Bench, workload: str, size: int) -> tuple[Path, int]:
    """Gives the perf.data, and how many instructions it holds."""
    bench.runner.time(bench.under("backtrail", bench.command(workload, size)))
    data = bench.runner.folder / "perf.data"
    bench.runner.time([bench.backtrail, "export", "--format", "pt", "-o", data, bench.trail])
    return data, bench.instructions()


def importing(bench: Bench, jobs: int, *arguments: str | Path) -> Command:
    bench.trail.unlink(missing_ok=True)
    return [bench.backtrail, "import", "--json", "--jobs", str(jobs), "-o", bench.trail, *arguments]


def import_seconds(bench: Bench, data: Path, instructions: int, jobs: int) -> float:
    costs = []
    for _ in range(bench.repeats):
        costs.append(bench.runner.time(importing(bench, jobs, data)))
        totals = json.loads(bench.runner.output.read_text())
        if (totals["instructions"], totals["gaps"]) != (instructions, 0):
            raise BenchError(f"the import has not the {instructions} instructions: {totals}")
    return median_cost(costs).wall


def measure_speeds(bench: Bench, workload: str) -> Speeds:
    print(f"bench: pt {workload}", file=sys.stderr)
    data, instructions = capture(bench, workload, max(1, bench.size * SHARES[workload] // 100))
    bench.runner.time([bench.runner.folder / "pt_blocks", data, str(LIBIPT_SECONDS)])
    size, _, seconds = map(float, bench.runner.output.read_text().split())
    megabytes = data.stat().st_size / MEGABYTE
    return Speeds(size / MEGABYTE / seconds,
                  megabytes / import_seconds(bench, data, instructions, 1),
                  megabytes / import_seconds(bench, data, instructions, 2))


def memory_growth(bench: Bench) -> float:
    short = max(1, bench.size * 2 // 100)
    peaks = [bench.runner.peak_memory(importing(bench, 2, data))
             for data, _ in (capture(bench, MEMORY_WORKLOAD, size) for size in (short, 10 * short))]
    return peaks[1] / peaks[0]


def await_words(descriptor: int, words: bytes) -> None:
    seen = b""
    while words not in seen:
        more = select.select([descriptor], [], [], PATIENCE)[0] and os.read(descriptor, 4096)
        if not more:
            raise BenchError(f"history --follow never showed {words!r}")
        seen += more


def delays(bench: Bench) -> list[float]:
    """From writing a packet into `import -` until `history --follow` prints it, in ms."""
    image = bench.runner.folder / "loop"
    image.write_bytes(PTWRITE_LOOP)
    command = importing(bench, 2, "--image", f"{image}@0x1000", "-")
    measured = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          bufsize=0) as importer:
        assert importer.stdin
        importer.stdin.write(PSB_PLUS + PTW + bytes(4))
        while not bench.trail.exists() and importer.poll() is None:
            time.sleep(0.1)
        with subprocess.Popen([bench.backtrail, "history", "--follow", "--events", bench.trail],
                              stdout=subprocess.PIPE) as follower, importer.stdin:
            assert follower.stdout
            for number in range(1, DELAY_SAMPLES + 2):
                time.sleep(0.05 + number % 7 / 100)
                started = time.perf_counter()
                importer.stdin.write(PTW + struct.pack("<I", number))
                await_words(follower.stdout.fileno(), b"ptwrite %#x" % number)
                measured.append(1000 * (time.perf_counter() - started))
    # The first includes the follower's start.
    return measured[1:]


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    bench.runner.time(["gcc", "-O2", "-I", BENCH.parent / "src", "-o", "pt_blocks",
                       BENCH / "pt_blocks.c", "-lipt"])
    speeds = {workload: measure_speeds(bench, workload) for workload in workloads}
    every = speeds.values()
    delay = delays(bench)
    figures = [
        Figure("PT to a written trail, one core, geomean",
               geometric_mean(each.one_core for each in every), " MB/s", 100, True),
        Figure("the same, over libipt's block decoder",
               geometric_mean(each.one_core / each.libipt for each in every), "x", 5, True),
        Figure("PT on two cores, over one",
               geometric_mean(each.two_cores / each.one_core for each in every), "x", 1.7, True),
        Figure("a followed pipe's delay, median", median(delay), " ms", 100),
        Figure("a followed pipe's delay, longest", max(delay), " ms", 100),
        Figure("importing PT: memory on ten times the input", memory_growth(bench), "x", 1.1),
    ]
    for name, each in speeds.items():
        figures.append(Figure(f"PT of {name} on one core (libipt {each.libipt:.1f}; two cores "
                              f"{each.two_cores:.0f})", each.one_core, " MB/s", 100, True, False))
    return figures
