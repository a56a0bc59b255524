"""A cut reads as the same range of the trail that it was made from."""

import json
import random
import resource
import signal
from pathlib import Path

from harness import PROGRAMS, SystemTest


class Cut(SystemTest):
    def cut(self, *arguments, name="part.trail", **options):
        """Later reads are of the cut."""
        self.read("cut", "-o", name, *arguments, **options)
        self.trail = self.folder / name

    def events(self, *arguments):
        history = json.loads(self.read("history", "--events", "--json", *arguments).stdout)
        return history["items"]

    def test_ranges_and_ranges_of_those(self):
        self.record(PROGRAMS / "signals")
        original, everything = self.trail, self.addresses()
        choices = random.Random(1)
        for _ in range(5):
            self.trail, start, end = original, 1, len(everything) + 1
            for depth in range(2):
                start, end = sorted(choices.sample(range(start + 1, end), 2))
                edges = ["--from", f"1:{start}", "--to", f"1:{end}"]
                expected = self.events(*edges)
                self.cut(*edges, name=f"{depth}.trail")
                self.assertEqual(self.addresses(), everything[start - 1:end - 1])
                events = self.events()
                self.assertEqual([(e["event"], e.get("restated")) for e in events[:3]],
                                 [("start", True), ("context", None), ("exec", True)])
                self.assertEqual(events[3:], expected)
                [stream] = self.assert_whole()["streams"]
                self.assertEqual((stream["first"], stream["end"]), (f"1:{start}", f"1:{end}"))

    def test_chosen_streams(self):
        self.record(PROGRAMS / "threads", "count")
        expected = self.addresses("--stream", "3") + self.addresses("--stream", "5")
        self.assert_says(self.read("cut", "--stream", "3,77", status=1), "no stream 77")
        self.assert_says(self.read("cut", "--stream", "3,", status=2), "takes numbers")
        self.assert_says(self.read("cut", "--stream", "3,5", "--to", "9", status=2), "one stream")
        self.cut("--stream", "5,3")
        self.assertEqual([stream["id"] for stream in self.assert_whole()["streams"]], [3, 5])
        self.assertEqual(self.addresses(), expected)
        self.assertEqual(self.functions()["counted"]["calls"], 2000 + 4000)

    def test_a_forked_child_keeps_the_code_that_it_inherited(self):
        self.record("sh", "-c", "(kill -s 0 $$); :")
        child = self.info()["streams"][1]
        expected = self.addresses("--stream", "2")
        self.cut("--pid", str(child["pid"]))
        self.assertEqual(self.addresses(), expected)

    def test_earlier_frames_are_unknown(self):
        self.record(PROGRAMS / "ring_load", "crash", status=139)
        whole = self.info()["crash"]
        self.assertFalse(whole["truncated"])
        self.cut("--from", f"1:{int(whole['position'].split(':')[1]) - 20}")
        crash = self.info()["crash"]
        self.assertEqual(crash["position"], whole["position"])
        self.assertTrue(crash["truncated"])
        self.assertEqual(crash["stack"][0], "crash")
        self.assertLess(len(crash["stack"]), len(whole["stack"]))
        self.assertIn(b"outer frames are unknown", self.read("info").stdout)

    def test_jit_names_are_kept(self):
        result = self.record(PROGRAMS / "jit", "crash", status=128 + signal.SIGILL)
        Path(f"/tmp/perf-{int(result.stdout.split()[0])}.map").unlink(missing_ok=True)
        self.cut("--from", str(self.info()["instructions"] - 10))
        self.assertEqual(self.info()["crash"]["stack"][0], "doomed")

    def test_measured_times_are_kept(self):
        self.execute(self.backtrail, "record", "--timing", "-o", self.trail, "--",
                     PROGRAMS / "worker", input=b"500\n")

        def calls():
            items = json.loads(self.read("history", "--calls", "--json").stdout)["items"]
            return [(item["position"], item["time"], item["duration"]) for item in items
                    if item["kind"] == "call" and item["function"] in ("heads", "tails")]

        whole = calls()
        self.assertGreater(len(whole), 200)
        self.cut("--from", whole[100][0])
        # The cut does not show the first of them being called.
        self.assertEqual(calls()[-100:], whole[-100:])

    def test_incomplete_input(self):
        self.record(PROGRAMS / "worker", input=b"3000000\n")
        data = self.trail.read_bytes()
        self.trail.write_bytes(data[:len(data) * 2 // 3])
        end = self.info()["instructions"] + 1
        expected = self.addresses("--from", str(end - 1000))
        self.cut("--from", str(end - 1000))
        self.assertIsNone(self.assert_whole()["exit"])
        self.assertEqual(self.addresses(), expected)

    def test_it_replaces_nothing_unasked(self):
        self.record(PROGRAMS / "exact_count")
        before = self.trail.read_bytes()
        (self.folder / "link.trail").symlink_to(self.trail)
        self.assert_says(self.read("cut", "-o", "link.trail", status=1), "the trail itself")
        names = [json.loads(self.read("cut", "--json").stdout)["output"] for _ in range(2)]
        self.assertEqual(names, ["test-cut.trail", "test-cut-2.trail"])
        self.assertEqual((self.folder / names[0]).stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.read("cut", "-o", "-").stdout, (self.folder / names[0]).read_bytes())
        self.assertEqual(self.trail.read_bytes(), before)

    def test_a_failed_write_leaves_no_file(self):
        self.record(PROGRAMS / "sort_static")
        limit = (resource.RLIMIT_FSIZE, (1000, 1000))
        result = self.read("cut", "-o", "part.trail", status=1, restore_signals=False,
                           preexec_fn=lambda: resource.setrlimit(*limit))
        self.assert_says(result, "writing part.trail: file too large")
        self.assertFalse((self.folder / "part.trail").exists())
