"""The record commands, and GDB's own `record btrace` with no extension."""

import json
import re

from gdb_tour import TOUR, TourTest, break_at, functions, line_of, stops
from harness import cases

KINDS = {"flow": [], "state": ["--state"]}
LIVE_KINDS = {"flow": ["--no-state"], "state": []}
TO_MAIN = [break_at("main 1"), "reverse-continue"]
CALLS = ["main", "middle", "leaf", "middle", "leaf", "middle", "main"]
LINES = ["main 1", "middle 1", "leaf", "leaf end", "middle 1", "middle 2"]


def numbers(page):
    return [int(number) for number in re.findall(r"^(\d+)\t", page, re.MULTILINE)]


def addresses(page):
    return [int(address, 16) for address in re.findall(r"^\d+\t...0x(\w+)", page, re.MULTILINE)]


def position(info):
    return int(re.search(r"At position \d+:(\d+)", info)[1])


class Record(TourTest):
    @cases(KINDS)
    def test_instructions_page_like_list(self, options):
        self.record_tour(options=options)
        executed = self.addresses()
        count = len(executed)
        info, last, end, _, _, page, on, back, span, down, size, bad = self.gdb(
            "info record", "record instruction-history", "record instruction-history",
            "record goto 5000", "set record instruction-history-size 4",
            "record instruction-history", "record disas +", "record instruction-history -",
            "record instruction-history 1,2500", "record instruction-history /r 9,-3",
            "show record instruction-history-size", f"record instruction-history {count + 1}")
        self.assertIn(f"Recorded {count} instructions in", info)
        self.assertEqual(numbers(last), list(range(count - 9, count + 1)))
        self.assertIn("At the end of", end)
        self.assertEqual([numbers(out) for out in (page, on, back, down)],
                         [list(range(*ends)) for ends in
                          ((5000, 5004), (5004, 5008), (5000, 5004), (7, 10))])
        self.assertRegex(page, r"^5000\t=> ")
        self.assertEqual(addresses(span), list(executed[:2500]))
        self.assertIn("is 4", size)
        self.assertIn("out of bounds", bad)

    @cases(KINDS)
    def test_calls_and_lines(self, options):
        self.record_tour(options=options)
        *_, source, calls, lines, earlier = self.gdb(
            *TO_MAIN, "set listsize 9", "record instruction-history /s",
            "record function-call-history /cli", "record list", "record list -")
        self.assertRegex(source, rf"^tour.c:{line_of('main 1')}\tmiddle\(1\);.*\n\d+\t=> .*<main\+")
        rows = re.findall(r"^\d+\t( *)(\w+)\tinst (\d+),(\d+)\tat tour.c:(\d+),?(\d*)$",
                          calls, re.MULTILINE)
        self.assertEqual([row[1] for row in rows[:7]], CALLS)
        self.assertEqual([len(row[0]) - len(rows[0][0]) for row in rows[:7]], [0, 2, 4, 2, 4, 2, 0])
        self.assertEqual([int(row[2]) for row in rows[1:]], [int(row[3]) + 1 for row in rows[:-1]])
        self.assertEqual(rows[2][4:], (str(line_of("leaf") - 1), str(line_of("leaf end") + 1)))
        self.assertEqual(re.findall(r"/\* (.*) \*/", lines)[:len(LINES)], LINES)
        self.assertEqual((len(numbers(lines)), len(numbers(earlier))), (9, 9))
        self.assertLess(numbers(earlier)[-1], numbers(lines)[0])

    @cases(KINDS)
    def test_goto(self, options):
        self.record_tour("threads", options=options)
        streams = self.info()["streams"]
        outputs = self.gdb(
            *TO_MAIN, "info record", "record goto begin", "info record", "record goto 2000 + 1",
            "info record", "record goto 3:20", "info record", "p $_thread", "record goto end",
            "info record", "record goto 1:99999999", "record goto 0")
        self.assertIn("At instruction 1.", outputs[4])
        self.assertIn("At instruction 2001.", outputs[6])
        self.assertIn("At position 3:20.", outputs[8])
        self.assertIn(f"(Thread {streams[2]['pid']}.{streams[2]['tid']})", outputs[8])
        self.assertEqual(position(outputs[11]), streams[2]["instructions"])
        self.assertIn("1:99999999", outputs[12])
        self.assertIn("No such instruction", outputs[13])

        shown, *moves = self.gdb(f"record goto 1:{position(outputs[2])}", "p total", "next", "bt")
        self.assertEqual(stops([shown, moves[1]]), ["main 1", "main 2"])
        self.assertIn("= 7" if options else "<unavailable>", moves[0])
        self.assertEqual(functions(moves[2]), ["main"])

    @cases(KINDS)
    def test_save_delete_and_restore_leave_the_trail_alone(self, options):
        self.record_tour(options=options)
        original = self.trail.read_bytes()
        whole, part = self.folder / "whole.trail", self.folder / "part.trail"
        outputs = self.gdb(
            f"record save {whole}", f"record save {self.trail}", break_at("main 3"),
            "reverse-continue", "record delete", "reverse-next", "continue", "info record",
            f"record save {part}", "record restore /etc/passwd", f"record restore {whole}",
            break_at("main 5"), "reverse-continue", "p total", f"record restore {part}", "bt")
        self.assertIn("the trail itself", outputs[1])
        self.assertIn("No more reverse-execution history", outputs[6])
        self.assertEqual(stops([outputs[6], outputs[12]]), ["main 3", "main 5"])
        self.assertIn("not a trail", outputs[9])
        self.assertRegex(outputs[13], r"= \d+" if options else "<unavailable>")
        self.assertEqual(functions(outputs[15])[-1], "main")
        self.assertEqual(self.trail.read_bytes(), original)

        executed = self.addresses()
        kept = position(outputs[7]) - 1
        self.assertIn(f"Recorded {kept} instructions", outputs[7])
        for self.trail, expected in ((whole, executed), (part, executed[:kept])):
            self.assertEqual(self.trail.stat().st_mode & 0o777, 0o600)
            self.assert_whole()
            self.assertEqual(self.addresses(), expected)

    def test_refusals(self):
        self.record_tour()
        full, bare, target, stop, junk, modifier, step = self.gdb(
            "record full", "record", "target record-full", "record stop",
            "record function-call-history 1,2x", "record instruction-history /z", "reverse-stepi")
        for refusal in (full, bare, target):
            self.assertIn("already being recorded", refusal)
        self.assertIn("no recording to stop", stop)
        self.assertIn("Junk after argument: x", junk)
        self.assertIn("Invalid modifier: z", modifier)
        self.assertIn("0x", step)

    def test_gaps_are_shown(self):
        self.record_tour(options=["--start", "leaf#1", "--stop", "descend"])
        info, page = self.gdb("info record", "record instruction-history 1")
        self.assertIn(f"({self.info()['gaps']} gaps)", info)
        self.assertRegex(page, r"^\[gap: .*\]\n1\t.*<leaf\+0>")

    def test_bad_requests_get_errors(self):
        self.record_tour()
        requests = ["nothing:p0.0", "instructions:p0.0,1,ffffff", "instructions:p0.0,0,5",
                    "calls:p0.0,0,5,0", "calls:p0.0,ffffffffffffffff,3,0", "lines:p0.0,1,9,0,0",
                    "goto:p0.0,100000000,1", "history:p1.1", "history:"]
        packets = [f"qBacktrail.{request}" for request in requests]
        packets += ["qBacktrailSaved:0", "Qbtrace:off",
                    "Qbtrace-conf:bts:size=z", "qXfer:btrace:read:all:0,fff"]
        *replies, after = self.gdb(*(f"maint packet {packet}" for packet in packets), "info record")
        for reply in replies:
            self.assertIn('received: "E', reply)
        self.assertIn("Recorded", after)

    @cases(KINDS)
    def test_plain_btrace_agrees_with_ours(self, options):
        self.record_tour(options=options)
        to_end = [break_at("main 3"), "reverse-continue"]
        pages = ["set record instruction-history-size 100", "record instruction-history -",
                 "set record function-call-history-size 14", "record function-call-history /l -"]
        ours = self.gdb(*to_end, *pages)
        _, _, enabled, *theirs, back, stack, _, _, info = self.plain_gdb(
            *to_end, "record btrace", *pages, "reverse-next", "bt", "record goto end", "stepi 3",
            "info record")
        self.assertEqual(enabled, "")

        def texts(page):
            return [line.split("\t", 1)[1].replace("=>", "  ").rstrip()
                    for line in re.sub(r"at \S*/", "at ", page).splitlines()]

        # GDB leaves out the instruction that has yet to run.
        self.assertEqual(texts(ours[3])[:-1], texts(theirs[1])[1:])
        self.assertEqual(texts(ours[5])[:-1], texts(theirs[3])[-13:])
        self.assertEqual(stops([back]), ["main 2"])
        self.assertEqual(functions(stack), ["main"])
        self.assertRegex(info,
                         r"Branch Trace Store.\nBuffer size: 64kB.\nRecorded \d{4,5} .*0 gaps")

    def test_mi_walks_a_flow_trail(self):
        self.record_tour()
        script = [f"-break-insert -t tour.c:{line_of('leaf end')}", "-exec-continue --reverse",
                  "-stack-list-frames", "-stack-list-arguments 1 0 0", "-exec-finish --reverse",
                  "-exec-next --reverse", "-exec-next --reverse",
                  "-gdb-exit", ""]
        output = self.execute(self.backtrail, "gdb", "-nx", "--interpreter=mi", self.trail,
                              input="\n".join(script).encode()).stdout.decode()
        stack = re.search(r"\^done,stack=.*", output)[0]
        self.assertEqual(re.findall(r'func="(\w+)"', stack), ["leaf", "middle", "forward", "main"])
        self.assertIn(f'name="value",value={json.dumps("<unavailable>")}', output)
        lines = re.findall(r'^\*stopped.*line="(\d+)"', output, re.MULTILINE)
        self.assertEqual([int(line) for line in lines[-4:]],
                         [line_of(name) for name in
                          ("leaf end", "middle 2", "middle 2", "middle 1")])


class Live(TourTest):
    @cases(LIVE_KINDS)
    def test_live_history_and_steps_across_its_end(self, options):
        saved = self.folder / "saved.trail"
        walk = ["reverse-next", "reverse-step", "reverse-finish", "next", "next", "next"]
        outputs = self.live_gdb(
            break_at("middle 3"), "continue", *walk, "record function-call-history", "info record",
            "record goto begin", "record delete", "record goto end", "p total",
            f"record save {saved}", f"record restore {saved}", "bt", "inferior 1", "continue",
            options=options)
        self.assertEqual(stops(outputs[2:3] + outputs[4:7]),
                         ["middle 2", "middle 1", "middle 2", "middle 3"], self.everything)
        self.assertRegex(outputs[7], r"\t}\n")
        self.assertEqual(re.findall(r"\t(\w+)", outputs[8])[-6:], CALLS[:6])
        self.assertNotIn("Replay in progress", outputs[9])
        self.assertIn("can't go back", outputs[11])
        self.assertIn("= 16", outputs[13])
        self.assertEqual(functions(outputs[16]), ["middle", "main"])
        self.assertIn("exited normally", outputs[18])
        self.trail = saved
        self.assertEqual(self.assert_whole()["instructions"], position(outputs[9]) - 1)

    @cases(LIVE_KINDS)
    def test_live_stop_and_start(self, options):
        *_, paused, _, _, _, _, _, calls, info, twice = self.live_gdb(
            break_at("main 2"), "continue", "record stop", "info record", "next", "record", "next",
            "next", "set record function-call-history-size 0", "record function-call-history 1",
            "info record", "record", options=options)
        self.assertIn("Recording is stopped", paused)
        self.assertRegex(calls, r"(?s)\tmiddle\n.*\[gap: .*\tcompare\n")
        self.assertNotIn("descend", calls)
        self.assertIn("(1 gaps)", info)
        self.assertIn("already being recorded", twice)

    def test_live_stop_for_one_thread(self):
        *_, unknown, _, first, second = self.live_gdb(
            break_at("work 1"), "continue", "record stop 2", "record stop 9", "next",
            "thread apply 1 info record", "thread apply 2 info record", program=[TOUR, "threads"])
        self.assertIn("Unknown thread 9", unknown)
        self.assertNotIn("Recording is stopped", first)
        self.assertIn("Recording is stopped", second)

    def test_live_plain_btrace_starts_where_it_is_enabled(self):
        *_, empty, _, calls, back = self.live_gdb(
            break_at("main 1"), "continue", "record btrace", "info record", "next",
            "record function-call-history", "reverse-next", options=["--no-extension"])
        self.assertIn("Recorded 0 instructions", empty)
        self.assertEqual(re.findall(r"\t(\w+)", calls), CALLS[:6])
        self.assertEqual(stops([back]), ["main 1"])
