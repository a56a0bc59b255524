"""The stacks that are derived from a trail are those that the program itself, and GDB, see."""

import json
import re
import signal

from harness import BUILD, PROGRAMS, SystemTest, cases

PRINT_STACKS = BUILD / "tests/print_stacks"
LINKINGS = ["dynamic", "static", "stripped"]

# For each scene, the program's own functions at each probe, outermost first and without main.
# `>` marks one that was tail-called, `!` a signal's handler, and `^` one from before a fork.
SCENES = {
    "tail_calls": [
        "tail_calls jump_directly >jump_indirectly >leaf",
        "tail_calls ping >leaf",
        "tail_calls",
    ],
    "recursion": [
        "recursion " + "descend " * 100 + "leaf",
        "recursion descend descend leaf",
        "recursion",
    ],
    "long_jumps": [
        "long_jumps nest nest nest nest nest descend descend jump_out",
        "long_jumps nest nest nest",
        "long_jumps nest nest nest nest descend descend jump_out",
        "long_jumps nest nest",
        "long_jumps",
    ],
    "nested_signals": [
        "nested_signals descend descend send_signal !on_signal !on_signal",
        "nested_signals descend descend send_signal !on_signal",
        "nested_signals descend descend send_signal",
        "nested_signals",
    ],
    "alternate_stack": [
        "alternate_stack descend fault !on_fault jump_out",
        "alternate_stack",
        "alternate_stack descend descend fault !on_fault jump_out",
        "alternate_stack",
    ],
    "lazy_binding": ["lazy_binding compare", "lazy_binding compare", "lazy_binding"],
}
OWN = set(" ".join(sum(SCENES.values(), [])).replace(">", "").replace("!", "").split())
MARKS = {"inherited": "^", "tail_called": ">", "signal": "!", "inferred": "?"}


def describe(frames, names=OWN):
    return " ".join(
        "".join(mark for key, mark in MARKS.items() if frame[key]) + frame["name"]
        for frame in reversed(frames)
        if frame["name"] in names
    )


class Stacks(SystemTest):
    # The return address that makecontext() plants, and that no call pushed.
    context_exit = None

    def assert_like_backtrace(self, frames, expected):
        """`frames` begin in the system call that probe() makes, and `expected` in its caller."""
        expected = list(expected)
        found = []
        for frame in frames[1:]:
            if frame["signal"]:
                del expected[len(found):len(found) + 1]  # the restorer, which has not run yet
            if not frame["tail_called"] and frame["return_address"]:
                found.append(frame["return_address"])
        if len(expected) > len(found) and expected[-1] == self.context_exit:
            expected.pop()
        self.assertEqual([*map(hex, found)], [*map(hex, expected)], frames)

    def play(self, program, *arguments, status=0):
        """Checks the stack at every probe, and returns each thread's."""
        output = self.record(PROGRAMS / program, *arguments, status=status).stdout.decode()
        expected = {}
        for tid, *addresses in map(str.split, output.splitlines()):
            if tid == "planted":
                self.context_exit = int(addresses[0], 16)
            else:
                expected.setdefault(tid, []).append([int(address, 16) for address in addresses])
        found = json.loads(self.execute(PRINT_STACKS, self.trail).stdout)

        self.assertTrue(expected)
        self.assertEqual(
            {tid: len(stacks) for tid, stacks in found.items() if stacks},
            {tid: len(stacks) for tid, stacks in expected.items()},
        )
        for tid, stacks in expected.items():
            for frames, addresses in zip(found[tid], stacks):
                self.assert_like_backtrace(frames, addresses)
        return list(found.values())

    @cases({scene: scene for scene in SCENES})
    def test_scene(self, scene):
        self.play("scenes_stripped", scene)
        for linking in ["dynamic", "static"]:
            [stacks] = self.play(f"scenes_{linking}", scene)
            self.assertEqual([*map(describe, stacks)], [*SCENES[scene], ""], linking)

    def test_signals_at_any_instruction(self):
        for linking in LINKINGS:
            self.play(f"scenes_{linking}", "timer")

    def test_coroutines(self):
        for linking in LINKINGS:
            self.play(f"scenes_{linking}", "coroutines")

    def test_threads(self):
        for linking in LINKINGS:
            self.assertEqual(len(self.play(f"scenes_{linking}", "threads")), 4)

    def test_children_inherit_frames(self):
        self.play("scenes_stripped", "forks")
        for linking in ["dynamic", "static"]:
            parent, child, *_ = self.play(f"scenes_{linking}", "forks")
            names = {"main", "forks", "descend", "split"}
            self.assertEqual(describe(parent[0], names), "main forks descend descend split")
            self.assertEqual(describe(child[0], names), "^main ^forks ^descend ^descend ^split")
            self.assertEqual(describe(child[1], names), "^main ^forks split")

    @cases({linking: linking for linking in LINKINGS})
    def test_exceptions(self, linking):
        [stacks] = self.play(f"exceptions_{linking}")
        # Without symbols, a function's cold part looks like another that was jumped into.
        guessed = [frame for frames in stacks for frame in frames[:-1] if frame["inferred"]]
        self.assertEqual([f for f in guessed if linking != "stripped" or not f["tail_called"]], [])

    def test_stubs_and_the_resolver_leave_no_frame(self):
        [(lazy, bound, *_)] = self.play("scenes_dynamic", "lazy_binding")
        names = [frame["name"] for frame in lazy]
        self.assertEqual(names, [frame["name"] for frame in bound])
        self.assertEqual(names[names.index("lazy_binding") - 1], "qsort")
        functions = self.functions()
        self.assertEqual((functions["qsort"]["calls"], functions["qsort@plt"]["calls"]), (2, 2))

    def test_smashed_stack_is_what_gdb_saw_before(self):
        program = PROGRAMS / "scenes_dynamic"
        self.play(program, "smash", status=128 + signal.SIGSEGV)
        stack = self.info()["crash"]["stack"]

        commands = ["-ex", "break victim", "-ex", "run smash", "-ex", "backtrace"]
        result = self.execute("gdb", "-nx", "-batch", *commands, program, status=None)
        if b"ptrace" in result.stderr:
            self.skipTest("this machine forbids ptrace, which GDB needs")
        expected = re.findall(r"^#\d+ +(?:0x\S+ in )?(\w+)", result.stdout.decode(), re.MULTILINE)
        self.assertEqual(expected, ["victim", "descend", "descend", "smash", "main"])
        self.assertEqual(stack[:len(expected)], expected)
