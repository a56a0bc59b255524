"""Building programs for other ISAs, and running them under plain QEMU."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import BUILD, SOURCE

TRIPLES = {
    "arm": "arm-linux-gnueabihf",
    "thumb": "arm-linux-gnueabihf",
    "aarch64": "aarch64-linux-gnu",
    "riscv64": "riscv64-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
    "ppc64le": "powerpc64le-linux-gnu",
    "s390x": "s390x-linux-gnu",
}
# For harness.cases().
ISAS = {isa: isa for isa in TRIPLES}


def sysroot(isa):
    return Path("/usr") / TRIPLES[isa]


def tool(isa, name):
    """One of the ISA's binutils."""
    return f"{TRIPLES[isa]}-{name}"


def qemu(isa):
    """The start of a command that runs a program under QEMU alone."""
    return [shutil.which(f"qemu-{'arm' if isa == 'thumb' else isa}"), "-L", sysroot(isa)]


def build(isa, source, *flags):
    """Returns the program made from `source`, a path under tests/programs, with -O1 -g and
    `flags`. It is kept for later tests. Skips the test if a tool is missing."""
    if not (shutil.which("clang") and shutil.which(tool(isa, "ld")) and qemu(isa)[0]
            and (sysroot(isa) / "lib/libc.a").exists()):
        raise unittest.SkipTest(f"no tools for {isa}: run scripts/install-packages cross")
    source = SOURCE / "tests/programs" / source
    inputs = [source, *sorted(source.parent.glob("*.h")), SOURCE / "scripts/cross-cc"]
    key = hashlib.sha256(repr(([path.read_bytes() for path in inputs], flags)).encode())
    program = BUILD / "tests/cross" / f"{isa}-{key.hexdigest()[:12]}" / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        unfinished = program.with_suffix(f".{os.getpid()}")
        subprocess.run([inputs[-1], isa, "-O1", "-g", "-D_GNU_SOURCE", source, *flags,
                        "-o", unfinished], check=True)
        # Another test may have built it meanwhile, and be running it.
        with contextlib.suppress(FileExistsError):
            os.link(unfinished, program)
        unfinished.unlink()
    return program
