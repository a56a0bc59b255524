"""What the tests of exports share: a program to build, and readers of the formats."""

import re
import struct
from collections import Counter

from hardware import HardwareTest
from harness import SOURCE

COVERED = SOURCE / "tests/programs/covered.c"
PLACEHOLDER = "placeholder_for_a_name_that_is_hostile"


def read_folded(data):
    stacks = Counter()
    for line in data.decode().splitlines():
        frames, _, count = line.rpartition(" ")
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


def read_lcov(data):
    """By kind of record: each line's or function's count, and each line's branch counts."""
    found = {"DA": {}, "FNDA": {}, "BRDA": {}}
    for kind, fields in re.findall(r"^(DA|FNDA|BRDA):(.*)", data.decode(), re.MULTILINE):
        fields = fields.split(",")
        if kind == "DA":
            found[kind][int(fields[0])] = int(fields[1])
        elif kind == "FNDA":
            found[kind][fields[1]] = int(fields[0])
        else:
            found[kind].setdefault(int(fields[0]), []).append(int(fields[3].replace("-", "0")))
    return found


def read_drcov(data):
    """Each block's path, its module's base, and its distance from there and size."""
    head, count, table = re.fullmatch(rb"(.*?)BB Table: (\d+) bbs\n(.*)", data, re.DOTALL).groups()
    version, flavor, heading, columns, *rows = head.decode().splitlines()
    assert (version, flavor) == ("DRCOV VERSION: 2", "DRCOV FLAVOR: drcov")
    assert heading == f"Module Table: version 2, count {len(rows)}"
    names = columns.removeprefix("Columns: ").split(", ")
    modules = [dict(zip(names, row.strip().split(", ", len(names) - 1))) for row in rows]
    assert [int(module["id"]) for module in modules] == list(range(len(rows)))
    assert len(table) == 8 * int(count)
    for start, size, number in struct.iter_unpack("<IHH", table):
        base, end = (int(modules[number][edge], 16) for edge in ("base", "end"))
        assert size and base + start + size <= end
        yield modules[number]["path"], base, start, size


class ExportTest(HardwareTest):
    def build(self, compiler, *flags, name="covered"):
        self.need(compiler)
        self.execute(compiler, "-g", *flags, "-o", name, COVERED)
        return self.folder / name

    def record_to(self, name, *command):
        self.execute(self.backtrail, "record", "-o", name, "--", *command)
        return name

    def export(self, form, *arguments, trails=None, **options):
        """Also leaves it in the file out.FORM."""
        self.result = self.execute(self.backtrail, "export", "--format", form, "-o", f"out.{form}",
                                   *arguments, *(trails or [self.trail]), **options)
        path = self.folder / f"out.{form}"
        return path.read_bytes() if path.exists() else None
