"""Self-checking programs that break translators."""

from continuity import assert_continuous
from harness import PROGRAMS, SOURCE, SystemTest, cases

HARD = {path.stem: PROGRAMS / path.stem for path in sorted(SOURCE.glob("tests/programs/hard/*"))}


class Hard(SystemTest):
    @cases(HARD)
    def test_native(self, program):
        self.execute(program)

    @cases(HARD)
    def test_recorded(self, program):
        self.record_like_native(program)
        assert_continuous(self)
