"""The viewer's answers against the other readers', and its server's guards."""

import collections
import json
import random
import re
import signal
import socket
from pathlib import Path

from harness import ENVIRONMENT, PROGRAMS, cases, wait_until
from viewing import GRAPHS, REQUESTS, SCENES, ViewTest, unpack_calls

SCENE_NAMES = ["tail_calls", "long_jumps", "nested_signals", "coroutines", "threads", "forks"]


class Answers(ViewTest):
    def reported(self, key, *options):
        sums = collections.Counter()
        for row in json.loads(self.read("report", "--json", *options, status=None).stdout)[
                "functions"]:
            sums[row["name"]] += key(row)
        return +sums

    def assert_totals_are_reports(self, overview, totals, *options):
        for ours, theirs in [
            (lambda row: row["calls"], lambda row: row["calls"]),
            (lambda row: row["position"]["self"], lambda row: row["self"]),
            (lambda row: row["position"]["total"], lambda row: row["total"]),
            (lambda row: sum(row["time"]["bars"]), lambda row: row["calls"]),
            (lambda row: row["position"]["slowest"],
             lambda row: (row["slowest"] or {}).get("instructions", 0)),
        ]:
            sums = collections.Counter()
            for row in totals["functions"]:
                sums[overview["functions"][row["id"]][0]] += ours(row)
            self.assertEqual(+sums, self.reported(theirs, *options))

    def assert_file_agrees_with_report(self, *options, **settings):
        saved = self.save(*options, **settings)
        overview, totals = saved["overview", 0], saved["totals", 0]
        self.assert_totals_are_reports(overview, totals, *options)

        charted, graphed = collections.Counter(), collections.Counter()
        for track in range(len(overview["tracks"])):
            stack = []
            calls = unpack_calls(saved["chart", track], overview)
            for call in sorted(calls, key=lambda call: (call.first, call.depth)):
                stack[call.depth:] = [call]
                charted[call.name] += call.last - call.first
                if call.depth:
                    charted[stack[-2].name] -= call.last - call.first
        names = [overview["functions"][node[1]][0] for node in totals["nodes"]]
        for name, (parent, _, instructions, _) in list(zip(names, totals["nodes"]))[1:]:
            graphed[name] += instructions
            graphed[names[parent]] -= instructions
        own = self.reported(lambda row: row["self"], *options)
        self.assertEqual(+charted, own)
        self.assertEqual(totals["nodes"][0][2], own.total())
        if own.total() < 20000:
            self.assertEqual(+graphed, own)
        return saved

    @cases({name: name for name in SCENE_NAMES})
    def test_chart_graph_and_table_agree_with_report(self, scene):
        self.record(SCENES, scene)
        self.assert_file_agrees_with_report()

    def test_a_range_agrees_with_report(self):
        self.record(REQUESTS, "7")
        self.assert_file_agrees_with_report("--from", "1:1000003", "--to", "1:1012345")
        self.serve()
        totals = self.ask("totals", {"track": 0, "from": 150001, "to": 999999})
        self.assert_totals_are_reports(self.ask("overview"), totals,
                                       "--from", "1:150001", "--to", "1:999999")

    def test_a_gap_and_left_out_modules(self):
        self.execute(self.backtrail, "record", "-o", self.trail, "--start", "handle_request#99000",
                     "--", REQUESTS)
        marks = self.assert_file_agrees_with_report()["chart", 0]["marks"]
        self.assertEqual(sum(mark["kind"] == "gap" for mark in marks), self.info()["gaps"])
        self.execute(self.backtrail, "record", "-o", self.trail, "--module", "sort_pie", "--",
                     PROGRAMS / "sort_pie")
        self.assert_file_agrees_with_report()

    def test_every_zoom_has_exactly_the_calls_that_cross_its_grid(self):
        self.record(REQUESTS, "777")
        saved = self.save()
        everything = unpack_calls(saved["chart", 0], saved["overview", 0])
        self.serve()
        overview, dice = self.ask("overview"), random.Random(1)
        for _ in range(40):
            width = int(2 ** dice.uniform(0, 22))
            low = dice.choice(everything).first
            chart = self.ask("chart", {"track": 0, "from": low, "to": low + width, "columns": 500})
            high = min(low + width, overview["tracks"][0]["to"])
            shift = next(n for n in range(64) if (high - low) >> n <= 500)
            expected = [call for call in everything if call.last >= low and call.first <= high
                        and call.first >> shift != call.last >> shift]
            self.assertEqual(sorted(unpack_calls(chart, overview)), sorted(expected), (low, high))

    def test_a_sleep_is_wide_in_time(self):
        self.execute(self.backtrail, "record", "--timing", "-o", self.trail, "--",
                     PROGRAMS / "timed")
        self.serve()
        overview = self.ask("overview")
        (sleep,) = self.ask("events", {"text": "NANOSLEEP("})["tracks"][0]["marks"]
        self.assertGreaterEqual(sleep["end"] - sleep["start"], 60_000_000)
        middle = (sleep["start"] + sleep["end"]) // 2
        for low, high in [(0, overview["tracks"][0]["end"]), (middle, middle + 1000)]:
            chart = self.ask("chart", {"track": 0, "axis": "time", "from": low, "to": high,
                                       "columns": 4000})
            self.assertIn(sleep["text"], [mark["text"] for mark in chart["marks"]])
            self.assertIn("serve", [call.name for call in unpack_calls(chart, overview)
                                    if call.start < middle < call.end])

    def test_events_are_historys(self):
        self.record(PROGRAMS / "signals")
        items = json.loads(self.read("history", "--events", "--all", "--json").stdout)["items"]
        marks = self.save()["chart", 0]["marks"]
        for kind in ("syscall", "signal"):
            expected = [item["position"] for item in items if item.get("event") == kind]
            self.assertTrue(expected)
            self.assertEqual([f"1:{m['at']}" for m in marks if m["kind"] == kind], expected)

    def test_listing_has_exact_counts_and_source(self):
        self.record(GRAPHS)
        self.serve()
        names = [name for name, _ in self.ask("overview")["functions"]]
        listing = self.ask("listing", {"id": names.index("nest")})
        executed = collections.Counter(self.addresses())
        self.assertGreater(len(listing["instructions"]), 10)
        for _, address, count, *_ in listing["instructions"]:
            self.assertEqual(count, executed[int(address, 16)])
        lines = Path(listing["file"]).read_text().splitlines()[listing["firstLine"] - 1:]
        self.assertEqual(listing["lines"], lines[:len(listing["lines"])])
        self.assertIn("nest(", "".join(listing["lines"]))

    def test_an_enormous_file_gives_its_size_and_a_range(self):
        loop = "local t = {} for i = 1, 2e6 do t[1] = math.abs(i) end"
        self.record("lua5.4", "-e", loop)
        result = self.read("view", "-o", "big.html", status=1)
        self.assert_says(result, r"would be about [\d.]+ [MG]B")
        self.assertFalse((self.folder / "big.html").exists())
        suggestion = re.search(r"--from \S+ --to [\d:]+", result.stderr.decode())[0]
        for options in (suggestion.split(), ["--coarse"]):
            self.read("view", "-o", "big.html", *options)
            self.assertIn((self.folder / "big.html").stat().st_size // 10**6, range(1, 64))

    def test_damage_is_shown_and_the_rest_drawn(self):
        self.record("lua5.4", "-e", "for i = 1, 6e4 do tostring(math.random()) end")
        data = bytearray(self.trail.read_bytes())
        data[len(data) * 3 // 4] ^= 0xff
        self.trail.write_bytes(data)
        saved = self.save("--coarse", status=1)
        self.assertTrue(saved["overview", 0]["damaged"])
        self.assertTrue(saved["chart", 0]["calls"])

    def test_samples_with_no_frame_pointers_stay_shallow(self):
        self.sample("lua5.4", "-e", "for i = 1, 1e5 do tostring(math.random()) end")
        saved = self.save()
        names = [name for name, _ in saved["overview", 0]["functions"]]
        nodes = saved["totals", 0]["nodes"]
        pairs = {(names[nodes[parent][1]], names[function]) for parent, function, *_ in nodes[1:]}
        self.assertNotIn(("[anonymous]", "[anonymous]"), pairs)
        self.assertEqual(nodes[0][2], self.reported(lambda row: row["self"]).total())

    def test_a_stack_overflow_is_cut_off_and_says_so(self):
        (self.folder / "deep.c").write_text("int main(void) { return main() + 1; }")
        self.execute("cc", "-O0", "-o", "deep", "deep.c")
        self.record("./deep", status=128 + signal.SIGSEGV)
        saved = self.save()
        overview = saved["overview", 0]
        self.assertEqual((overview["depthLimit"], overview["tracks"][0]["depth"]), (256, 256))
        self.assert_totals_are_reports(overview, saved["totals", 0])


class Server(ViewTest):
    def setUp(self):
        super().setUp()
        self.record(PROGRAMS / "exact_count", status=None)

    def test_token_and_host_are_checked(self):
        self.serve()
        token = self.url.path
        self.assertEqual(self.fetch(token)[0].status, 200)
        self.assertEqual(self.fetch(token, Host="localhost:9")[0].status, 200)
        for path in ("/", "/overview", f"/{'0' * 32}/", token[:-2] + "/", f"/..{token}"):
            self.assertEqual(self.fetch(path)[0].status, 403, path)
        self.assertEqual(self.fetch(token, Host=f"other.invalid:{self.url.port}")[0].status, 403)
        self.assertEqual(self.fetch(token, "POST")[0].status, 405)
        self.assertEqual(self.fetch(token + "../view.c")[0].status, 404)
        listening = re.findall(rf"(\w+):{self.url.port:04X} \S+ 0A",
                               Path("/proc/net/tcp").read_text())
        self.assertEqual(listening, ["0100007F"])

    def test_bad_requests_and_idle_connections_stop_nothing(self):
        self.serve()
        idle = socket.create_connection(("127.0.0.1", self.url.port))
        self.addCleanup(idle.close)
        huge = 2**64 - 1
        for query, status in [
            ("chart", 400), ("chart?track=1&from=0&to=1&columns=1", 400),
            ("chart?track=0&from=2&to=1&columns=1", 400), (f"listing?id={huge}", 400),
            ("totals?track=-1&from=0&to=0", 400), (f"totals?track=0&from={huge}&to=0", 200),
            (f"chart?track=0&from=0&to={huge}&columns=1&axis=time", 200), ("listing?id=0", 200),
            (f"chart?track=0&from={huge}&to={huge}&columns={huge}", 200),
        ]:
            self.assertEqual(self.fetch(self.url.path + query)[0].status, status, query)
        self.server.send_signal(signal.SIGTERM)
        self.finish(self.server, status=0)

    def test_the_browser_gets_a_ticket_that_works_once(self):
        opener = self.write_program("opener", b'#!/bin/sh\necho "$1" > new && mv new given\n')
        self.serve(env={**ENVIRONMENT, "BROWSER": str(opener)})
        wait_until((self.folder / "given").exists, "the browser is started")
        ticket = (self.folder / "given").read_text().strip().split(self.url.netloc)[1]
        self.assertNotEqual(ticket, self.url.path)
        self.assertEqual(self.fetch(ticket)[0].getheader("Location"), self.url.path)
        self.assertEqual(self.fetch(ticket)[0].status, 403)

    def test_bad_options_are_explained(self):
        self.serve()
        self.assert_says(self.read("view", "--port", str(self.url.port), status=1), "in use")
        self.assert_says(self.read("view", "--port", "65536", status=2), "at most 65535")
        self.assert_says(self.read("view", "--coarse", status=2), "add -o")
        self.assert_says(self.read("view", "-o", self.trail, status=1), "the trail itself")
