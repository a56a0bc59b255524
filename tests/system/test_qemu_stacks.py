"""On each ISA, the stacks that are derived from a trail are those that the program has."""

import json

import cross
import test_stacks
from harness import ENVIRONMENT, SOURCE, SystemTest, cases
from test_stacks import PRINT_STACKS, SCENES, describe

FLAGS = ["-O2", "-funwind-tables", "-fno-stack-protector", "-Wl,-z,lazy",
         "-I", SOURCE / "tests/programs", SOURCE / "tests/programs/stacks/probe.c"]


class Stacks(SystemTest):
    context_exit = None
    play = test_stacks.Stacks.play

    def assert_like_backtrace(self, frames, expected):
        """Some ISAs' unwinders stop one frame short."""
        found = [frame["return_address"] for frame in frames[1:]
                 if frame["return_address"] and not frame["tail_called"]]
        if expected[-1] == self.context_exit:
            expected.pop()
        if len(found) == len(expected) + 1:
            found.pop()
        self.assertEqual([*map(hex, found)], [*map(hex, expected)], frames)

    def play_blind(self, program, scene):
        """On several ISAs, backtrace() can't get past the signal frames that QEMU makes."""
        self.record(program, scene, env={**ENVIRONMENT, "WITHOUT_BACKTRACE": "1"})
        return [*json.loads(self.execute(PRINT_STACKS, self.trail).stdout).values()]

    @cases(cross.ISAS)
    def test_scenes(self, isa):
        program = cross.build(isa, "stacks/scenes.c", *FLAGS)
        for scene, expected in SCENES.items():
            has_signals = "!" in "".join(expected)
            [stacks] = (self.play_blind if has_signals else self.play)(program, scene)
            if isa.startswith("ppc"):  # where Clang calls it
                expected = [line.replace(">leaf", "leaf") for line in expected]
            self.assertEqual([*map(describe, stacks)], [*expected, ""], scene)
        # Neither a stub nor the lazy resolver is left between the two.
        for frames in stacks[:2]:
            self.assertRegex(" ".join(frame["name"] for frame in frames), "qsort lazy_binding")

        self.play(program, "coroutines")
        self.play(program, "forks")
        [stacks] = self.play_blind(program, "timer")
        for frames in stacks[1:-2]:
            self.assertRegex(describe(frames, {"main", "timer", "descend", "nothing", "on_tick"}),
                             "^main timer( descend){0,3}( nothing)? !on_tick$")

    @cases(cross.ISAS)
    def test_names(self, isa):
        self.record(cross.build(isa, "cross/faults.c"))
        self.assertEqual(self.read("history", "--last", "5").stderr, b"")
        functions = self.functions()
        calls = {name: functions[name]["calls"] for name in ("main", "maybe", "sweep", "count")}
        self.assertEqual(calls, {"main": 1, "maybe": 6, "sweep": 1, "count": 3})
        self.assertEqual(functions["mmap@plt"]["calls"], 1)
        self.assertEqual(functions["fflush"]["calls"], 1)
