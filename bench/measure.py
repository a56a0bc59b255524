"""Running one command, and what it cost."""

import hashlib
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
MEGABYTE = 1e6
POLL_SECONDS = 0.005


class BenchError(Exception):
    """A result can't be trusted."""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # of the command and its children


class Runner:
    """Runs commands in `folder`, with a fixed environment. The latest one's output is kept."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.output = folder / "stdout"
        self.errors = folder / "stderr"
        self.cache = folder / "cache"

    def empty_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)

    def output_digest(self) -> str:
        return hashlib.sha256(self.output.read_bytes()).hexdigest()

    def start(self, command: Command) -> "subprocess.Popen[bytes]":
        environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LC_ALL": "C",
            "XDG_CACHE_HOME": str(self.cache),
        }
        with self.output.open("wb") as output, self.errors.open("wb") as errors:
            return subprocess.Popen(
                command, cwd=self.folder, env=environment,
                stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
            )

    def check(self, command: Command, status: int) -> None:
        if status != 0:
            errors = self.errors.read_text(errors="replace")
            raise BenchError(f"{' '.join(map(str, command))} exited with {status}\n{errors}")

    def time(self, command: Command) -> Cost:
        # Truncating a large output is not the next command's cost.
        self.output.unlink(missing_ok=True)
        started = time.perf_counter()
        process = self.start(command)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        self.check(command, process.returncode)
        return Cost(wall, usage.ru_utime + usage.ru_stime)

    def peak_memory(self, command: Command) -> float:
        """In MB. GNU time starts the command, which would otherwise inherit Python's peak."""
        report = self.folder / "peak"
        self.time(["/usr/bin/time", "-f", "%M", "-o", report, *command])
        return int(report.read_text()) * 1024 / MEGABYTE

    def own_peak_memory(self, command: Command) -> float:
        """In MB, without the command's children, which the kernel's final account includes."""
        process = self.start(command)
        status = Path(f"/proc/{process.pid}/status")
        peak = 0
        while process.poll() is None:
            for line in status.read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = max(peak, int(line.split()[1]))
            time.sleep(POLL_SECONDS)
        self.check(command, process.returncode)
        return peak * 1024 / MEGABYTE
