"""Call stacks with no registers: an unwinder that follows the stack that the server tracked.

src/gdb/flow_frames.h describes the table that it reads. It must send no packet of its own, which
would crash GDB."""

import struct
from types import SimpleNamespace
from typing import Any, Iterator, List, NamedTuple, Optional

import gdb

from . import server
from .present import Present

TABLE_AT = {4: 0xE1000000, 8: 0x42545200000000}
TABLE_MAGIC = 0x73656D6172667462
ROW = struct.Struct("<4Q")
ROWS_AT_ONCE = 32
INTERRUPTED = 2
FRAMES_LOOKED_AT = 200

# By the start of an architecture's name: the pc, the stack pointer and any frame pointers.
REGISTER_NAMES = {
    "i386:x86-64": ("rip", "rsp", "rbp"),
    "i386": ("eip", "esp", "ebp"),
    "arm": ("pc", "sp", "r7", "r11"),
    "aarch64": ("pc", "sp", "x29"),
    "riscv": ("pc", "sp", "fp"),
    "powerpc": ("pc", "r1", "r31"),
    "s390": ("pc", "r15", "r11"),
}
# Made-up frame addresses lie this far below the table, where nothing can be read.
BASES = range(0x100000, 0x2000000)


class Row(NamedTuple):
    pc: int
    function: int
    entered: int
    marks: int


class Table:
    """The selected thread's frames, read as they are needed."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.rows: List[Row] = []
        magic, self.depth, self.is_partial, _ = self.read(0)
        if magic != TABLE_MAGIC:
            raise gdb.error("not a table of frames")

    def read(self, number: int) -> Row:
        while number >= len(self.rows):
            count = min(max(ROWS_AT_ONCE, len(self.rows)), 64 * ROWS_AT_ONCE)
            start = self.address + len(self.rows) * ROW.size
            data = bytes(gdb.selected_inferior().read_memory(start, count * ROW.size))
            self.rows.extend(Row(*words) for words in ROW.iter_unpack(data))
        return self.rows[number]

    def frame(self, number: int) -> Row:
        """Past the outermost comes one with a pc of 0, where GDB stops."""
        return self.read(number + 1) if number < self.depth else Row(0, 0, 0, 0)


class Unwinder:
    name = "backtrail"

    def __init__(self) -> None:
        self.enabled = True
        self.idle_on: Any = None  # a connection that is known to have no table
        self.table: Optional[Table] = None
        self.present = Present()
        self.levels: List[int] = []  # GDB's for each frame so far; inlined ones lie between

    def find_table(self, pointer_size: int) -> Optional[Table]:
        try:
            return Table(TABLE_AT[pointer_size])
        except (gdb.error, KeyError):
            return None

    def has_made(self, stack_pointer: Any) -> bool:
        """Whether that is of an outer frame, from this unwinder."""
        try:
            if stack_pointer.is_optimized_out:
                return True
            return self.table is not None and self.table.address - int(stack_pointer) in BASES
        except gdb.error:
            return False

    def identify(self, table: Table, number: int, base: int) -> Any:
        row = table.frame(number)
        real = None
        if self.present.stacks and number < table.depth:
            depth = table.depth - 1 - number
            real = self.present.identity(depth, lambda n: table.frame(number + n).pc)
        words = real or (base, row.function, row.entered)
        return SimpleNamespace(**dict(zip(("sp", "pc", "special"), map(gdb.Value, words))))

    def __call__(self, pending: Any) -> Any:
        connection = server.connection()
        if connection is None or connection is self.idle_on:
            self.table = None
            return None
        architecture = pending.architecture().name()
        pc_name, *base_names = next(
            (names for start, names in REGISTER_NAMES.items() if architecture.startswith(start)),
            ("pc", "sp"),
        )
        pc_type = pending.read_register(pc_name).type
        if not self.has_made(pending.read_register(base_names[0])):
            self.table = self.find_table(pc_type.sizeof)
            self.levels = []
        if self.table is None:
            return None

        while self.levels and self.levels[-1] >= pending.level():
            self.levels.pop()
        number = len(self.levels)
        self.levels.append(pending.level())
        base = self.table.address - BASES.start - 16 * (self.table.depth + 2 - number)
        found = pending.create_unwind_info(self.identify(self.table, number, base))
        caller = self.table.frame(number + 1).pc
        found.add_saved_register(pc_name, gdb.Value(caller).cast(pc_type))
        for name in base_names if finds_variables_by_register(caller) else ():
            found.add_saved_register(name, gdb.Value(base + 16).cast(pc_type))
        return found


def finds_variables_by_register(pc: int) -> bool:
    """GCC finds them from the frame's address. Other compilers use a register, and with none saved,
    each would be an error instead of <unavailable>."""
    symbols = gdb.find_pc_line(pc).symtab
    return symbols is not None and not (symbols.producer or "").startswith("GNU")


class Retold:
    """A frame as `bt` prints it, with some answers replaced."""

    def __init__(self, frame: Any, **answers: Any) -> None:
        self.frame = frame
        self.answers = answers

    def __getattr__(self, name: str) -> Any:
        if name in self.answers:
            return lambda: self.answers[name]
        return getattr(self.frame, name)


class Filter:
    """Hides the frame that ends the unwinding, and mends those that a signal interrupted, which
    GDB takes for standing just after a call."""

    name = "backtrail"
    priority = 1000

    def __init__(self, unwinder: Unwinder) -> None:
        self.is_allowed = False
        self.unwinder = unwinder

    @property
    def enabled(self) -> bool:
        """GDB prints a little differently through any filter, so only where one is needed."""
        thread = gdb.selected_thread()
        if not self.is_allowed or thread is None or not thread.is_stopped():
            return False
        frame = gdb.newest_frame()
        while frame.older() is not None:
            if frame.level() > FRAMES_LOOKED_AT:
                return True
            frame = frame.older()
        table, count = self.unwinder.table, len(self.unwinder.levels)
        if table is None:
            return False
        return count > table.depth or any(table.frame(n).marks & INTERRUPTED for n in range(count))

    @enabled.setter
    def enabled(self, is_allowed: bool) -> None:
        self.is_allowed = is_allowed

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        for frame in frames:
            real = frame.inferior_frame()
            frame = Retold(frame, function=real.name() or "??")
            is_normal = real.type() == gdb.NORMAL_FRAME
            table, levels = self.unwinder.table, self.unwinder.levels
            if table is None or not is_normal or real.level() == 0:
                yield frame
                continue
            number = len(levels) - 1
            while number > 0 and levels[number] > real.level():
                number -= 1
            if number >= table.depth:
                if table.is_partial:
                    name = "<calls that were not recorded>"
                    yield Retold(frame, function=name, address=None, filename=None, line=None)
                return
            is_exact = table.frame(number).marks & INTERRUPTED and not is_inlined_into(real)
            yield at_exact_pc(frame) if is_exact else frame


def is_inlined_into(frame: Any) -> bool:
    return bool(frame.newer().type() == gdb.INLINE_FRAME)


def at_exact_pc(frame: Any) -> Any:
    pc = frame.inferior_frame().pc()
    source = gdb.find_pc_line(pc)
    block = gdb.block_for_pc(pc) if source.symtab else None
    while block is not None and block.function is None:
        block = block.superblock
    if block is None:
        return frame
    if block.function == frame.inferior_frame().function():
        return Retold(frame, line=source.line, filename=source.symtab.filename)
    return Retold(
        frame,
        function=block.function.print_name,
        line=source.line,
        filename=source.symtab.filename,
        frame_args=None,
    )
