"""The SQLite export and the store, read by the sqlite3 command and by Python's module."""

import collections
import contextlib
import json
import re
import signal
import sqlite3

from harness import PROGRAMS, SOURCE, SystemTest, wait_until

SCENES = PROGRAMS / "region_scenes"


class Database(SystemTest):
    def query(self, sql, *values, name="run.db"):
        with contextlib.closing(sqlite3.connect(self.folder / name, timeout=60)) as connection:
            return connection.execute(sql, values).fetchall()

    def record_state(self, *command):
        self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--", *command)

    def store(self, *arguments, **options):
        return self.execute(self.backtrail, "store", *arguments, **options)

    def assert_consistent(self):
        self.assertEqual(self.query("PRAGMA integrity_check"), [("ok",)])
        self.assertEqual(self.query("PRAGMA foreign_key_check"), [])

    def test_export_agrees_with_the_addresses_and_the_report(self):
        self.record(PROGRAMS / "region_graphs")
        self.read("export", "--format", "sqlite", "-o", "run.db")
        self.assert_consistent()
        addresses, reported = self.addresses(), self.functions()
        counts = collections.Counter(addresses)
        blocks = self.query("SELECT address, count FROM blocks")
        self.assertEqual(blocks, [(address, counts[address]) for address, _ in blocks])
        self.assertEqual(self.query("SELECT sum(self) FROM profile"), [(len(addresses),)])
        leaders = dict(blocks)
        starts = [address for address in addresses if address in leaders]
        edges = self.query("SELECT a.address, b.address, edges.count FROM edges JOIN blocks a "
                           "ON a.id = source JOIN blocks b ON b.id = target")
        self.assertEqual({(a, b): count for a, b, count in edges},
                         collections.Counter(zip(starts, starts[1:])))
        self.assertEqual(
            self.query("SELECT count(*), max(instructions), min(returned), max(depth) - min(depth) "
                       "FROM calls JOIN functions f ON f.id = function WHERE name = 'nest'"),
            [(3, reported["nest"]["slowest"]["instructions"], 1, 2)])
        self.assertEqual(self.query("SELECT exit_code, exit_signal FROM processes"), [(0, None)])

    def test_documented_queries_give_rows(self):
        self.record("sh", "-c", f"sort {SOURCE}/LICENSE missing; true")
        self.read("export", "--format", "sqlite", "-o", "run.db")
        examples = re.search(r"```sql\n(.*?)```", (SOURCE / "docs/database.md").read_text(), re.S)
        for query in examples[1].split("\n\n"):
            rows = self.execute("sqlite3", "-bail", "run.db", input=query.encode()).stdout
            self.assertIn(b"|", rows, query)
        self.assertEqual(len(self.query("SELECT * FROM processes")), 2)

    def test_names_stay_text(self):
        name = b"x'); DROP TABLE calls; --\xff"
        self.execute("objcopy", "--strip-debug", b"--redefine-sym=nest=" + name,
                     PROGRAMS / "region_graphs", "odd")
        self.record("./odd")
        self.read("export", "--format", "sqlite", "-o", "run.db")
        self.assertEqual(self.query("SELECT count(*) FROM calls JOIN functions f ON "
                                    "f.id = function WHERE name = ?",
                                    name.decode(errors="replace")), [(3,)])

    def test_store_alone_gives_the_same_benchmarks(self):
        self.record_state(SCENES)
        self.read("export", "--format", "sqlite", "-o", "run.db")
        for choice in ["touch_pages", "--clusters=3"], ["map_again"], ["read_and_write"]:
            self.read("extract", "--store", "run.db", "-o", "first", "--function", *choice)
        self.trail.unlink()
        self.store("-o", "again", "run.db")
        first, again = ({path.name: path.read_bytes() for path in (self.folder / name).glob("*-*")}
                        for name in ("first", "again"))
        self.assertEqual(len(first), 5)
        self.assertTrue(first == again)
        self.assert_consistent()
        [(pages, uses)] = self.query("SELECT count(DISTINCT page), count(*) FROM page_uses")
        self.assertEqual(self.query("SELECT count(*), count(DISTINCT bytes) FROM pages"),
                         [(pages, pages)])
        self.assertLess(pages, uses)
        listed = self.store("--list", "clusters", "--json", "run.db").stdout
        clusters = json.loads(listed)["clusters"]
        self.assertEqual(sum(cluster["members"] for cluster in clusters), 6)
        self.assertRegex(self.store("--list", "registers", "--region", "2", "run.db").stdout,
                         rb"\trsp\t0x7f\w+\t0x7f")

    def test_killed_run_leaves_whole_captures(self):
        self.record_state(SCENES, "phases")
        self.read("extract", "--list", "--window", "1M", "--store", "run.db")
        process = self.start(self.backtrail, "extract", "--window", "2k", "--first", "9000",
                             "--store", "run.db", self.trail)
        wait_until((self.folder / "benchmarks/window-5").exists, "some are written")
        process.kill()
        self.finish(process, status=128 + signal.SIGKILL)
        restored = json.loads(self.store("--json", "-o", "again", "run.db").stdout)["benchmarks"]
        self.assertGreaterEqual(len(restored), 4)
        self.execute(self.folder / "again" / restored[-1]["file"])
        self.assert_consistent()

    def test_version_1_opens(self):
        sample = (SOURCE / "tests/data/version-1.sql").read_bytes()
        self.execute("sqlite3", "-bail", "run.db", input=sample)
        self.store("-o", "out", "run.db")
        self.assertIn(b"instructions=604 ", self.execute("out/walk-1").stdout)

    def test_other_files_are_refused(self):
        self.record_state(SCENES)
        self.read("export", "--format", "sqlite", "-o", "run.db")
        self.record_state(SCENES, "kinds")
        refused = self.read("extract", "--auto", "--store", "run.db", status=1)
        self.assert_says(refused, "of another trail")
        self.assert_says(self.store(self.trail, status=1), "not a database")
        self.query("PRAGMA user_version = 2")
        self.assert_says(self.store("run.db", status=1), "version 2 .* upgrade")
        self.query("CREATE TABLE theirs (a)", name="other.db")
        self.assert_says(self.read("extract", "--auto", "--store", "other.db", status=1),
                         "not Backtrail's")
