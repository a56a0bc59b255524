"""How well `extract --auto` stands for each workload, and what it costs."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from statistics import mean, median

from experiments import THREADED_WORKLOADS, Bench
from measure import BenchError
from results import Figure

# Native runs and rounds of the benchmarks take turns, so that both meet the same machine.
ROUNDS = 3


@dataclass
class Extracted:
    count: int
    passed: int
    share: float
    overlap: float
    error: float
    cost: float


def second_iteration(bench: Bench, name: str) -> int | None:
    """Its nanoseconds, or None if the benchmark fails its check."""
    try:
        bench.runner.time([bench.runner.folder / "phases" / name, "2"])
    except BenchError:
        return None
    return int(re.findall(r" nanoseconds=(\d+)", bench.runner.output.read_text())[-1])


def measure_workload(bench: Bench, workload: str) -> Extracted:
    print(f"bench: extracting from {workload}", file=sys.stderr)
    command, folder = bench.command(workload, bench.size), bench.runner.folder / "phases"
    bench.forget()
    bench.runner.time([bench.backtrail, "record", "--state", "-o", bench.trail, "--", *command])
    cost = bench.runner.time([bench.backtrail, "extract", "--auto", "-o", folder, bench.trail]).wall
    manifest = json.loads((folder / "manifest.json").read_text())
    phases, total = manifest["benchmarks"], manifest["instructions"]
    natives, ratios, failed = [], [], set()
    for _ in range(ROUNDS * bench.repeats):
        times = [second_iteration(bench, phase["file"]) for phase in phases]
        failed |= {i for i, time in enumerate(times) if time is None}
        pace = sum(p["weight"] * (t or 0) / p["instructions"] for p, t in zip(phases, times))
        natives.append(bench.runner.time(command).wall)
        ratios.append(pace * total / 1e9 / natives[-1])
    shutil.rmtree(folder)
    result = Extracted(len(phases), len(phases) - len(failed),
                       sum(phase["instructions"] for phase in phases) / total, manifest["overlap"],
                       median(ratios) - 1, cost / median(natives))
    print(f"bench: {result}", file=sys.stderr)
    return result


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    each = [measure_workload(bench, name) for name in workloads if name not in THREADED_WORKLOADS]
    if not each:
        return []
    passed = sum(e.passed for e in each) / sum(e.count for e in each)
    return [
        Figure("extracted benchmarks that pass their own check", 100 * passed, "%", 100, True),
        Figure("`--auto`: benchmarks, most", max(e.count for e in each), "", 30),
        Figure("`--auto`: instructions that they run, most", 100 * max(e.share for e in each),
               "%", 10),
        Figure("`--auto`: overlap of profiles, least", 100 * min(e.overlap for e in each), "%", 90,
               True),
        Figure("`--auto`: error of the predicted time, mean",
               100 * mean(abs(e.error) for e in each), "%", 10),
        Figure("`--auto`: its own time over native, worst", max(e.cost for e in each), "x", 15),
    ]
