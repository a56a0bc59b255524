"""Asking Backtrail's server. src/gdb/record_service.c is the other end."""

import json
from typing import Any, Dict, Iterator, Optional

import gdb

PROTOCOL = 1
ROWS_AT_ONCE = 1024

Reply = Dict[str, Any]


def connection() -> Any:
    """That of the selected inferior, if it speaks the remote protocol; otherwise None."""
    found = gdb.selected_inferior().connection
    return found if isinstance(found, gdb.RemoteTargetConnection) else None


def send(packet: str) -> str:
    reply: str = (connection().send_packet(packet) or b"").decode(errors="replace")
    if reply.startswith("E"):
        message = printable(reply[2:]) if reply.startswith("E.") else "the server failed"
        raise gdb.GdbError(f"Backtrail: {message}.")
    return reply


def try_ask(name: str, *fields: int, thread: Any = None) -> Optional[Reply]:
    """Gives None if GDB is not connected to Backtrail."""
    thread = thread or gdb.selected_thread()
    if connection() is None or thread is None:
        return None
    if thread.is_running():
        raise gdb.GdbError("Selected thread is running.")
    if thread.is_exited():
        raise gdb.GdbError("The selected thread does not exist here; see `info threads`.")
    pid, lwp, tid = thread.ptid
    reply = send(f"qBacktrail.{name}:p{pid:x}.{lwp or tid:x}" + "".join(f",{n:x}" for n in fields))
    return json.loads(bytes.fromhex(reply)) if reply else None


def ask(name: str, *fields: int, thread: Any = None) -> Reply:
    """About the selected thread, unless another is named."""
    reply = try_ask(name, *fields, thread=thread)
    if reply is None and gdb.selected_thread() is not None:
        raise gdb.GdbError(
            "This program is not under Backtrail, whose record commands have replaced GDB's own. "
            "Start GDB again to use those."
        )
    if reply is None:
        raise gdb.GdbError("No recording is currently active.")
    return reply


def saved_trail() -> Iterator[bytes]:
    """The bytes of what the request "save" made."""
    offset = 0
    while piece := bytes.fromhex(send(f"qBacktrailSaved:{offset:x}")[1:]):
        yield piece
        offset += len(piece)


def printable(text: str) -> str:
    """Names and source text come from the traced program, and must not steer the terminal."""
    return "".join(
        char if char.isprintable() or char == "\t" else char.encode("unicode_escape").decode()
        for char in text
    )
