"""The parts of the benchmark that give their figures directly, each from a module of its own."""

from collections.abc import Callable
from importlib import import_module

from experiments import Bench
from results import Figure

Measure = Callable[[Bench, list[str]], list[Figure]]

# The name for --parts, and the module whose `measure` takes the bench and the chosen workloads.
MODULES: dict[str, str] = {
    "afl": "afl",
    "pt": "pt",
    "coresight": "coresight",
    "tracepoints": "tracepoints",
    "gdb-flow": "gdb_flow",
    "gdb-state": "gdb_state",
    "qemu-user": "qemu_user",
    "vm": "vm",
    "extract": "extract",
    "view": "view",
    "match": "match",
    "exports": "exports",
}


def measure_part(name: str, bench: Bench, workloads: list[str]) -> list[Figure]:
    measure: Measure = import_module(MODULES[name]).measure
    return measure(bench, workloads)
