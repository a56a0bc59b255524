#!/usr/bin/python3 -B
"""Measures Backtrail against native runs, its peers and its targets. See docs/performance.md."""

import argparse
import dataclasses
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from experiments import PEERS, WORKLOADS_SCRIPT, Bench
from measure import BenchError, Runner
from modules import measure_modules
from parts import MODULES, measure_part
from replay import measure_call, measure_replay
from results import FULL_SIZE, Results, figures, markdown
from ring import FULL_SECONDS, measure_ring
from who_wrote import measure_search

PARTS = ["record", "timing", "startup", "report", "length", "ring", "modules", "replay",
         "who-wrote", *MODULES]


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = [] if text == "none" else text.split(",")
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return chosen

    return parse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def parse_options() -> argparse.Namespace:
    workloads = subprocess.check_output([WORKLOADS_SCRIPT, "list"], text=True).split()
    parser = argparse.ArgumentParser(description=__doc__)
    built = WORKLOADS_SCRIPT.parents[1] / "build/backtrail"
    parser.add_argument("--backtrail", type=Path, default=built, metavar="PATH")
    for option, known in (("workloads", workloads), ("tools", list(PEERS)), ("parts", PARTS)):
        parser.add_argument(
            f"--{option}", type=some_of(known), default=known, metavar="LIST",
            help=f"'none', or some of {','.join(known)} (default: all)",
        )
    parser.add_argument("--size", type=positive, default=FULL_SIZE, metavar="PERCENT",
                        help="of the full workloads (default: %(default)s)")
    parser.add_argument("--repeats", type=positive, default=3, metavar="N",
                        help="runs behind each median (default: %(default)s)")
    parser.add_argument("--ring-seconds", type=positive, metavar="N",
                        help=f"of the long ring run (default: {FULL_SECONDS}, scaled by --size)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every sample there")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="copy the tables there")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    options = parser.parse_args()

    peers = options.tools if "record" in options.parts else []
    for program in [options.backtrail, "/usr/bin/time", *(PEERS[peer][0] for peer in peers)]:
        if not shutil.which(program):
            parser.error(f"{program} is missing; `make bench` builds and installs what is needed")
    return options


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, Linux {platform.release()}"


def run(options: argparse.Namespace, folder: Path) -> Results:
    bench = Bench(Runner(folder), options.backtrail.resolve(), options.size, options.repeats)
    results = Results(describe_machine(), len(os.sched_getaffinity(0)), bench.size, bench.repeats)
    if "record" in options.parts:
        results.workloads = {w: bench.workload(w, options.tools) for w in options.workloads}
    if "timing" in options.parts:
        results.timed = {w: bench.timed(w) for w in options.workloads}
    if "startup" in options.parts:
        results.startup = bench.startup()
    if "report" in options.parts:
        results.reports = {w: bench.report(w) for w in options.workloads}
    if "length" in options.parts:
        results.lengths = bench.lengths()
    if "ring" in options.parts:
        seconds = options.ring_seconds or FULL_SECONDS * min(bench.size, FULL_SIZE) // FULL_SIZE
        results.ring = measure_ring(bench, options.workloads, seconds)
    if "modules" in options.parts:
        results.savings = measure_modules(bench, options.workloads)
    if "replay" in options.parts:
        results.replays = measure_replay(bench, options.workloads)
        results.logged_call = measure_call(bench)
    if "who-wrote" in options.parts:
        results.searches = {w: measure_search(bench, w) for w in options.workloads}
    for part in options.parts:
        if part in MODULES:
            results.further += measure_part(part, bench, options.workloads)
    return results


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="backtrail-bench-") as folder:
            results = run(options, Path(folder))
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1

    tables = markdown(results)
    print(tables, end="")
    judged = [{**dataclasses.asdict(f), "verdict": f.verdict} for f in figures(results)]
    if options.markdown:
        options.markdown.write_text(tables)
    if options.json:
        document = {**dataclasses.asdict(results), "figures": judged}
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    return int(options.check and any(f["verdict"] == "MISSED" for f in judged))


if __name__ == "__main__":
    sys.exit(main())
