"""Memory behaviour and simulators' traces, against Valgrind's Lackey and plain recounts."""

import collections
import json
import struct
import xml.dom.minidom

from harness import PROGRAMS, SOURCE, SystemTest

WALKS = PROGRAMS / "region_walks"
STACK_POINTER, FLAGS, INSTRUCTION_POINTER = 6, 25, 26


class Memory(SystemTest):
    def record_state(self, *command):
        self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--", *command)

    def export(self, name, *arguments):
        return self.read("export", "--format", name, "-o", "-", *arguments).stdout

    def accesses(self, *arguments):
        lines = map(str.split, self.export("accesses", *arguments).decode().splitlines())
        return [(at, int(pc, 16), kind, int(address, 16), int(size))
                for at, pc, kind, address, size in lines]

    def profile(self, *arguments):
        return json.loads(self.read("memory", "--json", *arguments).stdout)

    def test_accesses_are_those_that_valgrind_sees(self):
        seen, pc = [], 0
        lackey = self.execute("valgrind", "-q", "--tool=lackey", "--basic-counts=no",
                              "--vex-iropt-level=0", "--trace-mem=yes", WALKS)
        for kind, place in map(str.split, lackey.stderr.decode().splitlines()):
            address, size = int(place.split(",")[0], 16), int(place.split(",")[1])
            if kind == "I":
                pc = address
            elif seen and seen[-1][0] == pc and size == 1:
                seen[-1] = (*seen[-1][:3], seen[-1][3] + 1)
            else:
                seen.append((pc, {"L": "R", "S": "W"}[kind], address, size))
        self.record_state(WALKS)
        self.assertEqual([access[1:] for access in self.accesses()], seen)
        self.assertEqual(seen[-1][3], len("seven..") + 1)

    def test_strides_and_footprint(self):
        self.record_state(WALKS)
        profile = self.profile("--function", "walk", "--invocation", "2")
        self.assertEqual([(s["function"], s["writes"], s["strides"]) for s in profile["sites"][:2]],
                         [("walk", False, [{"bytes": 192, "count": 99}]),
                          ("walk", True, [{"bytes": -8, "count": 99}])])
        self.assertEqual((profile["lines"], profile["pages"]), (100 + 13 + 1, 5 + 1 + 1))
        self.assertRegex(self.read("memory").stdout, rb"300 R +100 +\+192 +9\d%  0x\w+ walk")

    def test_reuse_distances_in_a_real_program(self):
        self.record_state("sh", "-c", f"exec sort -o sorted {SOURCE}/LICENSE")
        stack, expected = [], collections.Counter()
        accesses = self.accesses()
        for _, _, _, address, size in accesses:
            for line in range(address // 64, (address + size - 1) // 64 + 1):
                if line in stack:
                    expected[1 << stack.index(line).bit_length()] += 1
                    stack.remove(line)
                stack.insert(0, line)
        profile = self.profile()
        reuses = {bucket["below"]: bucket["count"] for bucket in profile["reuses"]}
        self.assertEqual(+collections.Counter(reuses), expected)
        self.assertEqual((profile["instructions"], profile["reads"] + profile["writes"],
                          profile["lines"]),
                         (self.info()["instructions"], len(accesses), len(stack)))

    def test_plot_has_a_column_for_each_invocation(self):
        self.record_state(PROGRAMS / "region_scenes")
        self.read("memory", "-f", "touch_pages", "--plot", "plot.svg", "--by", "invocation")
        paths = xml.dom.minidom.parse(str(self.folder / "plot.svg")).getElementsByTagName("path")
        reads = [run.split("h")[0].split()[0] for run in paths[0].getAttribute("d").split("M")[1:]]
        # Each call reads five more pages than the last, and all read the stack.
        self.assertEqual(collections.Counter(reads), {"0": 1, **dict.fromkeys("12345", 5)})

    def test_champsim_records(self):
        self.record_state(WALKS)
        records = list(struct.iter_unpack("<QBB2s4s2Q4Q", self.export("champsim")))
        self.assertEqual([record[0] for record in records], list(self.addresses()))
        self.assertEqual([address for record in records for address in record[5:] if address],
                         [access[3] for access in self.accesses()])
        kinds = collections.Counter((frozenset(r[4]) - {0}, frozenset(r[3]) - {0}, r[2])
                                    for r in records if r[1])
        jumps, stack = frozenset([INSTRUCTION_POINTER]), frozenset([STACK_POINTER])
        self.assertEqual(kinds, {
            (jumps | {FLAGS}, jumps, 1): 3 * 99 + 2, (jumps | {FLAGS}, jumps, 0): 4,
            (jumps | stack, jumps | stack, 1): 3, (stack, jumps | stack, 1): 3,
        })
        load, store = records[6:8]
        self.assertIn(load[3][0], store[4])

    def test_block_vectors_and_phases(self):
        self.record(PROGRAMS / "region_scenes", "phases")
        self.read("export", "--format", "bbv", "--interval", "500000", "-o", "run.bb")
        vectors = [[tuple(map(int, pair.split(":")[1:])) for pair in line[1:].split()]
                   for line in (self.folder / "run.bb").read_text().splitlines()]
        totals = [sum(count for _, count in vector) for vector in vectors]
        self.assertEqual((set(totals[:-1]), sum(totals)),
                         ({500000}, self.info()["instructions"] - 1))
        points, weights = ([line.split() for line in (self.folder / name).read_text().splitlines()]
                           for name in ("run.simpoints", "run.weights"))
        self.assertEqual([point[1] for point in points], [weight[1] for weight in weights])
        self.assertLess(max(int(point[0]) for point in points), len(vectors))
        self.assertAlmostEqual(sum(float(weight[0]) for weight in weights), 1, places=6)
        self.assert_says(self.read("memory", status=1), "record with --state")
