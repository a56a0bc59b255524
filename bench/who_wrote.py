"""What `who-wrote` costs over a whole workload, against recording it."""

import json
import sys
from dataclasses import dataclass
from statistics import median

from experiments import Bench
from measure import BenchError, Command

# No program maps it, so the search goes all the way back.
NEVER_WRITTEN = "0x1000:8"
# The C library sets it before main. It shares its page with busy variables, such as malloc's.
WRITTEN_AT_START = "program_invocation_short_name"


@dataclass
class Search:
    """Wall times, in seconds."""

    recording: float
    cold: float
    early: float
    hot: float


def asking(bench: Bench, *arguments: str) -> Command:
    return [bench.backtrail, "who-wrote", "--json", *arguments, bench.trail]


def hot_address(bench: Bench) -> str:
    """The top of the stack, half way through the busiest thread."""
    bench.runner.time([bench.backtrail, "info", "--json", bench.trail])
    streams = json.loads(bench.runner.output.read_text())["streams"]
    stream = max(streams, key=lambda s: int(s["instructions"]))
    middle = f"{stream['id']}:{stream['instructions'] // 2}"
    bench.runner.time(asking(bench, "*rsp-8", "--before", middle))
    return str(json.loads(bench.runner.output.read_text())["address"])


def time_search(bench: Bench, address: str) -> float:
    bench.runner.empty_cache()
    wall = bench.runner.time(asking(bench, address)).wall
    is_found = json.loads(bench.runner.output.read_text())["writer"] != "none"
    if is_found != (address != NEVER_WRITTEN):
        raise BenchError(f"who-wrote {address} gave the wrong kind of answer")
    return wall


def measure_search(bench: Bench, workload: str) -> Search:
    print(f"bench: who-wrote on {workload}", file=sys.stderr)
    command = bench.command(workload, bench.size)
    samples = []
    for _ in range(bench.repeats):
        bench.forget()
        recording = bench.runner.time(
            [bench.backtrail, "record", "--state", "-o", bench.trail, "--", *command]
        )
        hot = hot_address(bench)
        searches = [time_search(bench, each) for each in (NEVER_WRITTEN, WRITTEN_AT_START, hot)]
        samples.append((recording.wall, *searches))
    bench.forget()
    return Search(*(median(column) for column in zip(*samples)))
