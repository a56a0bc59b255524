"""Checks that a build for another host prints and writes what the x86-64 build does.

    compare.py NATIVE_BUILD EMULATOR... OTHER_BACKTRAIL
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data"

FORMATS = "addresses pt perfetto chrome folded callgrind lcov drcov autofdo autofdo-gcc bolt"
ON_EVERY_TRAIL = [
    "info",
    "info --json",
    "history --events --json",
    "report --json",
    "cut -o out",
]
ON_FLOW = [
    "history --calls --last 200",
    *(f"export --format {name} -o out" for name in FORMATS.split()),
]
OTHERS = [
    "export --format tfile -o out version-1-frames.trail",
    "history --lines --last 200 crashy.trail",
    "report --by line crashy.trail",
    "cfg --function main --json crashy.trail",
    "regions --json crashy.trail",
    "export --format bbv --interval 5000 crashy.trail",
    "pack -o out crashy.trail",
]
CAPTURES = [
    "perf-data/perf.data.branch-4.14",
    "perf-data/perf.data.piped.intel_pt-4.14",
    "coresight/TC2",
]
NEED_THE_ENGINE = [
    "record -o out -- ./crashy",
    "afl -- ./crashy",
    "verify crashy.trail",
    "history --insns --data crashy.trail",
]
# The stop, the registers, and then the same after steps backwards.
PACKETS = ["QStartNoAckMode", "?", "g", "bs", "bs", "bs", "g", "bc", "g"]


class Comparison:
    def __init__(self, native: list[str], other: list[str], folder: Path):
        self.native, self.other, self.folder = native, other, folder
        self.passed = self.failed = 0

    def run(self, build: list[str], command: str, given: bytes = b"") -> tuple[int, bytes, bytes]:
        """Gives the status, all that it wrote, and its messages."""
        out = self.folder / "out"
        out.unlink(missing_ok=True)
        done = subprocess.run([*build, *command.split()], cwd=self.folder, input=given,
                              capture_output=True, timeout=300, check=False)
        written = out.read_bytes() if out.exists() else b""
        return done.returncode, done.stdout + written, done.stderr

    def judge(self, command: str, fault: str) -> None:
        if fault:
            print(f"FAILED: backtrail {command}: {fault}")
        self.failed += bool(fault)
        self.passed += not fault

    def same(self, command: str, given: bytes = b"") -> None:
        status, expected, said = self.run(self.native, command, given)
        if status or not expected:
            self.judge(command, f"the x86-64 build gives nothing: {said!r}")
            return
        status, found, said = self.run(self.other, command, given)
        at = len(os.path.commonprefix([found, expected]))
        fault = f"from byte {at}, {found[at:at + 60]!r} is not {expected[at:at + 60]!r}"
        self.judge(command, f"exit {status}: {said!r}" if status else fault * (found != expected))

    def refuses(self, command: str) -> None:
        status, _, said = self.run(self.other, command)
        is_clear = status > 0 and b"need an x86-64 machine" in said
        self.judge(command, "" if is_clear else f"exit {status}: {said!r}")

    def imports(self, capture: Path) -> None:
        """The trails' own times differ, and the vDSO's path, so the x86-64 build reads both."""
        readings = []
        for build in self.native, self.other:
            (self.folder / "imported.trail").unlink(missing_ok=True)
            results = [self.run(build, f"import -o imported.trail {capture.name}")]
            results += [self.run(self.native, f"{reader} imported.trail")
                        for reader in ("report --json", "history --events --json")]
            readings.append([(status, re.sub(rb".*\[vdso\].*", b"", output))
                             for status, output, _ in results])
        is_same = readings[0] == readings[1] and not any(status for status, _ in readings[0])
        self.judge(f"import {capture.name}", "" if is_same else "the trails differ, or it failed")


def compare_all(comparison: Comparison, build: Path) -> int:
    """Returns how many checks it skipped."""
    folder = comparison.folder
    shutil.copy(build / "crashy", folder)
    for trail in DATA.glob("*.trail"):
        shutil.copy(trail, folder)
    # Packed, since the emulated host has another vDSO.
    comparison.run(comparison.native, "record --state -o recorded -- ./crashy")
    comparison.run(comparison.native, "pack -o crashy.trail recorded")
    comparison.run(comparison.native, "export --format pt -o crashy.data crashy.trail")

    for trail in sorted(folder.glob("*.trail")):
        for command in ON_EVERY_TRAIL:
            comparison.same(f"{command} {trail.name}")
    for command in ON_FLOW:
        comparison.same(f"{command} crashy.trail")
    for command in OTHERS:
        comparison.same(command)
    packets = "+".join(f"${text}#{sum(text.encode()) % 256:02x}" for text in PACKETS)
    comparison.same("gdbserver --no-state - crashy.trail", packets.encode())
    for command in NEED_THE_ENGINE:
        comparison.refuses(command)

    comparison.imports(folder / "crashy.data")
    captures = os.environ.get("BACKTRAIL_CAPTURES")
    if not captures:
        print("skipped: importing real captures, since BACKTRAIL_CAPTURES is not set")
        return len(CAPTURES)
    for name in CAPTURES:
        capture = Path(captures, name).resolve()
        (folder / capture.name).symlink_to(capture)
        comparison.imports(capture)
    return 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = os.devnull  # each build must work everything out
        comparison = Comparison([str(build / "backtrail")], sys.argv[2:], Path(folder))
        skipped = compare_all(comparison, build)
    print(f"against x86-64: {comparison.passed} passed, {comparison.failed} failed, "
          f"{skipped} skipped")
    return 1 if comparison.failed else 0


if __name__ == "__main__":
    sys.exit(main())
