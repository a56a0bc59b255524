"""Debian's own Arm programs under qemu-user: recorded, alone, and with QEMU's log of blocks."""

import sys
from pathlib import Path
from statistics import geometric_mean, median

from experiments import Bench
from measure import BenchError, Command, Cost
from results import Figure

FETCH = Path(__file__).resolve().parents[1] / "scripts/fetch-guests"
QEMUS = {"arm64": "qemu-aarch64", "armhf": "qemu-arm"}
PROGRAMS = ["gzip", "bzip2", "lua", "sqlite"]
# Of the native workloads' size. QEMU's log is so slow that it gets the smallest inputs.
SIZE_DIVISOR = 5
LOGGED_SIZE = 1
LOGGED = [("arm64", "gzip"), ("armhf", "bzip2"), ("arm64", "lua")]


class Guest:
    """One program of one architecture, with its input."""

    def __init__(self, bench: Bench, architecture: str, workload: str, size: int) -> None:
        guests = bench.backtrail.parent / "guests"
        part = f"programs-{architecture}"
        bench.runner.time([FETCH, guests, part])
        native, *arguments = bench.command(workload, size)
        name = Path(native).name
        root = guests / part
        program = next(path for path in (root / "bin" / name, root / "usr/bin" / name)
                       if path.exists())
        self.bench = bench
        self.name = f"{workload} on {architecture}"
        self.qemu: Command = [QEMUS[architecture], "-L", root]
        self.command: Command = [program, *arguments]

    def alone(self, *options: str | Path) -> Cost:
        return self.bench.runner.time([*self.qemu, *options, *self.command])

    def recorded(self) -> Cost:
        """Its output must be that of the run before."""
        runner = self.bench.runner
        expected = runner.output_digest()
        cost = runner.time(self.bench.under("backtrail", self.command))
        if runner.output_digest() != expected:
            raise BenchError(f"{self.name} printed something else when it was recorded")
        self.bench.instructions()
        return cost


def slowdown(guest: Guest) -> tuple[float, float]:
    """In elapsed time, and in the CPU time of QEMU and the recorder together."""
    print(f"bench: recording {guest.name}", file=sys.stderr)
    pairs = [(guest.alone(), guest.recorded()) for _ in range(guest.bench.repeats)]
    return (median(recorded.wall / alone.wall for alone, recorded in pairs),
            median(recorded.cpu / alone.cpu for alone, recorded in pairs))


def against_log(guest: Guest) -> tuple[float, float]:
    """How many times faster recording is, and how many percent less it writes."""
    print(f"bench: logging {guest.name}", file=sys.stderr)
    log = guest.bench.runner.folder / "qemu.log"
    logged = guest.alone("-d", "exec,nochain", "-D", log)
    log_bytes = log.stat().st_size
    log.unlink()
    recorded = guest.recorded()
    return logged.wall / recorded.wall, 100 * (1 - guest.bench.trail.stat().st_size / log_bytes)


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    size = max(1, bench.size // SIZE_DIVISOR)
    slowdowns = {}
    for architecture in QEMUS:
        for workload in (name for name in PROGRAMS if name in workloads):
            guest = Guest(bench, architecture, workload, size)
            slowdowns[guest.name] = slowdown(guest)
    figures = [Figure(f"qemu-user: recording {name}, against QEMU alone", wall, "x", 1.6)
               for name, (wall, _) in slowdowns.items()]
    if slowdowns:
        figures.append(Figure("qemu-user: the same in CPU time, with the recorder's, geomean",
                              geometric_mean(cpu for _, cpu in slowdowns.values()), "x", 1.6))

    for architecture, workload in (pair for pair in LOGGED if pair[1] in workloads):
        guest = Guest(bench, architecture, workload, LOGGED_SIZE)
        speed, saving = against_log(guest)
        figures += [
            Figure(f"qemu-user: speed against `-d exec,nochain`, {guest.name}", speed, "x", 50,
                   True),
            Figure(f"qemu-user: data saved against that log, {guest.name}", saving, "%", 99.7,
                   True),
        ]
    return figures
