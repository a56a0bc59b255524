"""What `--module` saves, against a full recording of the same program."""

import random
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from experiments import Bench
from measure import BenchError, Command, Cost

JSON_SCRIPT = """import json
value = {"name": "trail", "sizes": list(range(20)), "inner": {"on": True, "ratio": 0.5}}
for _ in range(%d):
    value = json.loads(json.dumps(value))
print(value)
"""


@dataclass
class Saving:
    """Each is a ratio to the full recording's."""

    program: str
    kept: str
    wall: float
    cpu: float
    trail_bytes: float


def crossing_cases(bench: Bench) -> dict[str, tuple[Command, list[str]]]:
    """Programs that go in and out of the kept module all the time, or hardly ever."""
    numbers = bench.runner.folder / "numbers"
    count = 6000 * bench.size
    numbers.write_text("".join(f"{n}\n" for n in random.Random(1).sample(range(count), count)))
    cases: dict[str, tuple[Command, list[str]]] = {
        "xz -1": (["xz", "-1", "-c", numbers], ["xz"]),
        "sort": (["sort", "--parallel=1", numbers], ["sort"]),
        "json": (["/usr/bin/python3", "-I", "-c", JSON_SCRIPT % (1500 * bench.size)], ["_json*"]),
    }
    crossing = bench.backtrail.parent / "tests/programs/crossing"
    if crossing.exists():
        cases["crossing"] = ([crossing, str(300_000 * bench.size)], ["crossing"])
    return cases


def compare(bench: Bench, name: str, command: Command, choices: list[str]) -> list[Saving]:
    """A machine's speed drifts, so each run is set against the full one of its own round."""
    print(f"bench: modules of {name}", file=sys.stderr)
    bench.runner.time(command)
    expected = bench.runner.output_digest()
    tools = ["", *choices]
    runs: dict[str, list[Cost]] = {kept: [] for kept in tools}
    sizes = {}
    for number in range(bench.repeats):
        first = number % len(tools)
        for kept in tools[first:] + tools[:first]:
            bench.trail.unlink(missing_ok=True)
            options = ["-o", str(bench.trail), *(["--module", kept] if kept else [])]
            runs[kept].append(
                bench.runner.time([bench.backtrail, "record", *options, "--", *command])
            )
            if bench.runner.output_digest() != expected:
                raise BenchError(f"{name} printed something else with --module {kept}")
            if b"matched nothing" in bench.runner.errors.read_bytes():
                raise BenchError(f"{name} did not load {kept}")
            sizes[kept] = bench.trail.stat().st_size
    return [
        Saving(
            name, kept,
            median(cost.wall / full.wall for cost, full in zip(runs[kept], runs[""])),
            median(cost.cpu / full.cpu for cost, full in zip(runs[kept], runs[""])),
            sizes[kept] / sizes[""],
        )
        for kept in choices
    ]


def measure_modules(bench: Bench, workloads: list[str]) -> list[Saving]:
    cases = crossing_cases(bench)
    for name in workloads:
        command = bench.command(name, bench.size)
        cases[name] = (command, [Path(command[0]).resolve().name, "libc"])
    return [saving for name, case in cases.items() for saving in compare(bench, name, *case)]
