"""What `--state` costs, and how fast its trails replay."""

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from experiments import Bench, median_cost

SEEK_SOURCE = Path(__file__).resolve().with_name("replay_seek.c")
CALLS_AT_FULL_SIZE = 2_000_000


@dataclass
class Replayed:
    slowdown: float
    trail_bytes: int
    verify: float  # over the recording's wall time
    median_seek: float
    longest_seek: float


def build_seeker(bench: Bench) -> Path:
    program, build = bench.runner.folder / "replay_seek", bench.backtrail.parent
    bench.runner.time(["gcc", "-O1", f"-I{SEEK_SOURCE.parents[1]}/include", "-o", program,
                       SEEK_SOURCE, f"-L{build}", f"-Wl,-rpath,{build}", "-lbacktrail"])
    return program


def measure_workload(bench: Bench, name: str, seeker: Path) -> Replayed:
    print(f"bench: replaying {name}", file=sys.stderr)
    runs = bench.interleave(bench.command(name, bench.size), [], bench.repeats, "state")
    recording = median_cost(runs["state"]).wall
    verifying = median(bench.runner.time([bench.backtrail, "verify", bench.trail]).wall
                       for _ in range(bench.repeats))
    bench.runner.time([seeker, bench.trail])
    seeks = [float(line) for line in bench.runner.output.read_text().split()]
    return Replayed(recording / median_cost(runs["native"]).wall, bench.trail.stat().st_size,
                    verifying / recording, median(seeks), max(seeks))


def measure_replay(bench: Bench, workloads: list[str]) -> dict[str, Replayed]:
    seeker = build_seeker(bench)
    return {name: measure_workload(bench, name, seeker) for name in workloads}


def measure_call(bench: Bench) -> float:
    """The seconds added to a system call. Half are reads, whose byte is logged."""
    print("bench: a logged system call", file=sys.stderr)
    calls = CALLS_AT_FULL_SIZE * bench.size // 100
    command = ["/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={calls // 2}",
               "status=none"]
    runs = bench.interleave(command, [], bench.repeats, "state")
    return (median_cost(runs["state"]).wall - median_cost(runs["native"]).wall) / calls
