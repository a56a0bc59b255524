"""`diff`, against the source of a program that is steered, and against exported addresses."""

import json
import random
import re

import cross
from harness import PROGRAMS, SOURCE, SystemTest

PARTING = PROGRAMS / "parting"
LINES = (SOURCE / "tests/programs/behaviour/parting.c").read_text().splitlines()


def line_of(comment):
    return next(n for n, text in enumerate(LINES, 1) if f"/* {comment} */" in text)


class Diff(SystemTest):
    def run_of(self, name, *arguments, program=PARTING, options=()):
        trail = self.folder / f"{name}.trail"
        trail.parent.mkdir(exist_ok=True)
        self.execute(self.backtrail, "record", *options, "-o", trail, "--", program, *arguments,
                     status=None)
        return trail

    def diff(self, *arguments, status=1):
        return json.loads(
            self.execute(self.backtrail, "diff", "--json", *arguments, status=status).stdout)

    def compare(self, a, b, *options, **settings):
        return self.diff(self.run_of("a", a, **settings), self.run_of("b", b, **settings),
                         "--max", "100", *options)

    def assert_lines(self, parting, after, meets):
        self.assertEqual([(parting[side]["after"]["line"], parting[side]["meets"]["line"])
                          for side in "ab"], [(line_of(after), line_of(meets))] * 2)

    def test_load_addresses_and_libraries_are_ignored(self):
        runs = self.run_of("a", "ab", "1"), self.run_of("b", "ab", "1e100")
        self.assertTrue(self.diff(*runs, status=0)["same"])
        first = self.diff("--libraries", *runs)["partings"][0]
        self.assertRegex(first["a"]["after"]["module"], r"libc|ld-")

    def test_a_branch(self):
        result = self.compare("abaa", "araa")
        first = result["partings"][0]
        self.assert_lines(first, "rare test", "after rare")
        self.assertEqual([first[side]["first"]["line"] for side in "ab"],
                         [line_of("common"), line_of("rare call")])
        self.assertEqual(first["b"]["first"]["stack"][:2], ["step", "main"])
        self.assertEqual([p["a"]["after"]["line"] for p in result["partings"][1:]],
                         [line_of("verdict")])
        only = {f["name"]: f for f in result["only"]["b"]["functions"]}
        self.assertEqual({name: f["whole"] for name, f in only.items()},
                         {"rare": True, "step": False, "main": False})
        self.assertIn(line_of("rare"), [line["line"] for line in only["rare"]["lines"]])
        text = self.execute(self.backtrail, "diff", "a.trail", "b.trail", status=1).stdout.decode()
        self.assertRegex(text, r"(?s)part after.*letter == 'r'.*#1 +main.*meet at.*Only B ran")

    def test_loops_meet_at_their_exits(self):
        """Each letter sets how often an inner loop goes round."""
        chance = random.Random(1)
        a, b = ("".join(chance.choices("abdeg", k=40)) for _ in range(2))
        partings = self.compare(a, b)["partings"]
        differences = [ord(x) - ord(y) for x, y in zip(a, b) if x != y]
        self.assertEqual(len(partings), len(differences))
        sizes = set()
        for parting, difference in zip(partings, differences):
            self.assert_lines(parting, "tally loop", "tally end")
            sizes.add((parting["a"]["instructions"] - parting["b"]["instructions"]) / difference)
        self.assertEqual(len(sizes), 1)
        for side in "ab":
            self.trail = self.folder / f"{side}.trail"
            addresses = self.addresses()
            for place in (p[side][key] for p in partings for key in ("after", "first", "meets")):
                self.assertEqual(addresses[int(place["position"][2:]) - 1],
                                 int(place["address"], 16))
        self.assertTrue(self.diff("a.trail", "b.trail")["more"])

    def test_longjmp_signal_and_crash(self):
        jump, = self.compare("aba", "aja")["partings"]
        self.assert_lines(jump, "after rare", "main loop")
        handled = self.compare("aka", "asa")["partings"][-1]
        self.assertEqual(handled["b"]["first"]["function"], "on_signal")
        self.assertEqual(handled["b"]["meets"]["function"], "step")
        crash, = self.compare("aka", "aca")["partings"]
        self.assertEqual((crash["a"]["meets"], crash["b"]["meets"]), (None, None))

    def test_processes_are_paired(self):
        result = self.compare("f", "Ff")
        self.assertEqual(result["only"]["b"]["streams"], [3])
        child, = (p for p in result["partings"] if p["a"]["after"]["position"][0] == "2")
        self.assert_lines(child, "tally loop", "tally end")

    def test_ranking(self):
        passing = ["ab", "sda", "jjg", "e", "gsj"]
        for number, word in enumerate([*passing, "ar", "srj", "dgre"]):
            self.run_of(f"{'pass' if word in passing else 'fail'}/{number}", word)
        result = self.diff("--pass", "pass", "--fail", "fail/5.trail,fail/6.trail", "--fail",
                           "fail/7.trail")
        self.assertEqual((result["passing"], result["failing"]), (5, 3))
        best = result["branches"][0]
        self.assertEqual((best["line"], best["to"]["line"], best["failing"], best["passing"]),
                         (line_of("rare test"), line_of("rare call"), 3, 0))
        self.assertEqual([b["line"] for b in result["branches"] if b["score"] == 1],
                         [line_of("rare test"), line_of("verdict")])
        self.assertEqual(self.diff("--pass", "pass", "--fail", "pass", status=0)["branches"], [])

    def test_another_isa(self):
        program = cross.build("aarch64", "behaviour/parting.c", "-O0")
        first = self.compare("aba", "ara", program=program)["partings"][0]
        self.assert_lines(first, "rare test", "after rare")

    def test_runs_longer_than_a_batch(self):
        program = ["/usr/bin/seq", "-f", "%g"]
        runs = [self.run_of(name, *program[1:], count, program=program[0])
                for name, count in (("a", "20000"), ("b", "20001"))]
        first = self.diff(*runs)["partings"][0]
        self.trail = runs[0]
        self.assertGreater(int(first["a"]["after"]["position"][2:]),
                           0.99 * self.info()["instructions"])

    def test_a_rebuilt_file_is_named(self):
        def build(output, text, *flags):
            self.execute("cc", "-o", output, self.write_program("a.c", text.encode()), *flags)

        trails = []
        for number, (own, shared) in enumerate([(1, 1), (1, 1), (2, 1), (1, 2)]):
            build("libf.so", f"int f(void) {{ return {shared}; }}", "-shared")
            build("app", f"int f(void); int main(void) {{ return f() + {own}; }}", "./libf.so")
            trails.append(self.run_of(str(number), program="./app"))
        said = [self.execute(self.backtrail, "diff", trails[0], other, status=None).stderr.decode()
                for other in trails[1:]]
        self.assertEqual([re.findall(r"another build of \S*/(\S+)", text) for text in said],
                         [[], ["app"], ["libf.so"]])

    def test_trouble(self):
        ours, other = self.run_of("a", "a"), self.run_of("b", program="/bin/true")
        for arguments, message in (([ours], "two trails"), ([ours, other], "no code in common"),
                                   ([ours, "absent"], "absent"), (["--pass", ours], "both")):
            self.assert_says(self.execute(self.backtrail, "diff", *arguments, status=2), message)
