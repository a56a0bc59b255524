"""Threads, children and exec are followed."""

import os
import shutil
import sys

from harness import EXACT_COUNT, NOBODY, PROGRAMS, SystemTest


class Processes(SystemTest):
    def test_each_thread_has_its_own_stream(self):
        self.record_like_native(PROGRAMS / "threads")
        main, *workers = self.info()["streams"]
        self.assertEqual({stream["pid"] for stream in workers}, {main["tid"]})
        self.assertEqual(len({stream["tid"] for stream in workers}), 8)
        calls = [self.functions("--stream", str(s["id"]))["counted"]["calls"] for s in workers]
        self.assertEqual(sorted(calls), list(range(1000, 9000, 1000)))

    def test_threads_run_in_parallel(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("it needs two CPUs")
        self.record_like_native(PROGRAMS / "threads", "rally")
        self.assertEqual(len(self.info()["streams"]), 3)

    def test_fork_vfork_and_spawn(self):
        self.record(PROGRAMS / "exact_count")
        counted = self.addresses()

        self.record_like_native(PROGRAMS / "children", PROGRAMS / "exact_count")
        streams = self.info()["streams"]
        self.assertEqual(len({stream["pid"] for stream in streams}), 5)
        parent, forked, *executed = (str(stream["id"]) for stream in streams)
        self.assertNotIn("only_in_child", self.functions("--stream", parent))
        self.assertEqual(self.functions("--stream", forked)["only_in_child"]["calls"], 1)
        self.assertEqual(len(executed), 3)
        for stream in executed:
            self.assertEqual(self.addresses("--stream", stream)[-EXACT_COUNT:], counted)

    def test_exec_continues_the_stream(self):
        self.record_like_native("env", "env", PROGRAMS / "ending", "exit", "9", status=9)
        self.assertEqual([stream["name"] for stream in self.info()["streams"]], ["ending"])

    def test_failed_exec_returns(self):
        self.record_like_native(PROGRAMS / "ending", "exec", "/no/such/program", status=2)

    def test_pipeline(self):
        output = self.record_like_native("sh", "-c", "seq 1000 | sort -rn | head -n 1")
        self.assertEqual(output, b"1000\n")
        names = {stream["name"] for stream in self.info()["streams"]}
        self.assertEqual(names, {"sh", "seq", "sort", "head"})

    def test_child_that_outlives_its_parent(self):
        script = "(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; echo orphan) & exit 4"
        self.assertEqual(self.record("sh", "-c", script, status=4).stdout, b"orphan\n")
        self.assertEqual(self.info()["exit"]["code"], 4)

    def test_a_thousand_threads(self):
        self.record_like_native(PROGRAMS / "crowd", "threads", "1000")
        self.assertEqual(len({stream["tid"] for stream in self.info()["streams"]}), 1001)

    def test_many_short_processes(self):
        self.record_like_native(PROGRAMS / "crowd", "processes", "300")
        self.assertEqual(len(self.info()["streams"]), 301)

    def assert_child_is_untraced(self, script, why):
        """The shell goes on being recorded, and only the child's stream has a gap."""
        native = self.execute("sh", "-c", script).stdout
        self.assertEqual(self.record("sh", "-c", script).stdout, native)
        info = self.info()
        self.assertEqual((info["complete"], info["gaps"], info["exit"]["code"]), (True, 1, 0))
        self.assertIn(why, self.read("history", "--events", "--stream", "2").stdout)
        return native

    def test_32_bit_child_is_untraced(self):
        script = f"{PROGRAMS}/exit_32; echo $?"
        if self.execute("sh", "-c", script).stdout != b"32\n":
            self.skipTest("this kernel runs no 32-bit programs")
        self.assert_child_is_untraced(script, b"is not an x86-64 program")

    def test_setuid_child_is_untraced(self):
        if os.geteuid() != 0:
            self.skipTest("only root can make a program setuid to another user")
        program = shutil.copy("/usr/bin/id", self.folder)
        os.chown(program, NOBODY, NOBODY)
        os.chmod(program, 0o4755)
        self.assert_child_is_untraced("./id -u; true", b"is setuid")

    def test_child_without_writable_code_is_untraced(self):
        forbid = ("import ctypes, os; print(ctypes.CDLL(None).prctl(65, 1, 0, 0, 0), flush=True);"
                  "os.execlp('echo', 'echo', 'ran')")
        script = f'{sys.executable} -c "{forbid}"; true'
        if self.execute("sh", "-c", script).stdout != b"0\nran\n":
            self.skipTest("this kernel has no PR_SET_MDWE")
        self.assert_child_is_untraced(script, b"may not have writable code")

    def test_valgrind(self):
        self.record_like_native("valgrind", "-q", "--tool=none", PROGRAMS / "sort_pie")

    def test_most_of_an_address_space_limit_is_left(self):
        self.record_like_native("prlimit", "--as=400000000", "dd", "bs=300M", "count=1",
                                "status=none", "if=/dev/null")

    def test_child_with_one_free_descriptor_is_untraced(self):
        script = f"prlimit --nofile=4 {PROGRAMS}/sort_static; true"
        self.assert_child_is_untraced(script, b"the recorder can't be reached")
