#!/usr/bin/env python3
"""`match`: detections and false alarms, with held-out runs. Run it alone for docs/match.md's table:

    bench/match.py build/backtrail
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from experiments import WORKLOADS_SCRIPT, Bench
from measure import BenchError, Command, Runner
from results import Figure, table

PROGRAMS = WORKLOADS_SCRIPT.parents[1] / "tests/programs"
TRAINING_RUNS = 6
HELD_OUT_RUNS = 4
RUNS = range(TRAINING_RUNS + HELD_OUT_RUNS)
ODD_SCENES = ["redirect", "chain", "list", "open_page", "sealed_page", "memory_file", "patch",
              "disk_file", "unlock", "unlock_for_child"]
STACK_SCENES = ["tail_calls", "recursion", "long_jumps", "nested_signals", "alternate_stack",
                "timer", "coroutines", "threads", "forks", "lazy_binding"]
# One more line for a workload's input, which makes it do something else as well.
ADDITIONS = {
    "sqlite": ("query.sql", "ATTACH 'other.db' AS o; CREATE TABLE IF NOT EXISTS o.t(x);"),
    "lua": ("script.lua", "io.open('other.txt', 'w'):write('x')"),
    "python": ("script.py", "open('other.txt', 'w').write('x')"),
    "cc1": ("unit.i", 'void other(void) { __asm__("nop"); }'),
}
OTHER_OPTIONS = {"gzip": "--rsyncable", "bzip2": "-v", "xz": "--check=sha256"}


@dataclass
class Row:
    name: str
    normal: int = 0
    rule_alarms: int = 0
    tolerances: list[int] = field(default_factory=list)
    held_out: list[int] = field(default_factory=list)
    model_alarms: int = 0
    odd: list[int] = field(default_factory=list)
    rule_detections: int = 0
    model_detections: int = 0


def match(bench: Bench, *arguments: str | Path) -> tuple[bool, Any]:
    command: Command = [bench.backtrail, "match", "--json", *arguments, bench.trail]
    status = bench.runner.start(command).wait()
    if status not in (0, 1):
        raise BenchError(bench.runner.errors.read_text())
    return status == 0, json.loads(bench.runner.output.read_text())


def trial(bench: Bench, row: Row, normal: list[Command], odd: list[Command]) -> Row:
    """Learns from the first normal runs, and scores the rest and the odd ones."""
    model = bench.runner.folder / "model"
    model.unlink(missing_ok=True)
    for number, command in enumerate([*normal, *odd]):
        bench.runner.start(bench.under("backtrail", command)).wait()
        bench.instructions()
        by_rule = match(bench, "all")[0]
        if number < len(normal):
            row.normal += 1
            row.rule_alarms += by_rule
        if number < TRAINING_RUNS:
            match(bench, "--learn", model)
            continue
        by_model, result = match(bench, model)
        row.tolerances.append(result["tolerance"])
        if number < len(normal):
            row.held_out.append(result["score"])
            row.model_alarms += by_model
        else:
            row.odd.append(result["score"])
            row.rule_detections += by_rule
            row.model_detections += by_model
    return row


def varied_command(bench: Bench, workload: str, run: int) -> Command:
    """The workload at 1% of its size, with other data for each run."""
    command = bench.command(workload, 1)
    small, large = (bench.runner.folder / f"inputs-{size}" for size in (1, 20))
    bench.command(workload, 20)
    folder = bench.runner.folder / f"{workload}-{run}"
    folder.mkdir()
    for name in "query.sql", "script.lua", "script.py":
        text = (small / name).read_text()
        (folder / name).write_text(text.replace("48271", str(48271 + 1009 * run)))
    lines = (large / "large.txt").read_text().splitlines(keepends=True)[3000 * run:]
    for name, count in ("large.txt", 3000), ("medium.txt", 2000), ("small.txt", 300):
        (folder / name).write_text("".join(lines[:count]))
    function = (large / "unit.i").read_text().split("\nunsigned f")[run + 1]
    (folder / "unit.i").write_text(f"unsigned f{function}\n")
    if run not in RUNS and workload in ADDITIONS:
        name, line = ADDITIONS[workload]
        with (folder / name).open("a") as file:
            print(line, file=file)
    elif run not in RUNS:
        command.insert(1, OTHER_OPTIONS[workload])
    return [word.replace(str(small), str(folder)) for word in command]


def build(bench: Bench, compiler: str, level: str, *sources: str) -> Path:
    program = bench.runner.folder / Path(sources[0]).stem
    bench.runner.time([compiler, level, "-D_GNU_SOURCE", "-pthread", "-fno-stack-protector",
                       "-I", PROGRAMS, "-o", program, *(PROGRAMS / name for name in sources),
                       *(["-lstdc++"] if sources[0].endswith(".cc") else [])])
    return program


def own_rows(bench: Bench) -> Iterator[Row]:
    chance = random.Random(1)
    oddities = build(bench, "gcc", "-O0", "behaviour/oddities.c")
    usual = [[*chance.choices(["nothing", "relock"], k=8), "coroutines"] for _ in RUNS]
    yield trial(bench, Row("`oddities`"), [[oddities, *words] for words in usual],
                [[oddities, *usual[0], scene] for scene in ODD_SCENES])
    parting = build(bench, "gcc", "-O0", "behaviour/parting.c")
    words = ["".join(chance.choices("abdejs", k=30)) for _ in RUNS]
    yield trial(bench, Row("`parting`"), [[parting, word] for word in words],
                [[parting, words[0] + letter] for letter in "rf"])
    scenes = build(bench, "gcc", "-O2", "stacks/scenes.c", "stacks/probe.c")
    row = Row("`scenes`, a model each")
    for scene in STACK_SCENES:
        trial(bench, row, [[scenes, scene] for _ in RUNS],
              [[scenes, "smash"]] if scene == "recursion" else [])
    yield row
    exceptions = build(bench, "gcc", "-O2", "stacks/exceptions.cc", "stacks/probe.c")
    yield trial(bench, Row("`exceptions`"), [[exceptions] for _ in RUNS], [])


def all_rows(bench: Bench, workloads: list[str]) -> Iterator[Row]:
    yield from own_rows(bench)
    for workload in workloads:
        *normal, odd = (varied_command(bench, workload, run) for run in range(len(RUNS) + 1))
        yield trial(bench, Row(workload), normal, [odd])


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    print("bench: match", file=sys.stderr)
    alarms = sum(row.rule_alarms + row.model_alarms for row in own_rows(bench))
    for workload in workloads:
        bench.runner.time(bench.under("backtrail", bench.command(workload, 1)))
        alarms += match(bench, "all")[0]
    return [Figure("`match`, false alarms from its rules, and from models of our own programs",
                   alarms, "", 0)]


def span(values: list[int]) -> str:
    return " to ".join(f"{value:,}" for value in sorted({min(values), max(values)}))


def cells(row: Row) -> list[str]:
    odd = [f"{row.rule_detections} of {len(row.odd)}", f"{row.model_detections} of {len(row.odd)}",
           span(row.odd)] if row.odd else [""] * 3
    return [row.name, f"{row.rule_alarms} of {row.normal}",
            f"{row.model_alarms} of {len(row.held_out)}", span(row.tolerances), span(row.held_out),
            *odd]


def main() -> None:
    workloads = subprocess.check_output([WORKLOADS_SCRIPT, "list"], text=True).split()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Runner(Path(folder)), Path(sys.argv[1]).resolve(), 1, 1)
        print(table(["program", "rules' false alarms", "model's false alarms", "tolerance",
                     "held-out scores", "rules' detections", "model's detections", "odd scores"],
                    map(cells, all_rows(bench, workloads))))


if __name__ == "__main__":
    main()
