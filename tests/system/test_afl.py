"""`backtrail afl`, under Debian's AFL++."""

import signal

from harness import BUILD, ENVIRONMENT, PROGRAMS, SystemTest

MAZE = BUILD / "examples/maze"
ANY_MACHINE = {**ENVIRONMENT, **dict.fromkeys([
    "AFL_NO_UI", "AFL_SKIP_CPUFREQ", "AFL_NO_AFFINITY", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES",
], "1")}


class Afl(SystemTest):
    def edges(self, *arguments, input=b"", status=0):
        """From afl-showmap, which exits with 2 after a crash."""
        self.execute("afl-showmap", "-q", "-r", "-o", "map", "--", self.backtrail, "afl",
                     *arguments, input=input, status=status, env=ANY_MACHINE)
        lines = (self.folder / "map").read_text().split()
        return {int(edge): int(count) for edge, count in (line.split(":") for line in lines)}

    def test_fuzzer_passes_four_nested_comparisons(self):
        """-D only saves time: the default mode gets there too, in some 100,000 runs."""
        (self.folder / "seeds").mkdir()
        (self.folder / "seeds/first").write_bytes(b"aaaa")
        self.execute("afl-fuzz", "-D", "-s", "1", "-t", "5000", "-i", "seeds", "-o", "out", "--",
                     self.backtrail, "afl", "--", MAZE,
                     env={**ANY_MACHINE, "AFL_BENCH_UNTIL_CRASH": "1"})
        crashes = list(self.folder.glob("out/default/crashes/id*"))
        self.assertEqual([crash.read_bytes()[:4] for crash in crashes[:1]], [b"PATH"])
        self.assertRegex((self.folder / "out/default/fuzzer_stats").read_text(),
                         r"stability +: 100\.00%")

    def test_each_comparison_adds_an_edge_and_addresses_do_not_matter(self):
        seen = set()
        for text in b"aaaa", b"Paaa", b"PAaa", b"PATa":
            edges = self.edges(MAZE, input=text)
            self.assertEqual(edges, self.edges(MAZE, input=text.replace(b"a", b"b")))
            self.assertTrue(edges.keys() - seen, text)
            seen |= edges.keys()
        self.assertTrue(self.edges(MAZE, input=b"PATH", status=2).keys() - seen)

    def test_libraries_count_only_when_asked(self):
        own, every = (self.edges(*more, MAZE, input=b"aaaa") for more in ([], ["--libraries"]))
        self.assertGreater(len(every), len(own) + 20)

    def test_warm_runs_give_the_edges_of_cold_ones(self):
        inputs = self.folder / "inputs"
        inputs.mkdir()
        for name in "abcd":
            (inputs / name).write_bytes(b"pear\napple\nfig\n")
        self.execute("afl-showmap", "-q", "-t", "60000", "-i", inputs, "-o", "maps", "--",
                     self.backtrail, "afl", "sort", "@@", env=ANY_MACHINE)
        maps = [(self.folder / "maps" / name).read_text() for name in "abcd"]
        self.assertGreater(len(maps[0].split()), 100)
        self.assertEqual(maps, maps[:1] * 4)

    def test_without_the_fuzzer_it_runs_the_program(self):
        afl = [self.backtrail, "afl", "--"]
        self.execute(*afl, MAZE, input=b"PATH", status=128 + signal.SIGABRT)
        for command in [PROGRAMS / "threads"], ["sh", "-c", "echo a | tr a b"]:
            self.assertEqual(self.execute(*afl, *command).stdout, self.execute(*command).stdout)

    def test_runs_begin_at_a_function_with_a_cpp_name(self):
        source = self.write_program("two.cc", b"""
            int twin(int) { return 0; } int twin(long) { return 0; }
            int rest(int n) asm("_Z5parsei.part.0");
            int rest(int n) { while (n--) twin(n); return 0; }
            int parse(int n) { return rest(n); }
            int main() { for (long i = 0; i < 99; i++) twin(i); return parse(3); }""")
        self.execute("g++", "-o", "two", source)
        self.assertIn(99, self.edges("./two").values())
        self.assertEqual(max(self.edges("--fork-at", "parse", "./two").values()), 3)
        result = self.execute(self.backtrail, "afl", "--fork-at", "twin", "./two", status=125)
        self.assert_says(result, "several functions called twin")

    def test_unknown_function_is_named(self):
        result = self.execute(self.backtrail, "afl", "--fork-at", "mian", MAZE, status=125)
        self.assert_says(result, "no function called mian")
