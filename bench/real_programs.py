"""Real programs, and how to run each natively and recorded. docs/programs.md describes them."""

import csv
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from experiments import median_cost
from measure import BenchError, Command, Cost, Runner

SOURCES = Path(__file__).resolve().with_name("programs")
CROWD = SOURCES.parents[1] / "tests/programs/crowd.c"
PYTHON_TESTS = ["os", "signal", "threading", "subprocess", "mmap"]
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60
REDIS = "/usr/bin/redis-check-rdb"
REDIS_REQUESTS = 100_000
NGINX_REQUESTS = 20_000
NGINX_CONFIGURATION = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; gzip on; gzip_types *; gzip_http_version 1.0;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {address}; location / {{ return 200 "$uri {page}"; }} }}
}}
"""


@dataclass(frozen=True)
class Outcome:
    wall: float
    output: bytes
    cpu: float = 0  # of the program and the recorder


# Runs the program, with these words before its command.
Run = Callable[[Command], Outcome]


@dataclass(frozen=True)
class Program:
    prepare: Callable[[Runner, int], Run]  # with a size, in percent
    needs: dict[str, str]  # a command or a file, and the Debian package that has it
    options: tuple[str, ...] = ()  # for `record`

    def missing_packages(self) -> list[str]:
        return [package for name, package in self.needs.items()
                if not (os.path.isabs(name) and os.path.exists(name) or shutil.which(name))]


@dataclass
class Row:
    native: Cost
    recorded: Cost
    instructions: int
    streams: int
    trail_bytes: int
    gaps: int
    same_output: bool
    verify_seconds: float | None  # with --state


def batch(runner: Runner, *command: str | Path) -> Run:
    def run(prefix: Command) -> Outcome:
        cost = runner.time([*prefix, *command])
        return Outcome(cost.wall, runner.output.read_bytes(), cost.cpu)

    return run


def node(runner: Runner, size: int) -> Run:
    return batch(runner, "node", SOURCES / "jit.js", str(size))


def java(runner: Runner, size: int) -> Run:
    runner.time(["javac", "-d", "classes", SOURCES / "Jit.java"])
    return batch(runner, "java", "-cp", "classes", "Jit", str(size))


def go(runner: Runner, size: int) -> Run:
    runner.time(["go", "build", "-o", "goroutines", SOURCES / "goroutines.go"])
    return batch(runner, "./goroutines", str(size))


def python_test(name: str) -> Program:
    """Its output is each test's verdict, since the log also has times and process ids."""

    def prepare(runner: Runner, size: int) -> Run:
        def run(prefix: Command) -> Outcome:
            cost = runner.time([*prefix, sys.executable, "-B", SOURCES / "verdicts.py",
                                f"test.test_{name}"])
            return Outcome(cost.wall, (runner.folder / "verdicts").read_bytes(), cost.cpu)

        return run

    suite = f"/usr/lib/python3.{sys.version_info.minor}/test/test_{name}.py"
    return Program(prepare, {suite: f"libpython3.{sys.version_info.minor}-testsuite"})


def make(runner: Runner, size: int) -> Run:
    runner.time([SOURCES / "project.sh", "project", str(size)])
    return batch(runner, "make", "-s", "-B", "-j2", "-C", "project")


def script(name: str) -> Callable[[Runner, int], Run]:
    return lambda runner, size: batch(runner, SOURCES / name, str(size))


def build_crowd(runner: Runner) -> str:
    runner.time(["cc", "-O2", "-pthread", "-o", "crowd", CROWD])
    return "./crowd"


def crowd(kind: str, count: int) -> Callable[[Runner, int], Run]:
    return lambda runner, size: batch(runner, build_crowd(runner), kind, str(count * size // 100))


def compiler(runner: Runner, size: int) -> Run:
    runner.time([SOURCES / "project.sh", "unit", "1"])
    level = "-O2" if size >= 50 else "-O0"
    return batch(runner, "cc", level, "-S", "-o", "-", "unit/unit1.c")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def listens(runner: Runner, port: int, pid_file: str) -> bool:
    """The server writes the file once it has the port, so no other is ever spoken to."""
    with socket.socket() as client:
        return (runner.folder / pid_file).exists() and client.connect_ex((LOOPBACK, port)) == 0


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def serve(runner: Runner, command: Command, is_up: Callable[[], bool],
          load: Callable[[], Outcome]) -> Outcome:
    """Only the load is timed, and only the server is recorded."""
    server = runner.start(command)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_up():
            if server.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"a server did not start\n{runner.errors.read_text()}")
            time.sleep(0.01)
        outcome = load()
    finally:
        before = children_cpu()
        server.send_signal(signal.SIGTERM)
        status = server.wait(PATIENCE_SECONDS)
    runner.check(command, status)
    return Outcome(outcome.wall, outcome.output, children_cpu() - before)


def ask(*command: str) -> bytes:
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed\n{result.stderr.decode(errors='replace')}")
    return result.stdout


def redis(runner: Runner, size: int) -> Run:
    # Debian's redis-server package adds only this link, and a service that would start.
    (runner.folder / "redis-server").symlink_to(REDIS)

    def load(address: list[str]) -> Outcome:
        count = REDIS_REQUESTS * size // 100
        table = ask("redis-benchmark", *address, "--csv", "-n", str(count),
                    "-t", "set,get,incr,lpush,hset")
        rates = [float(row["rps"]) for row in csv.DictReader(table.decode().splitlines())]
        questions = ["debug digest", "llen mylist", "bgsave", "get counter:__rand_int__"]
        answers = [ask("redis-cli", *address, *question.split()) for question in questions]
        return Outcome(sum(count / rate for rate in rates), b"".join(answers))

    def run(prefix: Command) -> Outcome:
        port = free_port()
        (runner.folder / "dump.rdb").unlink(missing_ok=True)
        command = [*prefix, "./redis-server", "--bind", LOOPBACK, "--port", str(port),
                   "--save", "", "--pidfile", "redis.pid", "--enable-debug-command", "local"]
        return serve(runner, command, lambda: listens(runner, port, "redis.pid"),
                     lambda: load(["-h", LOOPBACK, "-p", str(port)]))

    return run


def nginx(runner: Runner, size: int) -> Run:
    def load(port: int) -> Outcome:
        count = NGINX_REQUESTS * size // 100
        started = time.perf_counter()
        report = ask("ab", "-n", str(count), "-c", "16", "-H", "Accept-Encoding: gzip",
                     f"http://{LOOPBACK}:{port}/page")
        wall = time.perf_counter() - started
        with socket.create_connection((LOOPBACK, port)) as client:
            client.sendall(b"GET /last HTTP/1.0\r\n\r\n")
            page = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
        totals = re.findall(rb"^(?:Complete|Failed|Non-2xx|HTML) .*\n", report, re.MULTILINE)
        return Outcome(wall, b"".join(totals) + page)

    def run(prefix: Command) -> Outcome:
        port = free_port()
        page = " ".join(str(number * number) for number in range(300))
        configuration = NGINX_CONFIGURATION.format(address=f"{LOOPBACK}:{port}", page=page)
        (runner.folder / "nginx.conf").write_text(configuration)
        command = [*prefix, "/usr/sbin/nginx", "-p", runner.folder, "-c", "nginx.conf"]
        return serve(runner, command, lambda: listens(runner, port, "nginx.pid"),
                     lambda: load(port))

    return run


PROGRAMS = {
    "node": Program(node, {"node": "nodejs"}),
    "java": Program(java, {"javac": "default-jdk-headless"}),
    "go": Program(go, {"go": "golang-go"}),
    **{f"python_{name}": python_test(name) for name in PYTHON_TESTS},
    "make": Program(make, {"make": "make", "cc": "gcc"}),
    "bash": Program(script("shell.sh"), {}),
    "git": Program(script("repository.sh"), {"git": "git"}),
    "redis": Program(redis, {REDIS: "redis-tools"}),
    "nginx": Program(nginx, {"/usr/sbin/nginx": "nginx", "ab": "apache2-utils"}),
    "threads": Program(crowd("threads", 1000), {"cc": "gcc"}),
    "processes": Program(crowd("processes", 5000), {"cc": "gcc"}),
    "full_cache": Program(compiler, {"cc": "gcc"}, ("--cache", "1")),
}


class Comparison:
    def __init__(self, runner: Runner, backtrail: Path, size: int, repeats: int,
                 state: bool) -> None:
        self.runner = runner
        self.backtrail = backtrail
        self.size = size
        self.repeats = repeats
        self.state = state
        self.trail = runner.folder / "real.trail"

    def recording(self, *options: str) -> Command:
        self.trail.unlink(missing_ok=True)
        state = ["--state"] if self.state else []
        return [self.backtrail, "record", "-o", self.trail, *state, *options, "--"]

    def totals(self) -> tuple[int, int, int]:
        """Instructions, streams and gaps."""
        self.runner.time([self.backtrail, "info", "--json", self.trail])
        info = json.loads(self.runner.output.read_text())
        if not info["complete"]:
            raise BenchError("the trail is incomplete")
        return info["instructions"], len(info["streams"]), info["gaps"]

    def program(self, name: str) -> Row:
        print(f"bench: recording {name}", file=sys.stderr)
        program = PROGRAMS[name]
        run = program.prepare(self.runner, self.size)
        native, recorded, totals = [], [], []
        verified: list[float] = []
        for _ in range(self.repeats):
            native.append(run([]))
            recorded.append(run(self.recording(*program.options)))
            totals.append(self.totals())
            if self.state:
                verified.append(self.runner.time([self.backtrail, "verify", self.trail]).wall)
        outputs = {outcome.output for outcome in native + recorded}
        if not native[0].output:
            raise BenchError(f"{name} printed nothing, so there is nothing to compare")
        return Row(
            median_cost([Cost(outcome.wall, outcome.cpu) for outcome in native]),
            median_cost([Cost(outcome.wall, outcome.cpu) for outcome in recorded]),
            *totals[-1][:2], self.trail.stat().st_size, max(gaps for _, _, gaps in totals),
            len(outputs) == 1, median(verified) if verified else None,
        )

    def thread_cost(self) -> dict[str, float]:
        """CPU time for each instruction with two busy threads, over that with one."""
        print("bench: busy threads", file=sys.stderr)
        crowd = build_crowd(self.runner)
        costs: dict[tuple[str, int], list[float]] = {}
        for _ in range(self.repeats):
            for threads in (1, 2):
                command = [crowd, "busy", str(threads), str(100 * self.size)]
                cpu = {"native": self.runner.time(command).cpu,
                       "recorded": self.runner.time([*self.recording(), *command]).cpu}
                instructions = self.totals()[0]
                for tool, seconds in cpu.items():
                    costs.setdefault((tool, threads), []).append(seconds / instructions)
        return {tool: median(costs[tool, 2]) / median(costs[tool, 1]) for tool, _ in costs}
