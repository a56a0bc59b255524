"""What is measured. Times are medians, in seconds; memory is in MB."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from measure import BenchError, Command, Cost, Runner

WORKLOADS_SCRIPT = Path(__file__).resolve().with_name("workloads.sh")
PEERS = {"valgrind": ["valgrind", "-q", "--tool=none"], "qemu": ["qemu-x86_64"]}
RECORDERS: dict[str, list[str]] = {"backtrail": [], "timing": ["--timing"], "state": ["--state"]}
# Its memory does not grow with its size, and at full size it passes 10 billion instructions.
LONG_WORKLOAD = "lua"
THREADED_WORKLOADS = {"xz"}
STARTUP_COMMAND = ["/bin/ls", "-l", "/usr"]
STARTUP_RUNS_PER_REPEAT = 10
READERS = {
    "info": ["info"],
    "history --last 100": ["history", "--last", "100"],
    "history --calls --last 100": ["history", "--calls", "--last", "100"],
    "report": ["report"],
}


def median_cost(costs: list[Cost]) -> Cost:
    return Cost(median(cost.wall for cost in costs), median(cost.cpu for cost in costs))


@dataclass
class Workload:
    instructions: int
    trail_bytes: int
    recorder_memory: float
    runs: dict[str, list[Cost]]  # by tool

    def wall(self, tool: str) -> float:
        return median_cost(self.runs[tool]).wall

    def slowdown(self, tool: str) -> float:
        return self.wall(tool) / self.wall("native")


@dataclass
class Report:
    instructions: int
    wall: float
    cpu: float
    memory: float


@dataclass
class Timed:
    slowdown: float
    trail_bytes: int
    report: Report


@dataclass
class Startup:
    native: float
    recorded: float


@dataclass
class Length:
    instructions: int
    memory: dict[str, float]  # by command
    first_wall: dict[str, float]  # with nothing cached
    again_wall: dict[str, float]


class Bench:
    def __init__(self, runner: Runner, backtrail: Path, size: int, repeats: int) -> None:
        self.runner = runner
        self.backtrail = backtrail
        self.size = size
        self.repeats = repeats
        self.trails = runner.folder / "trails"
        self.trails.mkdir()
        self.trail = self.trails / "bench.trail"

    def command(self, workload: str, size: int) -> list[str]:
        inputs = self.runner.folder / f"inputs-{size}"
        if not inputs.exists():
            self.runner.time([WORKLOADS_SCRIPT, "prepare", inputs, str(size)])
        self.runner.time([WORKLOADS_SCRIPT, "command", workload, inputs])
        return self.runner.output.read_text().split()

    def forget(self) -> None:
        """Removes whatever was cached about the trail, beside it or in the user's cache."""
        self.runner.empty_cache()
        for path in set(self.trails.iterdir()) - {self.trail}:
            path.unlink()

    def under(self, tool: str, command: Command) -> Command:
        """Also clears the way, so that no run profits from, or pays for, the one before."""
        if tool not in RECORDERS:
            return [*PEERS.get(tool, []), *command]
        self.trail.unlink(missing_ok=True)
        self.forget()
        return [self.backtrail, "record", *RECORDERS[tool], "-o", self.trail, "--", *command]

    def reader(self, name: str) -> Command:
        return [self.backtrail, *READERS[name], self.trail]

    def instructions(self) -> int:
        """Also checks that the trail is whole."""
        self.runner.time([self.backtrail, "info", "--json", self.trail])
        info = json.loads(self.runner.output.read_text())
        if not info["complete"] or info["gaps"]:
            raise BenchError("the trail is incomplete or has gaps, so its cost means nothing")
        return int(info["instructions"])

    def interleave(self, command: Command, peers: list[str], rounds: int,
                   recorder: str = "backtrail") -> dict[str, list[Cost]]:
        """Each round starts with another tool, and every output must be the native one."""
        self.runner.time(command)
        expected = self.runner.output_digest()
        tools = ["native", recorder, *peers]
        runs: dict[str, list[Cost]] = {tool: [] for tool in tools}
        for number in range(rounds):
            first = number % len(tools)
            for tool in tools[first:] + tools[:first]:
                runs[tool].append(self.runner.time(self.under(tool, command)))
                if self.runner.output_digest() != expected:
                    raise BenchError(f"{command[0]} printed something else under {tool}")
                if tool == recorder:
                    self.instructions()
        return runs

    def workload(self, name: str, peers: list[str]) -> Workload:
        print(f"bench: recording {name}", file=sys.stderr)
        command = self.command(name, self.size)
        memory = self.runner.own_peak_memory(self.under("backtrail", command))
        instructions, size = self.instructions(), self.trail.stat().st_size
        return Workload(instructions, size, memory, self.interleave(command, peers, self.repeats))

    def report(self, name: str) -> Report:
        print(f"bench: report on {name}", file=sys.stderr)
        self.runner.time(self.under("backtrail", self.command(name, self.size)))
        return self.report_on_trail()

    def timed(self, name: str) -> Timed:
        print(f"bench: timing {name}", file=sys.stderr)
        runs = self.interleave(self.command(name, self.size), [], self.repeats, "timing")
        slowdown = median_cost(runs["timing"]).wall / median_cost(runs["native"]).wall
        return Timed(slowdown, self.trail.stat().st_size, self.report_on_trail())

    def report_on_trail(self) -> Report:
        costs = []
        for _ in range(self.repeats):
            self.forget()
            costs.append(self.runner.time(self.reader("report")))
        self.forget()
        memory = self.runner.peak_memory(self.reader("report"))
        cost = median_cost(costs)
        return Report(self.instructions(), cost.wall, cost.cpu, memory)

    def startup(self) -> Startup:
        print("bench: start-up", file=sys.stderr)
        runs = self.interleave(STARTUP_COMMAND, [], self.repeats * STARTUP_RUNS_PER_REPEAT)
        return Startup(median_cost(runs["native"]).wall, median_cost(runs["backtrail"]).wall)

    def length(self, size: int) -> Length:
        print(f"bench: readers on {LONG_WORKLOAD} at {size}%", file=sys.stderr)
        recording = self.under("backtrail", self.command(LONG_WORKLOAD, size))
        memory = {"record": self.runner.own_peak_memory(recording)}
        result = Length(self.instructions(), memory, {}, {})
        for name in READERS:
            self.forget()
            memory[name] = self.runner.peak_memory(self.reader(name))
            first, again = [], []
            for _ in range(self.repeats):
                self.forget()
                first.append(self.runner.time(self.reader(name)).wall)
                again.append(self.runner.time(self.reader(name)).wall)
            result.first_wall[name], result.again_wall[name] = median(first), median(again)
        return result

    def lengths(self) -> list[Length]:
        """A run, and one ten times longer."""
        short = (self.size + 9) // 10
        return [self.length(short), self.length(short * 10)]
