"""Threads, children and exec are followed."""

import os

from harness import EXACT_COUNT, PROGRAMS, SystemTest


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
