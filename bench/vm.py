"""Linux guests that run Debian's own programs: recorded, alone, logged by QEMU, and under GDB."""

import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from experiments import Bench
from measure import BenchError, Command, Cost
from results import Figure

SCRIPTS = Path(__file__).resolve().parents[1] / "scripts"
LOOP_SOURCE = Path(__file__).resolve().with_name("vm_loop.c")
BOOTS = [("arm64", "gzip"), ("arm64", "lua"), ("armhf", "sqlite")]
BOOT_SIZE = 2
# QEMU's log takes over 10 s for each, and the smallest usual inputs would take minutes.
LOGGED = {
    "gzip": "busybox head -c 100000 /usr/bin/lua5.4 | /bin/gzip",
    "lua": "/usr/bin/lua5.4 -e 'local t = {} for i = 1, 5000 do t[i] = tostring(i * 48271 % 65521)"
           " end table.sort(t)'",
    "sqlite": "/usr/bin/sqlite3 :memory: 'WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1"
              " FROM c WHERE i < 6000) SELECT i FROM c ORDER BY i * 48271 % 65521'",
}
TRACEPOINT_HITS = 200000
BREAKPOINT_HITS = 200
STEPS = 2000
# The recorder writes out what it has each second.
FLUSH_SECONDS = 1.2

# QEMU may report a step without making it, so a breakpoint's hits can't be counted on.
TIMED = """
python
import time
def timed(command):
    started = time.perf_counter()
    gdb.execute(command)
    print("seconds", time.perf_counter() - started)
end
set breakpoint always-inserted on
break *milestone if $x0 == 1
continue
condition 1 $x0 == 2
"""
WITH_TRACEPOINT = TIMED + """
trace *probe
actions
collect $regs, total
end
tstart
continue
condition 1 $x0 == 3
python timed("continue")
tstatus
disconnect
"""
WITH_BREAKPOINT = TIMED + f"""
break *probe
commands
silent
info registers
print total
continue
end
python timed("continue")
delete
python timed("stepi {STEPS}")
disconnect
"""


class Guest:
    def __init__(self, bench: Bench, part: str) -> None:
        self.bench = bench
        self.part = part
        self.guests = bench.backtrail.parent / "guests"
        self.root = bench.runner.folder / "root"
        bench.runner.time([SCRIPTS / "fetch-guests", self.guests, "qemu", part, f"programs-{part}"])
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.guests / f"programs-{part}", self.root, symlinks=True,
                        ignore=shutil.ignore_patterns("share", "gconv"))

    def shell_line(self, workload: str, size: int) -> str:
        """Also copies the inputs in."""
        native, *arguments = self.bench.command(workload, size)
        for source in (Path(word) for word in arguments if word.startswith("/")):
            shutil.copy(source, self.root)
        name = Path(native).name
        folder = "/bin" if (self.root / "bin" / name).exists() else "/usr/bin"
        words = (f"/{Path(word).name}" if word.startswith("/") else word for word in arguments)
        return f"{folder}/{name} {' '.join(words)} >/tmp/out && busybox md5sum /tmp/out"

    def qemu(self, commands: str) -> list[str]:
        runner = self.bench.runner
        runner.time([SCRIPTS / "make-guest", self.guests, self.part, self.root, commands])
        return runner.output.read_text().splitlines()

    def recording(self, qemu: Command, *options: str | Path) -> Command:
        self.bench.trail.unlink(missing_ok=True)
        return [self.bench.backtrail, "vm", "-o", self.bench.trail, *options, "--", *qemu]

    def boot(self, command: Command) -> tuple[Cost, list[str]]:
        cost = self.bench.runner.time(command)
        digests = re.findall(r"(\w+)  /tmp/out", self.bench.runner.output.read_text())
        if not digests:
            raise BenchError(f"the program failed in the {self.part} guest")
        return cost, digests


def boot_figures(bench: Bench, part: str, workload: str) -> tuple[list[Figure], float]:
    """Also gives the instructions recorded in a second."""
    print(f"bench: booting {part} for {workload}", file=sys.stderr)
    guest = Guest(bench, part)
    qemu = guest.qemu(guest.shell_line(workload, BOOT_SIZE))
    rounds, rates = [], []
    for _ in range(bench.repeats):
        alone, expected = guest.boot(qemu)
        outside, first = guest.boot(guest.recording(qemu, "--scope", "process:absent"))
        whole, second = guest.boot(guest.recording(qemu))
        if not expected == first == second:
            raise BenchError(f"{workload} printed something else when it was recorded")
        rates.append(bench.instructions() / whole.wall)
        rounds.append((whole.wall / alone.wall, whole.cpu / alone.cpu, outside.wall / alone.wall))
    wall, cpu, idle = (median(column) for column in zip(*rounds))
    name = f"a boot of {part} that runs {workload}"
    return [Figure(f"vm: recording {name}, against QEMU alone", wall, "x", 2),
            Figure("vm: the same in CPU time, with the recorder's", cpu, "x", 2),
            Figure("vm: the same, outside the scope", idle, "x", 1.3)], median(rates)


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, bufsize=0) as process:
        try:
            yield process
        finally:
            process.terminate()


def next_stage(process: "subprocess.Popen[bytes]", starts: bool = True) -> float:
    """Lets the guest run to its next `pause`, and gives the seconds that took."""
    assert process.stdin and process.stdout
    started = time.perf_counter()
    if starts:
        process.stdin.write(b"\n")
    if not any(line.startswith(b"paused") for line in process.stdout):
        raise BenchError("the guest ended early")
    return time.perf_counter() - started


def tell_monitor(path: Path, command: str) -> None:
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(path))
        monitor.sendall(command.encode() + b"\n")
        answer = b""
        while answer.count(b"(qemu) ") < 2:
            answer += monitor.recv(4096)


def log_figures(bench: Bench, workloads: list[str]) -> list[Figure]:
    """The log is on only while a program runs, with -icount, or the guest would have time for
    nothing but its timer. Each program runs once before, so that its code is translated. The
    trail's bytes count both runs."""
    print("bench: QEMU's log of a guest", file=sys.stderr)
    guest = Guest(bench, "arm64")
    stages = [f"{LOGGED[name]} >/tmp/out" for name in workloads for _ in range(2)]
    qemu = guest.qemu("pause() { echo paused; read -r _; }; pause\n"
                      + "".join(f"{line} && pause\n" for line in stages))
    log, monitor = bench.runner.folder / "qemu.log", bench.runner.folder / "monitor"
    logged = {}
    with running([*qemu, "-icount", "shift=0", "-D", log,
                  "-monitor", f"unix:{monitor},server=on,wait=off"]) as process:
        next_stage(process, starts=False)
        for name in workloads:
            next_stage(process)
            tell_monitor(monitor, "log exec,nochain")
            seconds = next_stage(process)
            tell_monitor(monitor, "log none")
            logged[name] = seconds, log.stat().st_size
            log.write_bytes(b"")
    figures = []
    with running(guest.recording(qemu)) as process:
        next_stage(process, starts=False)
        time.sleep(FLUSH_SECONDS)
        for name, (log_seconds, log_bytes) in logged.items():
            before = bench.trail.stat().st_size
            next_stage(process)
            seconds = next_stage(process)
            time.sleep(FLUSH_SECONDS)
            saving = 100 * (1 - (bench.trail.stat().st_size - before) / log_bytes)
            figures += [Figure(f"vm: speed against `-d exec,nochain`, {name}",
                               log_seconds / seconds, "x", 50, True),
                        Figure(f"vm: data saved against that log, {name}", saving, "%", 99.7, True)]
    return figures


def debug(bench: Bench, server: Command, program: Path, script: str) -> tuple[list[float], str]:
    address, path = bench.runner.folder / "gdb", bench.runner.folder / "script.gdb"
    address.unlink(missing_ok=True)
    path.write_text(f"set confirm off\nset remotetimeout 60\ntarget remote {address}\n{script}")
    with running(server) as process:
        while not address.exists() and process.poll() is None:
            time.sleep(0.01)
        bench.runner.time(["gdb-multiarch", "-nx", "-batch", "-x", path, program])
    output = bench.runner.output.read_text()
    return [float(text) for text in re.findall(r"^seconds (\S+)", output, re.M)], output


def gdb_figures(bench: Bench, recorded_rate: float) -> list[Figure]:
    """The tracepoint is charged all of its loop's time, recording included."""
    print("bench: GDB on a guest", file=sys.stderr)
    guest = Guest(bench, "arm64")
    program, address = guest.root / "loop", bench.runner.folder / "gdb"
    # Breakpoints would also stop BusyBox, at the usual address.
    bench.runner.time([SCRIPTS / "cross-cc", "aarch64", "-O1", "-g", "-static", LOOP_SOURCE,
                       "-Wl,-Ttext-segment=0x10000000", "-o", program])
    qemu = [*guest.qemu(f"/loop 1 {TRACEPOINT_HITS}"), "-S"]
    [traced], output = debug(bench, guest.recording(qemu, "--scope", "process:loop", "--gdb",
                                                    address), program, WITH_TRACEPOINT)
    if f"Collected {TRACEPOINT_HITS + 1} trace frames" not in output:
        raise BenchError(f"the tracepoint missed some of its hits:\n{output}")
    qemu = [*guest.qemu(f"/loop {BREAKPOINT_HITS} {STEPS}"), "-S"]
    (stopped, stepped), output = debug(bench, [*qemu, "-gdb", f"unix:{address},server=on,wait=off"],
                                       program, WITH_BREAKPOINT)
    hits = len(re.findall(r"^\$\d+ = ", output, re.M))
    if hits < BREAKPOINT_HITS:
        raise BenchError(f"GDB's breakpoint missed some of its hits:\n{output[-2000:]}")
    per_hit = traced / TRACEPOINT_HITS
    return [Figure(f"vm: a tracepoint ({per_hit * 1e6:.1f} µs), against breakpoint commands",
                   stopped / hits / per_hit, "x", 1000, True),
            Figure("vm: recording the slowest of those boots, against GDB's `stepi`",
                   recorded_rate / (STEPS / stepped), "x", 10000, True)]


def measure(bench: Bench, workloads: list[str]) -> list[Figure]:
    boots = [boot_figures(bench, *boot) for boot in BOOTS if boot[1] in workloads]
    if not boots:
        return []
    return [*(figure for figures, _ in boots for figure in figures),
            *log_figures(bench, [name for _, name in BOOTS if name in workloads]),
            *gdb_figures(bench, min(rate for _, rate in boots))]
