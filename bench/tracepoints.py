"""A tracepoint that collects the registers and a variable, against GDB's breakpoint commands."""

import re
import sys
from pathlib import Path
from statistics import median

from experiments import Bench
from measure import BenchError, Command
from results import Figure

SOURCE = Path(__file__).resolve().with_name("tracepoint.c")
BREAKPOINT_HITS = 3000
TRACEPOINT_HITS = 250_000
TARGET = 1000

LOGGING = """break work
commands
silent
info registers
print total
continue
end
run
"""
TRACEPOINT = """set trace-buffer-size 1000000000
trace work
actions
collect $regs, total
end
"""
LIVE = TRACEPOINT + "break done\ntstart\ncontinue\n"
AFTERWARDS = TRACEPOINT + """python
import time
start = time.perf_counter()
gdb.execute("tstart")
print("seconds %.9f" % (time.perf_counter() - start))
end
"""
LAST_FRAME = f"tstop\ntfind {TRACEPOINT_HITS - 1}\nprint total\n"


def seconds_a_hit(bench: Bench, gdb: Command, script: str, operands: Command, hits: int) -> float:
    """Fails unless the value at the last hit was logged."""
    path = bench.runner.folder / "script.gdb"
    path.write_text(script)
    bench.runner.time([*gdb, "-nx", "-batch", "-x", path, *operands])
    output = bench.runner.output.read_text()
    seconds = re.search(r"^seconds ([\d.]+)$", output, re.MULTILINE)
    if not seconds or f" = {(hits - 1) * (hits - 2) // 2}\n" not in output:
        raise BenchError(f"GDB did not log every hit:\n{output[-2000:]}")
    return float(seconds[1]) / hits


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    print("bench: tracepoints", file=sys.stderr)
    program = bench.runner.folder / "tracepoint"
    bench.runner.time(["gcc", "-O2", "-g", "-o", program, SOURCE])
    ours: Command = [bench.backtrail, "gdb"]
    samples = []
    for _ in range(bench.repeats):
        bench.forget()
        logging = seconds_a_hit(bench, ["gdb"], LOGGING,
                                ["--args", program, str(BREAKPOINT_HITS)], BREAKPOINT_HITS)
        live = seconds_a_hit(bench, ours, LIVE + LAST_FRAME,
                             ["-o", bench.trail, "--", program, str(TRACEPOINT_HITS)],
                             TRACEPOINT_HITS)
        afterwards = seconds_a_hit(bench, ours, AFTERWARDS + LAST_FRAME, [bench.trail],
                                   TRACEPOINT_HITS)
        samples.append((logging, live, afterwards))
    bench.forget()
    logging, live, afterwards = (median(column) for column in zip(*samples))
    return [
        Figure(f"a tracepoint {when} ({cost * 1e9:.0f} ns a hit), faster than GDB's breakpoint "
               f"commands ({logging * 1e6:.0f} µs)", logging / cost, "x", TARGET, True)
        for when, cost in (("live", live), ("after the fact", afterwards))
    ]
