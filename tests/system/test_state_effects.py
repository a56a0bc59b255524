"""Self-checking programs whose memory changes in ways that replay must be told of."""

from harness import PROGRAMS, SOURCE, SystemTest, cases

EXIT_SKIPPED = 77
CHANGING = {path.stem: PROGRAMS / path.stem
            for path in sorted(SOURCE.glob("tests/programs/state/*.c"))}


class StateEffects(SystemTest):
    @cases(CHANGING)
    def test_verifies(self, program):
        native = self.execute(program, status=None)
        if native.returncode == EXIT_SKIPPED:
            self.skipTest(native.stderr.decode())
        self.assertEqual(native.returncode, 0, self.describe(native))
        recorded = self.execute(
            self.backtrail, "record", "--state", "-o", self.trail, "--", program)
        self.assertEqual(recorded.stdout, native.stdout)
        self.read("verify")
