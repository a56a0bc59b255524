"""`match`, on programs whose behaviour is known, and against a search that tries everything."""

import json
import random
import subprocess

import cross
from harness import PROGRAMS, SystemTest, cases, read_line
from test_diff import PARTING, line_of

ODDITIES = PROGRAMS / "oddities"
BOTH = {"written-code", "writable-code"}
FINDINGS = {
    "redirect": {"stray-return"},
    "chain": {"stray-return", "return-chain"},
    "list": {"return-chain"},
    "open_page": BOTH,
    "sealed_page": BOTH,
    "memory_file": BOTH,
    "patch": {"written-code"},
    "disk_file": BOTH,
    "unlock": {"writable-code"},
    "unlock_for_child": {"writable-code"},
    "relock": set(),
    "coroutines": set(),
}
SCENES = ["tail_calls", "recursion", "long_jumps", "nested_signals", "alternate_stack", "timer",
          "coroutines", "threads", "forks", "lazy_binding"]


class MatchTest(SystemTest):
    def match(self, rules, *options):
        result = self.read("match", "--json", *options, rules, status=None)
        self.assertIn(result.returncode, (0, 1), self.describe(result))
        matches = json.loads(result.stdout)["matches"]
        self.assertEqual(result.returncode, 0 if matches else 1)
        return matches

    def rules(self, text):
        return self.write_program("test.rules", text.encode(), 0o644)

    def record_anew(self, *command, **options):
        self.trail.unlink(missing_ok=True)
        self.record(*command, **options)


class Shipped(MatchTest):
    @cases({name: name for name in FINDINGS})
    def test_finds(self, scene):
        self.record(ODDITIES, "nothing", scene)
        self.assertEqual({match["rule"] for match in self.match("all")}, FINDINGS[scene])

    def test_positions_and_stacks(self):
        self.record(ODDITIES, "redirect", "open_page")
        stray, written, _ = self.match("all", "--stack")
        self.assertEqual(stray["stack"][:3], ["return_elsewhere", "redirect", "main"])
        self.assertEqual(stray["to"]["function"], "add_one")
        addresses = self.addresses()
        for match, key in (stray, "from"), (written, "to"):
            self.assertEqual(addresses[int(match["position"][2:]) - 1],
                             int(match[key]["address"], 16))
        self.assertEqual(self.read("match", "-q", "all").stdout, b"")
        self.assertEqual(len(self.read("match", "-m", "2", "all").stdout.splitlines()), 2)

    def test_a_smashed_stack(self):
        self.record(PROGRAMS / "scenes_dynamic", "smash", status=None)
        match, = self.match("stray-return")
        self.assertEqual((match["from"]["function"], match["position"]),
                         ("victim", self.info()["crash"]["position"]))

    def test_a_program_that_was_copied_and_run(self):
        self.record("/bin/sh", "-c", "sleep 0.05; cp /bin/true copy; ./copy")
        self.assertEqual({(m["rule"], m["to"]["module"]) for m in self.match("all")},
                         {("written-code", "copy")})

    @cases({name: name for name in ("dynamic", "static", "stripped")})
    def test_no_alarm(self, variant):
        commands = [[PROGRAMS / f"scenes_{variant}", scene] for scene in SCENES]
        for command in [*commands, [PROGRAMS / f"exceptions_{variant}"]]:
            self.record_anew(*command)
            self.assertEqual(self.match("all"), [], command)

    def test_with_libraries_left_out(self):
        def record(program, scene):
            self.trail.unlink(missing_ok=True)
            self.execute(self.backtrail, "record", "--module", program.name, "-o", self.trail, "--",
                         program, scene)
            return {match["rule"] for match in self.match("all")}

        for scene in "long_jumps", "nested_signals", "coroutines":
            self.assertEqual(record(PROGRAMS / "scenes_dynamic", scene), set(), scene)
        self.assertEqual(record(ODDITIES, "chain"), FINDINGS["chain"])

    def test_from_intel_pt(self):
        self.record(ODDITIES, "coroutines", "chain")
        expected = [(m["rule"], m["from"], m["to"]) for m in self.match("all")]
        self.read("export", "--format", "pt", "-o", "perf.data")
        self.trail = self.folder / "imported.trail"
        self.execute(self.backtrail, "import", "-o", self.trail, "perf.data")
        self.assertEqual([(m["rule"], m["from"], m["to"]) for m in self.match("all")], expected)
        self.assertEqual(len(expected), 3)
        self.execute(self.backtrail, "diff", "test.trail", self.trail)

    def test_no_alarm_from_a_late_start(self):
        self.execute(self.backtrail, "record", "--start", "yield_from#60", "-o", self.trail, "--",
                     ODDITIES, "coroutines")
        self.assertEqual(self.match("all"), [])

    @cases(cross.ISAS)
    def test_on_another_isa(self, isa):
        self.record(cross.build(isa, "behaviour/parting.c", "-O0"), "ajsf")
        self.assertEqual(self.match("all"), [])
        rules = self.rules("rule r\ncall leap\nsignal SIGUSR1\ncall on_signal\nsyscall wait4")
        self.assertEqual(len(self.match(rules)), 1)


def search(steps, word):
    """Where matches end, by trying every way to place the steps after the last match."""
    def ends_at(index, at, floor):
        if word[at] != steps[index][1]:
            return False
        barred = steps[index - 1][1] if steps[index - 1][0] == "unless" else None
        for before in range(at - 1, floor - 1, -1) if index else ():
            if ends_at(index - 1 - bool(barred), before, floor):
                return True
            if word[before] == barred:
                break
        return index == 0

    found = []
    for at in range(len(word)):
        if ends_at(len(steps) - 1, at, found[-1] + 1 if found else 0):
            found.append(at)
    return found


class Language(MatchTest):
    def test_random_sequences(self):
        """The program's letters are told apart by the signals that they raise."""
        chance = random.Random(2)
        word = "".join(chance.choices("sa", k=60))
        numbers = {"s": 10, "a": 28}
        self.record(PARTING, word)
        positions = [m["position"] for m in self.match(self.rules("rule r\nsyscall tgkill"))]
        self.assertEqual(len(positions), len(word))
        self.assertEqual(len(self.match(self.rules("rule r\nsignal SIGUSR1"))),
                         word.count("s"))
        text, expected = "", {}
        for number in range(60):
            steps = [("", chance.choice("sa"))]
            for _ in range(chance.randrange(1, 4)):
                steps += [("unless", chance.choice("sa"))] * (chance.random() < 0.4)
                steps.append(("", chance.choice("sa")))
            text += f"rule r{number}\n" + "".join(
                f"{kind} syscall tgkill arg3 == {numbers[letter]}\n" for kind, letter in steps)
            expected[f"r{number}"] = [positions[at] for at in search(steps, word)]
        found = {name: [] for name in expected}
        for match in self.match(self.rules(text)):
            found[match["rule"]].append(match["position"])
        self.assertEqual(found, expected)

    def test_conditions(self):
        self.record(PARTING, "abrjsa", status=1)
        counts = {
            "call step": 6,
            "call tally|rare from step": 6,
            "call tally not from step": 0,
            "call step\nnext call rare": 1,
            "call rare\nnext call tally": 0,
            "call rare\ncall step within 5": 0,
            "call rare\ncall step within 5000": 1,
            "call step\nunless call leap\ncall tally": 5,
            "return from tally to step length > 10": 5,
            "return from tally length < 10": 0,
            "jump from tally times 3": 3,
            "jump indirect to main": 1,
            "syscall tgkill under step in libc*": 5,
            "syscall openat path */libc.so.6 arg1 == -100 arg3 & 0x80000": 1,
            "result access failed value == -2": 1,
        }
        for steps, count in counts.items():
            self.assertEqual(len(self.match(self.rules(f"rule r\n{steps}"))), count, steps)
        self.assertEqual(len(self.match(self.rules("rule r once\ncall step"))), 1)

    @cases({"jumps": ["parting", "abrjsaab"], "chain": ["oddities", "chain"],
            "pages": ["oddities", "sealed_page"], "timer": ["scenes_dynamic", "timer"],
            "coroutines": ["scenes_dynamic", "coroutines"], "exceptions": ["exceptions_dynamic"]})
    def test_skimming_misses_nothing(self, case):
        """A rule about jumps makes it look at every block."""
        self.record(PROGRAMS / case[0], *case[1:], status=None)
        for rules in (["return unmatched length <= 16 times 2", "run not written", "run written"],
                      ["call str*|mem*\nnext call str*|mem*", "call _dl_* times 2 within 900"],
                      ["return to _dl_* length < 30 times 2", "syscall * under main"],
                      ["syscall mmap\nnext return to _dl_*", "call indirect"]):
            text = "".join(f"rule r{number}\n{steps}\n" for number, steps in enumerate(rules))
            found = self.match(self.rules(text))
            self.assertTrue(found, rules)
            self.assertEqual(found, self.match(self.rules(text + "rule slow\njump to nowhere")))

    def test_trouble(self):
        self.record(PARTING, "a")
        for rules, message in ((self.rules("rule r\r\n\tcall"), "test.rules:2:6: expected a name"),
                               ("stray-retrun", "try 'stray-return'"), (self.trail, "is a trail"),
                               ("/dev/zero", "too large")):
            self.assert_says(self.read("match", rules, status=2), message)
        self.execute(self.backtrail, "match", "all", "absent.trail", status=2)
        before = self.trail.read_bytes()
        self.assert_says(self.read("match", "--learn", self.trail, status=2), "not a model")
        self.assertEqual(self.trail.read_bytes(), before)

    def test_follow(self):
        rules = self.rules("rule odd\nreturn stray\nrule across\ncall redirect\nrun written\n"
                           "rule each\nsyscall *\nrule page\nrun writable")
        recorder = self.start(*self.recording(ODDITIES, "redirect", "await_input", "open_page"))
        follower = self.start(self.backtrail, "match", "--follow", "--json", rules, self.trail,
                              stdin=subprocess.DEVNULL)
        live = []
        while not live or live[-1]["rule"] != "odd":
            live.append(json.loads(read_line(follower.stdout.fileno())))
        self.read("match", "--follow", "-q", "stray-return")
        self.finish(recorder, b"\n", status=0)
        live += map(json.loads, self.finish(follower, None, status=0).stdout.splitlines())
        self.assertEqual(live, self.match(rules))
        self.assertEqual({match["rule"] for match in live}, {"odd", "across", "each", "page"})


class Model(MatchTest):
    def learn(self, *command):
        self.record_anew(*command)
        return json.loads(self.read("match", "--json", "--learn", "model").stdout)

    def score(self, *command, status, options=()):
        self.record_anew(*command, status=None)
        return json.loads(self.read("match", "--json", *options, "model", status=status).stdout)

    def test_new_edges_and_their_positions(self):
        for word in "aajajjsasjj", "jjaasjsajaa":
            learned = self.learn(PARTING, word)
        self.assertEqual(learned["runs"], 2)
        exact = "--tolerance", "0"
        self.assertEqual(self.score(PARTING, "ggjsbb", status=1, options=exact)["new"], [])
        result = self.score(PARTING, "abra", status=0)
        first = result["new"][0]
        self.assertEqual((first["kind"], first["from"]["line"], first["to"]["line"]),
                         ("edge", line_of("rare test"), line_of("rare call")))
        self.assertEqual(self.addresses()[int(first["position"][2:]) - 1],
                         int(first["from"]["address"], 16))
        self.assertEqual(result["score"], len(result["new"]))
        self.read("match", "--tolerance", str(result["score"]), "model", status=1)

    def test_scoring_live(self):
        self.learn(ODDITIES, "nothing", "relock", "nothing")
        self.trail.unlink()
        recorder = self.start(*self.recording(ODDITIES, "patch", "await_input", "chain"))
        follower = self.start(self.backtrail, "match", "--follow", "--json", "model", self.trail,
                              stdin=subprocess.DEVNULL)
        first = read_line(follower.stdout.fileno())
        self.finish(recorder, b"\n", status=0)
        *live, score = map(json.loads,
                           (first + self.finish(follower, None, status=0).stdout).splitlines())
        afterwards = json.loads(self.read("match", "--json", "model").stdout)
        self.assertEqual((live, score["score"]), (afterwards["new"], afterwards["score"]))

    def test_known_calls_in_a_new_order(self):
        self.learn(ODDITIES, "nothing", "relock")
        result = self.score(ODDITIES, "relock", "nothing", status=0)
        self.assertEqual({(new["kind"], new["from"]["function"]) for new in result["new"]},
                         {("sequence", "main")})

    @cases({name: name for name in ("timer", "coroutines", "long_jumps")})
    def test_stays_normal(self, scene):
        for _ in range(2):
            self.learn(PROGRAMS / "scenes_dynamic", scene)
        self.score(PROGRAMS / "scenes_dynamic", scene, status=1)
