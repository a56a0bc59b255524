"""`run` and `start`, for a program that `backtrail gdb` has left at its first instruction."""

import gdb

from . import commands, server


def check_unstarted(arguments: str) -> None:
    if arguments:
        raise gdb.GdbError("The program has its arguments already, from `backtrail gdb --`.")
    facts = server.ask("history") if gdb.selected_thread() is not None else None
    if facts is None or facts["end"] > 1:
        raise gdb.GdbError(
            'The program has run, and can\'t be started again. "record goto begin" goes back to '
            "the start of its history."
        )


def run(arguments: str) -> None:
    """Let the program run from its first instruction, where Backtrail has stopped it."""
    check_unstarted(arguments)
    gdb.execute("continue")


def start(arguments: str) -> None:
    """Let the program run from its first instruction to the beginning of main."""
    check_unstarted(arguments)
    gdb.execute("tbreak -qualified main")
    gdb.execute("continue")


def install(arguments: str) -> None:
    """Replace `run` and `start`, which GDB refuses for a remote target."""
    commands.define("run", run)
    commands.define("start", start)
