"""Noticing that GDB is connected to Backtrail, and fitting GDB to what is at the other end."""

import os
import re
import shlex
from typing import Any, Dict, Optional

import gdb

from . import commands, frames, server, starting
from .symbol_files import SymbolFiles

TRAIL_MAGIC = b"\x89TRAIL\r\n"
# Its frame is the one in which GDB shows memory as <unavailable>: see src/gdb/record_service.c.
FLOW_FRAME = "tfind pc 0xe1000000"
# The first question about a long trail may take a pass over it.
PATIENCE_SECONDS = 3600

# Only the selected thread moves. GDB would make up the value that a function returned, and print an
# error for each that an argument had on entry.
FLOW_SETTINGS = {"scheduler-locking": "on", "print finish": "off", "print entry-values": "no"}
# The server refuses a watchpoint too, but only on resuming, and never sees a software one.
HOOKS = {
    "watch": "check-watching",
    "rwatch": "check-watching",
    "awatch": "check-watching",
    "tfind": "leave-flow-frame",
}


class Session:
    def __init__(self, backtrail: str) -> None:
        self.backtrail = backtrail
        self.unwinder = frames.Unwinder()
        self.filter = frames.Filter(self.unwinder)
        self.connection: Any = None
        self.about: Optional[server.Reply] = None
        self.has_commands = False
        self.is_live_flow = False
        self.live_trail = ""  # that of the latest live program
        self.replaced_settings: Dict[str, Any] = {}
        self.symbol_files = SymbolFiles()

    def is_flow(self) -> bool:
        return bool(self.about and self.about["is_flow"])

    def hides_values(self) -> bool:
        return bool(self.about and self.about["is_flow"] and self.about["has_xml"])

    def notice(self, *_: Any) -> None:
        """Runs at each stop and prompt, and must be quick unless the connection is a new one."""
        connection = server.connection()
        thread = gdb.selected_thread()
        if connection is not None and (thread is None or not thread.is_stopped()):
            return
        if connection is not self.connection:
            self.connection = connection
            self.about = server.try_ask("about")
            self.adapt()
        if self.is_live_flow and connection is not None:
            gdb.newest_frame().older()
            if self.unwinder.table is None:
                self.unwinder.present.note_stack()
        trace_frame = gdb.convenience_variable("trace_frame")
        if self.hides_values() and (trace_frame is None or int(trace_frame) == -1):
            gdb.execute(FLOW_FRAME, to_string=True)

    def adapt(self) -> None:
        about = self.about
        if about and about["protocol"] != server.PROTOCOL:
            gdb.write("Backtrail's extension and server are of different releases.\n", gdb.STDERR)
            about = self.about = None
        history = live_history() if about and about["is_live"] else None
        self.live_trail = history["path"] if history else "" if about else self.live_trail
        self.choose_unwinding(bool(history and not history["has_state"]))
        # Through a filter, an argument that can't be read spoils the whole frame.
        self.filter.enabled = self.hides_values()
        self.restore_settings()
        self.symbol_files.clear()
        if not about or not about["has_history"]:
            return
        gdb.set_parameter("remotetimeout", max(gdb.parameter("remotetimeout"), PATIENCE_SECONDS))
        if not self.has_commands:
            self.has_commands = True
            commands.install(self.restore)
            add_hooks()
        if about["is_flow"]:
            for name, value in FLOW_SETTINGS.items():
                self.replaced_settings[name] = gdb.parameter(name)
                gdb.set_parameter(name, value)
            if not about["has_xml"]:
                self.symbol_files.add_libraries()
            self.symbol_files.add_functions()
            gdb.invalidate_cached_frames()

    def choose_unwinding(self, is_live_flow: bool = True) -> None:
        """A live program's past may lack state from the start, or once recording is stopped."""
        self.is_live_flow = is_live_flow
        self.unwinder.idle_on = None if self.is_flow() or is_live_flow else self.connection
        self.unwinder.present.stacks.clear()
        if is_live_flow:
            self.unwinder.present.note_stack()

    def restore_settings(self) -> None:
        while self.replaced_settings:
            try:
                gdb.set_parameter(*self.replaced_settings.popitem())
            except gdb.error:
                pass  # With no target, GDB resets scheduler-locking itself, and complains.

    def refresh_values(self) -> None:
        """GDB reads what is available only when the frame changes."""
        if self.hides_values():
            gdb.execute("tfind none", to_string=True)
            gdb.execute(FLOW_FRAME, to_string=True)

    def expect(self, arguments: str) -> None:
        """Hold back the next connection's first frame until GDB is fitted to the trail."""
        was_suppressed = gdb.parameter("suppress-cli-notifications")

        def show_frame(event: Any = None) -> None:
            gdb.events.stop.disconnect(show_frame)
            gdb.events.before_prompt.disconnect(show_frame)
            gdb.set_parameter("suppress-cli-notifications", was_suppressed)
            if event is not None:
                gdb.write(re.sub(r"^#0 +", "", gdb.execute("frame", to_string=True)))

        gdb.set_parameter("remotetimeout", max(gdb.parameter("remotetimeout"), PATIENCE_SECONDS))
        gdb.set_parameter("suppress-cli-notifications", True)
        gdb.events.stop.connect(show_frame)
        gdb.events.before_prompt.connect(show_frame)

    def own_trail(self) -> str:
        has_ended = self.live_trail and gdb.selected_thread() is None
        return self.live_trail if has_ended else str(server.ask("history")["path"])

    def offer_trail(self, event: Any) -> None:
        """GDB can't go back from an exit."""
        is_last = not any(other.pid for other in gdb.inferiors() if other != event.inferior)
        if is_last and hasattr(event, "exit_code") and os.path.isfile(self.live_trail):
            gdb.write('[To go back through this run, enter "record restore"]\n')

    def restore(self, arguments: str) -> None:
        """Debug another trail, such as one that "record save" wrote.
        Usage: record restore [FILE]
        With no FILE, open this trail again, which undoes "record delete". Breakpoints are kept.
        A live program stays stopped, and the trail opens as another inferior."""
        self.notice()
        path = commands.file_argument(arguments, "" if arguments else self.own_trail())
        try:
            with open(path, "rb") as file:
                if file.read(len(TRAIL_MAGIC)) != TRAIL_MAGIC:
                    raise gdb.GdbError(f"{path} is not a trail; `record save` writes one.")
        except OSError as error:
            raise gdb.GdbError(f"{path}: {error.strerror}.") from None

        if self.about and self.about["has_history"]:
            commands.earlier_trails.add(server.ask("history")["path"])
        if self.about and not self.about["is_live"]:
            gdb.execute("disconnect", to_string=True)
        elif gdb.selected_inferior().connection is not None:
            gdb.execute("add-inferior -no-connection", to_string=True)
            gdb.execute(f"inferior {max(inferior.num for inferior in gdb.inferiors())}")
        self.expect("")
        with gdb.with_parameter("confirm", False):
            command = shlex.join([self.backtrail, "gdbserver", "--once", "-", path])
            gdb.execute(f"target remote | {command}")

    def leave_flow_frame(self, arguments: str) -> None:
        """Select no trace frame, so that "tfind" starts with the first."""
        trace_frame = gdb.convenience_variable("trace_frame")
        if trace_frame is not None and int(trace_frame) < -1:
            gdb.execute("tfind none", to_string=True)

    def check_watching(self, arguments: str) -> None:
        """Fail if the trail holds no values to watch."""
        self.notice()
        if self.is_flow():
            raise gdb.GdbError("This trail holds no values to watch; record it with --state.")


def live_history() -> Optional[server.Reply]:
    try:
        return server.ask("history")
    except gdb.GdbError:
        return None


def add_hooks() -> None:
    """The user's own stay as they are."""
    known = gdb.execute("help user-defined", to_string=True)
    for name, command in HOOKS.items():
        if f"hook-{name} " not in known:
            gdb.execute(f"define hook-{name}\nmaintenance backtrail-{command}\nend")


installed: Optional[Session] = None


def install(backtrail: str) -> None:
    global installed
    if installed:
        return
    if not hasattr(gdb, "RemoteTargetConnection"):
        gdb.write("Backtrail's extension needs GDB 12 or later.\n", gdb.STDERR)
        return
    session = installed = Session(backtrail)
    gdb.frame_unwinders.insert(0, session.unwinder)
    gdb.frame_filters[session.filter.name] = session.filter
    gdb.events.stop.connect(session.notice)
    gdb.events.before_prompt.connect(session.notice)
    gdb.events.exited.connect(session.offer_trail)
    commands.after_move.append(session.refresh_values)
    commands.after_pause.append(session.choose_unwinding)
    commands.define("maintenance backtrail-expect", session.expect)
    commands.define("maintenance backtrail-replace-run", starting.install)
    commands.define("maintenance backtrail-check-watching", session.check_watching)
    commands.define("maintenance backtrail-leave-flow-frame", session.leave_flow_frame)
    gdb.invalidate_cached_frames()
    session.notice()
