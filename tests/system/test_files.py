"""How trails are created, and what readers say about files that are not sound."""

import ctypes
import json
import os
import random
import stat
import struct

from harness import EXACT_COUNT, EXIT_RECORDER_FAILED, PROGRAMS, SystemTest, cases

COUNTED = PROGRAMS / "exact_count"
READERS = [
    ["info"],
    ["report"],
    ["history", "--calls", "--last", "20"],
    ["export", "--format", "addresses", "-o", "exported"],
]
# See docs/format.md.
PREAMBLE_SIZE = 16
CHUNK_HEADER = struct.Struct("<4xH2xI4xI4xQQ32x")
CHUNK_FLOW = 5


class Creation(SystemTest):
    def test_no_trail_is_overwritten(self):
        self.execute(self.backtrail, "record", "--", COUNTED)
        [first] = self.folder.glob("*.trail")
        first.write_bytes(b"precious")
        self.execute(self.backtrail, "record", "--", COUNTED)
        self.assertEqual(first.read_bytes(), b"precious")
        [self.trail] = set(self.folder.glob("*.trail")) - {first}
        self.assertEqual(self.info()["instructions"], EXACT_COUNT)

    def test_readers_take_the_newest_trail(self):
        self.record("true")
        os.utime(self.trail, (0, 0))
        self.execute(self.backtrail, "record", "--", COUNTED)
        info = json.loads(self.execute(self.backtrail, "info", "--json").stdout)
        self.assertEqual(info["instructions"], EXACT_COUNT)

    def test_named_output_is_replaced(self):
        self.trail.write_bytes(b"x" * 1000000)
        self.trail.chmod(0o644)
        self.record(COUNTED)
        self.assertEqual(self.assert_whole()["instructions"], EXACT_COUNT)
        self.assertEqual(stat.S_IMODE(self.trail.stat().st_mode), 0o600)

    def test_only_the_owner_can_read_it(self):
        self.execute(self.backtrail, "record", "--", COUNTED, umask=0)
        [trail] = self.folder.glob("*.trail")
        self.assertEqual(stat.S_IMODE(trail.stat().st_mode), 0o600)

    def test_output_that_cannot_be_created(self):
        self.trail = self.folder / "absent/test.trail"
        result = self.record("echo", "ran", status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "absent/test.trail.*no such file")
        self.assertEqual(result.stdout, b"")


class Unsound(SystemTest):
    def assert_all_refuse(self, cause):
        for reader in READERS:
            with self.subTest(reader[0]):
                self.assert_says(self.read(*reader, status=1), f"test.trail.*({cause})")

    def record_chunks(self):
        """Returns a trail's bytes, and (offset, first position, count) of its flow chunks."""
        self.record(PROGRAMS / "worker", input=b"3000000\n")
        data, offset, flow = bytearray(self.trail.read_bytes()), PREAMBLE_SIZE, []
        while offset < len(data):
            kind, size, _, first, count = CHUNK_HEADER.unpack_from(data, offset)
            if kind == CHUNK_FLOW:
                flow.append((offset, first, count))
            offset += CHUNK_HEADER.size + size
        self.assertGreaterEqual(len(flow), 3)
        return data, flow

    def around(self, position):
        return self.addresses("--from", f"1:{position - 100}", "--to", f"1:{position}")

    def test_missing(self):
        self.assert_all_refuse("no such file")

    @cases({"empty": b"", "text": b"hello\n" * 100, "program": b"\x7fELF" + bytes(1000)})
    def test_foreign(self, content):
        self.trail.write_bytes(content)
        self.assert_all_refuse("not a (backtrail )?trail|empty")

    def test_newer(self):
        self.record(COUNTED)
        data = self.trail.read_bytes()
        checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
        checksum.restype, checksum.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
        start = data[:8] + struct.pack("<I", 999)
        check = struct.pack("<I", checksum(start, len(start)) & 0xFFFFFFFF)
        self.trail.write_bytes(start + check + data[PREAMBLE_SIZE:])
        self.assert_all_refuse("newer")

    def test_cut_short(self):
        data, flow = self.record_chunks()
        offset, first, _ = flow[-2]
        before = self.around(first)
        self.trail.write_bytes(data[:offset + CHUNK_HEADER.size + 1])
        for reader in READERS:
            self.assert_says(self.read(*reader), "cut short|incomplete")
        info = self.info()
        self.assertEqual((info["complete"], info["instructions"]), (False, first - 1))
        self.assertEqual(self.around(first), before)

    def test_damaged_chunk_spares_the_others(self):
        data, flow = self.record_chunks()
        offset, first, count = flow[-2]
        sound = [first, first + count + 101]
        expected = [self.around(position) for position in sound]
        data[offset + CHUNK_HEADER.size + 1] ^= 1
        self.trail.write_bytes(data)
        self.assert_says(self.read("report", status=1), "damaged")
        self.assertEqual([self.around(position) for position in sound], expected)

    def test_random_damage_is_never_silent(self):
        self.record(PROGRAMS / "sort_pie")
        sound, expected = self.trail.read_bytes(), self.addresses().tobytes()
        generator = random.Random(1)
        for attempt in range(30):
            data = bytearray(sound)
            at = generator.randrange(len(data))
            data[at] ^= 1 << generator.randrange(8)
            self.trail.write_bytes(data if attempt % 3 else data[:at])
            with self.subTest(attempt=attempt, at=at):
                for reader in READERS:
                    result = self.read(*reader, status=None)
                    self.assertIn(result.returncode, (0, 1), self.describe(result))
                if result.returncode or (self.folder / "exported").read_bytes() != expected:
                    self.assert_says(result, "damaged|cut short|incomplete|not a")
