"""A recording of some modules is the full recording, less the other modules' code."""

import json
import re
import signal
import sys
from itertools import accumulate, compress
from pathlib import Path

from harness import BUILD, PROGRAMS, SOURCE, SystemTest, cases, wait_until

CROSSING = PROGRAMS / "crossing"
SCENES = PROGRAMS / "scenes_dynamic"
NO_ASLR = ["setarch", "-R"]

# What to run, what to pass to --module, and how the kept files' names begin.
CHOICES = {
    "program": ([CROSSING, "500"], "crossing", ["crossing"]),
    "library": ([CROSSING], "libcrossing", ["libcrossing"]),
    "both": ([CROSSING], "*crossing*", ["crossing", "libcrossing"]),
    "libc": ([CROSSING], "libc", ["libc.so"]),
    "with_loader": ([CROSSING], f"{CROSSING},ld-linux*", ["crossing", "ld-linux"]),
    "long_jump": ([CROSSING, "leap"], "crossing", ["crossing"]),
    **{
        scene: ([SCENES, scene], "scenes_dynamic", ["scenes_dynamic"])
        for scene in ["tail_calls", "long_jumps", "nested_signals", "alternate_stack", "forks"]
    },
}


class Modules(SystemTest):
    def record_modules(self, names, *command, options=(), status=0):
        if self.execute(*NO_ASLR, "true", status=None).returncode:
            self.skipTest("this machine does not let ASLR be turned off")
        choice = ["--module", names] if names else []
        arguments = ["record", "-o", self.trail, *choice, *options, "--", *command]
        return self.execute(*NO_ASLR, self.backtrail, *arguments, status=status)

    def history(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def ranges_of(self, prefixes):
        return [
            range(int(event["address"], 16), int(event["address"], 16) + event["size"])
            for event in self.history("--events")
            if event["event"] == "map" and Path(event.get("text", "")).name.startswith(prefixes)
        ]

    def rows(self):
        return json.loads(self.read("report", "--json", "--limit", "0").stdout)["functions"]

    @staticmethod
    def counts(rows, prefixes):
        """Calls and own instructions of the kept modules' functions."""
        return sorted(
            (row["module"], row["name"], row["calls"], row["self"])
            for row in rows
            if row["module"].startswith(prefixes) and row["self"]
        )

    def stacks(self, names):
        """For each call of one of `names`, those of them that are on the stack."""
        stacks, stack = [], []
        for item in self.history("--calls", "--all"):
            if item["kind"] in ("call", "caller", "resume"):
                stack[item["depth"]:] = [item["function"]]
            if item["kind"] == "call" and item["function"] in names:
                stacks.append(" ".join(name for name in stack if name in names))
        return stacks

    def gap_positions(self):
        """Parses only the gaps, as the loader alone gives half a gigabyte of JSON."""
        arguments = ["history", "--json", "--insns", "--stream", "1", self.trail]
        reader = self.start(self.backtrail, *arguments)
        items = [json.loads(line.strip(b" ,\n")) for line in reader.stdout if b'"gap"' in line]
        self.finish(reader, status=0)
        return [int(item["position"][2:]) for item in items if item.get("event") == "gap"]

    def assert_same_list(self, found, expected):
        """assertEqual() would take minutes to describe a difference."""
        for index, (one, other) in enumerate(zip(found, expected)):
            if one != other:
                self.fail(f"item {index} is {one}, not {other}")
        self.assertEqual(len(found), len(expected))

    @cases(CHOICES)
    def test_equals_the_full_recording(self, choice):
        command, names, prefixes = choice
        prefixes = tuple(prefixes)
        self.record_modules(None, *command)
        ranges = self.ranges_of(prefixes)
        addresses = self.addresses("--stream", "1")
        wanted = {address for address in set(addresses) if any(address in r for r in ranges)}
        is_kept = bytes(map(wanted.__contains__, addresses))
        kept = list(compress(addresses, is_kept))
        # A gap follows each piece but the last.
        gaps = list(accumulate(map(len, re.split(b"\0+", is_kept)[:-1]), initial=1))[1:]
        rows = self.rows()
        counts = self.counts(rows, prefixes)
        others = {row["name"] for row in rows if not row["module"].startswith(prefixes)}
        own = {name for _, name, *_ in counts if not name.endswith("@plt")} - others
        stacks = self.stacks(own)
        size = self.info()["bytes"]

        result = self.record_modules(names, *command)
        self.assertNotIn(b"matched nothing", result.stderr)
        self.assertGreater(len(kept), 100)
        self.assert_same_list(self.addresses("--stream", "1"), kept)
        found = self.gap_positions()
        self.assert_same_list(sorted(set(found)), gaps)
        info = json.loads(self.read("info", "--json", "--stream", "1").stdout)
        self.assertEqual((info["gaps"], info["module_gaps"]), (len(found), len(found)))
        self.assertLess(info["bytes"], size)
        self.assert_same_list(self.counts(self.rows(), prefixes), counts)
        self.assert_same_list(self.stacks(own), stacks)

    def test_a_million_calls_out(self):
        calls = 1_000_000
        self.record_modules("crossing", CROSSING, "1")
        few = self.info()["gaps"]
        self.record_modules("crossing", CROSSING, str(calls + 1))
        info = self.info()
        self.assertEqual((info["gaps"], info["gap_list"]), (few + calls, []))
        self.assertLess(info["bytes"], 20_000)
        self.assertEqual(self.functions()["library_length(char const*)@plt"]["calls"], calls + 4)
        self.assertRegex(self.read("history", "--calls").stdout, rb"@plt x1,000,001 \(filtered\)")
        self.assertNotIn(b"warning", self.read("report").stderr)

    def test_a_crash_in_code_that_was_left_out(self):
        status = 128 + signal.SIGSEGV
        self.record_modules(None, CROSSING, "crash", status=status)
        culprit = self.info()["crash"]["frames"][0]
        self.record_modules("crossing", CROSSING, "crash", status=status)
        crash = self.info()["crash"]
        self.assertEqual(crash["frames"][0], {**culprit, "filtered": True})
        self.assertEqual(
            crash["stack"][1:6],
            [
                "library_length(char const*)@plt", "measure_nothing(void const*, void const*)",
                "[filtered]", "qsort@plt", "main",
            ],
        )
        self.assertIsNone(crash["cause"])

    def test_frames_that_an_unseen_longjmp_may_have_left_are_marked(self):
        self.record_modules("libcrossing", CROSSING, "leap")
        calls = [item for item in self.history("--calls") if "descend" in item.get("function", "")]
        frames = self.history("--calls", "--from", str(int(calls[-1]["position"][2:]) + 1))
        stale = [f for f in frames if f["kind"] == "caller" and "descend" in f["function"]]
        self.assertEqual([frame.get("inferred") for frame in stale], [True, True, True, None])

    def test_system_calls_are_kept_and_marked(self):
        self.record_modules("crossing", CROSSING)
        writes = [event for event in self.history("--events") if event.get("name") == "write"]
        self.assertEqual([event.get("filtered") for event in writes], [True])

    def test_threads_and_a_cache_that_fills(self):
        self.record_modules("scenes_dynamic", SCENES, "threads", options=["--cache", "1"])
        functions = self.functions()
        self.assertEqual([functions[name]["calls"] for name in ("thread", "descend")], [3, 6])

    def test_only_a_child_matches(self):
        self.record_modules("crossing", CROSSING)
        alone = self.functions()["leaf()"]["calls"]
        self.record_modules("crossing", "sh", "-c", f"{CROSSING}; {CROSSING}; true")
        streams = self.info()["streams"]
        self.assertEqual([stream["instructions"] > 0 for stream in streams], [False, True, True])
        self.assertEqual(self.functions()["leaf()"]["calls"], 2 * alone)

    def test_with_timing(self):
        self.record_modules("crossing", CROSSING, "2000")
        expected = self.counts(self.rows(), ("crossing",)), self.gap_positions()
        self.record_modules("crossing", CROSSING, "2000", options=["--timing"])
        self.assertTrue((self.counts(self.rows(), ("crossing",)), self.gap_positions()) == expected)
        calls = [item for item in self.history("--calls") if item.get("function") == "signal@plt"]
        self.assertEqual([item["duration"]["ns"] > 0 for item in calls], [True])

    def test_a_cut_keeps_the_gaps(self):
        self.record_modules("crossing", CROSSING)
        gaps = self.gap_positions()
        start, end = gaps[20], gaps[-20] + 1
        part = self.folder / "part.trail"
        self.read("cut", "--from", str(start), "--to", str(end), "-o", part)
        self.trail = part
        self.assertEqual(self.gap_positions(), [gap for gap in gaps if start <= gap < end])

    def test_hard_programs_pass_with_their_own_code_left_out(self):
        for name in ["smc_inline", "smc_views", "fault_state", "signal_context", "odd_control"]:
            with self.subTest(name):
                native = self.execute(PROGRAMS / name)
                result = self.record_modules("anonymous,libc", PROGRAMS / name)
                self.assertEqual(result.stdout, native.stdout)
                self.assertTrue(self.info()["complete"])

    def test_signals_and_faults_anywhere_in_code_that_is_left_out(self):
        program = self.folder / "random"
        generator = SOURCE / "tests/programs/random/generate.py"
        self.execute(sys.executable, "-B", generator, "3", program, "--pie", "--faults")
        native = self.execute(program, "1000")
        self.assertEqual(self.record_modules("libc", program, "1000", "100").stdout, native.stdout)

    def test_a_return_to_an_impossible_address_is_undone(self):
        signals = []
        for names in (None, "libc"):
            self.record_modules(names, BUILD / "crashy", status=128 + signal.SIGSEGV)
            signals += [item["pc"] for item in self.history("--events") if "pc" in item]
        self.assertEqual(signals, [signals[0]] * 2)

    def test_triggers_in_code_that_is_left_out(self):
        options = ["--start", "library_sort#2", "--stop", "library_throw"]
        found = []
        for names in (None, "crossing"):
            self.record_modules(names, CROSSING, options=options)
            found.append(self.counts(self.rows(), ("crossing",)))
        self.assertGreater(len(found[0]), 3)
        self.assertEqual(*found)

    def test_a_name_that_matches_nothing(self):
        result = self.record_modules("libcross,sh", "sh", "-c", "exit 3", status=3)
        self.assert_says(result, "--module 'libcross' matched nothing")
        self.assertNotIn(b"'sh'", result.stderr)
        self.record_modules("libcross", CROSSING)
        info = self.info()
        self.assertEqual((info["instructions"], info["exit"]), (0, {"code": 0}))
        self.assertGreater(info["gaps"], 0)


class Late(SystemTest):
    """Trails that start late or stop early."""

    def record_with(self, *options, command=(CROSSING,), status=0):
        self.execute(
            self.backtrail, "record", "-o", self.trail, *options, "--", *command, status=status
        )

    def test_the_call_that_starts_a_recording_counts(self):
        self.record_with("--start", "sort_backwards", "--stop", "library_sort")
        self.assertEqual(self.functions()["sort_backwards()"]["calls"], 6)

    def test_the_time_with_recording_off_belongs_to_no_instruction(self):
        self.record_with("--start", "sort_backwards", "--stop", "library_sort")
        events = json.loads(self.read("history", "--events", "--json").stdout)["items"]
        starts = [event for event in events if event["event"] == "context"][1:]
        self.assertGreater(len(starts), 2)
        first = json.loads(self.read("history", "--insns", "--json").stdout)["items"]
        times = {item["position"]: item["time"] for item in first if item["kind"] == "instruction"}
        self.assertEqual([times[s["position"]] for s in starts], [s["time"] for s in starts])

    def test_the_runtime_function_that_a_recording_starts_in_is_listed(self):
        self.record_with("--start", "qsort")
        items = json.loads(self.read("history", "--calls", "--json").stdout)["items"]
        self.assertEqual([item["function"] for item in items if item["kind"] == "call"][0], "qsort")

    def test_a_crash_says_whether_outer_frames_are_known(self):
        crashing = {"command": [CROSSING, "crash"], "status": 128 + signal.SIGSEGV}
        self.record_with(**crashing)
        whole = self.info()["crash"]
        self.assertFalse(whole["truncated"])
        self.record_with("--start", "measure_nothing", **crashing)
        late = self.info()["crash"]
        self.assertEqual((late["stack"], late["truncated"]), (whole["stack"][:3], True))
        self.record_with("--stop", "main", **crashing)
        unseen = self.info()["crash"]
        self.assertEqual((unseen["stack"], unseen["truncated"]), (whole["stack"][:1], True))

    def test_a_detached_process_is_told_from_a_lost_one(self):
        process = self.start(
            self.backtrail, "record", "-o", self.trail, "--timeout", "200ms", "--", "cat"
        )
        wait_until(lambda: self.trail.exists() and self.is_complete(), "the recorder detaches")
        self.finish(process, status=0)
        info = self.info()
        self.assertEqual((info["exit"], info["detached"]), (None, True))
        self.assertIn(b"detached", self.read("info").stdout)
        self.trail.write_bytes(self.trail.read_bytes()[:-1])
        self.assertFalse(self.info()["detached"])

    def is_complete(self):
        return b'"complete": true' in self.read("info", "--json", status=None).stdout
