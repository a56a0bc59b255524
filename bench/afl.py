"""AFL++'s executions a second through `backtrail afl`, against a build with afl-cc."""

import re
import shutil
import sys
from statistics import median

from experiments import WORKLOADS_SCRIPT, Bench
from measure import BenchError, Command
from results import Figure

EXAMPLE = WORKLOADS_SCRIPT.parents[1] / "examples/maze.c"
SECONDS = 5
SETTINGS = ["AFL_NO_UI=1", "AFL_SKIP_CPUFREQ=1", "AFL_TRY_AFFINITY=1",
            "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES=1"]


def speed(bench: Bench, target: Command) -> float:
    findings = bench.runner.folder / "findings"
    shutil.rmtree(findings, ignore_errors=True)
    bench.runner.time(["env", *SETTINGS, "afl-fuzz", "-V", str(SECONDS), "-i",
                       bench.runner.folder / "seeds", "-o", findings, "--", *target])
    statistics = (findings / "default/fuzzer_stats").read_text()
    found = re.search(r"execs_per_sec +: ([\d.]+)", statistics)
    if not found:
        raise BenchError("afl-fuzz did not give its speed")
    return float(found[1])


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    print("bench: afl", file=sys.stderr)
    folder = bench.runner.folder
    (folder / "seeds").mkdir(exist_ok=True)
    (folder / "seeds/first").write_bytes(b"aaaa")
    for compiler in "gcc", "afl-cc":
        bench.runner.time([compiler, "-O2", "-o", folder / f"maze-{compiler}", EXAMPLE])
    shares = [speed(bench, [bench.backtrail, "afl", "--", folder / "maze-gcc"])
              / speed(bench, [folder / "maze-afl-cc"]) for _ in range(bench.repeats)]
    return [Figure("`afl`, executions a second over afl-cc's", 100 * median(shares), "%", 40, True)]
