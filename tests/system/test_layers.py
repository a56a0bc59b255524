"""Each layer includes only those below it."""

import re
import unittest

from harness import SOURCE

# From the bottom. Folders on one row may not include each other.
LAYERS = [
    ["base"],
    ["isa", "agent", "rsp"],
    ["trail"],
    ["engine", "symbols"],
    ["record", "replay", "hardware"],
    ["qemu"],
    ["analysis"],
    ["export", "extract", "view"],
    ["gdb"],
    ["cli"],
]
HEIGHT = {folder: height for height, row in enumerate(LAYERS) for folder in row}


def includes(folder):
    """Yields each file under `folder` with each file of this project's src/ that it includes."""
    for path in sorted((SOURCE / folder).rglob("*.[chS]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
            for base in (path.parent, SOURCE / "src"):
                target = (base / name).resolve()
                if target.exists() and target.is_relative_to(SOURCE / "src"):
                    yield path.relative_to(SOURCE), target.relative_to(SOURCE)


class Layers(unittest.TestCase):
    def test_every_folder_has_a_layer(self):
        self.assertEqual({path.name for path in SOURCE.glob("src/*")} - HEIGHT.keys(), set())

    def test_includes_point_down(self):
        crossing = [(a, b) for a, b in includes("src") if a.parts[1] != b.parts[1]]
        self.assertTrue(crossing)
        upward = [f"{a}: {b}" for a, b in crossing if HEIGHT[a.parts[1]] <= HEIGHT[b.parts[1]]]
        self.assertEqual(upward, [])

    def test_public_code_includes_nothing_private(self):
        self.assertEqual([*includes("include"), *includes("examples")], [])
