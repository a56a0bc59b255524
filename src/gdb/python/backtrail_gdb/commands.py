"""The record commands. Each function's docstring is its help."""

import os
import re
import tempfile
from typing import Any, Callable, Dict, Iterator, List, Set

import gdb

from . import server
from .histories import Calls, Instructions, Lines, say
from .paging import History, Pager, page_size, split_modifiers

POSITION = re.compile(r"(\d+):(\d+)", re.ASCII)

Action = Callable[[str], None]

pagers: Dict[type, Pager] = {kind: Pager() for kind in (Instructions, Calls, Lines)}
# Those that `record restore` left, which `record save` must spare too.
earlier_trails: Set[str] = set()
# Called once the server has moved behind GDB's back.
after_move: List[Callable[[], None]] = []
after_pause: List[Callable[[], None]] = []


def define(name: str, action: Action, completer: int = 0, is_prefix: bool = False) -> None:
    class Defined(gdb.Command):
        __doc__ = "\n".join(line.strip() for line in (action.__doc__ or "").splitlines())

        def invoke(self, arguments: str, from_tty: bool) -> None:
            # As with `list`, Return repeats only a command that turns the page.
            if re.sub(r"/\S*", "", arguments).strip() not in ("", "+", "-") or name in ONCE:
                self.dont_repeat()
            try:
                action(arguments.strip())
            except gdb.error as error:
                raise gdb.GdbError(str(error)) from None

    Defined(name, gdb.COMMAND_RUNNING, completer or gdb.COMPLETE_NONE, is_prefix)


def turn_page(history: History, facts: server.Reply, arguments: str, setting: str) -> None:
    place = (facts["path"], facts["position"], facts["end"])
    pagers[type(history)].turn(history, place, arguments, page_size(setting))


def instruction_history(arguments: str) -> None:
    """Print the instructions that this thread executed.
    Usage: record instruction-history [/srfp] [+ | - | N | N,M | N,+COUNT | N,-COUNT]
    With no argument or +, print the next page; with -, the one before.
    /s adds the source lines and /r the bytes; /f omits function names and /p the arrow.
    "set record instruction-history-size" sets the size of a page."""
    modifiers, arguments = split_modifiers(arguments, "msrbfp")
    facts = server.ask("history")
    turn_page(Instructions(facts, modifiers), facts, arguments, "record instruction-history-size")


def function_call_history(arguments: str) -> None:
    """Print this thread's history with a line for each stay in a function.
    Usage: record function-call-history [/cli] [+ | - | N | N,M | N,+COUNT | N,-COUNT]
    With no argument or +, print the next page; with -, the one before.
    /c indents by the depth of calls; /l adds source lines, and /i instruction numbers.
    "set record function-call-history-size" sets the size of a page."""
    modifiers, arguments = split_modifiers(arguments, "cli")
    facts = server.ask("history")
    turn_page(Calls(modifiers), facts, arguments, "record function-call-history-size")


def list_lines(arguments: str) -> None:
    """Print the source lines that this thread executed.
    Usage: record list [+ | - | N | N,M | N,+COUNT | N,-COUNT]
    With no argument or +, print the next page; with -, the one before.
    N and M are instruction numbers. "set listsize" sets the size of a page."""
    _, arguments = split_modifiers(arguments, "")
    facts = server.ask("history")
    turn_page(Lines(facts), facts, arguments, "listsize")


def info_record(arguments: str) -> None:
    """Describe this thread's history, and where it stands in it."""
    if gdb.selected_thread() is None:
        say("No recording is currently active.")
        return
    facts = server.ask("history")
    calls = Calls("")
    thread = gdb.selected_thread()
    pid, lwp, tid = thread.ptid
    say("Active record target: backtrail")
    say(f"Recording format: a trail, {'with state' if facts['has_state'] else 'flow only'}.")
    say(f"Trail: {facts['path']}")
    say(
        f"Recorded {facts['end'] - facts['first']} instructions in {calls.end - 1} functions "
        f"({facts['gaps']} gaps) for thread {thread.num} (Thread {pid}.{lwp or tid})."
    )
    if facts["first"] > 1:
        say(f"They are numbered from {facts['first']}.")
    if facts["now"] < facts["last"]:
        say(f"Replay in progress.  At instruction {facts['now']}.")
    say(f"At position {facts['position']}.")
    if facts["is_paused"]:
        say('Recording is stopped for this thread; "record start" starts it again.')


def go_to(arguments: str) -> None:
    """Move this thread to a place in its history.
    Usage: record goto begin | end | NUMBER | STREAM:NUMBER
    NUMBER is an instruction's, and may be an expression. STREAM:NUMBER is a position, as
    Backtrail's commands print them, and selects the thread that ran there."""
    if not arguments:
        raise gdb.GdbError("Command requires an argument (insn number to go to).")
    facts = server.ask("history")
    position = POSITION.fullmatch(arguments)
    named = {"begin": facts["first"], "start": facts["first"], "end": facts["last"]}
    if position:
        stream, index = map(int, position.groups())
    elif facts["first"] == facts["end"]:
        raise gdb.GdbError("No trace.")
    else:
        stream, index = 0, named.get(arguments) or int(gdb.parse_and_eval(arguments))
    if position and not (0 < stream < 1 << 32 and index < 1 << 64):
        raise gdb.GdbError(f"No such position: {arguments}.")
    if not position and not facts["first"] <= index <= facts["end"]:
        raise gdb.GdbError(
            f"No such instruction: the history has {facts['first']} to {facts['end'] - 1}."
        )

    tid = server.ask("goto", stream, index)["tid"]
    forget_target_state()
    for thread in gdb.selected_inferior().threads():
        if tid in thread.ptid[1:]:
            thread.switch()
    gdb.execute("sharedlibrary", to_string=True)
    for callback in after_move:
        callback()
    gdb.execute("frame 0")


def forget_target_state() -> None:
    gdb.execute("maintenance flush register-cache", to_string=True)
    gdb.execute("maintenance flush dcache", to_string=True)


def file_argument(arguments: str, default: str) -> str:
    """As in GDB's own record commands, the rest of the line, with no quoting."""
    return os.path.abspath(os.path.expanduser(arguments or default))


def is_same_file(path: str, other: str) -> bool:
    return os.path.exists(path) and os.path.exists(other) and os.path.samefile(path, other)


def replace_file(path: str, pieces: Iterator[bytes]) -> None:
    """Only its owner may read the new one, and it takes the old one's place only once whole."""
    descriptor, unfinished = tempfile.mkstemp(prefix=".backtrail-", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
        os.replace(unfinished, path)
    except BaseException:
        os.unlink(unfinished)
        raise


def save(arguments: str) -> None:
    """Write the history of every thread as a new trail.
    Usage: record save [FILE]
    The default is gdb_record.PID.trail. The trail that is being read is never changed."""
    facts = server.ask("history")
    path = file_argument(arguments, f"gdb_record.{gdb.selected_inferior().pid}.trail")
    if os.path.exists(path) and not os.path.isfile(path):
        raise gdb.GdbError(f"{path} is no ordinary file; name another.")
    if any(is_same_file(path, trail) for trail in {facts["path"], *earlier_trails}):
        raise gdb.GdbError(f"{path} is the trail itself; name another file.")
    is_cut = server.ask("save")["is_cut"]
    try:
        replace_file(path, server.saved_trail())
    except OSError as error:
        raise gdb.GdbError(f"Can't write {path}: {error.strerror}.") from None
    say(f"Saved the history in {path}.")
    if is_cut and facts["has_state"]:
        say('It is only a part of the trail, so it holds no state.')


def delete(arguments: str) -> None:
    """Make the history end here, for this session.
    The trail's file is not changed, and "record restore" brings it all back. In a trail with no
    state, this applies only to this thread."""
    if arguments:
        raise gdb.GdbError(f"Junk after argument: {arguments}.")
    facts = server.ask("history")
    if facts["now"] >= facts["last"]:
        say("Already at end of record list.")
        return
    server.ask("delete")
    say(f"The history now ends at {facts['position']}.  The trail's file is unchanged.")


def chosen_threads(arguments: str) -> List[Any]:
    """A list as `info threads` takes it, of this inferior's threads."""
    threads = {thread.num: thread for thread in gdb.selected_inferior().threads()}
    chosen = []
    for word in arguments.replace(",", " ").split():
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", word, re.ASCII)
        if not match:
            raise gdb.GdbError(f"Invalid thread ID: {word}")
        low, high = int(match[1]), int(match[2] or match[1])
        found = [threads[number] for number in sorted(threads) if low <= number <= high]
        if not found:
            raise gdb.GdbError(f"Unknown thread {word}.")
        chosen += found
    return chosen


def set_recording(arguments: str, is_on: bool) -> None:
    if arguments in ("", "all"):
        server.ask("recording", int(is_on), 1)
    else:
        for thread in chosen_threads(arguments):
            server.ask("recording", int(is_on), 0, thread=thread)
    for callback in after_pause:
        callback()


def stop(arguments: str) -> None:
    """Stop recording a live program, or some of its threads.
    Usage: record stop [all | THREAD...]
    The history so far is kept, and what runs meanwhile becomes a gap in it."""
    set_recording(arguments, False)
    say('Recording is stopped, and the history so far is kept.  "record start" starts it again.')


def start(arguments: str) -> None:
    """Start recording a live program again, or some of its threads.
    Usage: record start [all | THREAD...]"""
    set_recording(arguments, True)


def has_paused_thread() -> bool:
    threads = gdb.selected_inferior().threads()
    return any(server.ask("history", thread=thread)["is_paused"] for thread in threads)


def record(arguments: str) -> None:
    """Look at Backtrail's record of the program, and move through it.
    On its own, start recording again after "record stop"."""
    if arguments:
        raise gdb.GdbError(f'Undefined record command: "{arguments}".  Try "help record".')
    if not server.ask("about")["is_live"] or not has_paused_thread():
        refuse_full("")
    start("")


def btrace(arguments: str) -> None:
    """Start recording again after "record stop". Backtrail's record takes the place of GDB's."""
    if server.ask("about")["is_live"] and has_paused_thread():
        start("")
    else:
        say("Backtrail is the recording already, and the record commands show all of it.")


def refuse_full(arguments: str) -> None:
    """Refused: GDB's own recording can't run on top of Backtrail's."""
    server.ask("about")
    raise gdb.GdbError(
        'The process is already being recorded, by Backtrail, so "record full" is refused.  '
        "Reverse execution and the record commands work without it."
    )


ONCE = {"record", "record delete", "record save", "record restore", "record stop", "record start"}


def install(restore: Action) -> None:
    """GDB's own commands of these names are gone for the rest of its run."""
    define("record", record, is_prefix=True)
    define("record instruction-history", instruction_history)
    define("record disassemble", instruction_history)
    define("record function-call-history", function_call_history)
    define("record list", list_lines)
    define("record goto", go_to, gdb.COMPLETE_EXPRESSION)
    define("record save", save, gdb.COMPLETE_FILENAME)
    define("record restore", restore, gdb.COMPLETE_FILENAME)
    define("record delete", delete)
    define("record stop", stop)
    define("record start", start)
    define("record btrace", btrace)
    define("record full", refuse_full)
    define("target record-full", refuse_full)
    define("info record", info_record)
    for short, name in (("d", "delete"), ("del", "delete"), ("s", "stop")):
        gdb.execute(f"alias -a record {short} = record {name}")
