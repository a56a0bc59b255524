"""Real GDB on trails with no state."""

import re
import shutil
import signal

import cross
from gdb_tour import OPTIMISED_TOUR, TOUR, TourTest, break_at, functions, line_of, stops
from harness import BUILD, PROGRAMS, cases

FLOW_CHUNK = b"\xb7trk\x05\x00"
CHUNK_HEADER_SIZE = 72
WALK = [
    break_at("main 4"), ("reverse-continue", "main 4"), ("reverse-next", "main 3"),
    ("reverse-next", "main 2"), ("reverse-next", "main 1"), ("step", "middle 1"),
    ("next", "middle 2"), ("step", "leaf"), "finish", ("next", "middle 3"),
    break_at("leaf end"), ("reverse-continue", "leaf end"), ("reverse-step", "leaf"),
    ("reverse-finish", "middle 2"), ("reverse-finish", "main 1"), ("next", "main 2"),
    ("next", "main 3"), ("next", "main 4"), ("next", "main 5"),
]


def program_counter(output):
    return int(re.search(r"= 0x(\w+)", output)[1], 16)


class Flow(TourTest):
    def test_steps_in_both_directions(self):
        self.record_tour()
        self.assert_walks(*WALK)

    def test_next_steps_over_recursion(self):
        self.record_tour()
        *_, stack = self.assert_walks(
            break_at("ascend"), ("reverse-continue", "ascend"), ("reverse-next", "descend"),
            ("next", "ascend"), "bt")
        self.assertEqual(functions(stack), ["descend", "main"])

    @cases({"plain": TOUR, "optimised": OPTIMISED_TOUR})
    def test_stacks_are_those_of_a_native_run(self, program):
        self.record_tour(program=program)
        visits = ["break leaf", "break compare", "continue"] + ["bt", "continue"] * 5 + ["bt"]
        native = self.converse(["gdb", program], ["tbreak main", "run", *visits])
        ours = self.gdb("tbreak main", "reverse-continue", *visits)

        def frames(outputs):
            # GDB works out some tail calls from values that flow lacks.
            frame = re.compile(r"^#\d+ +(?:0x\w+ in )?(?!forward)(\S+) \(.*?(tour.c:\d+)?$", re.M)
            return [frame.findall(out) for out in outputs[5::2]]

        self.assertEqual(frames(ours), frames(native))
        self.assertGreater(len(frames(ours)[3]), 2)

    def test_single_steps_follow_the_trail(self):
        self.record_tour()
        addresses = list(self.addresses())
        outputs = self.gdb("p/x $pc", *["reverse-stepi", "p/x $pc"] * 60, "stepi 20", "p/x $pc")
        self.assertEqual([program_counter(out) for out in outputs[::2]],
                         [*addresses[:-62:-1], addresses[-41]])

    def test_both_ends_stop_a_search(self):
        self.record_tour("long")
        addresses = self.addresses("--to", "1:2")
        back, pc, _, hit, _, forth = self.gdb(
            "reverse-continue", "p/x $pc", break_at("main 7"), "continue", "next", "continue")
        self.assertIn("No more reverse-execution history", back)
        self.assertEqual(program_counter(pc), addresses[0])
        self.assertEqual(stops([hit]), ["main 7"])
        self.assertIn("No more reverse-execution history", forth)

    def test_only_constants_have_values(self):
        self.record_tour()
        _, stop, *values, code, finish, watch, write = self.gdb(
            break_at("leaf end"), "reverse-continue", "p motto", "p total", "p value", "p $rax",
            "p $sp", "x/i main", "finish", "watch total", "set var total = 1")
        self.assertIn("leaf (value=<unavailable>)", stop)
        self.assertEqual([value.split(" = ")[1].strip() for value in values],
                         ['"read-only"'] + ["<unavailable>"] * 4)
        self.assertRegex(code, "push +%rbp")
        self.assertNotRegex(finish, r"returned is \$\d+ = \d")
        self.assertIn("--state", watch)
        self.assertRegex(write, "(?i)cannot|can't")

    def test_the_server_alone_refuses_values(self):
        self.record_tour()
        _, stop, value, step, _, watch = self.plain_gdb(
            break_at("leaf end"), "reverse-continue", "p total", "reverse-stepi", "watch total",
            "reverse-continue")
        self.assertEqual(stops([stop]), ["leaf end"])
        self.assertIn("Cannot access memory", value)
        self.assertIn("monitor extension", step)
        self.assertIn("--state", self.everything)

    def test_a_smashed_stack_is_whole(self):
        self.execute(*self.recording(BUILD / "crashy"), status=128 + signal.SIGSEGV)
        stack, pointer, _, after = self.gdb("bt", "p/x $sp", "reverse-finish", "bt")
        self.assertEqual(functions(stack), ["parse_name", "parse_request", "serve", "main"])
        self.assertRegex(pointer, "= 0x7")
        self.assertEqual(functions(after)[0], "parse_request")

    def test_a_call_to_nowhere(self):
        self.record_tour("null", status=128 + signal.SIGSEGV)
        stack, back, again = self.gdb("bt", "reverse-stepi", "continue")
        self.assertEqual(functions(stack), ["??", "call_nowhere", "play", "main"])
        self.assertEqual(stops([back]), ["null"])
        self.assertIn("SIGSEGV", again)

    def test_signals(self):
        self.record_tour("signal")
        met, _, _, stack, *_ = self.assert_walks(
            "reverse-continue", break_at("handler"), ("continue", "handler"), "bt",
            "handle SIGUSR1 nostop noprint", break_at("raised"), ("continue", "raised"),
            ("reverse-next", "raise"), ("next", "raised"))
        self.assertIn("received signal SIGUSR1", met)
        self.assertEqual(functions(stack)[0], "on_signal")
        self.assertEqual(functions(stack)[-4:], ["raise", "take_signal", "play", "main"])

    def test_only_the_current_thread_moves(self):
        self.record_tour("threads")
        outputs = self.assert_walks(
            "thread apply all -ascending -q info record", "thread 2", break_at("work 2"),
            ("reverse-continue", "work 2"), "break leaf", ("reverse-continue", "leaf"), "thread 3",
            ("reverse-continue", "leaf"), "reverse-stepi", "thread 2", ("frame", "leaf"), "bt",
            "thread apply all -ascending -q info record")
        before, after = ([int(n) for n in re.findall(r"At position \d+:(\d+)", out)]
                         for out in (outputs[0], outputs[-1]))
        self.assertEqual(len(before), 3)
        self.assertEqual(after[0], before[0])
        self.assertEqual(before[2] - after[2], before[1] - after[1] + 1)
        self.assertEqual(functions(outputs[-2])[:3], ["leaf", "middle", "work"])
        self.assertEqual(len(functions(outputs[-2])), 5)

    def test_libraries_that_had_one_address_in_turn(self):
        plugins = [PROGRAMS / f"libplugin_{name}.so" for name in ("triple", "quintuple")]
        self.record(PROGRAMS / "plugin_host", *plugins)
        _, _, second, _, first = self.gdb(
            "break plugin_run", "reverse-continue", "info symbol $pc", "reverse-continue",
            "info symbol $pc")
        self.assertIn("quintuple", second)
        self.assertIn("triple", first)

    def test_an_exec_starts_the_history(self):
        self.record("/bin/sh", "-c", f"exec {TOUR}")
        *_, edge, refusal = self.assert_walks(
            break_at("main 1"), ("reverse-continue", "main 1"), "reverse-continue",
            "record goto 1:1")
        self.assertIn("No more reverse-execution history", edge)
        self.assertIn("another process or program", refusal)

    def test_a_late_start_is_marked(self):
        self.record_tour(options=["--start", "leaf#3"])
        _, _, stack = self.gdb(break_at("ascend"), "reverse-continue", "bt")
        self.assertRegex(stack, rf"#0 +descend .*:{line_of('ascend')}\n#1 +<calls that were not")

    def test_modules_that_were_left_out(self):
        self.record_tour(options=["--module", "tour"])
        _, _, stack, *_ = self.assert_walks(
            "tbreak compare", ("reverse-continue", "compare"), "bt", break_at("main 4"),
            ("continue", "main 4"), ("reverse-next", "main 3"), ("reverse-next", "main 2"))
        self.assertEqual(functions(stack), ["compare", "main"])

    def test_damage_is_a_gap(self):
        self.record_tour("long")
        content = bytearray(self.trail.read_bytes())
        chunks = [match.start() for match in re.finditer(FLOW_CHUNK, content)]
        content[chunks[len(chunks) // 2] + CHUNK_HEADER_SIZE] ^= 0xff
        self.trail.write_bytes(content)
        saved = self.folder / "saved.trail"
        stack, *_ = self.assert_walks(
            "bt", break_at("main 1"), ("reverse-continue", "main 1"), f"record save {saved}")
        self.assertIn("<calls that were not recorded>", stack)
        self.trail = saved
        self.assertEqual(self.info()["gaps"], 1)

    def test_functions_with_no_symbols(self):
        self.record_tour(program=PROGRAMS / "tour_stripped")
        *_, stack, _, outer = self.gdb(
            "break qsort", "reverse-continue", "delete", "reverse-finish", "reverse-nexti 4",
            "bt 1", "reverse-finish", "bt")
        self.assertRegex(stack, r"^#0 .* in tour_stripped\+0x\w+ \(\)")
        self.assertNotIn(functions(stack)[0], functions(outer))

    def test_names_from_a_jit_compiler(self):
        self.record(PROGRAMS / "jit", "crash", status=128 + signal.SIGILL)
        stack, back = self.gdb("bt", "reverse-finish")
        self.assertEqual(functions(stack)[0], "doomed")
        self.assertIn("code_page.h", back)

    def test_rewritten_code_is_never_stale(self):
        address = int(self.record(PROGRAMS / "jit").stdout.split()[1], 16)
        constant = f"x/wd {address + 3}"
        outputs = self.gdb(
            constant, f"break *{address + 2}", "reverse-continue", constant, "ignore 1 55",
            "reverse-continue", constant, "delete", "record goto end", constant,
            "break run", "reverse-continue", "set record function-call-history-size 30",
            "record function-call-history")
        self.assertEqual([outputs[n].split()[-1] for n in (3, 6)], ["3", "1"])
        for unknown in (outputs[0], outputs[9]):
            self.assertRegex(unknown, "Cannot access|unavailable")
        self.assertIn(r"third \x1b[31m", outputs[-1])

    def test_x86_32(self):
        if not shutil.which("qemu-i386"):
            self.skipTest("qemu-i386 is not installed")
        self.record(PROGRAMS / "work_32")
        _, _, stack, _, _, _, before, pointer = self.gdb(
            "tbreak halve", "reverse-continue", "bt", "reverse-finish", "next", "next",
            "reverse-next", "p $esp")
        self.assertEqual(functions(stack), ["halve", "step", "work", "_start"])
        self.assertRegex(before, r"\d+\t.*(step\(round, value\)|})")
        self.assertIn("<unavailable>", pointer)

    def test_a_gdb_with_no_xml_is_sent_no_document(self):
        """It would hang up on one while connecting."""
        self.record_tour()
        packets = ["qSupported:multiprocess+", "qXfer:btrace-conf:read::0,fff"]
        script = "".join(f"${text}#{sum(text.encode()) % 256:02x}+" for text in packets)
        replies = self.execute(self.backtrail, "gdbserver", "--once", "-", self.trail,
                               input=script.encode()).stdout.decode().split("$")
        self.assertIn("Qbtrace:bts+", replies[1])
        self.assertRegex(replies[2], "^E")

    @cases(cross.ISAS)
    def test_another_isa(self, isa):
        self.record_tour("signal", program=cross.build(isa, "touring/tour.c", "-O0", "-pthread"))
        *_, stack, code, value, calls = self.assert_walks(
            "handle SIGUSR1 nostop noprint", *WALK, break_at("bottom"),
            ("reverse-continue", "bottom"), "bt", "record instruction-history /s", "p total",
            "record function-call-history /c -")
        self.assertEqual(functions(stack), ["descend"] * 4 + ["main"])
        self.assertRegex(code,
                         rf"tour.c:{line_of('bottom')}\t.*\n\d+\t=> 0x\w+ <descend\+\d+>:\t\w")
        self.assertNotRegex(code, r"\.byte|UNDEFINED")
        self.assertIn("<unavailable>", value)
        self.assertRegex(calls, r"\t( *)main\n\d+\t\1  descend\n\d+\t\1    descend\n")
