"""The measurements, judged against their targets and laid out as Markdown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import geometric_mean

from experiments import LONG_WORKLOAD, Length, Report, Startup, Timed, Workload
from modules import Saving
from replay import Replayed
from ring import FULL_SECONDS, History, Ring
from who_wrote import Search

FULL_SIZE = 100
LONG_INSTRUCTIONS = 10**10
# Growth below this many MB is buffers filling up, not a cost of length.
FLAT_MEGABYTES = 16
CORE_SHARE_MIN = 0.8
RING_INSTRUCTIONS = 3 * 10**9
ROW_NAMES = {
    "backtrail": "`backtrail record`",
    "valgrind": "Valgrind `--tool=none`",
    "qemu": "qemu-user, tracing nothing",
}


@dataclass
class Results:
    machine: str
    cores: int
    size: int
    repeats: int
    workloads: dict[str, Workload] = field(default_factory=dict)
    reports: dict[str, Report] = field(default_factory=dict)
    timed: dict[str, Timed] = field(default_factory=dict)
    startup: Startup | None = None
    lengths: list[Length] = field(default_factory=list)
    ring: Ring | None = None
    replays: dict[str, Replayed] = field(default_factory=dict)
    logged_call: float = 0
    searches: dict[str, Search] = field(default_factory=dict)
    savings: list[Saving] = field(default_factory=list)
    further: list["Figure"] = field(default_factory=list)


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    target: float
    at_least: bool = False
    judged: bool = True

    @property
    def verdict(self) -> str:
        if not self.judged:
            return "not judged"
        met = self.value >= self.target if self.at_least else self.value <= self.target
        return "met" if met else "MISSED"


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ring_figures(ring: Ring) -> Iterator[Figure]:
    if ring.histories:
        shares = (h.held / min(h.executed, RING_INSTRUCTIONS) for h in ring.histories.values())
        yield Figure("history in a 64 MB ring, over 3 billion instructions or the whole run if "
                     "shorter, geomean", round(geometric_mean(shares), 6), "x", 1, True)
    yield Figure(f"memory added in the last third of a {ring.seconds} s ring run",
                 ring.memory[2] - ring.memory[1], " MB", FLAT_MEGABYTES,
                 judged=ring.seconds >= FULL_SECONDS)
    yield Figure("the program's longest pause around a snapshot", ring.pause, " ms", 10)


def search_ratios(searches: dict[str, Search]) -> dict[str, list[float]]:
    return {
        "never written": [s.cold / s.recording for s in searches.values()],
        "written only at the start": [s.early / s.recording for s in searches.values()],
        "a hot address": [s.hot / s.recording for s in searches.values()],
    }


def replay_figures(results: Results) -> Iterator[Figure]:
    each = results.replays.values()
    slowdown = geometric_mean(r.slowdown for r in each)
    yield Figure("`record --state` over native, geomean", slowdown, "x", 2.3)
    yield Figure("added to a logged system call", results.logged_call * 1e6, " µs", 1)
    yield Figure("`verify` over the recording, worst", max(r.verify for r in each), "x", 1.3)
    longest = max(r.longest_seek for r in each)
    yield Figure("reaching a position from a checkpoint, worst", longest * 1000, " ms", 100)


def measured_figures(results: Results) -> Iterator[Figure]:
    workloads, reports = results.workloads.values(), results.reports.values()
    if workloads:
        slowdowns = [w.slowdown("backtrail") for w in workloads]
        yield Figure("recording over native, geomean", geometric_mean(slowdowns), "x", 1.9)
        yield Figure("recording over native, worst", max(slowdowns), "x", 4)
        density = geometric_mean(w.trail_bytes / w.instructions for w in workloads)
        yield Figure("size of an instruction, geomean", density, " bytes", 0.02)
    if results.timed:
        timed = geometric_mean(t.slowdown for t in results.timed.values())
        yield Figure("`--timing` on all functions over native, geomean", timed, "x", 4)
    if results.startup:
        added = results.startup.recorded - results.startup.native
        yield Figure("added to `ls -l`", added * 1000, " ms", 40)
    if reports:
        speed = geometric_mean(r.instructions / r.cpu / 1e9 for r in reports)
        yield Figure("`report`, instructions a CPU second, geomean", speed, " billion", 1.5, True)
        cores = geometric_mean(r.cpu / r.wall for r in reports)
        yield Figure("`report`, cores used", cores, "", CORE_SHARE_MIN * results.cores, True)
    peaks = [w.recorder_memory for w in workloads] + [r.memory for r in reports]
    if results.lengths:
        short, long = results.lengths
        for reader in ("info", "history --last 100"):
            name = f"`{reader}` on {number(long.instructions / 1e9)} billion instructions"
            long_enough = long.instructions >= LONG_INSTRUCTIONS
            yield Figure(name, long.first_wall[reader], " s", 0.3, judged=long_enough)
        growth = max(long.memory[command] - short.memory[command] for command in long.memory)
        yield Figure("memory added by a run ten times longer, worst", growth, " MB", FLAT_MEGABYTES)
        peaks += long.memory.values()
    if peaks:
        yield Figure("peak memory of the recorder or a reader, worst", max(peaks), " MB", 300)
    if results.replays:
        yield from replay_figures(results)
    if results.searches:
        for name, ratios in search_ratios(results.searches).items():
            yield Figure(f"`who-wrote` over the recording's time, {name}, geomean",
                         geometric_mean(ratios), "x", 3)
    if results.ring:
        yield from ring_figures(results.ring)
    if results.savings:
        for name, ratios in (("wall", [s.wall for s in results.savings]),
                             ("CPU", [s.cpu for s in results.savings])):
            yield Figure(f"`--module` over a full recording, {name} time, geomean",
                         geometric_mean(ratios), "x", 1)


def figures(results: Results) -> list[Figure]:
    """The targets are set for the full size."""
    found = [*measured_figures(results), *results.further]
    for figure in found:
        figure.judged &= results.size >= FULL_SIZE
    return found


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def geomean_table(names: Iterable[str], rows: dict[str, list[float]]) -> str:
    return table(
        ["", *names, "geomean"],
        ([name, *map(number, [*row, geometric_mean(row)])] for name, row in rows.items()),
    )


def recording_table(workloads: dict[str, Workload]) -> str:
    each = list(workloads.values())
    return geomean_table(workloads, {
        "instructions (10⁹)": [w.instructions / 1e9 for w in each],
        "native (s)": [w.wall("native") for w in each],
        **{
            f"{name} (x native)": [w.slowdown(tool) for w in each]
            for tool, name in ROW_NAMES.items() if tool in each[0].runs
        },
        "bytes an instruction": [w.trail_bytes / w.instructions for w in each],
        "recorder's memory (MB)": [w.recorder_memory for w in each],
    })


def timing_table(timed: dict[str, Timed]) -> str:
    each = timed.values()
    return geomean_table(timed, {
        "`record --timing` (x native)": [t.slowdown for t in each],
        "bytes an instruction": [t.trail_bytes / t.report.instructions for t in each],
        "`report`, instructions a CPU second (10⁹)":
            [t.report.instructions / t.report.cpu / 1e9 for t in each],
    })


def replay_table(replays: dict[str, Replayed]) -> str:
    each = replays.values()
    return geomean_table(replays, {
        "`record --state` (x native)": [r.slowdown for r in each],
        "trail (MB)": [r.trail_bytes / 1e6 for r in each],
        "`verify` (x the recording)": [r.verify for r in each],
        "median seek (ms)": [r.median_seek * 1000 for r in each],
        "longest seek (ms)": [r.longest_seek * 1000 for r in each],
    })


def report_table(reports: dict[str, Report]) -> str:
    each = reports.values()
    return geomean_table(reports, {
        "wall time (s)": [r.wall for r in each],
        "instructions a CPU second (10⁹)": [r.instructions / r.cpu / 1e9 for r in each],
        "cores used": [r.cpu / r.wall for r in each],
        "memory (MB)": [r.memory for r in each],
    })


def length_table(short: Length, long: Length) -> str:
    def row(command: str) -> list[str]:
        columns = (short.memory, long.memory, long.first_wall, long.again_wall)
        return [f"`{command}`", *(number(c[command]) if command in c else "" for c in columns)]

    few, many = (f"{number(length.instructions / 1e9)} billion" for length in (short, long))
    heading = [f"MB at {few}", f"MB at {many}", f"first run at {many} (s)", "second run (s)"]
    return table([LONG_WORKLOAD, *heading], map(row, long.memory))


def history_table(histories: dict[str, History]) -> str:
    each = histories.values()
    return geomean_table(histories, {
        "instructions executed (10⁹)": [h.executed / 1e9 for h in each],
        "instructions held (10⁹)": [h.held / 1e9 for h in each],
        "snapshot (MB)": [h.snapshot_bytes / 1e6 for h in each],
    })


def ring_section(ring: Ring) -> str:
    return (
        (f"{history_table(ring.histories)}\n" if ring.histories else "")
        + f"The recorder's peak memory in each third of {ring.seconds} s: "
        f"{', '.join(map(number, ring.memory))} MB. "
        f"The program's longest pause with no snapshot: {number(ring.pause_without)} ms.\n"
    )


def savings_table(savings: list[Saving]) -> str:
    return table(["program", "kept", "wall time", "CPU time", "the trail's size"], (
        [s.program, f"`{s.kept}`", f"{s.wall:.2f}", f"{s.cpu:.2f}", number(s.trail_bytes)]
        for s in savings
    ))


def markdown(results: Results) -> str:
    targets = table(["figure", "measured", "target", ""], (
        [f.name, number(f.value) + f.unit,
         f"{'≥' if f.at_least else '≤'} {number(f.target)}{f.unit}", f.verdict]
        for f in figures(results)
    ))
    parts = [
        f"{results.machine}, {results.cores} cores. "
        f"Size {results.size}%, medians of {results.repeats}.\n",
        f"### Targets\n\n{targets}",
    ]
    if results.workloads:
        parts.append(f"### Recording\n\n{recording_table(results.workloads)}")
    if results.timed:
        parts.append(f"### Timing\n\n{timing_table(results.timed)}")
    if results.replays:
        parts.append(f"### Replay\n\n{replay_table(results.replays)}")
    if results.reports:
        parts.append(f"### `report`\n\n{report_table(results.reports)}")
    if results.lengths:
        parts.append(f"### Long runs\n\n{length_table(*results.lengths)}")
    if results.ring:
        parts.append(f"### A 64 MB ring\n\n{ring_section(results.ring)}")
    if results.searches:
        ratios = geomean_table(results.searches, search_ratios(results.searches))
        parts.append(f"### `who-wrote`, over the recording's time\n\n{ratios}")
    if results.savings:
        parts.append(f"### `--module`, over a full recording\n\n{savings_table(results.savings)}")
    return "\n".join(parts)
