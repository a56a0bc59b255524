"""Benchmarks that are cut out of x86-64 trails. The oracle is the processor that runs them."""

import collections
import json
import re
import shutil

from harness import PROGRAMS, SystemTest, cases

SCENES = PROGRAMS / "region_scenes"


class Extracting(SystemTest):
    def record_scene(self, *scene, program=SCENES):
        self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--", program, *scene)

    def extract(self, *arguments):
        result = json.loads(self.read("extract", "--json", "-o", "out", *arguments).stdout)
        self.assertEqual(result, json.loads((self.folder / "out/manifest.json").read_text()))
        return result

    def listed(self, *arguments):
        return json.loads(self.read("extract", "--json", "--list", *arguments).stdout)["benchmarks"]

    def numbers(self, *arguments):
        return [region["invocation"] for region in self.listed(*arguments)]

    def run_benchmark(self, benchmark, *arguments, status=0):
        return self.execute(self.folder / "out" / benchmark["file"], *arguments, status=status)

    def refusal(self, *arguments, status=1):
        return self.read("extract", "-o", "out", *arguments, status=status)


class Regions(Extracting):
    @cases({name: name for name in ["read_and_write", "ask_machine", "map_again", "grow_stack",
                                    "load_library", "scale", "descend"]})
    def test_repeats_and_passes_its_check(self, function):
        self.record_scene()
        [benchmark] = self.extract("--function", function, "--no-check")["benchmarks"]
        (self.folder / "made-by-region").unlink()
        lines = self.run_benchmark(benchmark, "3").stdout.decode().splitlines()
        self.assertEqual([line.split()[0] for line in lines],
                         ["iteration=1", "iteration=2", "iteration=3", "ok:"])
        self.assertRegex(lines[2], rf"instructions={benchmark['instructions']} cycles=\d+")
        self.assertFalse((self.folder / "made-by-region").exists())

    def test_needs_neither_the_program_nor_the_trail(self):
        program = shutil.copy(SCENES, self.folder)
        self.record_scene(program=program)
        [benchmark] = self.extract("--function", "read_and_write")["benchmarks"]
        self.assertGreaterEqual(benchmark["patches"], 6)  # five system calls, and the end
        self.execute("rm", program, self.trail)
        self.assertIn(b"statically linked", self.execute("file", f"out/{benchmark['file']}").stdout)
        for _ in range(20):
            self.assertIn(b"\nok: ", self.run_benchmark(benchmark).stdout)

    def test_holds_only_the_pages_that_it_touches(self):
        self.record_scene()
        benchmarks = self.extract("--function", "touch_pages", "--all")["benchmarks"]
        # Besides those that it sums: the result's, the stack's, and one or two of code.
        others = [b["pages"] - 5 * i for i, b in enumerate(benchmarks)]
        self.assertIn(others, ([3] * 6, [4] * 6))
        self.assertEqual({b["written_pages"] for b in benchmarks}, {1})

    @cases({"read": (2 * 3 * 4096 + 7, "register"), "written": (63 * 4096 + 100, "page")})
    def test_tampered_page_fails_the_check(self, case):
        offset, what = case
        self.record_scene()
        [benchmark] = self.extract("--function", "touch_pages", "--invocation", "2")["benchmarks"]
        path = self.folder / "out" / benchmark["file"]
        content = bytearray(path.read_bytes())
        first = content.rindex(bytes(7) + b"\xa0" + bytes(4088))
        # Of the table, it holds every other one of the first ten pages, and then the last.
        content[first + min(offset // 8192, 5) * 4096 + offset % 4096] ^= 1
        path.write_bytes(content)
        self.assert_says(self.run_benchmark(benchmark, status=1), f"this {what} differs")

    def test_signal_is_refused(self):
        self.record_scene()
        self.assert_says(self.refusal("--function", "take_signal"), r"signal 10 arrives at 1:\d+")

    def test_other_threads_write_is_refused_only_if_it_matters(self):
        self.record_scene("racing")
        self.assert_says(self.refusal("--function", "await_thread"), "another thread .* wrote")
        self.record_scene("apart")
        [benchmark] = self.extract("--function", "await_thread")["benchmarks"]
        self.run_benchmark(benchmark, "2")

    def test_starts_a_thread_and_runs_the_code_that_it_ran(self):
        self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--",
                     "env", "LD_BIND_NOW=1", SCENES, "sharing")
        [benchmark] = self.extract("--function", "share_code")["benchmarks"]
        self.run_benchmark(benchmark, "2")

    def test_split_regions_have_no_system_calls(self):
        self.record_scene()
        [whole] = self.listed("--function", "read_and_write")
        parts = self.extract("--function", "read_and_write", "--split")["benchmarks"]
        self.assertEqual(sum(part["instructions"] for part in parts), whole["instructions"] - 5)
        self.assertEqual([part["part"] for part in parts], [1, 2, 3, 4, 5, 6])

    def test_window_in_a_tight_loop_counts_without_traps(self):
        self.record_scene("phases")
        for benchmark in self.extract("--window", "300007", "--first", "3")["benchmarks"][1:]:
            figures = re.search(rb"patches=(\d+) .* counted=(\d+)\nok",
                                self.run_benchmark(benchmark, "2").stdout)
            self.assertLess(int(figures[1]), 20)
            self.assertGreater(int(figures[2]), 1000)

    def test_every_window_of_a_real_program(self):
        self.record_scene("-l", "/usr", program="ls")
        result = self.extract("--window", "20k", "--all")
        self.assertGreater(len(result["benchmarks"]), 10)
        self.assertTrue(all(b["instructions"] >= 15000 for b in result["benchmarks"][:-1]))


class Choosing(Extracting):
    def test_recursion_and_picking(self):
        self.record_scene()
        descend = ["--function", "descend"]
        outermost = self.listed(*descend)
        self.assertEqual([region["invocation"] for region in outermost], [1, 5, 9, 13, 17, 21])
        slowest = self.functions()["descend"]["slowest"]
        self.assertEqual((outermost[0]["start"], outermost[0]["instructions"]),
                         (slowest["position"], slowest["instructions"]))
        self.assertEqual(self.numbers(*descend, "--depth", "3", "--first", "2"), [3, 7])
        self.assertEqual(self.numbers(*descend, "--invocation", "8"), [8])
        self.assertEqual(self.numbers(*descend, "--every", "4"), [1, 17])
        samples = {tuple(self.numbers(*descend, "--random", "2", "--seed", s)) for s in "112345"}
        self.assertEqual({len(sample) for sample in samples}, {2})
        self.assertIn(len(samples), range(2, 6))
        groups = self.extract(*descend, "--group", "4", "--all")["benchmarks"]
        expected = [(outermost[a]["start"], outermost[b]["end"]) for a, b in ((0, 3), (4, 5))]
        self.assertEqual([(group["start"], group["end"]) for group in groups], expected)
        [inner] = self.extract(*descend, "--depth", "2")["benchmarks"]
        self.assertGreater(inner["patches"], 1)

    def test_addresses_and_windows(self):
        self.record_scene("kinds")
        addresses = self.addresses()
        calls = self.listed("--function", "serve")
        begin, end = (hex(addresses[int(calls[0][edge][2:]) - 1]) for edge in ("start", "end"))
        self.assertEqual(self.listed("--between", f"{begin},{end}"), calls)
        windows = self.listed("--at", begin, "--window", "100")
        self.assertEqual([w["start"] for w in windows], [call["start"] for call in calls])
        timed = self.listed("--window", "50us")
        self.assertEqual([w["start"] for w in timed[1:]], [w["end"] for w in timed[:-1]])
        self.assertEqual(sum(w["instructions"] for w in timed), len(addresses) - 1)
        self.extract("--at", begin, "--window", "1000", "--first", "3")
        self.assert_says(self.refusal("--between", f"{end},0x1234"), "0x1234, is never reached")

    def test_clusters_find_the_kinds(self):
        self.record_scene("kinds")
        totals = collections.Counter()
        for i, call in enumerate(self.listed("--function", "serve")):
            totals[2 if i % 10 == 0 else i % 2] += call["instructions"]
        chosen = self.extract("--function", "serve", "--clusters")["benchmarks"]
        weights = {2 if b["invocation"] % 10 == 1 else 1 - b["invocation"] % 2: b["weight"]
                   for b in chosen}
        self.assertEqual(len(chosen), 3)
        for kind, instructions in totals.items():
            self.assertAlmostEqual(weights[kind], instructions / sum(totals.values()), places=4)
        self.assertEqual(len(self.listed("-f", "serve", "--clusters", "--coverage", "50")), 1)

    def test_auto_stands_for_the_run(self):
        self.record_scene("phases")
        result = self.extract("--auto")
        addresses = self.addresses()
        missed = {a: n / len(addresses) for a, n in collections.Counter(addresses).items()}
        for benchmark in result["benchmarks"]:
            start, end = (int(benchmark[edge][2:]) - 1 for edge in ("start", "end"))
            for address, count in collections.Counter(addresses[start:end]).items():
                missed[address] -= benchmark["weight"] * count / (end - start)
        overlap = 1 - sum(share for share in missed.values() if share > 0)
        self.assertAlmostEqual(result["overlap"], overlap, places=3)
        self.assertGreater(overlap, 0.9)
        self.assertLessEqual(len(result["benchmarks"]), 30)
        self.assertLessEqual(10 * sum(b["instructions"] for b in result["benchmarks"]),
                             len(addresses))

    def test_window_lengths_have_units(self):
        self.record(SCENES, "phases")
        millions = self.listed("--window", "1000000")
        self.assertGreater(len(millions), 5)
        for length in ("1M", "1m", "1000k", "1000K", "0.001G"):
            self.assertEqual(self.listed("--window", length), millions)
        self.assertEqual(len(self.listed("--window", "1min")), 1)

    def test_mistakes_are_explained(self):
        self.record_scene()
        for function, message in {
            "desend": "did you mean descend", "never_called": "is in region_scenes, but never ran",
            "t[ao]*_[sp]*": "matches .* functions that ran: .*touch_pages",
            "never_returns": "never returns before the trail",
        }.items():
            self.assert_says(self.refusal("--function", function), message)
        self.assert_says(self.refusal("-f", "scale", "--invocation", "2"), "the last is 1")
        self.assert_says(self.refusal("--window", "10x", status=2), re.escape("(5000, 10M)"))
        self.record(SCENES)
        self.assert_says(self.refusal("--auto"), "record with --state")
        self.assertEqual(self.numbers("--function", "scale"), [1])
