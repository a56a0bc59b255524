"""Timelines, for Perfetto and for Chrome's format, and what an enormous export says first."""

import base64
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from exports import PLACEHOLDER, ExportTest
from harness import PROGRAMS, cases, read_line

PERFETTO_SCHEMA = os.environ.get("BACKTRAIL_PERFETTO_SCHEMA")
SPEEDSCOPE = os.environ.get("BACKTRAIL_SPEEDSCOPE")
HOSTILE = "</script><b>\"'\\\x1b[2J\n".ljust(len(PLACEHOLDER), "x")


class Timelines(ExportTest):
    def events(self, *arguments):
        """Checks that each thread's nest and rise, and gives each begin the stack that it is in."""
        events = [event for event in json.loads(self.export("chrome", *arguments))["traceEvents"]
                  if event["ph"] != "M"]
        stacks, times = {}, {}
        for event in events:
            stack = stacks.setdefault(event["tid"], [])
            self.assertGreater(event["ts"], times.get(event["tid"], 0))
            times[event["tid"]] = event["ts"]
            if event["ph"] == "E":
                self.assertEqual(stack.pop(), event["name"])
            else:
                event["in"] = stack[-1] if stack else None
                stack += [event["name"]] * (event["ph"] == "B")
        self.assertEqual([stack for stack in stacks.values() if stack], [])
        return events

    def calls(self, *arguments):
        return Counter((event["in"], event["name"]) for event in self.events(*arguments)
                       if event["ph"] != "E")

    def record_hostile(self):
        program = self.build("gcc", "-O0")
        program.write_bytes(program.read_bytes().replace(PLACEHOLDER.encode(), HOSTILE.encode()))
        self.record(program, "100")

    def test_calls_and_system_calls_nest(self):
        self.record_hostile()
        calls = self.calls()
        self.assertEqual([calls["main", "classify"], calls["classify", "rare"],
                          calls["main", HOSTILE], calls["access", "sys_access"]], [100, 10, 1, 2])
        calls = self.calls("--min-instructions", "1000")
        self.assertEqual([calls["main", "classify"], calls["main", "access"]], [0, 1])

    def test_a_range_starts_inside_its_callers(self):
        self.record(self.build("gcc", "-O0"), "100")
        starts = [item["position"] for item in self.items("--calls", "--function", "rare", "--all")
                  if item.get("function") == "rare"]
        calls = self.calls("--from", starts[2], "--to", starts[5])
        self.assertEqual([calls["main", "classify"], calls["classify", "rare"]], [31, 3])

    @cases({"threads": "threads", "signals": "signals", "children": "children"})
    def test_has_every_thread_and_signal(self, name):
        self.record(PROGRAMS / name, status=None)
        events = self.events("--min-instructions", "1000")
        self.assertEqual({event["tid"] for event in events},
                         {stream["tid"] for stream in self.info()["streams"]})
        signals = [item for item in self.items("--events", "--all") if item["event"] == "signal"]
        self.assertEqual(sum(event["ph"] == "i" and event["name"].lower().startswith("sig")
                             for event in events), len(signals))

    def test_from_samples(self):
        self.need_perf_events()
        self.execute(self.backtrail, "sample", "-o", self.trail, "--", self.build("gcc", "-O0"),
                     "20000000")
        self.assertIn("classify", {name for _, name in self.calls()})

    def decode(self, *options):
        self.need("protoc")
        self.record_hostile()
        result = self.execute("protoc", *options, input=self.export("perfetto"))
        self.assertEqual(result.stderr, b"")
        return result.stdout.decode()

    def test_perfetto_is_a_protobuf_of_the_same_times(self):
        times = re.findall(r"^  8: (\d+)", self.decode("--decode_raw"), re.MULTILINE)
        self.assertEqual(list(map(int, times)), [round(e["ts"] * 1000) for e in self.events()])

    def test_perfetto_fits_its_schema(self):
        if not PERFETTO_SCHEMA:
            self.skipTest("BACKTRAIL_PERFETTO_SCHEMA does not name perfetto_trace.proto")
        schema = Path(PERFETTO_SCHEMA).resolve()
        text = self.decode(f"-I{schema.parent}", "--decode=perfetto.protos.Trace", schema)
        self.assertNotRegex(text, r"(?m)^ *\d+[: ]")
        names = dict(re.findall(r'event_names {\s+iid: (\d+)\s+name: "(.*)"', text))
        begun = Counter(names[number] for number in re.findall(r"BEGIN\s+name_iid: (\d+)", text))
        self.assertEqual((begun["classify"], begun["rare"]), (100, 10))
        self.assertEqual(text.count("TYPE_SLICE_BEGIN"), text.count("TYPE_SLICE_END"))
        for expected in 'thread_name: "covered"', '"/no/such/file"', '"ENOENT"', "</script>":
            self.assertIn(expected, text)

    @cases({form: form for form in ("chrome", "folded", "callgrind")})
    def test_speedscope_opens(self, form):
        if not SPEEDSCOPE:
            self.skipTest("BACKTRAIL_SPEEDSCOPE does not name speedscope's folder")
        self.need("chromium")
        self.record_hostile()
        start = self.functions("--limit", "0")["main"]["slowest"]["position"]
        data = base64.b64encode(self.export(form, "--from", start)).decode()
        script = self.write("out.js", f"speedscope.loadFileFromBase64('out', '{data}')".encode())
        page = (Path(SPEEDSCOPE).resolve() / "index.html").as_uri()
        shown = self.execute(
            "chromium", "--headless", "--no-sandbox", f"--user-data-dir={self.folder}/profile",
            "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
            "--enable-unsafe-swiftshader", "--window-size=800,6000", "--virtual-time-budget=20000",
            "--dump-dom", f"{page}#localProfilePath={script}&view=sandwich").stdout.decode()
        for name in "classify", "rare", "&lt;/script&gt;&lt;b&gt;":
            self.assertRegex(shown, f">{name}")

    def test_an_enormous_export_says_so_first(self):
        self.record(self.build("gcc", "-O0"), "7000000")
        self.assertIsNone(self.export("chrome", status=1))
        self.assert_says(self.result, r"about [\d.]+ GB.*--force")
        self.assertLess(len(self.export("chrome", "--min-instructions", "10000")), 100000)
        for form in "addresses", "accesses", "champsim":
            process = self.start(self.backtrail, "export", "--format", form, "-o", "-", self.trail,
                                 stdin=subprocess.DEVNULL)
            said = read_line(process.stderr.fileno()).decode()
            self.stop(process)
            self.assertRegex(said, r"about [\d.]+ GB; .*--from 1:\d+ --to 1:\d+")
        # ChampSim's is the shortest range.
        self.assertAlmostEqual(len(self.addresses(*said.split()[-4:])) * 64 / 1e8, 1, delta=0.1)
