"""Guests for `backtrail vm`: bare-metal images, Linux, and QEMU's own log of what they run."""

import json
import re
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import NamedTuple

import cross
from harness import BUILD, SOURCE, SystemTest

GUESTS = BUILD / "guests"
SOURCES = SOURCE / "tests/programs/vm"
FREESTANDING = ["-O2", "-g", "-ffreestanding", "-nostdlib", "-static", "-fno-stack-protector"]
QUIET = ["-nodefaults", "-display", "none", "-nic", "none", "-no-reboot"]
# Interrupts then come at the same instruction in every run.
COUNTED = ["-icount", "shift=4,sleep=off"]
ALIAS = 0x40000000


class Board(NamedTuple):
    qemu: str
    machine: list
    target: list
    text: int
    data: int
    aliases: int = 1


BOARDS = {
    "aarch64": Board("aarch64", ["-M", "virt", "-cpu", "cortex-a57"],
                     ["--target=aarch64-linux-gnu", "-mgeneral-regs-only", "-fPIE"],
                     0x40200000, 0x40300000, aliases=3),
    "arm": Board("arm", ["-M", "virt", "-cpu", "cortex-a15"],
                 ["--target=armv7a-linux-gnueabi", "-mthumb", "-mfloat-abi=soft"],
                 0x40200000, 0x40300000),
    "cortex_m": Board("arm", ["-M", "mps2-an385"], ["--target=thumbv7m-none-eabi"],
                      0, 0x20000000),
    "riscv64": Board("riscv64", ["-M", "virt", "-bios", "none"],
                     ["--target=riscv64-linux-gnu", "-mcmodel=medany", "-mno-relax", "-fno-pic"],
                     0x80000000, 0x80100000),
    "x86_64": Board("x86_64", ["-M", "pc"],
                    ["--target=x86_64-linux-gnu", "-mgeneral-regs-only", "-mno-red-zone", "-fPIE"],
                    0x210000, 0x300000, aliases=3),
}
# Each Linux guest, and the ISA of its programs.
LINUX = {"arm64": "aarch64", "armhf": "thumb", "arm64-backports": "aarch64", "amd64": None}


def require(*parts):
    missing = [part for part in ("qemu", *parts) if not (GUESTS / f"{part}.done").exists()]
    if missing:
        raise unittest.SkipTest(f"run scripts/fetch-guests {GUESTS} {' '.join(missing)}")
    for tool in ("clang", "ld.lld", "cpio", "gdb-multiarch"):
        if not shutil.which(tool):
            raise unittest.SkipTest(f"no {tool}: run scripts/install-packages vm")


def symbols_of(program):
    listing = subprocess.check_output(["readelf", "-sW", program], text=True)
    rows = [line.split() for line in listing.splitlines()]
    is_arm = Path(program).read_bytes()[18] == 40
    return {row[7]: int(row[1], 16) & ~is_arm for row in rows
            if len(row) == 8 and row[0][:-1].isdigit()}


def logged_addresses(path):
    """Each instruction that QEMU's -d exec says it started, less those that it took back."""
    addresses = []
    for line in Path(path).read_text().splitlines():
        if started := re.match(r"Trace \d+: \S+ \[\w+/(\w+)/", line):
            addresses.append(int(started[1], 16))
        elif taken_back := re.match(r"Stopped .* \[(\w+)\]|cpu_io_recompile: .* (\w+)$", line):
            if addresses and addresses[-1] == int(taken_back[1] or taken_back[2], 16):
                addresses.pop()
    return addresses


class GuestTest(SystemTest):
    def vm(self, *options, qemu):
        return [self.backtrail, "vm", "-o", self.trail, *options, "--", *qemu]

    def events(self, *options):
        return json.loads(self.read("history", "--events", "--json", *options).stdout)["items"]

    def bare_metal(self, name, *flags):
        """Builds `self.image`, and returns the QEMU command that runs it."""
        require()
        board = BOARDS[name]
        self.image = self.folder / f"{name}.elf"
        script = self.folder / "image.ld"
        script.write_text(f"SECTIONS {{ . = {board.text:#x}; .text : {{ *(.text*) }}"
                          f" .note : {{ *(.note*) }} . = {board.data:#x}; .data : {{ *(.data) }}"
                          " /DISCARD/ : { *(.ARM.exidx* .eh_frame*) } }")
        self.execute("clang", *board.target, *FREESTANDING, *flags, "-fuse-ld=lld",
                     f"-Wl,-T,{script},--build-id=none", SOURCES / f"bare_{name}.S",
                     SOURCES / "work.c", "-o", self.image)
        self.symbols = symbols_of(self.image)
        return [GUESTS / f"bin/qemu-system-{board.qemu}", *board.machine, *QUIET,
                "-kernel", self.image]

    def install(self, part, source, *names, flags=()):
        """Builds a program for a Linux guest, and puts it in /bin under each name."""
        require(part)
        self.root = self.folder / "root"
        (self.root / "bin").mkdir(parents=True, exist_ok=True)
        program = self.folder / Path(source).stem
        compiler = [SOURCE / "scripts/cross-cc", LINUX[part]] if LINUX[part] else ["clang"]
        self.execute(*compiler, "-O1", "-g", SOURCES / source, SOURCES / "work.c", *flags,
                     "-o", program)
        for name in names:
            shutil.copy(program, self.root / "bin" / name)
        if "-static" not in flags:
            libraries = cross.sysroot(LINUX[part]) / "lib"
            (self.root / "lib").mkdir(exist_ok=True)
            for library in (libraries / "libc.so.6", *libraries.glob("ld-linux*")):
                shutil.copy(library, self.root / "lib")
        return program

    def linux(self, part, commands, *options):
        """The QEMU command that boots, runs the shell's `commands`, and powers off."""
        require(part)
        self.root = self.folder / "root"
        result = self.execute(SOURCE / "scripts/make-guest", GUESTS, part, self.root, commands)
        return [*result.stdout.decode().splitlines(), *options]
