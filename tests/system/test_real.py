"""The benchmark's real programs, at a small size."""

import json
import shutil
import sys

from continuity import assert_continuous
from harness import ENVIRONMENT, SOURCE, SystemTest, cases

QUICK = ["node", "java", "python_mmap", "make", "bash", "git", "redis", "nginx", "full_cache"]
QUICK_WITH_STATE = ["node", "git", "redis", "nginx", "threads", "full_cache"]


class Real(SystemTest):
    def compare(self, names, *options, backtrail=None):
        result = self.execute(
            sys.executable, "-B", SOURCE / "bench/real.py", "--backtrail",
            backtrail or self.backtrail, "--programs", names, "--size", "2", "--repeats", "1",
            "--json", "results.json", *options, status=None,
        )
        if b"error: install " in result.stderr:
            self.skipTest(result.stderr.decode().partition("error: ")[2].partition(",")[0])
        self.assertTrue((self.folder / "results.json").exists(), self.describe(result))
        return result.returncode, json.loads((self.folder / "results.json").read_text())

    @cases({name: name for name in QUICK})
    def test_like_native(self, name):
        status, results = self.compare(name)
        row = results["programs"][name]
        self.assertEqual((status, row["same_output"], row["gaps"]), (0, True, 0))
        self.assertGreater(row["instructions"], 10**6)

    @cases({name: name for name in QUICK_WITH_STATE})
    def test_verifies(self, name):
        status, results = self.compare(name, "--state")
        row = results["programs"][name]
        self.assertEqual((status, row["same_output"], row["gaps"]), (0, True, 0))
        self.assertIsNotNone(row["verify_seconds"])

    def test_trail_that_does_not_verify_is_refused(self):
        script = f'#!/bin/sh\n[ "$1" != verify ] || exit 1\nexec "{self.backtrail}" "$@"\n'
        result = self.execute(
            sys.executable, "-B", SOURCE / "bench/real.py", "--state", "--programs", "bash",
            "--backtrail", self.write_program("failing", script.encode()), "--size", "2", status=1)
        self.assert_says(result, "verify .* exited with 1")

    def test_busy_threads_give_a_figure(self):
        (figure,) = self.compare("busy")[1]["figures"]
        self.assertEqual(figure["verdict"], "not judged")

    def test_changed_output_is_refused(self):
        script = f'#!/bin/sh\n[ "$1" != record ] || echo noise\nexec "{self.backtrail}" "$@"\n'
        noisy = self.write_program("noisy", script.encode())
        status, results = self.compare("threads", backtrail=noisy)
        self.assertEqual((status, results["programs"]["threads"]["same_output"]), (1, False))

    def test_go_is_preempted_between_instructions(self):
        if not shutil.which("go"):
            self.skipTest("go is not installed")
        environment = {**ENVIRONMENT, "GOCACHE": str(self.folder / "cache")}
        self.execute("go", "build", SOURCE / "bench/programs/goroutines.go", env=environment)
        self.record_like_native("./goroutines", "1")
        self.assertIn(b"SIGURG", self.read("history", "--events", "--last", "1000000").stdout)
        assert_continuous(self)
