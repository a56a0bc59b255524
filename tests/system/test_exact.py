"""The recorded address sequence is the one that single-stepping sees."""

import os
import signal
import sys

from harness import (
    BUILD, ENVIRONMENT, EXACT_COUNT, ORACLE, PROGRAMS, SOURCE, SystemTest, cases, read_addresses,
)

# The recorder refuses rseq, which would send glibc down another path.
STEADY_ENVIRONMENT = {**ENVIRONMENT, "GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
NO_ASLR = ["setarch", "-R"]
PAGE = 4096
MODULES_MAX = 6

FIRST_SEED = int(os.environ.get("TEST_FIRST_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TEST_SEEDS", 4)))
RANDOM_KINDS = {
    "fixed": [],
    "pie": ["--pie"],
    "fixed_faults": ["--faults"],
    "pie_faults": ["--pie", "--faults"],
}


class Exact(SystemTest):
    def single_step(self, *command, status=0):
        if self.execute(*NO_ASLR, "true", status=None).returncode:
            self.skipTest("this machine does not let ASLR be turned off")
        path = self.folder / "oracle.addresses"
        result = self.execute(*NO_ASLR, ORACLE, path, *command, env=STEADY_ENVIRONMENT, status=None)
        if b"ptrace request 0:" in result.stderr:
            self.skipTest("this machine forbids ptrace, which the oracle needs")
        self.assertEqual(result.returncode, status, self.describe(result))
        return result.stdout, read_addresses(path.read_bytes())

    def assert_same_sequence(self, recorded, expected):
        if recorded == expected:
            return
        pairs = enumerate(zip(recorded, expected))
        at = next((i for i, (a, b) in pairs if a != b), min(len(recorded), len(expected)))
        near = slice(max(at - 4, 0), at + 4)
        self.fail(
            f"first difference at 1:{at + 1}\n"
            f"recorded {len(recorded)}: {' '.join(map(hex, recorded[near]))}\n"
            f"expected {len(expected)}: {' '.join(map(hex, expected[near]))}"
        )

    def relocated(self, recorded, expected):
        """Modules may lie elsewhere when recorded. Each page must move as one, by whole pages, to
        a place of its own, and there can be no more distances than modules."""
        moves = {}
        for ours, theirs in zip(recorded, expected):
            moves.setdefault(ours // PAGE, (theirs // PAGE - ours // PAGE) * PAGE)
        moved = read_addresses(a + moves.get(a // PAGE, 0) for a in recorded)
        if moved == expected:
            self.assertLessEqual(len(set(moves.values())), MODULES_MAX)
            self.assertEqual(len({page * PAGE + by for page, by in moves.items()}), len(moves))
        return moved

    def compare(self, *command, status=0, movable=False):
        output, expected = self.single_step(*command, status=status)
        result = self.execute(
            *NO_ASLR, *self.recording(*command), env=STEADY_ENVIRONMENT, status=status
        )
        recorded = self.addresses()
        self.assert_same_sequence(
            self.relocated(recorded, expected) if movable else recorded, expected
        )
        self.assertEqual(result.stdout, output)
        self.assertEqual(self.assert_whole()["instructions"], len(expected))

    def test_oracle_gives_the_known_count(self):
        self.assertEqual(len(self.single_step(PROGRAMS / "exact_count")[1]), EXACT_COUNT)

    def test_recorder_gives_the_known_count(self):
        self.record(PROGRAMS / "exact_count")
        self.assertEqual(self.assert_whole()["instructions"], EXACT_COUNT)

    @cases({name: name for name in ["exact_count", "sort_static", "signals"]})
    def test_fixed(self, name):
        self.compare(PROGRAMS / name)

    @cases({name: name for name in ["sort_static_pie", "sort_dynamic", "sort_pie", "fault_state"]})
    def test_movable(self, name):
        self.compare(PROGRAMS / name, movable=True)

    def test_exec(self):
        self.compare(PROGRAMS / "ending", "exec", PROGRAMS / "exact_count")

    @cases({
        "store": (["store"], signal.SIGSEGV),
        "null_call": (["call"], signal.SIGSEGV),
        "trap": (["trap"], signal.SIGILL),
        "sigterm": (["signal", "15"], signal.SIGTERM),
        "sigkill": (["signal", "9"], signal.SIGKILL),
    })
    def test_fatal(self, case):
        arguments, number = case
        self.compare(PROGRAMS / "ending", *arguments, status=128 + number)

    def test_return_to_an_impossible_address(self):
        self.compare(BUILD / "crashy", status=128 + signal.SIGSEGV, movable=True)

    def random_programs(self, options):
        generator = SOURCE / "tests/programs/random/generate.py"
        for seed in SEEDS:
            # Each kind gets other programs.
            seed = seed * len(RANDOM_KINDS) + list(RANDOM_KINDS.values()).index(options)
            program = self.folder / f"seed-{seed}"
            self.execute(sys.executable, "-B", generator, str(seed), program, *options)
            yield program

    @cases(RANDOM_KINDS)
    def test_random(self, options):
        for program in self.random_programs(options):
            with self.subTest(program.name):
                # The second round runs code that is already translated and linked.
                self.compare(program, "2", movable="--pie" in options)

    @cases({"amd": "amd", "intel": "intel"})
    def test_random_as_tuned_for(self, maker):
        tuned = {**ENVIRONMENT, "BACKTRAIL_TUNE": maker}
        for program in self.random_programs(RANDOM_KINDS["pie_faults"]):
            self.record_like_native(program, "300", "100", env=tuned)

    @cases(RANDOM_KINDS)
    def test_random_under_timer(self, options):
        for program in self.random_programs(options):
            with self.subTest(program.name):
                undisturbed = self.record_like_native(program, "1000")
                self.assertEqual(self.record_like_native(program, "1000", "100"), undisturbed)
