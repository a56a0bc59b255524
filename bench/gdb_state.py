"""GDB on trails with state: moving back a little, and a long way back to a watchpoint."""

import re
import sys
from statistics import median

from experiments import LONG_WORKLOAD, THREADED_WORKLOADS, Bench
from gdb_flow import TIMED, command_times, in_gdb
from measure import BenchError
from results import Figure

STRETCH = 1_000_000_000
# The share of the bench's size at which every workload runs a little longer than that.
PERCENT = 50

# The C library sets this once, before main. GDB checks that the stop is that write.
SCRIPT = """
import time
import gdb

gdb.execute("watch -l *(long *)&program_invocation_short_name")
started = time.perf_counter()
gdb.execute("reverse-continue")
print("seconds:", time.perf_counter() - started)
"""


def search_time(bench: Bench, start: int) -> float:
    script = bench.runner.folder / "watch.py"
    script.write_text(SCRIPT)
    bench.runner.time(in_gdb(bench, "--at", f"1:{start}", "-x", str(script)))
    found = re.search(r"(?s)Old value.*seconds: (\S+)", bench.runner.output.read_text())
    if not found:
        raise BenchError(f"GDB did not reach the watchpoint\n{bench.runner.errors.read_text()}")
    return float(found[1])


def measure_workload(bench: Bench, name: str) -> list[Figure]:
    print(f"bench: GDB on the state of {name}", file=sys.stderr)
    command = bench.command(name, max(bench.size * PERCENT // 100, 1))
    native = median(bench.runner.time(command).wall for _ in range(bench.repeats))
    bench.runner.time(bench.under("state", command))
    instructions = bench.instructions()
    stretch = min(STRETCH, instructions)
    seconds = median(search_time(bench, stretch) for _ in range(bench.repeats))
    figures = [Figure(f"`reverse-continue` to a watchpoint {stretch / 1e9:.2g} billion "
                      f"instructions back, in {name}", seconds, " s",
                      5 * native * stretch / instructions + 0.5, judged=stretch == STRETCH)]
    if name == LONG_WORKLOAD:
        times = command_times(bench, instructions)
        figures += [Figure(f"{title} with state, median", median(times[timed]) * 1000, " ms", 50)
                    for title, timed in TIMED.items()]
    bench.forget()
    return figures


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    """A stretch's native time is its share of the run's, so it must all be in one thread."""
    return [figure for name in workloads if name not in THREADED_WORKLOADS
            for figure in measure_workload(bench, name)]
