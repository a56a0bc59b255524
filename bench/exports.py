"""What exporting a profile or coverage costs, against `report` on the same trail."""

import sys
from statistics import median

from experiments import Bench
from measure import Command
from results import Figure

# The workloads are stripped, so these get lines and symbols from the C library's debug file.
LIBC = ["--module", "libc.so.6"]
FORMATS: dict[str, list[str]] = {
    "folded": [], "callgrind": [], "drcov": [], "lcov": LIBC, "autofdo": LIBC, "bolt": LIBC,
}


def wall(bench: Bench, command: Command) -> float:
    times = []
    for _ in range(bench.repeats):
        bench.forget()
        times.append(bench.runner.time(command).wall)
    return median(times)


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    ratios: dict[str, list[float]] = {name: [] for name in FORMATS}
    memory = 0.0
    for workload in workloads:
        bench.runner.time(bench.under("backtrail", bench.command(workload, bench.size)))
        report = wall(bench, [bench.backtrail, "report", bench.trail])
        for name, options in FORMATS.items():
            command: Command = [bench.backtrail, "export", "--format", name, "-o", "-", *options,
                                bench.trail]
            ratios[name].append(wall(bench, command) / report)
            if name in ("folded", "callgrind"):
                memory = max(memory, bench.runner.peak_memory(command))
        print(f"bench: exporting {workload}:", {n: round(r[-1], 2) for n, r in ratios.items()},
              file=sys.stderr)
    figures = [Figure(f"`export --format {name}` over `report`, worst", max(each), "x", 2)
               for name, each in ratios.items()]
    return [*figures, Figure("`export`: peak memory, worst", memory, " MB", 300)]
