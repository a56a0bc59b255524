"""`info`, `history`, `export` and `doctor`, on real recordings."""

import errno
import json
import os
import pty
import re
import shutil
import signal

from harness import BUILD, ENVIRONMENT, EXACT_COUNT, PROGRAMS, SOURCE, SystemTest, cases

CRASHY = BUILD / "crashy"
CRASHED = 128 + signal.SIGSEGV
VIEWS = {view: f"--{view}" for view in ("insns", "lines", "calls", "events")}
CONTEXT = ("caller", "outer", "event")


class ReaderTest(SystemTest):
    def history(self, *arguments):
        return json.loads(self.read("history", "--json", *arguments).stdout)["items"]

    def entries(self, view, *arguments):
        items = self.history(view, *arguments)
        return [item for item in items if view == "--events" or item["kind"] not in CONTEXT]

    def text(self, *arguments, **options):
        return self.read(*arguments, **options).stdout.decode()

    def compile(self, source, *flags):
        self.execute("cc", "-g", "-xc", "-", "-o", "program", *flags, input=source.encode())
        return self.folder / "program"


class History(ReaderTest):
    def test_instructions_are_the_exported_ones(self):
        self.record(PROGRAMS / "exact_count")
        items = self.entries("--insns")
        self.assertEqual([int(item["address"], 16) for item in items], list(self.addresses()))
        self.assertEqual(items[-1]["position"], f"1:{EXACT_COUNT}")
        self.assertEqual(items[-1]["text"], "syscall")
        self.assertEqual(self.entries("--insns", "--from", "1:7", "--to", "1:99"), items[6:98])

    @cases(VIEWS)
    def test_last_is_the_end_of_the_whole(self, view):
        self.record(PROGRAMS / "signals")
        whole = self.entries(view)
        for count in (1, 7, 40, len(whole) + 1):
            with self.subTest(count):
                self.assertEqual(self.entries(view, "--last", str(count)), whole[-count:])

    @cases(VIEWS)
    def test_text_has_the_same_items(self, view):
        self.record(PROGRAMS / "threads")
        positions = re.findall(r"(?m)^\d+:\d+", self.text("history", view, "--last", "30"))
        self.assertEqual(positions, [i["position"] for i in self.history(view, "--last", "30")])
        self.assertGreaterEqual(len(positions), 30)

    def test_call_tree(self):
        self.record(CRASHY, status=CRASHED)
        request = [(0, "serve"), (1, "parse_request"), (2, "skip_verb"), (2, "parse_name"),
                   (3, "copy_text")]
        calls = self.entries("--calls", "--function", "serve")
        self.assertEqual([(call["depth"], call["function"]) for call in calls],
                         (request + [(1, "printf")]) * 2 + request)

    def test_unfolded_calls_agree_with_the_report(self):
        self.record(PROGRAMS / "sort_pie")
        calls = [i["function"] for i in self.history("--calls", "--all") if i["kind"] == "call"]
        functions = self.functions()
        for name in ("main", "qsort", "malloc"):
            self.assertEqual(calls.count(name), functions[name]["calls"], name)

    def test_a_loop_of_calls_is_one_line(self):
        self.record(PROGRAMS / "threads")
        [calls] = self.entries("--calls", "--stream", "2", "--function", "counted")
        counted = self.functions("--stream", "2")["counted"]
        self.assertEqual((calls["repeats"], calls["instructions"]),
                         (counted["calls"], counted["total"]))

    def test_last_calls_of_a_long_run(self):
        self.record(PROGRAMS / "worker", input=b"60000\n")
        whole = self.entries("--calls")
        for count in (5, len(whole) // 2):
            self.assertEqual(self.entries("--calls", "--last", str(count)), whole[-count:])

    def test_exec_starts_a_new_tree(self):
        self.record("env", PROGRAMS / "exact_count")
        items = self.history("--calls")
        after = max(i for i, item in enumerate(items) if item.get("event") == "exec") + 1
        self.assertEqual((items[after]["kind"], items[after]["depth"]), ("call", 0))
        self.assertNotIn("unwind", [item["kind"] for item in items])

    def test_lines_show_their_source(self):
        self.record(CRASHY, status=CRASHED)
        source = (SOURCE / "examples/crashy.c").read_text().splitlines()
        shown = self.text("history", "--lines", "--function", "parse_name").splitlines()
        self.assertEqual(len(shown), 3 * 4)
        for line in shown:
            number, text = re.fullmatch(r"\S+ +crashy.c:(\d+) +parse_name +(.*)", line).groups()
            self.assertEqual(text, source[int(number) - 1].strip())

    def test_system_calls_with_results(self):
        self.record("cat", "absent", "-", input=b"12345", status=1)
        calls = [event for event in self.history("--events") if event["event"] == "syscall"]
        [failed] = [call for call in calls if call.get("text") == "absent"]
        self.assertEqual((failed["result"], failed["error"]), (-errno.ENOENT, "ENOENT"))
        text = self.text("history", "--events")
        self.assertIn('openat(AT_FDCWD, "absent", 0, 0) = -ENOENT\n', text)
        self.assertRegex(text, r"write\(1, 0x\w+, 5\) = 5\n")

    def test_events_of_all_streams_are_in_order_of_time(self):
        self.record(PROGRAMS / "threads")
        merged = self.history("--events")
        apart = [event for stream in self.info()["streams"]
                 for event in self.history("--events", "--stream", str(stream["id"]))]
        self.assertEqual(merged, sorted(apart, key=lambda event: event["time"]))
        self.assertEqual(self.history("--events", "--last", "50"), merged[-50:])

    def test_bad_requests(self):
        self.record(PROGRAMS / "exact_count")
        for arguments, status, cause in (
            (["--function", "absent"], 1, "no function that ran matches"),
            (["--stream", "2"], 1, "no stream 2"),
            (["--from", "1:99999"], 1, "1:99999"),
            (["--from", "9", "--to", "8"], 2, "comes after"),
            (["--calls", "--lines"], 2, "can't be used with"),
        ):
            result = self.read("history", "--json", *arguments, status=status)
            self.assert_says(result, cause)
            self.assertEqual(result.stdout, b"")


class Info(ReaderTest):
    def test_process_tree(self):
        self.record("sh", "-c", "(/bin/false; exit 5); exit 6", status=6)
        info = self.info()
        shell, subshell, false = info["processes"]
        self.assertEqual([p["exit"]["code"] for p in info["processes"]], [6, 5, 1])
        self.assertEqual((subshell["parent"], false["parent"]), (shell["pid"], subshell["pid"]))
        self.assertEqual(false["program"], "/bin/false")
        self.assertEqual(info["instructions"], len(self.addresses()))
        self.assertEqual((info["bytes"], info["crash"]), (self.trail.stat().st_size, None))

    def test_smashed_stack(self):
        self.record(CRASHY, status=CRASHED)
        crash = self.info()["crash"]
        self.assertEqual((crash["cause"]["kind"], crash["cause"]["stack"][0]),
                         ("return", "parse_name"))
        self.assertEqual(int(crash["registers"]["rbp"], 16).to_bytes(8, "little"), b"arles Da")
        self.assertRegex(self.text("info"), r"(?s): ret\n.*overwritten.*#3 +main.*rbp.*copy_text")

    def test_return_into_another_function(self):
        program = self.compile("""
            void elsewhere(void) { *(volatile int *)8 = 0; }
            void victim(void) { ((void **)__builtin_frame_address(0))[1] = elsewhere; }
            int main(void) { victim(); }""")
        self.assert_says(self.record(program, status=CRASHED), r"#0 +victim.*\n +#1 +main")
        crash = self.info()["crash"]
        self.assertEqual((crash["stack"][0], crash["fault_address"]), ("elsewhere", "0x8"))
        self.assertEqual(crash["cause"]["stack"][:2], ["victim", "main"])

    def test_call_of_a_null_pointer(self):
        self.record(PROGRAMS / "ending", "call", status=CRASHED)
        cause = self.info()["crash"]["cause"]
        self.assertEqual((cause["kind"], cause["target"], cause["stack"][0]),
                         ("call", "0x0", "main"))
        [call] = self.entries("--insns", "--from", cause["position"])
        self.assertRegex(call["text"], "^call ")

    def test_crash_in_a_thread_of_a_child(self):
        program = self.compile("""
            #include <pthread.h>
            void *work(void *nothing) { return *(void **)nothing; }
            int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }""")
        self.record("sh", "-c", f"{program}; true")
        info = self.info()
        self.assertEqual((info["exit"], info["crash"]["stack"][0]), ({"code": 0}, "work"))
        self.assertRegex(info["crash"]["position"], "^3:")

    def test_endless_recursion_is_summed_up(self):
        program = self.compile("""
            void ping(void); void pong(void) { ping(); } void ping(void) { pong(); }
            int main(void) { ping(); }""")
        self.record("sh", "-c", f"ulimit -s 512; exec {program}", status=CRASHED)
        text = self.text("info")
        self.assertRegex(text, r"(?s)those 2 frames, [\d,]{6} more times.* main .*outer calls")
        self.assertLess(text.count("\n"), 100)
        self.assertGreater(self.info()["crash"]["stack"].index("main"), 20000)

    def test_names_stay_text(self):
        name = b"a\x1b[2J\n\xff\""
        program = shutil.copy(PROGRAMS / "ending", self.folder / os.fsdecode(name))
        outputs = [self.record(program, "store", status=CRASHED).stderr]
        for reader in (["info", "--all"], *(["history", v, "-n99"] for v in VIEWS.values())):
            outputs.append(self.read(*reader).stdout)
            json.loads(self.read(*reader, "--json").stdout)
        self.assertNotIn("\x1b", b"".join(outputs).decode())
        self.assertEqual(self.info()["streams"][0]["name"], name.decode(errors="replace"))

    def test_damage_is_found_in_parts_that_info_does_not_use(self):
        self.record(PROGRAMS / "worker", input=b"300000\n")
        self.read("info", "--verify")
        data = bytearray(self.trail.read_bytes())
        data[len(data) // 2] ^= 1
        self.trail.write_bytes(data)
        self.read("info", "--verify", status=1)
        result = self.read("info", "--json", status=1)
        self.assert_says(result, "damaged")
        self.assertTrue(json.loads(result.stdout)["damaged"])


class Export(ReaderTest):
    def export(self, output, *arguments, status=0):
        return self.read("export", "--format", "addresses", "-o", output, *arguments, status=status)

    def test_summary(self):
        self.record(PROGRAMS / "exact_count")
        summary = json.loads(self.export("out", "--json").stdout)
        self.assertEqual(summary["instructions"], EXACT_COUNT)
        self.assertEqual((self.folder / "out").read_bytes(), self.addresses().tobytes())

    def test_failures(self):
        self.record(PROGRAMS / "exact_count")
        self.assert_says(self.export(self.trail.name, status=1), "the trail itself")
        self.assert_says(self.export("/dev/full", status=1), "no space")
        self.assert_says(self.export("-", "--json", status=2), "needs -o")
        self.assert_whole()


class Terminal(ReaderTest):
    def on_terminal(self, *arguments, status=0, **variables):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        environment = {**ENVIRONMENT, "TERM": "xterm", "PAGER": "sed s/^/paged:/", **variables}
        self.read(*arguments, stdout=theirs, env=environment, status=status)
        os.write(theirs, b"\0")
        os.close(theirs)
        output = b""
        while not output.endswith(b"\0"):
            output += os.read(ours, 4096)
        return output[:-1]

    @cases({"info": ["info"], "history": ["history", "-n3"]})
    def test_colour_and_pager(self, reader):
        self.record(PROGRAMS / "exact_count")
        self.assertRegex(self.on_terminal(*reader), rb"^paged:\x1b\[")
        plain = self.on_terminal(*reader, NO_COLOR="1", PAGER="")
        self.assertEqual(plain.replace(b"\r", b""), self.read(*reader).stdout)

    def test_pager_may_quit_early(self):
        self.record(PROGRAMS / "exact_count")
        self.assertEqual(self.on_terminal("history", PAGER="head -n 1").count(b"\n"), 1)

    def test_missing_pager_loses_nothing(self):
        self.record(PROGRAMS / "exact_count")
        plain = self.on_terminal("info", NO_COLOR="1", PAGER="no-such-pager")
        self.assertEqual(plain.replace(b"\r", b""), self.read("info").stdout)

    def test_no_binary_on_a_terminal(self):
        self.record(PROGRAMS / "exact_count")
        self.assertEqual(self.on_terminal("export", "--format", "addresses", status=2), b"")


class Doctor(SystemTest):
    def sources(self, status):
        result = self.execute(self.backtrail, "doctor", "--json", status=status)
        return {source["name"]: source for source in json.loads(result.stdout)["sources"]}

    def test_sources_that_work(self):
        sources = self.sources(0)
        self.assertEqual([name for name in ("native", "qemu") if sources[name]["works"]],
                         ["native", *["qemu"] * bool(shutil.which("qemu-arm"))])
        for name, pmu in (("pt", "intel_pt"), ("bts", "intel_bts"), ("coresight", "cs_etm")):
            recorded = self.execute(self.backtrail, "record", "--source", name, "-o", self.trail,
                                    "--", "true", status=None)
            self.assertEqual([sources[name][key] for key in ("supported", "present", "works")],
                             [True, os.path.exists(f"/sys/bus/event_source/devices/{pmu}"),
                              recorded.returncode == 0])

    def test_missing_runtime(self):
        self.backtrail = shutil.copy(self.backtrail, self.folder)
        native = self.sources(1)["native"]
        self.assertFalse(native["works"])
        self.assertIn("runtime", native["detail"])
