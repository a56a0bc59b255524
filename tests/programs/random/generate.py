#!/usr/bin/python3 -B
"""Builds a random x86-64 program from a seed, using what this CPU offers.

    PROGRAM [ROUNDS [MICROSECONDS]]

The program prints a hash of its registers, flags and memory, which depends only on the seed, the
options, ROUNDS and the CPU. With MICROSECONDS, a timer keeps interrupting it, and the hash must
stay the same. It exits with 3 if a fault came from the wrong place, 4 if the timer's handler saw
an address that is not the program's, and 5 if the timer never fired.
"""

import argparse
import subprocess
from pathlib import Path

from assembly import DATA_SIZE, Assembly
from control import Generator

FUNCTIONS = 40
LONG_RUN = 700
SA_SIGINFO, SA_RESTORER, SA_ONSTACK, SA_NODEFER = 4, 0x4000000, 0x8000000, 0x40000000


def cpu_features() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next(line for line in lines if line.startswith("flags")).split())


def add_frame(a: Assembly, alternate_stack: bool) -> None:
    flags = SA_SIGINFO | SA_RESTORER | SA_NODEFER | SA_ONSTACK * alternate_stack
    a.directive(f"\t.set DATA_SIZE, {DATA_SIZE}", f"\t.set signal_flags, {flags}")
    for line in Path(__file__).with_name("frame.s").read_text().splitlines():
        if line.startswith("\t") and not line.startswith("\t."):
            a.emit(line.strip())
        else:
            a.directive(line)


def add_data(a: Assembly) -> None:
    a.directive("\t.subsection 2", "text_end:", "\t.section .rodata", "\t.balign 4", "boundaries:")
    a.directive(*(f"\t.long .Li{n} - text_start" for n in range(a.instructions)))
    a.directive("boundaries_end:", "\t.data", "\t.balign 64", "data:")
    a.directive(*(f"\t.quad {a.random.getrandbits(64)}" for _ in range(DATA_SIZE // 8)))
    a.directive("\t.lcomm spill, 8", "\t.lcomm pointer, 8", "\t.lcomm is_boundary, 1 << 20")


def generate(seed: int, pie: bool, faults: bool) -> str:
    a = Assembly(seed)
    add_frame(a, alternate_stack=a.random.random() < 0.5)
    a.directive("\t.text")
    generator = Generator(a, cpu_features(), pie, faults)
    for _ in range(FUNCTIONS):
        generator.function()
    generator.function(straight_run=LONG_RUN)
    generator.body()
    generator.colliding_targets()
    add_data(a)
    return "\n".join(a.lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("seed", type=int)
    parser.add_argument("program", help="where to write it; its source gets the suffix .s")
    parser.add_argument("--pie", action="store_true", help="link it as a static PIE")
    parser.add_argument("--faults", action="store_true", help="take and handle faults")
    options = parser.parse_args()

    source = Path(options.program + ".s")
    source.write_text(generate(options.seed, options.pie, options.faults))
    linking = "-static-pie" if options.pie else "-static"
    subprocess.run(["gcc", "-nostdlib", linking, "-o", options.program, source], check=True)


if __name__ == "__main__":
    main()
