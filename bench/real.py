#!/usr/bin/python3 -B
"""Records real programs, and compares them with native runs. See docs/programs.md."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

from measure import MEGABYTE, BenchError, Runner
from real_programs import PROGRAMS, Comparison, Row
from results import FULL_SIZE, Figure, number, table
from run import describe_machine, positive, some_of

BUSY = "busy"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[1] / "build/backtrail"
    known = [*PROGRAMS, BUSY]
    parser.add_argument("--backtrail", type=Path, default=built, metavar="PATH")
    parser.add_argument("--programs", type=some_of(known), metavar="LIST",
                        help=f"some of {','.join(known)} (default: all that are installed)")
    parser.add_argument("--size", type=positive, default=FULL_SIZE, metavar="PERCENT",
                        help="of the full work (default: %(default)s)")
    parser.add_argument("--repeats", type=positive, default=3, metavar="N",
                        help="runs behind each median (default: %(default)s)")
    parser.add_argument("--state", action="store_true",
                        help="record with --state, and verify each trail")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results there")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    options = parser.parse_args()

    if not options.backtrail.exists():
        parser.error(f"{options.backtrail} is missing; run `make`")
    if options.state:
        known.remove(BUSY)
    chosen = known if options.programs is None else options.programs
    if options.state and BUSY in chosen:
        parser.error(f"threads take turns under --state, so leave out {BUSY}")
    for name in [name for name in chosen if name != BUSY]:
        missing = " ".join(PROGRAMS[name].missing_packages())
        if missing and options.programs:
            parser.error(f"install {missing}, or choose fewer --programs")
        if missing:
            print(f"bench: leaving out {name}; install {missing}", file=sys.stderr)
            chosen.remove(name)
    options.programs = chosen
    return options


def figures(rows: dict[str, Row], thread_cost: dict[str, float], size: int) -> list[Figure]:
    found = []
    if "redis" in rows:
        share = 100 * rows["redis"].native.wall / rows["redis"].recorded.wall
        found.append(Figure("Redis throughput, of native", share, "%", 50, at_least=True))
    if thread_cost:
        name = ("CPU time for each instruction, two busy threads over one "
                f"(natively {number(thread_cost['native'])}x)")
        found.append(Figure(name, thread_cost["recorded"], "x", 1.15))
    return [dataclasses.replace(figure, judged=size >= FULL_SIZE) for figure in found]


def markdown(rows: dict[str, Row], found: list[Figure]) -> str:
    heading = ["program", "native (s)", "slowdown", "CPU time", "instructions (10⁹)", "streams",
               "trail (MB)", "gaps", "same output"]
    if any(row.verify_seconds for row in rows.values()):
        heading.append("verify (s)")
    programs = table(heading, (
        [name, number(row.native.wall), f"{number(row.recorded.wall / row.native.wall)}x",
         f"{number(row.recorded.cpu / row.native.cpu)}x",
         number(row.instructions / 1e9), str(row.streams), number(row.trail_bytes / MEGABYTE),
         str(row.gaps), "yes" if row.same_output else "NO",
         *([number(row.verify_seconds)] if row.verify_seconds else [])]
        for name, row in rows.items()
    ))
    targets = table(["figure", "measured", "target", ""], (
        [f.name, number(f.value) + f.unit,
         f"{'≥' if f.at_least else '≤'} {number(f.target)}{f.unit}", f.verdict] for f in found
    ))
    return "\n".join([programs] * bool(rows) + [targets] * bool(found))


def main() -> int:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory(prefix="backtrail-bench-") as folder:
            comparison = Comparison(Runner(Path(folder)), options.backtrail.resolve(),
                                    options.size, options.repeats, options.state)
            rows = {name: comparison.program(name) for name in options.programs if name != BUSY}
            thread_cost = comparison.thread_cost() if BUSY in options.programs else {}
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1

    found = [] if options.state else figures(rows, thread_cost, options.size)
    print(f"{describe_machine()}, {len(os.sched_getaffinity(0))} cores. "
          f"Size {options.size}%, medians of {options.repeats}.\n")
    print(markdown(rows, found), end="")
    if options.json:
        document = {
            "programs": {name: dataclasses.asdict(row) for name, row in rows.items()},
            "figures": [{**dataclasses.asdict(f), "verdict": f.verdict} for f in found],
        }
        options.json.write_text(json.dumps(document, indent=2) + "\n")

    wrong = [name for name, row in rows.items() if row.gaps or not row.same_output]
    if wrong:
        print(f"bench: other output, or gaps, from {', '.join(wrong)}", file=sys.stderr)
    return int(bool(wrong) or (options.check and any(f.verdict == "MISSED" for f in found)))


if __name__ == "__main__":
    sys.exit(main())
