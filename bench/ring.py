"""What a ring holds, its memory over a long run, and the pause for a snapshot."""

import json
import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from experiments import Bench
from measure import MEGABYTE, BenchError, Command

RING_BYTES = 64 << 20
FULL_SECONDS = 600
SAMPLES = 300
PAUSE_SOURCE = Path(__file__).resolve().with_name("ring_pause.c")
PAUSE_ROUNDS_PER_REPEAT = 3
# Each is a bit that no trail can do without, so these fill the ring.
TOSSES = RING_BYTES * 8
# Little code and much code, then many short processes, until the time is up.
MIXED_LOAD = """
end=$(($(date +%s) + {seconds}))
while [ "$(date +%s)" -lt "$end" ]; do
    {workloads}
    for i in $(seq 100); do /bin/true; done
done
"""
MIXED_WORKLOADS = ["lua", "cc1"]
MIXED_SIZE_MAX = 10


@dataclass
class History:
    held: int  # instructions
    executed: int
    snapshot_bytes: int


@dataclass
class Ring:
    histories: dict[str, History]
    seconds: int
    memory: list[float]  # the peak in each third of the long run, in MB
    pause: float  # ms
    pause_without: float


def recording(bench: Bench, trigger: str, command: Command, *options: str) -> Command:
    bench.forget()
    return [bench.backtrail, "record", "--ring", str(RING_BYTES), "--snapshot-on", trigger,
            *options, "-o", bench.trail, "--", *command]


def read_snapshot(bench: Bench, number: int) -> History:
    snapshot = bench.trail.with_suffix(f".{number}.trail")
    bench.runner.time([bench.backtrail, "info", "--json", snapshot])
    info = json.loads(bench.runner.output.read_text())
    if not info["complete"] or info["gaps"]:
        raise BenchError("the snapshot is incomplete or has gaps")
    executed = sum(int(stream["end"].split(":")[1]) - 1 for stream in info["streams"])
    return History(info["instructions"], executed, info["bytes"])


def history(bench: Bench, workload: str) -> History:
    print(f"bench: a ring on {workload}", file=sys.stderr)
    bench.runner.time(recording(bench, "exit", bench.command(workload, bench.size)))
    return read_snapshot(bench, 1)


def resident_megabytes(pid: int) -> float:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("VmRSS:"):
            return int(line.split()[1]) * 1024 / MEGABYTE
    return 0


def memory_by_thirds(bench: Bench, seconds: int) -> list[float]:
    print(f"bench: a ring for {seconds} s", file=sys.stderr)
    size = min(bench.size, MIXED_SIZE_MAX)
    workloads = "\n".join(f"{shlex.join(bench.command(w, size))} >/dev/null"
                          for w in MIXED_WORKLOADS)
    script = MIXED_LOAD.format(seconds=seconds, workloads=workloads)
    command = recording(bench, "exit", ["sh", "-ec", script])
    process = bench.runner.start(command)
    samples = []
    while process.poll() is None:
        samples.append(resident_megabytes(process.pid))
        time.sleep(seconds / SAMPLES)
    bench.runner.check(command, process.returncode)
    read_snapshot(bench, 1)
    third = -(-len(samples) // 3)
    return [max(samples[i * third:(i + 1) * third], default=0) for i in range(3)]


def pauses(bench: Bench) -> tuple[float, float]:
    """The median, over the rounds, of the longest pause: around a snapshot, and with none."""
    print("bench: the pause for a snapshot", file=sys.stderr)
    program = bench.runner.folder / "ring_pause"
    bench.runner.time(["gcc", "-O1", "-o", program, PAUSE_SOURCE])
    rounds = bench.repeats * PAUSE_ROUNDS_PER_REPEAT
    command: Command = [program, str(TOSSES * min(bench.size, 100) // 100), str(rounds)]
    bench.runner.time(recording(bench, "snapshot_here", command, "--max-snapshots", str(rounds)))
    lines = [line.split() for line in bench.runner.output.read_text().splitlines()]
    if read_snapshot(bench, rounds).snapshot_bytes < RING_BYTES * 0.9 and bench.size >= 100:
        raise BenchError("the ring was not full, so the pause means little")
    bench.forget()
    return median(float(line[1]) for line in lines), median(float(line[0]) for line in lines)


def measure_ring(bench: Bench, workloads: list[str], seconds: int) -> Ring:
    histories = {workload: history(bench, workload) for workload in workloads}
    return Ring(histories, seconds, memory_by_thirds(bench, seconds), *pauses(bench))
