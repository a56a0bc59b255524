"""Every reader on a trail of CPUs, and --follow. The oracle is the native trail behind it."""

import itertools
import json
import os
import re
import signal
import time

import perf_data
from hardware import BTS_INFO, HardwareTest
from harness import PROGRAMS, cases, read_line, wait_until

COMMAND = ["sh", "-c", f"{PROGRAMS}/threads count; {PROGRAMS}/sort_pie >/dev/null"]


class Threads(HardwareTest):
    def setUp(self):
        super().setUp()
        self.record(*COMMAND)
        self.native, self.streams = self.trail, self.info()["streams"]
        self.read("export", "--format", "pt", "-o", "perf.data")
        self.trail = self.folder / "cpus.trail"
        self.imports("perf.data")

    def both(self, read):
        ours, self.trail, cpus = read(), self.native, self.trail
        theirs, self.trail = read(), cpus
        return ours, theirs

    def test_stacks_follow_threads_among_cpus(self):
        def figures(*arguments):
            return {name: (row["calls"], row["self"], row["total"], row["slowest"]["instructions"])
                    for name, row in self.functions(*arguments).items()
                    if name in ("count", "counted", "run_threads", "qsort", "qsort_r")}

        self.assertEqual(*self.both(figures))
        self.assertEqual(figures()["counted"][0], 36000)
        last = self.streams[-2]
        self.assertEqual(*self.both(lambda: figures("--tid", str(last["tid"]))))
        self.assertEqual(*self.both(lambda: self.addresses("--pid", str(self.streams[-1]["pid"]))))
        self.assertEqual(*self.both(lambda: [
            (item["function"], item["depth"]) for item in
            self.items("--calls", "--pid", str(self.streams[-1]["pid"]), "-f", "main")
            if item["kind"] == "call"]))

    def test_info_and_cpus_add_up(self):
        info = self.info()
        self.assertEqual({each["tid"]: each["instructions"] for each in info["threads"]},
                         {each["tid"]: each["instructions"] for each in self.streams})
        self.assertEqual([each["name"] for each in info["processes"]],
                         ["sh", "threads", "sort_pie"])

        def counted(*arguments):
            report = json.loads(self.read("report", "--json", *arguments).stdout)
            return sum(row["self"] for row in report["functions"])

        for cpu in info["streams"]:
            self.assertEqual(counted("--stream", str(cpu["id"])), cpu["instructions"])
        busiest = max(info["streams"], key=lambda cpu: cpu["instructions"])["id"]
        self.assertEqual(counted("--from", f"{busiest}:1000", "--to", f"{busiest}:201000"), 200000)

    def test_the_slowest_call_can_be_listed(self):
        said = self.read("report", "-f", "count").stdout.decode()
        hint = said.split("To see it: backtrail history ")[1].split("\n")[0].split()
        self.assertEqual(len(self.addresses(*hint[1:])),
                         self.functions()["count"]["slowest"]["instructions"])
        calls = [item for item in self.items(*hint) if item.get("function") == "counted"]
        self.assertEqual(sum(item.get("repeats", 1) for item in calls), 8000)

    def test_merge_and_cut(self):
        pid = str(self.streams[-2]["pid"])
        turns = [item["thread"] for item in self.items("--merge", "--lines", "-f", "count")
                 if item["kind"] == "line"]
        self.assertEqual(len(set(turns)), 8)
        self.assertNotEqual(turns, sorted(turns))
        expected = self.addresses("--pid", pid), self.addresses("--stream", "2")
        self.read("cut", "--pid", pid, "-o", "process.trail")
        self.read("cut", "--stream", "2", "-o", "cpu.trail")
        for name, addresses in zip(("process.trail", "cpu.trail"), expected):
            self.trail = self.folder / name
            self.assert_same(self.addresses(), addresses)
        self.assertGreater(len(self.info()["threads"]), 1)


class Follow(HardwareTest):
    def following(self, *arguments):
        return self.start(self.backtrail, *arguments, "--follow", "--json", self.trail)

    @staticmethod
    def await_line(follower, wanted):
        lines = []
        while not lines or not wanted(lines[-1]):
            lines.append(json.loads(read_line(follower.stdout.fileno())))
        return lines

    def rest(self, follower):
        return [json.loads(line) for line in self.finish(follower, status=0).stdout.splitlines()]

    def test_a_pipe_is_shown_before_it_ends(self):
        expected, branches = self.branch_trace()
        capture = perf_data.Capture()
        capture.info(*BTS_INFO, 0)
        self.start_program(capture, 7)
        capture.trace(b"".join(branches[:50]), 7)
        first = capture.piped()
        capture.trace(b"".join(branches[50:]), 7, cpu=1)

        self.trail = self.folder / "live.trail"
        importer = self.start(self.backtrail, "import", "-o", self.trail, "-")
        wait_until(self.trail.exists, "the import has begun")
        history, report = self.following("history", "--pid", "7"), self.following("report")
        os.write(importer.stdin.fileno(), first)
        items = self.await_line(history, lambda item: item["kind"] == "instruction")
        early = self.await_line(report, lambda profile: profile["instructions"])[-1]
        self.finish(importer, capture.piped()[len(first):], status=0)

        items += self.rest(history)
        self.assert_same([int(item["address"], 16) for item in items if "bytes" in item], expected)
        self.assertLess(early["instructions"], len(expected))
        self.assertEqual(self.rest(report)[-1], json.loads(self.read("report", "--json").stdout))

    @cases({"events": ["--events"], "lines": ["--insns", "-f", "main"]})
    def test_nothing_is_missed_or_repeated(self, view):
        self.record("sh", "-c", f"{PROGRAMS}/sort_pie | cat")
        expected, whole = self.items(*view), self.trail.read_bytes()
        marks = [found.end() for found in re.finditer(b"\xb7trk[\x05\x06]", whole)]
        edges = [0, *marks[:40], len(whole)]
        with self.trail.open("wb", buffering=0) as growing:
            follower = self.start(self.backtrail, "history", "--follow", "--json", *view,
                                  self.trail, stdout=(self.folder / "out").open("wb"))
            # It stalls inside the headers of the chunks of flow and of events.
            for start, end in itertools.pairwise(edges):
                growing.write(whole[start:end])
                time.sleep(0.03)
        self.finish(follower, status=0)
        got = map(json.loads, (self.folder / "out").read_text().splitlines())

        def gist(items):
            return sorted((item["position"], item.get("event", "")) for item in items
                          if "--events" in view or item["kind"] != "event")

        self.assertEqual(gist(got), gist(expected))

    def test_ctrl_c_gives_the_report_so_far(self):
        self.record(PROGRAMS / "sort_pie")
        with self.trail.open("r+b") as held:
            held.truncate(self.trail.stat().st_size - 1)
            follower = self.following("report")
            (first,) = self.await_line(follower, lambda profile: True)
            follower.send_signal(signal.SIGINT)
            self.assertEqual(self.rest(follower)[-1]["instructions"], first["instructions"])
