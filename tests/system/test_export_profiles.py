"""Profiles, coverage and compiler feedback, each read by the tool that it is for."""

import json
import os
import re
import shutil
from collections import Counter

import perf_data
from exports import COVERED, PLACEHOLDER, ExportTest, read_drcov, read_folded, read_lcov
from hardware import code_segments
from harness import PROGRAMS, cases

SUMMED = ["folded", "callgrind", "lcov", "drcov", "autofdo", "autofdo-gcc", "bolt"]
BOLT = "/usr/lib/llvm-16/bin/"
LINES = COVERED.read_text().splitlines()


def line_of(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


class Profiles(ExportTest):
    def reported(self, *arguments):
        rows = json.loads(self.read("report", "--json", "--limit", "0", *arguments).stdout)
        own = Counter()
        for row in rows["functions"]:
            own[row["name"]] += row["self"]
        return +own

    def annotate(self, *options):
        self.need("callgrind_annotate")
        result = self.execute("callgrind_annotate", "--threshold=100", *options, "out.callgrind")
        self.assertEqual(result.stderr, b"")
        return re.sub(r"(?<=\d),(?=\d)| \( *[\d.]+%\)", "", result.stdout.decode())

    @cases({"whole": ["threads"], "signals": ["signals"], "range": ["sort_pie", "--from", "1:50000",
                                                                    "--to", "1:100000"]})
    def test_folded_agrees_with_report(self, case):
        self.record(PROGRAMS / case[0], status=None)
        own = Counter()
        for frames, count in read_folded(self.export("folded", *case[1:])).items():
            own[frames[-1]] += count
        self.assertEqual(own, self.reported(*case[1:]))

    def test_a_real_program_agrees_with_report(self):
        """It has tail calls, stubs, recursion and longjmp."""
        self.need("lua5.4")
        self.record("lua5.4", "-e", "for i = 1, 3000 do pcall(error, ('%d'):format(i):rep(3)) end")
        own, calls = Counter(), Counter()
        for frames, count in read_folded(self.export("folded")).items():
            own[frames[-1]] += count
        self.assertEqual(own, self.reported())
        for name, count in re.findall(r"cfn=(.*)\ncalls=(\d+)", self.export("callgrind").decode()):
            calls[name] += int(count)
        expected = Counter()
        for row in json.loads(self.read("report", "--json", "--limit", "0").stdout)["functions"]:
            expected[row["name"]] += row["calls"]
        busy = [name for name, count in expected.items() if count >= 3000]
        self.assertGreater(len(busy), 30)
        self.assertEqual([name for name in busy if calls[name] != expected[name]], [])

    def test_folded_bounds_its_stacks_and_keeps_the_totals(self):
        self.record(self.build("gcc", "-O0"), "1", "19", "3000")
        stacks = read_folded(self.export("folded"))
        self.assert_says(self.result, "distinct stacks(.|\n)*deeper than 1024")
        self.assertEqual(sum(stacks.values()), self.info()["instructions"])
        self.assertEqual(max(map(len, stacks)), 1024)
        self.assertTrue(any(frames[-1] == "[rare calls]" for frames in stacks))
        functions = self.functions()
        for name in "left", "dive":
            total = sum(count for frames, count in stacks.items() if name in frames)
            self.assertEqual(total, functions[name]["total"])

    def test_callgrind_annotate_agrees_with_report(self):
        self.record(self.build("gcc", "-O0"), "100")
        self.export("callgrind")
        functions = self.functions("--limit", "0")
        for key, option in ("self", "--inclusive=no"), ("total", "--inclusive=yes"):
            text = self.annotate("--auto=no", option)
            self.assertIn(f"{self.info()['instructions']}  PROGRAM TOTALS", text)
            for name in "main", "classify", "rare":
                self.assertRegex(text, rf"\b{functions[name][key]} +\S*covered.c:{name} ")
        self.assertRegex(self.annotate(), rf"rare\(value\);\n *{functions['rare']['total']} +=> "
                                          r"\S*covered.c:rare \(10x\)")

    def test_lcov_has_gcovs_cpp_functions(self):
        self.need("gcov")
        source = self.write("a.cc", b"""
            struct Base { virtual ~Base() {} };
            struct Leaf : Base { int area() { return 1; } };
            static int pick(int n) { return n; }
            static int pick(double n) { return n; }
            int main() {
                auto one = [] { return pick(1) + pick(2); };
                auto two = [] { return pick(0.5) + Leaf().area(); };
                return one() + one() + two() - 7;
            }""")
        self.execute("g++", "--coverage", "-o", "counted", source)
        self.execute("./counted")
        said = self.execute("gcov", "--json-format", "-t", next(self.folder.glob("*.gcda"))).stdout
        (gcov,) = json.loads(said)["files"]
        self.execute("g++", "-g", "-o", "plain", source)
        self.record("./plain")
        self.assertEqual(read_lcov(self.export("lcov"))["FNDA"],
                         {f["name"]: f["execution_count"] for f in gcov["functions"]})

        self.execute("g++", "-g", "-O2", "-o", "inlined", self.write("b.cc", b"""
            volatile int sink;
            static inline void put(int n) { sink = n; }
            static inline void put(long n) { sink = n; }
            int main() { put(1); put(2); put(3L); }"""))
        counts = read_lcov(self.export("lcov", trails=[self.record_to("b.trail", "./inlined")]))
        self.assertEqual(counts["FNDA"], {"put": 2, "put@4": 1, "main": 1})

    def test_lcov_is_gcovs_result(self):
        self.need("gcov")
        self.execute(self.build("gcc", "-O0", "--coverage", name="counted"), "100", "3", "5")
        notes = next(self.folder.glob("*.gcda"))
        said = self.execute("gcov", "-b", "--json-format", "-t", notes).stdout
        (gcov,) = json.loads(said)["files"]
        self.record(self.build("gcc", "-O0"), "100", "3", "5")
        ours = read_lcov(self.export("lcov"))
        lines = {line["line_number"]: line["count"] for line in gcov["lines"]}
        self.assertEqual({number: ours["DA"].get(number) for number in lines}, lines)
        self.assertLessEqual({LINES[number - 1] for number in ours["DA"].keys() - lines}, set("{}"))
        self.assertEqual(ours["FNDA"], {f["name"]: f["execution_count"] for f in gcov["functions"]})
        self.assertEqual({number: sorted(counts) for number, counts in ours["BRDA"].items()},
                         {line["line_number"]: sorted(way["count"] for way in line["branches"])
                          for line in gcov["lines"] if line["branches"]})

    @cases({"gcc": "gcc", "clang": "clang"})
    def test_genhtml_takes_optimised_code(self, compiler):
        self.need("genhtml")
        self.record(self.build(compiler, "-O2"), "100")
        ours = read_lcov(self.export("lcov"))
        self.assertEqual([ours["FNDA"][name] for name in ("classify", "rare", "never_called")],
                         [100, 10, 0])
        self.assertEqual([ours["DA"][line_of(text)] for text in ("sink += value", "sink--")],
                         [10, 0])
        result = self.execute("genhtml", "--branch-coverage", "-o", "html", "out.lcov")
        self.assertEqual(result.stderr, b"")
        hit = sum(count > 0 for count in ours["DA"].values())
        self.assertIn(f"({hit} of {len(ours['DA'])} lines)", result.stdout.decode())

    @cases({"pie": "-pie", "fixed": "-no-pie"})
    def test_drcov_covers_just_what_ran(self, placement):
        program = self.build("gcc", "-O2", placement)
        self.record(program, "100")
        listing = self.execute("objdump", "-d", "--no-show-raw-insn", program).stdout.decode()
        starts = {int(text, 16) for text in re.findall(r"^ +(\w+):\t", listing, re.MULTILINE)}
        covered, own = set(), set()
        for path, base, start, size in read_drcov(self.export("drcov")):
            covered.update(range(base + start, base + start + size))
            if path == str(program):
                bias = base if placement == "-pie" else 0
                own.update(range(base + start, base + start + size))
        ran, starts = set(self.addresses()), {start + bias for start in starts}
        self.assertLessEqual(ran, covered)
        self.assertEqual(own & starts, ran & starts)
        only = {block[0] for block in read_drcov(self.export("drcov", "--module", "cov*"))}
        self.assertEqual(only, {str(program)})

    def test_clang_takes_the_profile(self):
        flags = ["-O2", "-fdebug-info-for-profiling"]
        self.record(self.build("clang", *flags), "1000")
        self.assertRegex(self.export("autofdo").decode(), r"\n \d+(\.\d+)?: scaled:[1-9]")
        code = self.build("clang", *flags, "-Werror", "-fprofile-sample-use=out.autofdo", "-S",
                          "-emit-llvm", name="out.ll").read_text()
        # LLVM adds 1 to each count.
        self.assertIn('"function_entry_count", i64 1001}', code)
        self.assertIn('"function_entry_count", i64 101}', code)
        self.assertRegex(code, r"call i32 @classify\(", "the indirect call is made direct")

    def test_gcc_takes_the_profile(self):
        self.record(self.build("gcc", "-O2"), "1000")
        self.export("autofdo-gcc")
        self.build("gcc", "-O2", "-Werror", "-fauto-profile=out.autofdo-gcc", "-c",
                   "-fdump-ipa-afdo-blocks-details=dump", name="out.o")
        dump = (self.folder / "dump").read_text()
        for name, count in ("classify", 1000), ("rare", 100):
            self.assertRegex(dump,
                             rf" {name} \(int value\)\n{{[^}}]*?basic block 2, .*count {count} ")

    def optimise(self, program):
        self.need(BOLT + "llvm-bolt")
        result = self.execute(BOLT + "llvm-bolt", program, "-o", "bolted", "-data=out.bolt", "-v=1",
                              "-reorder-blocks=ext-tsp", "-print-cfg", "-print-only=classify.*")
        self.assertEqual(self.execute("./bolted", "50").stdout, self.execute(program, "50").stdout)
        return (result.stdout + result.stderr).decode()

    def test_bolt_takes_the_profile(self):
        program = self.build("gcc", "-O2", "-Wl,--emit-relocs")
        self.record(program, "1000")
        self.export("bolt")
        said = self.optimise(program)
        self.assertRegex(said, r"Exec Count +: 1000\n +Profile Acc +: 100.0%")
        self.assertRegex(said, r"count: 900\)")
        self.assertNotRegex(said, "invalid|stale")

    def two_runs(self, *flags):
        program = self.build("gcc", *flags)
        (self.folder / "runs").mkdir()
        return [self.record_to(f"runs/{rounds}.trail", program, rounds) for rounds in ("3", "100")]

    def test_trails_add_up(self):
        trails = self.two_runs("-O0")
        first, second = (read_folded(self.export("folded", trails=[trail])) for trail in trails)
        self.assertEqual(read_folded(self.export("folded", trails=trails)), first + second)
        self.export("callgrind", "--json", trails=["runs"])
        summary = json.loads(self.result.stdout)
        self.assertEqual(summary["instructions"], sum((first + second).values()))
        self.assertRegex(self.annotate(), r"covered.c:classify \(103x\)")

        def blocks(*chosen):
            found = read_drcov(self.export("drcov", trails=chosen))
            return {(path, byte) for path, _, start, size in found
                    for byte in range(start, start + size)}

        self.assertEqual(blocks(*trails), blocks(trails[0]) | blocks(trails[1]))

    @cases({"lcov": ("lcov", "lcov --rc lcov_branch_coverage=1 -q -a 0 -a 1", read_lcov),
            "bolt": ("bolt", BOLT + "merge-fdata 0 1", lambda data: set(data.splitlines()) - {b""}),
            "autofdo": ("autofdo", "llvm-profdata-14 merge --sample --text 0 1 -o -",
                        lambda data: sorted(data.splitlines()))})
    def test_adding_up_is_what_its_own_tool_does(self, case):
        form, command, read = case
        self.need(command.split()[0])
        trails = self.two_runs("-O0")
        for number, trail in enumerate(trails):
            self.write(str(number), self.export(form, trails=[trail]))
        self.assertEqual(read(self.export(form, trails=trails)),
                         read(self.execute(*command.split()).stdout))

    def test_one_core_and_several_count_alike(self):
        cores = os.sched_getaffinity(0)
        if len(cores) < 2:
            self.skipTest("this machine has one core")
        self.record(self.build("gcc", "-O0"), "2000001")
        for start in range(1000, 1020, 2):
            options = ["--from", str(start)]
            shared = self.export("bolt", *options)
            self.assertRegex(shared, rb"1 classify/1 0 0 2000001\n")
            alone = self.export("bolt", *options,
                                preexec_fn=lambda: os.sched_setaffinity(0, [min(cores)]))
            self.assertEqual(shared, alone)

    def test_mistakes_leave_the_output_alone(self):
        self.record(PROGRAMS / "sort_stripped")
        shutil.copy(self.trail, self.folder / "out.folded")
        kept = self.export("folded", trails=["out.folded", self.trail], status=1)
        self.assert_says(self.result, "is the trail itself")
        self.assertEqual(kept, self.trail.read_bytes())
        for form, arguments, status, complaint in [
                ("lcov", [], 1, "sort_stripped is left out(.|\n)*build with -g"),
                ("lcov", ["--module", "absent"], 1, "names no file that ran"),
                ("bolt", [], 1, "not stripped"),
                ("drcov", ["--module", "absent"], 1, "--module"),
                ("callgrind", ["absent.trail"], 1, "absent.trail"),
                ("callgrind", ["--min-instructions", "9"], 2, "is for perfetto"),
                ("chrome", [self.trail], 2, "of one trail")]:
            self.assertIsNone(self.export(form, *arguments, status=status))
            self.assert_says(self.result, complaint)

    def test_hostile_names_stay_text(self):
        program = self.build("gcc", "-O0")
        hostile = b"(1) </script><b>\"';,: \\\x1b[2J\nDA:9\xff".ljust(len(PLACEHOLDER), b"x")
        program.write_bytes(program.read_bytes().replace(PLACEHOLDER.encode(), hostile))
        self.record(program, "1")
        for form in set(SUMMED) - {"drcov", "autofdo-gcc"}:
            text = self.export(form).decode()
            self.assertRegex(text, r"</script>.*\\x1b.*\\x0aDA.*\\xffx")
            self.assertNotIn("\x1b", text)
        (frames,) = (key for key in read_folded(self.export("folded")) if "script" in key[-1])
        self.assertEqual(frames[-2], "main")
        self.assertIn("1) </script>", self.annotate("--auto=no"))
        for tool in "genhtml", "llvm-profdata-14":
            self.need(tool)
        shown = self.execute("llvm-profdata-14", "show", "--sample", "out.autofdo").stdout
        self.assertIn(b"</script>", shown)
        self.execute("genhtml", "-o", "html", "out.lcov")
        pages = "".join(page.read_text() for page in self.folder.glob("html/**/*.html"))
        self.assertIn("&lt;/script&gt;", pages)
        self.assertNotIn("</script>", pages)

    def test_branch_records_give_what_ran_between_them(self):
        program = self.build("gcc", "-O0", "-no-pie")
        self.record(program, "100")
        exact = read_lcov(self.export("lcov"))
        listing = self.execute("objdump", "-d", "--no-show-raw-insn", program).stdout.decode()
        starts = [int(text, 16) for text in re.findall(r"^ +(\w+):\t", listing, re.MULTILINE)]
        follows, ran = dict(zip(starts, starts[1:])), self.addresses()
        taken = [(a, b, 0) for a, b in zip(ran, ran[1:]) if a in follows and follows[a] != b]
        capture = perf_data.Capture(0, 0, perf_data.WITH_STACKS)
        capture.execute(7, "covered")
        for segment in code_segments(program):
            capture.map(7, *segment, program)
        capture.sample(7, taken[-1][1], branches=taken[::-1])
        self.imports(self.write("perf.data", capture.file()))
        sampled = read_lcov(self.export("lcov"))
        for kind in "DA", "BRDA":
            for line in range(line_of("int classify"), line_of("(*volatile chosen)")):
                self.assertEqual(sampled[kind].get(line), exact[kind].get(line))
        self.assertIn(b" 1 rare/1 0 0 10\n", self.export("bolt"))

    def test_from_samples(self):
        self.need_perf_events()
        program = self.build("gcc", "-O0", "-Wl,--emit-relocs")
        self.execute(self.backtrail, "sample", "-o", self.trail, "--", program, "20000000")
        stacks = read_folded(self.export("folded"))
        self.assertIn("classify", {frames[-1] for frames in stacks})
        self.export("callgrind")
        self.assertIn(f"{sum(stacks.values())}  PROGRAM TOTALS", self.annotate("--auto=no"))
        lines = read_lcov(self.export("lcov"))["DA"]
        self.assert_says(self.result, "only samples")
        self.assertEqual((max(lines.values()) > 0, lines[line_of("sink--")]), (True, 0))
        self.assertIn(str(program), {block[0] for block in read_drcov(self.export("drcov"))})
        self.assertRegex(self.export("autofdo").decode(), r"(?m)^classify:[1-9]")
        full = self.record_to("full.trail", program, "1")
        self.export("folded", trails=[self.trail, full], status=1)
        self.assert_says(self.result, "don't add up")
        self.assertTrue(self.export("bolt").startswith(b"no_lbr\n"))
        self.assertRegex(self.optimise(program), r"[1-9]\d* out of \d+ functions .* non-empty")
