"""Durations lie between the program's own readings of the clock, inside a call and around it."""

import collections
import json
import re

from harness import PROGRAMS, SystemTest, cases

TIMED = PROGRAMS / "timed"
SPINNER, SLEEPER = 50, 120
MODES = {"all": "--timing", "chosen": "--timing=serve"}
Request = collections.namedtuple("Request", "inside inside_cpu around around_cpu")


class Timing(SystemTest):
    def serve(self, *options, arguments=()):
        command = [self.backtrail, "record", *options, "-o", self.trail, "--", TIMED, *arguments]
        output = self.execute(*command).stdout
        return [Request(*map(int, line.split())) for line in output.splitlines()]

    def history(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def calls(self, name):
        items = self.history("--calls", "--all", "--function", name)
        return [item for item in items if item["kind"] == "call" and item["function"] == name]

    def assert_contained(self, requests):
        durations = [call["duration"] for call in self.calls("serve")]
        self.assertEqual(len(durations), len(requests))
        for request, duration in zip(requests, durations):
            self.assertFalse(duration["estimated"])
            self.assertTrue(request.inside <= duration["ns"] <= request.around, (request, duration))
        return durations

    @cases(MODES)
    def test_each_call_is_contained(self, option):
        self.assert_contained(self.serve(option))

    def test_in_a_thread(self):
        self.assert_contained(self.serve("--timing", arguments=["thread"]))

    @cases(MODES)
    def test_sleep_is_told_from_work(self, option):
        requests = self.serve(option)
        durations = self.assert_contained(requests)
        # The recorder's own work before and after them is too little to tip either balance.
        sleeper, spinner = durations[SLEEPER], durations[SPINNER]
        self.assertGreater(sleeper["off_cpu_ns"], sleeper["ns"] / 2)
        self.assertGreater(spinner["ns"] - spinner["off_cpu_ns"], requests[SPINNER].inside_cpu / 2)
        self.assertLess(spinner["ns"] - spinner["off_cpu_ns"], requests[SPINNER].around_cpu * 2)

    @cases(MODES)
    def test_report_agrees_with_history(self, option):
        self.serve(option)
        calls = self.calls("serve")
        times = [call["duration"]["ns"] for call in calls]
        found = self.functions("--function", "serve")["serve"]
        slowest, spread = found["slowest_by_time"], found["durations"]
        index = times.index(max(times))
        self.assertEqual(found["total_time"]["ns"], sum(times))
        self.assertFalse(found["total_time"]["estimated"] or spread["estimated"])
        self.assertEqual(found["self_time"]["estimated"], option != "--timing")
        self.assertEqual(slowest["invocation"], index + 1)
        self.assertEqual(slowest["position"], calls[index]["position"])
        self.assertEqual(slowest["duration"], calls[index]["duration"])
        self.assertEqual(found["slowest"]["invocation"], SPINNER + 1)
        self.assertEqual((spread["min"], spread["max"]), (min(times), max(times)))
        self.assertEqual(spread["percentiles"][0]["ns"], sorted(times)[(len(times) - 1) // 2])

    def test_text_says_that_it_waited(self):
        self.serve("--timing")
        self.assertRegex(self.read("report", "-f", "doze").stdout, rb"took \d.*mostly waited")
        self.assertRegex(self.read("report", "--sort", "off-cpu").stdout, rb"off CPU +max time")
        tree = self.read("history", "--calls", "--function", "doze").stdout
        self.assertRegex(tree, rb"^1:\d+ +\d+\.\d{9}  doze .*\[\d[\d.]+ m?s, [\d.]+ m?s off CPU\]")
        self.assertRegex(tree, rb"\n1:\d+ +~?\d+\.\d{9}    nanosleep")

    @cases({"timed": ["--timing"], "untimed": []})
    def test_self_times_add_up(self, options):
        self.serve(*options)
        first, last = (self.history(*where)[0]["time"]
                       for where in (["--from", "1:1000", "--to", "1:1001"], ["--last", "1"]))
        end = self.history("--last", "1")[0]["position"]
        for unit in ["function", "module"]:
            arguments = ["report", "--json", "--by", unit, "--from", "1:1000", "--to", end]
            rows = json.loads(self.read(*arguments).stdout)[f"{unit}s"]
            # Estimates are rounded to whole nanoseconds, and no row is shown below zero.
            self.assertAlmostEqual(
                sum(row["self_time"]["ns"] for row in rows), last - first, delta=len(rows))

    def test_estimates_are_marked(self):
        requests = self.serve()
        calls = self.calls("serve")
        self.assertTrue(all(c["duration"]["estimated"] and c["time_estimated"] for c in calls))
        # Its system calls are anchors, so even an estimate holds all that lies between them.
        [doze] = self.calls("doze")
        self.assertTrue(60_000_000 <= doze["duration"]["ns"] <= requests[SLEEPER].around)
        found = self.functions("--function", "doze")["doze"]
        self.assertEqual(found["slowest_by_time"]["duration"], doze["duration"])
        self.assertIsNone(doze["duration"]["off_cpu_ns"])
        # The total is a sum of two estimates, each rounded down to a whole nanosecond.
        self.assertIn(doze["duration"]["ns"] - found["total_time"]["ns"], (0, 1))
        self.assertRegex(self.read("report", "-f", "doze").stdout, rb"It took ~\d")
        last = self.read("history", "--times", "--last", "1").stdout
        self.assertRegex(last, rb"^1:\d+ +~\d+\.\d{9} ")
        self.assert_says(self.read("report", "--sort", "off-cpu", status=1), "record with --timing")

    def test_timing_changes_no_instruction(self):
        program = PROGRAMS / "exact_count"
        self.record(program)
        expected = self.addresses()
        self.execute(self.backtrail, "record", "--timing", "-o", self.trail, "--", program)
        self.assertEqual(self.addresses(), expected)

    def test_a_long_call_gets_a_line_at_its_end(self):
        program = PROGRAMS / "requests"
        self.execute(self.backtrail, "record", "--timing", "-o", self.trail, "--", program, "7")
        tree = self.read("history", "--calls", "--all", "--function", "main").stdout
        self.assertNotIn(b"[", tree.partition(b"\n")[0])
        [end] = re.findall(rb"^(1:\d+) .*-- end of main  \[\d", tree, re.M)
        main = self.functions()["main"]["slowest"]
        self.assertEqual(int(end[2:]), int(main["position"][2:]) + main["instructions"])

    def test_many_stamps_fill_many_buffers(self):
        command = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; echo $i"]
        timed = self.execute(self.backtrail, "record", "--timing", "-o", self.trail, "--", *command)
        self.assertEqual(timed.stdout, b"20000\n")
        self.assert_whole()
        functions = self.functions().values()
        self.assertGreater(sum(function["calls"] for function in functions), 10**6)
        busiest = max(functions, key=lambda function: function["calls"])
        self.assertGreater(busiest["total_time"]["ns"], busiest["calls"])
