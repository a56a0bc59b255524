"""`cfg` and `regions`, against counts of the exported addresses, objdump and Graphviz."""

import collections
import json
import re
import xml.dom.minidom

import cross
from harness import PROGRAMS, SOURCE, SystemTest, cases

GRAPHS = PROGRAMS / "region_graphs"


class Graphs(SystemTest):
    def graph(self, *arguments):
        return json.loads(self.read("cfg", "--json", *arguments).stdout)

    def regions(self, *arguments):
        return json.loads(self.read("regions", "--json", *arguments).stdout)

    def assert_counts_are_exact(self, graph, addresses):
        counts = collections.Counter(addresses)
        pairs = collections.Counter(zip(addresses, addresses[1:]))
        starts = {block["id"]: int(block["address"], 16) for block in graph["blocks"]}
        self.assertEqual([block["count"] for block in graph["blocks"]],
                         [counts[start] for start in starts.values()])
        for number, start in starts.items():
            arrivals = sum(edge["count"] for edge in graph["edges"] if edge["to"] == number)
            self.assertLessEqual(arrivals, counts[start])
        for edge in graph["edges"]:
            if edge["jump"] and edge["from"] + 1 in starts:
                inside = range(starts[edge["from"]], starts[edge["from"] + 1])
                self.assertEqual(edge["count"], sum(pairs[a, starts[edge["to"]]] for a in inside))

    def test_loops_paths_and_code_that_never_ran(self):
        self.record(GRAPHS)
        graph = self.graph("--function", "nest", "--paths", "100")
        self.assert_counts_are_exact(graph, self.addresses())
        listing = self.execute("objdump", "--disassemble=nest", "--no-show-raw-insn", GRAPHS).stdout
        self.assertEqual(sum(block["instructions"] for block in graph["blocks"]),
                         len(re.findall(rb"^ +\w+:\t", listing, re.MULTILINE)))
        self.assertEqual(sum(block["count"] == 0 for block in graph["blocks"]), 1)
        self.assertEqual([(loop["entries"], loop["iterations"], loop.get("parent"))
                          for loop in graph["loops"]], [(3, 33, None), (30, 630, 1)])
        self.assertEqual([path["count"] for path in graph["paths"][:2]], [30 * 14, 30 * 5])
        sizes = {block["id"]: block["instructions"] for block in graph["blocks"]}
        self.assertEqual(sum(p["count"] * sizes[b] for p in graph["paths"] for b in p["blocks"]),
                         self.functions()["nest"]["self"])

    def test_hottest_functions_of_a_real_program(self):
        self.record("sort", "-o", "sorted", SOURCE / "docs/format.md")
        addresses = self.addresses()
        listed = self.regions("--functions", "--top", "8")["regions"]
        by_name = self.functions()
        for region in listed:
            graph = self.graph("--function", region["address"])
            self.assert_counts_are_exact(graph, addresses)
            self.assertEqual(graph["self"], region["self"])
        named = [region for region in listed if "+0x" not in region["function"]]
        self.assertEqual([by_name[region["function"]]["self"] for region in named],
                         [region["self"] for region in named])

    def test_regions_heed_sizes_and_coverage(self):
        self.record(GRAPHS)
        everything = self.regions("--coverage", "100")
        self.assertEqual((everything["coverage"], everything["total"]),
                         (1, self.info()["instructions"]))
        half = self.regions("--functions", "--coverage", "50")
        self.assertTrue(0.5 <= half["coverage"] < 0.5 + half["regions"][-1]["share"])
        outer, inner = [r for r in everything["regions"] if r["function"] == "nest"][1:]
        small = self.regions("--loops", "--max-size", str(inner["size"]), "--min-size", "10")
        self.assertIn(inner, small["regions"])
        self.assertEqual((outer["depth"], inner["depth"], inner["iterations"]), (1, 2, 630))
        self.assertTrue(all(10 <= region["size"] <= inner["size"] for region in small["regions"]))

    @cases({isa: isa for isa in ("riscv64", "ppc64", "ppc64le", "s390x", "aarch64", "arm")})
    def test_foregone_conditions_are_no_choice(self, isa):
        self.record(cross.build(isa, "regions/graphs.c", "-static"))
        graph = self.graph("--function", "foregone")
        ran = {block["id"] for block in graph["blocks"] if block["count"]}
        self.assertEqual([edge["count"] for edge in graph["edges"] if edge["from"] in ran],
                         [1] * (len(ran) - 1))
        self.assertGreater(len(ran), 1)
        self.assert_counts_are_exact(self.graph("--function", "nest"), self.addresses())

    def test_names_stay_text_through_graphviz(self):
        name = 'a"]; \\N <b>&lt;'
        self.execute("objcopy", "--strip-debug", f"--redefine-sym=nest={name}", GRAPHS, "odd")
        self.record("./odd")
        drawing = self.read("cfg", "--function", "a*<b>*", "--format", "svg").stdout
        document = xml.dom.minidom.parseString(drawing)
        texts = [text.firstChild.data for text in document.getElementsByTagName("text")]
        self.assertIn(name, texts)
        nodes = [g for g in document.getElementsByTagName("g") if g.getAttribute("class") == "node"]
        self.assertEqual(len(nodes), len(self.graph("--function", "a*<b>*")["blocks"]))

    def test_samples_give_estimates(self):
        result = self.execute(self.backtrail, "sample", "-o", self.trail, "--", GRAPHS, "long",
                              status=None)
        if b"perf_event" in result.stderr and result.returncode:
            self.skipTest("this machine forbids perf_event_open")
        regions, graph = self.regions(), self.graph()
        self.assertEqual([(r["function"], r["depth"]) for r in regions["regions"][:3]],
                         [("nest", 0), ("nest", 1), ("nest", 2)])
        self.assertEqual((regions["estimated"], graph["estimated"], len(graph["loops"])),
                         (True, True, 2))
        self.assertIn(b"estimate", self.read("cfg").stdout)
