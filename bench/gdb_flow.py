"""GDB on a long trail with no state: its first prompt, moving, and pages of history."""

import json
import sys
from statistics import median

from experiments import LONG_WORKLOAD, Bench
from measure import BenchError, Command
from results import Figure

LONG_INSTRUCTIONS = 10_000_000_000
PLACES_PER_REPEAT = 15
# `reverse-next` goes back over a call to this. It needs lines, which libc6-dbg gives its caller.
STEPPED_FUNCTION = "_int_realloc"
NEVER_CALLED = "getpwnam"

# Each is timed at random places in the trail.
TIMED = {
    "`reverse-stepi`": "reverse-stepi",
    "`reverse-next` over a call": "reverse-next",
    "a page of `record instruction-history /s`": "record instruction-history /s -",
    "a page of `record function-call-history /cli`": "record function-call-history /cli -",
    "a page of `record list`": "record list -",
}

SCRIPT = """
import json, random, time
import gdb

def timed(command):
    started = time.perf_counter()
    output = gdb.execute(command, to_string=True)
    return time.perf_counter() - started, output

def position():
    return gdb.execute("monitor position", to_string=True)

random.seed(1)
gdb.execute("info record", to_string=True)
times = {{}}
for command in {commands!r}:
    for _ in range({places}):
        gdb.execute(f"record goto {{random.randrange({count} // 10, {count})}}", to_string=True)
        if command == "reverse-next":
            for step in ("tbreak {stepped}", "reverse-continue", "finish"):
                gdb.execute(step, to_string=True)
        before = position()
        seconds, output = timed(command)
        assert position() != before if "reverse" in command else output.count("\\n") >= 10, output
        times.setdefault(command, []).append(seconds)
gdb.execute("record goto end", to_string=True)
gdb.execute("break {never_called}", to_string=True)
times["search"] = [timed("reverse-continue")[0]]
assert "At instruction 1." in gdb.execute("info record", to_string=True)
print("times:", json.dumps(times))
"""


def in_gdb(bench: Bench, *arguments: str) -> Command:
    return [bench.backtrail, "gdb", "-nx", "-batch", *arguments, bench.trail]


def first_prompt(bench: Bench, program: str) -> float:
    """In seconds, beyond what GDB takes to open the program alone."""
    added = []
    for _ in range(max(bench.repeats, 3)):
        alone = bench.runner.time(["gdb", "-nx", "-batch", program]).wall
        added.append(bench.runner.time(in_gdb(bench)).wall - alone)
    return median(added)


def command_times(bench: Bench, instructions: int) -> dict[str, list[float]]:
    script = bench.runner.folder / "moves.py"
    script.write_text(SCRIPT.format(
        commands=list(TIMED.values()), places=PLACES_PER_REPEAT * bench.repeats,
        count=instructions, stepped=STEPPED_FUNCTION, never_called=NEVER_CALLED))
    bench.runner.time(in_gdb(bench, "-x", str(script)))
    _, found, rest = bench.runner.output.read_text().rpartition("times:")
    if not found:
        raise BenchError(f"GDB did not finish its moves\n{bench.runner.errors.read_text()}")
    times: dict[str, list[float]] = json.loads(rest.splitlines()[0])
    return times


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    print(f"bench: GDB on the flow of {LONG_WORKLOAD}", file=sys.stderr)
    command = bench.command(LONG_WORKLOAD, bench.size)
    bench.runner.time(bench.under("backtrail", command))
    instructions = bench.instructions()
    is_long = instructions >= LONG_INSTRUCTIONS
    # This makes the indexes of stacks and of calls.
    bench.runner.time(in_gdb(bench, "-ex", "info record"))

    size = f"{instructions / 1e9:.1f} billion instructions of flow"
    figures = [Figure(f"GDB's first prompt on {size}, beyond its own start",
                      first_prompt(bench, command[0]), " s", 1, judged=is_long)]
    times = command_times(bench, instructions)
    figures += [Figure(f"{name} on that trail, median", median(times[timed]) * 1000, " ms", 50,
                       judged=is_long) for name, timed in TIMED.items()]
    figures.append(Figure("`reverse-continue` through all of it, to no breakpoint",
                          times["search"][0], " s", 1, judged=False))
    bench.forget()
    return figures
