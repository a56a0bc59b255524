"""`report` counts what the program's own counters, Callgrind and a single-stepper count."""

import collections
import json
import re
import shutil

from harness import EXACT_COUNT, ORACLE, PROGRAMS, SystemTest, read_addresses

WORK = PROGRAMS / "work"
RECURSIVE = {"fibonacci", "is_even", "is_odd"}
OWN = {"mix", "hash", "hash_twice", "round_of_work", *RECURSIVE}
REQUESTS = 100_000


def read_callgrind(text):
    """Counts by function, from output whose names and positions are not compressed."""
    counts = collections.defaultdict(lambda: {"calls": 0, "self": 0, "total": 0})
    function = callee = None
    in_call = False
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if key == "fn":
            function = counts[value]
        elif key == "cfn":
            callee = counts[value]
        elif key == "calls":
            callee["calls"] += int(value.split()[0])
            in_call = True
        elif line[:1].isdigit():
            cost = int(line.split()[1])
            function["total"] += cost
            function["self"] += 0 if in_call else cost
            in_call = False
    return counts


class Report(SystemTest):
    def report(self, *arguments):
        return json.loads(self.read("report", "--json", *arguments).stdout)

    def single_step(self, program):
        path = self.folder / "oracle.addresses"
        result = self.execute(ORACLE, path, program, status=None)
        if b"ptrace request 0:" in result.stderr:
            self.skipTest("this machine forbids ptrace, which the oracle needs")
        self.assertEqual(result.returncode, 0, self.describe(result))
        return read_addresses(path.read_bytes())

    def disassemble(self, program):
        """Maps each address in the program's own functions to that function and its mnemonic."""
        code = {}
        for name in OWN:
            text = self.execute("objdump", f"--disassemble={name}", "--no-show-raw-insn", program)
            for address, mnemonic in re.findall(rb"^ +([0-9a-f]+):\t(\w+)", text.stdout, re.M):
                code[int(address, 16)] = (name, mnemonic)
        return code

    def test_calls_match_the_programs_counters(self):
        output = self.record(WORK).stdout.decode()
        expected = {name: int(count) for name, count in map(str.split, output.splitlines())}
        functions = self.functions()
        self.assertEqual(set(expected), OWN)
        self.assertEqual({name: functions[name]["calls"] for name in OWN}, expected)

    def test_functions_match_callgrind(self):
        if not shutil.which("valgrind"):
            self.skipTest("Valgrind is not installed")
        options = ["--compress-strings=no", "--compress-pos=no", "--separate-recs=1"]
        self.execute("valgrind", "--tool=callgrind", "--callgrind-out-file=out", *options, WORK)
        expected = read_callgrind((self.folder / "out").read_text())
        self.record(WORK)
        functions = self.functions()
        for name in OWN:
            # Callgrind's total counts a recursive call's instructions once for each frame.
            for key in ["calls", "self"] if name in RECURSIVE else ["calls", "self", "total"]:
                self.assertEqual(functions[name][key], expected[name][key], (name, key))

    def test_totals_and_invocations_match_single_stepping(self):
        code = self.disassemble(WORK)
        entries = {min(a for a in code if code[a][0] == name) for name in OWN}
        totals = collections.Counter()
        invocations = collections.defaultdict(list)
        stack = []  # for each return address, the invocations that share it
        last = b"call"
        for address in self.single_step(WORK):
            name, mnemonic = code.get(address, (None, b"call"))
            if address in entries:
                if last == b"call":
                    stack.append([])
                stack[-1].append((name, len(invocations[name])))
                invocations[name].append(0)
            live = sum(stack, [])
            totals.update({name for name, _ in live})
            for name, index in live:
                invocations[name][index] += 1
            if mnemonic == b"ret":
                stack.pop()
            last = mnemonic

        self.record(WORK)
        for name in OWN:
            found, costs = self.functions("--function", name)[name], invocations[name]
            spread, slowest = found["distribution"], found["slowest"]
            self.assertEqual(found["total"], totals[name], name)
            self.assertEqual((spread["count"], spread["min"]), (len(costs), min(costs)), name)
            median = sorted(costs)[(len(costs) - 1) // 2]
            self.assertEqual(spread["percentiles"][0]["instructions"], median, name)
            self.assertEqual(slowest["instructions"], max(costs), name)
            self.assertEqual(slowest["invocation"], costs.index(max(costs)) + 1, name)

    def test_lines_match_single_stepping(self):
        code = self.disassemble(WORK)
        counts = collections.Counter(a for a in self.single_step(WORK) if a in code)
        places = self.execute("addr2line", "-e", WORK, *map(hex, counts)).stdout.splitlines()
        expected = collections.Counter()
        for place, count in zip(places, counts.values()):
            expected[int(re.search(rb"work\.c:(\d+)", place)[1])] += count

        self.record(WORK)
        lines = self.report("--by", "line")["lines"]
        self.assertEqual({r["line"]: r["self"] for r in lines if r["function"] in OWN}, expected)
        functions = self.functions()
        [caller] = [r for r in lines if r["function"] == "hash" and r["calls"]]
        mix, hash_, twice = (functions[name] for name in ["mix", "hash", "hash_twice"])
        self.assertEqual(caller["calls"], mix["calls"] - twice["calls"])
        self.assertEqual(caller["total"] - caller["self"], hash_["total"] - hash_["self"])

    def test_every_instruction_is_counted_once(self):
        self.record("sh", "-c", f"seq 1000 | sort -rn; {PROGRAMS}/threads")
        whole = self.info()["instructions"]
        functions = self.report()["functions"]
        for unit in ["function", "line", "module"]:
            report = self.report("--by", unit)
            self.assertEqual(report["instructions"], whole)
            by_module = collections.Counter()
            for row in report[f"{unit}s"]:
                by_module[row["name" if unit == "module" else "module"]] += row["self"]
                self.assertTrue(row["self"] <= row["total"] <= whole, row)
            self.assertEqual(sum(by_module.values()), whole)
            in_sort = sum(row["self"] for row in functions if row["module"] == "sort")
            self.assertEqual(by_module["sort"], in_sort)

    def test_known_count(self):
        self.record(PROGRAMS / "exact_count")
        self.assertEqual(self.functions()["_start"]["total"], EXACT_COUNT)
        self.assertIn(b"11,510 instructions", self.read("report").stdout)

    def test_one_slow_request_in_100000(self):
        self.record(PROGRAMS / "requests", "73313")
        found = self.functions("--function", "handle_request")["handle_request"]
        self.assertEqual((found["calls"], found["slowest"]["invocation"]), (REQUESTS, 73313))
        histogram = found["distribution"]["histogram"]
        self.assertEqual(sum(bar["count"] for bar in histogram), REQUESTS)
        self.assertEqual(histogram[-1]["count"], 1)

        text = self.read("report", "--function", "handle_request").stdout.decode()
        self.assertIn("invocation 73,313", text)
        start, end = re.search(r"--from (\S+) --to (\S+)", text).groups()
        self.assertEqual(start, found["slowest"]["position"])
        inside = self.functions("--from", start, "--to", end)
        ran = {name for name in inside if inside[name]["self"]}
        self.assertEqual(ran, {"handle_request", "rebuild_table"})
        self.assertEqual(inside["handle_request"]["total"], found["slowest"]["instructions"])

    def test_unknown_function(self):
        self.record(WORK)
        result = self.read("report", "--function", "absent", status=1)
        self.assert_says(result, "no function that ran matches 'absent'")
