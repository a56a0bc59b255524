"""Paging through a history as GDB's own record commands do, which is how `list` pages."""

import re
import sys
from typing import Dict, Hashable, Tuple

import gdb

UNLIMITED = sys.maxsize

RANGE = re.compile(r"(\d+)\s*(?:,\s*([+-]?)\s*(\d+))?\s*(.*)", re.ASCII)


class History:
    """One thread's items, numbered from `first` up to `end`. The thread stands at `now`."""

    def __init__(self, first: int, end: int, now: int) -> None:
        self.first = first
        self.end = end
        self.now = min(now, end)

    def forwards(self, start: int, count: int) -> Tuple[int, int]:
        """Where that many items from `start` end, and how many there are."""
        end = min(start + count, self.end)
        return end, end - start

    def backwards(self, end: int, count: int) -> Tuple[int, int]:
        """Where that many items before `end` start, and how many there are."""
        start = max(end - count, self.first)
        return start, end - start

    def show(self, start: int, end: int) -> None:
        raise NotImplementedError


def split_modifiers(arguments: str, known: str) -> Tuple[str, str]:
    modifiers = ""
    arguments = arguments.strip()
    while arguments.startswith("/"):
        word, *rest = arguments.split(maxsplit=1)
        if word == "/":
            raise gdb.GdbError("Missing modifier.")
        modifiers += word.replace("/", "")
        arguments = "".join(rest)
    for letter in modifiers:
        if letter not in known:
            raise gdb.GdbError(f"Invalid modifier: {letter}.")
    return modifiers, arguments


def page_size(setting: str) -> int:
    return int(gdb.parameter(setting) or UNLIMITED)


def page_around(history: History, size: int, backwards: bool) -> Tuple[int, int]:
    """It holds the thread's place, and is filled from the other side if one is short."""
    if backwards:
        end = min(history.now + 1, history.end)
        start, count = history.backwards(end, size)
        return start, history.forwards(end, size - count)[0]
    end, count = history.forwards(history.now, size)
    return history.backwards(history.now, size - count)[0], end


def page_named(history: History, arguments: str, size: int) -> Tuple[int, int]:
    match = RANGE.fullmatch(arguments)
    if not match:
        raise gdb.GdbError(f"Expected positive number, got: {arguments}.")
    number, sign, second, junk = match.groups()
    if junk:
        raise gdb.GdbError(f"Junk after argument: {junk}.")
    start = int(number)
    if not history.first <= start < history.end:
        raise gdb.GdbError(
            f"Range out of bounds: the history has {history.first} to {history.end - 1}."
        )
    if second is not None and not sign:
        if int(second) < start:
            raise gdb.GdbError("Bad range.")
        return start, min(int(second) + 1, history.end)
    count = size if second is None else int(second)
    if count == 0:
        raise gdb.GdbError("Bad context size.")
    if sign == "-":
        return history.backwards(start + 1, count)[0], start + 1
    return start, history.forwards(start, count)[0]


class Pager:
    """Remembers each thread's last page for as long as the thread stays where it is."""

    def __init__(self) -> None:
        self.pages: Dict[Hashable, Tuple[Hashable, int, int]] = {}

    def turn(self, history: History, place: Hashable, arguments: str, size: int) -> None:
        if history.first == history.end:
            raise gdb.GdbError("No trace.")
        thread = gdb.selected_thread().global_num
        old_place, start, end = self.pages.get(thread, (None, 0, 0))
        backwards = arguments == "-"
        if arguments not in ("", "+", "-"):
            start, end = page_named(history, arguments, size)
        elif place != old_place:
            start, end = page_around(history, size, backwards)
        elif backwards:
            start, end = history.backwards(start, size)[0], start
        else:
            start, end = end, history.forwards(end, size)[0]

        self.pages[thread] = (place, start, end)
        if start < end:
            history.show(start, end)
        else:
            gdb.write(f"At the {'start' if backwards else 'end'} of the branch trace record.\n")
