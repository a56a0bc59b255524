"""Writing an ELF file that holds only the names of functions."""

import bisect
import struct
from typing import List, NamedTuple, Tuple

SYMTAB, STRTAB, NOBITS = 2, 3, 8
ALLOCATED, EXECUTABLE = 2, 4
GLOBAL_FUNCTION = 0x12
OWN_SECTIONS = 3
SECTIONS_MAX = 0xFF00 - OWN_SECTIONS - 1


class Machine(NamedTuple):
    number: int
    width: int  # of an address
    order: str  # as `struct` writes it
    # GDB takes a file for another's debug file only if these agree.
    flags: int = 0
    entry: int = 0

    def layout(self, fields: str) -> struct.Struct:
        """In `fields`, A is an address."""
        return struct.Struct(self.order + fields.replace("A", "Q" if self.width == 8 else "I"))


class Section(NamedTuple):
    address: int
    end: int
    name: bytes = b".text"
    flags: int = ALLOCATED | EXECUTABLE


class Function(NamedTuple):
    address: int
    end: int
    name: str
    is_thumb: bool


HEADER = "16s2HI3AI6H"
SECTION = "2I4A2I2A"


def loaded_sections(path: str, machine: Machine) -> Tuple[Machine, List[Section]]:
    """A file's own flags and entry, and its loaded sections; none if it can't be read."""
    header, section = machine.layout(HEADER), machine.layout(SECTION)
    try:
        with open(path, "rb") as file:
            fields = header.unpack(file.read(header.size))
            entry, _, offset, flags, *_, count, names_in = fields[4:]
            file.seek(offset)
            rows = list(section.iter_unpack(file.read(count * section.size)))
            file.seek(rows[names_in][4])
            names = file.read(min(rows[names_in][5], 1 << 20))
    except (OSError, struct.error, IndexError, ValueError):
        return machine, []
    return machine._replace(flags=flags, entry=entry), [
        Section(address, address + size, names[name:].split(b"\0", 1)[0], kind & 7)
        for name, _, kind, address, _, size, *_ in rows[:SECTIONS_MAX]
        if kind & ALLOCATED
    ]


def symbol_file(machine: Machine, sections: List[Section], functions: List[Function]) -> bytes:
    """The sections have no bytes. A function that lies in none is left out."""
    header, section = machine.layout(HEADER), machine.layout(SECTION)
    kind, extent, word = machine.layout("BBH"), machine.layout("2A"), machine.layout("I")
    symbol_size = word.size + kind.size + extent.size
    names = bytearray(b"\0.symtab\0.strtab\0")
    symbols = bytearray(symbol_size)
    code = sorted((part.address, part.end, number)
                  for number, part in enumerate(sections, OWN_SECTIONS) if part.flags & EXECUTABLE)
    for address, end, name, is_thumb in functions:
        before = bisect.bisect(code, (address + 1,))
        if not before or address >= code[before - 1][1]:
            continue
        parts = [kind.pack(GLOBAL_FUNCTION, 0, code[before - 1][2]),
                 extent.pack(address | is_thumb, end - address)]
        symbols += word.pack(len(names)) + b"".join(parts if machine.width == 8 else parts[::-1])
        names += name.encode() + b"\0"

    rows = []
    for address, end, title, flags in sections:
        rows.append(section.pack(len(names), NOBITS, flags, address, 0, end - address, 0, 0, 1, 0))
        names += title + b"\0"
    names_at = header.size + len(symbols)
    names += bytes(-(names_at + len(names)) % 8)
    rows[:0] = [
        bytes(section.size),
        section.pack(1, SYMTAB, 0, 0, header.size, len(symbols), 2, 1, machine.width, symbol_size),
        section.pack(9, STRTAB, 0, 0, names_at, len(names), 0, 0, 1, 0),
    ]
    identity = b"\x7fELF" + bytes([machine.width // 4, 1 if machine.order == "<" else 2, 1])
    start = header.pack(identity, 2, machine.number, 1, machine.entry, 0, names_at + len(names),
                        machine.flags, header.size, 0, 0, section.size, len(rows), 2)
    return b"".join([start, symbols, names, *rows])
