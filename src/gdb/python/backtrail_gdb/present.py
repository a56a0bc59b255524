"""A live program with no state has real frames now, and only tracked ones in its past. GDB steps by
comparing frames' identities, so a tracked frame takes that of the real one that it will become."""

import re
from typing import Callable, Dict, List, NamedTuple, Optional, Tuple

import gdb

DEPTH_MAX = 256
IDENTITY = re.compile(r"stack=(0x\w+),code=(0x\w+)")


class RealFrame(NamedTuple):
    returns_to: int
    function: Optional[str]
    identity: Tuple[int, int]


class Present:
    def __init__(self) -> None:
        self.stacks: Dict[int, List[RealFrame]] = {}  # by thread, outermost first

    def note_stack(self) -> None:
        """Call it while the selected thread stands at the present."""
        frames = []
        with gdb.with_parameter("backtrace past-main", True):
            frame = gdb.newest_frame()
            while frame is not None and frame.level() < DEPTH_MAX:
                if frame.type() == gdb.NORMAL_FRAME:
                    frames.append(frame)
                frame = frame.older()
            stack = []
            for inner, outer in zip(frames, [*frames[1:], None]) if frame is None else ():
                match = IDENTITY.search(str(inner))
                identity = (int(match[1], 16), int(match[2], 16)) if match else (0, 0)
                returns_to = outer.pc() if outer else 0
                stack.append(RealFrame(returns_to, function_at(identity[1]), identity))
        self.stacks[gdb.selected_thread().global_num] = stack[::-1]

    def identity(self, depth: int, pc_at: Callable[[int], int]) -> Optional[Tuple[int, int]]:
        """For a tracked frame with that many outside it; `pc_at` counts outwards from it. The same
        function, reached through the same calls, has the same place on the stack."""
        stack = self.stacks.get(gdb.selected_thread().global_num, [])
        if depth >= len(stack) or not stack[depth].identity[0]:
            return None
        if any(stack[depth - n].returns_to != pc_at(n + 1) for n in range(depth + 1)):
            return None
        return stack[depth].identity if stack[depth].function == function_at(pc_at(0)) else None


def function_at(pc: int) -> Optional[str]:
    match = re.search(r"<(.*?)(\.cold)?([+-]\d+)?>$", str(gdb.Value(pc).cast(code_pointer())))
    return match[1] if match else None


def code_pointer() -> "gdb.Type":
    return gdb.lookup_type("void").pointer()
