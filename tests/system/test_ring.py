"""A ring's snapshots are the newest part of what a whole recording holds."""

import json
import signal
from pathlib import Path

from harness import EXIT_RECORDER_FAILED, PROGRAMS, SystemTest, Worker, cases, read_line

WORKER = PROGRAMS / "worker"
# Enough unpredictable branches to go round the smallest ring's memory several times.
MANY = 60_000_000


class Ring(SystemTest):
    def ringing(self, *command, size="64K", options=()):
        return [self.backtrail, "record", "--ring", size, *options, "-o", "run.trail", "--",
                *command]

    def snapshots(self):
        return sorted(path.name for path in self.folder.glob("run*"))

    def choose(self, number):
        self.trail = self.folder / f"run.{number}.trail"

    def last_event(self, *arguments):
        history = self.read("history", "--events", "--json", "--last", "1", *arguments)
        return json.loads(history.stdout)["items"][0]

    def test_the_snapshot_is_the_end_of_the_run(self):
        command = ["setarch", "-R"]
        self.execute(*command, *self.recording(PROGRAMS / "ring_load", "toss"))
        whole = self.trail
        result = self.execute(*command, *self.ringing(PROGRAMS / "ring_load", "toss"))
        self.assertEqual(self.snapshots(), ["run.1.trail"])
        self.assert_says(result, r"run\.1\.trail \(.*exit")

        self.choose(1)
        self.assertLess(self.trail.stat().st_size, whole.stat().st_size / 4)
        info = self.assert_whole()
        self.assertEqual(info["exit"], {"code": 0})
        self.assertRegex(self.last_event()["text"], "^snapshot: .*exit")
        held = self.addresses()
        self.trail = whole
        self.assertEqual(held, self.addresses("--from", info["streams"][0]["first"]))

    def test_a_crash_among_busy_and_idle_threads(self):
        self.execute(*self.ringing(PROGRAMS / "ring_load", "crash"), status=128 + signal.SIGSEGV)
        self.choose(1)
        info = self.assert_whole()
        self.assertEqual([stream["id"] for stream in info["streams"]], [1, 2, 3, 4])
        self.assertEqual(info["crash"]["stack"][0], "crash")
        self.assertTrue(info["crash"]["truncated"])
        self.assertNotIn("_start", info["crash"]["stack"])

    def test_jit_names_are_kept(self):
        result = self.execute(*self.ringing(PROGRAMS / "jit", "crash"), status=128 + signal.SIGILL)
        Path(f"/tmp/perf-{int(result.stdout.split()[0])}.map").unlink(missing_ok=True)
        self.choose(1)
        self.assertEqual(self.info()["crash"]["stack"][0], "doomed")

    def test_snapshots_while_it_runs(self):
        options = ["--snapshot-on", "SIGUSR1"]
        worker = Worker(self.start(*self.ringing(WORKER, options=options)))
        ends = [0]
        for number in (1, 2):
            worker.toss(MANY)
            worker.process.send_signal(signal.SIGUSR1)
            self.assertIn(b"run.%d.trail" % number, read_line(worker.process.stderr.fileno()))
            self.choose(number)
            self.assertEqual(self.trail.stat().st_mode & 0o777, 0o600)
            [stream] = self.assert_whole()["streams"]
            self.assertGreater(int(stream["first"].split(":")[1]), ends[-1] + MANY)
            ends.append(int(stream["end"].split(":")[1]))
        self.finish(worker.process, status=0)
        self.assertEqual(self.snapshots(), ["run.1.trail", "run.2.trail"])

    @cases({
        "short_processes": ["sh", "-c", "for i in $(seq 150); do (/bin/true); done"],
        "changing_code": [PROGRAMS / "ring_load", "jit"],
        "an_orphan": ["sh", "-c", "(sleep 0.3; echo done) &"],
    })
    def test_no_code_is_dropped_too_soon_with(self, command):
        """The ring is large enough to hold the whole run, so any loss shows as a gap."""
        self.execute(*self.ringing(*command, size="256M", options=["--cache", "1"]))
        self.choose(1)
        info = self.assert_whole()
        self.assertEqual({stream["first"].split(":")[1] for stream in info["streams"]}, {"1"})
        functions = json.loads(self.read("report", "--json").stdout)["functions"]
        self.assertEqual(sum(function["self"] for function in functions), info["instructions"])

    def test_an_unwritable_folder_is_refused_before_the_program_runs(self):
        result = self.execute(self.backtrail, "record", "--ring", "1M", "-o", "absent/run", "--",
                              "echo", "ran", status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "can't create absent/run.1.trail")
        self.assertEqual(result.stdout, b"")
