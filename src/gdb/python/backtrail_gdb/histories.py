"""A thread's history as instructions, as calls and as source lines, a page at a time."""

import linecache
import os
import signal
from typing import Iterator, List, Optional, Tuple

import gdb

from . import server
from .paging import History
from .server import ROWS_AT_ONCE, Reply, printable

# A page whose calls all lie deeper is moved to the left.
INDENT_MAX = 16


def batches(start: int, end: int) -> Iterator[Tuple[int, int]]:
    for low in range(start, end, ROWS_AT_ONCE):
        yield low, min(low + ROWS_AT_ONCE, end)


def say(line: str) -> None:
    gdb.write(printable(line) + "\n")


def file_name(path: str) -> str:
    return path if gdb.parameter("filename-display") == "absolute" else os.path.basename(path)


def source_line(row: Reply) -> str:
    """GDB may have been told where to find a file that the server lacks."""
    text = row["source"]
    table = gdb.find_pc_line(row["pc"]).symtab if text is None else None
    if table and os.path.basename(table.filename) == os.path.basename(row["file"]):
        if os.path.isfile(table.fullname()):
            text = linecache.getline(table.fullname(), row["line"]).strip()
    return f"{file_name(row['file'])}:{row['line']}\t{text or ''}".rstrip()


def say_note(row: Reply) -> bool:
    """Prints a row that is a gap or a signal, and says whether it was one."""
    if "gap" in row:
        say(f"[gap: {row['gap']}]")
    if "signal" in row:
        names = {member.value: member.name for member in signal.Signals}
        say(f"[signal {names.get(row['signal'], row['signal'])}]")
    return "gap" in row or "signal" in row


class Instructions(History):
    def __init__(self, facts: Reply, modifiers: str) -> None:
        super().__init__(facts["first"], facts["end"], facts["now"])
        self.modifiers = modifiers
        self.architecture = gdb.selected_inferior().architecture()
        self.digits = 2 * gdb.lookup_type("void").pointer().sizeof

    def disassemble(self, row: Reply) -> str:
        """GDB can disassemble only what is in memory now, which need not be what ran."""
        code = bytes.fromhex(row["bytes"])
        try:
            if bytes(gdb.selected_inferior().read_memory(row["pc"], len(code))) == code:
                found = self.architecture.disassemble(row["pc"] | row["is_thumb"])[0]
                if found["length"] == len(code):
                    return str(found["asm"]).rstrip()
        except gdb.error:
            pass
        return str(row["text"])

    def describe(self, row: Reply) -> str:
        arrow = "=> " if row["at"] == self.now and "p" not in self.modifiers else "   "
        name = "" if "f" in self.modifiers else row["function"]
        label = f" <{name}{row['offset']:+}>" if row["function"] else ""
        has_bytes = "r" in self.modifiers or "b" in self.modifiers
        code = bytes.fromhex(row["bytes"]).hex(" ") + "\t" if has_bytes else ""
        address = f"0x{row['pc']:0{self.digits}x}"
        return f"{row['at']}\t{arrow}{address}{label}:\t{code}{self.disassemble(row)}"

    def show(self, start: int, end: int) -> None:
        has_source = "s" in self.modifiers or "m" in self.modifiers
        line: Optional[Tuple[str, int]] = None
        for low, high in batches(start, end):
            for row in server.ask("instructions", low, high)["rows"]:
                if say_note(row):
                    continue
                if has_source and row["file"] and (row["file"], row["line"]) != line:
                    say(source_line(row))
                line = (row["file"], row["line"])
                say(self.describe(row))


class Calls(History):
    """Numbered from 1, while the server numbers a whole stream's, across any exec."""

    def __init__(self, modifiers: str) -> None:
        facts = server.ask("count")
        while not facts["is_done"]:
            facts = server.ask("count")
        self.skipped = facts["first"] - 1
        super().__init__(1, facts["end"] - self.skipped, facts["now"] - self.skipped)
        self.modifiers = modifiers

    def describe(self, number: int, row: Reply, level: int) -> str:
        indent = "  " * level if "c" in self.modifiers else ""
        text = f"{number}\t{indent}{row['function'] or '??'}"
        if "i" in self.modifiers:
            text += f"\tinst {row['at']},{row['last']}"
        if row.get("file"):
            text += f"\tat {file_name(row['file'])}:{row['low']}"
            text += f",{row['high']}" if row["high"] != row["low"] else ""
        return text

    def show(self, start: int, end: int) -> None:
        for low, high in batches(start, end):
            fields = (low + self.skipped, high + self.skipped, int("l" in self.modifiers))
            rows = server.ask("calls", *fields)["rows"]
            levels = iter(indentation(rows))
            number = low
            for row in rows:
                if not say_note(row):
                    say(self.describe(number, row, next(levels)))
                    number += 1


def indentation(rows: List[Reply]) -> List[int]:
    """Where the outer frames are unknown, each that comes to light moves the earlier calls in."""
    levels: List[int] = []
    outer = 0
    for later, row in zip([None, *reversed(rows)], reversed(rows)):
        if "depth" in row:
            outer += bool(later and later.get("is_new_caller"))
            levels.append(row["depth"] - 1 + outer)
    excess = max(0, min(levels) - INDENT_MAX)
    return [level - excess for level in reversed(levels)]


class Lines(History):
    """Each has the number of its first instruction."""

    def __init__(self, facts: Reply) -> None:
        super().__init__(facts["first"], facts["end"], facts["now"])

    def read(self, start: int, end: int, count: int) -> Tuple[List[Reply], int]:
        """At most one batch, and where the next line starts."""
        rows = server.ask("lines", start, end, min(count, ROWS_AT_ONCE), 0)["rows"]
        following = rows.pop()["next"] if rows and "next" in rows[-1] else end
        return rows, following

    def forwards(self, start: int, count: int) -> Tuple[int, int]:
        found = 0
        while found < count and start < self.end:
            rows, start = self.read(start, self.end, count - found)
            found += sum("file" in row for row in rows)
        return start, found

    def backwards(self, end: int, count: int) -> Tuple[int, int]:
        found = 0
        while found < count and end > self.first:
            wanted = min(count - found, ROWS_AT_ONCE)
            rows = server.ask("lines", self.first, end, wanted, 1)["rows"]
            starts = [row["at"] for row in rows if "file" in row]
            end = starts[0] if len(starts) == wanted else self.first
            found += len(starts)
        return end, found

    def show(self, start: int, end: int) -> None:
        while start < end:
            rows, start = self.read(start, end, ROWS_AT_ONCE)
            starts = [row["at"] for row in rows if "file" in row]
            ends = iter([*starts[1:], start])
            for row in rows:
                if say_note(row):
                    continue
                arrow = "=> " if self.now in range(row["at"], next(ends)) else "   "
                text = source_line(row) if row["file"] else f"[in {row['function']}]"
                say(f"{row['at']}\t{arrow}{text}")
