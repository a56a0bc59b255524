"""Symbols that GDB can't find by itself on a trail with no state."""

import os
import re
import tempfile
from typing import Any, Dict, List, Optional

import gdb

from . import server
from .elf import SECTIONS_MAX, Function, Machine, Section, loaded_sections, symbol_file

# By Backtrail's name for an ISA.
MACHINES = {
    "x86-64": Machine(62, 8, "<"),
    "x86-32": Machine(3, 4, "<"),
    "arm": Machine(40, 4, "<"),
    "aarch64": Machine(183, 8, "<"),
    "riscv64": Machine(243, 8, "<"),
    "ppc64": Machine(21, 8, ">"),
    "ppc64le": Machine(21, 8, "<"),
    "s390x": Machine(22, 8, ">"),
}
# Nothing else can be mapped in so small a hole, so one section may span it.
HOLE_MAX = 4096


def undisputed(functions: List[Function]) -> List[Function]:
    """Those whose addresses no other function had at another time."""
    ordered = sorted(set(functions))
    kept = []
    reach = 0
    for function, following in zip(ordered, [*ordered[1:], None]):
        if function.address >= reach and (not following or following.address >= function.end):
            kept.append(function)
        reach = max(reach, function.end)
    return kept


def sections_around(functions: List[Function]) -> List[Section]:
    sections: List[Section] = []
    for address, end, _, _ in functions:
        if sections and (address - sections[-1].end <= HOLE_MAX or len(sections) == SECTIONS_MAX):
            address = sections.pop().address
        sections.append(Section(address, end))
    return sections


class SymbolFiles:
    def __init__(self) -> None:
        self.added: List[Any] = []
        self.folder: Optional["tempfile.TemporaryDirectory[str]"] = None

    def add(self, path: str, bias: int) -> None:
        known = gdb.objfiles()
        gdb.execute(f"add-symbol-file {quoted(path)} -o {bias:#x}", to_string=True)
        self.added += [new for new in gdb.objfiles() if new not in known and not new.owner]

    def clear(self) -> None:
        """Those of another inferior stay with it."""
        for objfile in self.added:
            if objfile.is_valid() and objfile.progspace == gdb.current_progspace():
                gdb.execute(f"remove-symbol-file {quoted(objfile.filename)}", to_string=True)
        self.added = [objfile for objfile in self.added if objfile.is_valid()]

    def add_libraries(self) -> None:
        """A GDB without XML looks for them in the loader's memory, which flow lacks."""
        known = {os.path.realpath(objfile.filename or "") for objfile in gdb.objfiles()}
        for library in server.ask("libraries")["rows"]:
            path = library["path"]
            if os.path.isfile(path) and path.isprintable() and os.path.realpath(path) not in known:
                self.add(path, library["bias"])

    def write(self, content: bytes) -> str:
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="backtrail-")
        descriptor, path = tempfile.mkstemp(prefix="names-", dir=self.folder.name)
        with open(descriptor, "wb") as file:
            file.write(content)
        return path

    def add_functions(self) -> None:
        """Those of a JIT compiler, of a kernel's kallsyms, and of stripped files. Unless it knows
        where a function starts, GDB can't go back over a call to it."""
        reply = server.ask("functions")
        machine = MACHINES[reply["isa"]]
        by_file: Dict[str, List[Function]] = {}
        for row in reply["rows"]:
            end = row["address"] + row["size"]
            if end < 1 << 8 * machine.width:
                function = Function(row["address"], end, server.printable(row["name"]),
                                    row["is_thumb"])
                by_file.setdefault(row.get("path", ""), []).append(function)

        loose = undisputed(by_file.pop("", []))
        if loose:
            self.add(self.write(symbol_file(machine, sections_around(loose), loose)), 0)
        described = [objfile.owner for objfile in gdb.objfiles() if objfile.owner]
        for objfile in gdb.objfiles():
            path = os.path.realpath(objfile.filename or "")
            if path in by_file and objfile not in described:
                own, sections = loaded_sections(path, machine)
                if sections:
                    content = symbol_file(own, sections, by_file[path])
                    objfile.add_separate_debug_file(self.write(content))


def quoted(path: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", path) + '"'
