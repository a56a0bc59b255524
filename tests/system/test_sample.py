"""sample, with the kernel's software events. Page faults are counted, so they need no timing."""

import json
import os
import shutil
import signal

from hardware import HardwareTest
from harness import EXIT_RECORDER_FAILED, PROGRAMS, Worker, cases, wait_until

FAULTS = ["--event", "page-faults", "--period", "1"]


class Sample(HardwareTest):
    def setUp(self):
        super().setUp()
        self.need_perf_events()

    def sampling(self, *arguments):
        return [self.backtrail, "sample", "-o", self.trail, *arguments]

    def test_every_fault_of_a_pie_and_its_threads(self):
        (program,) = self.drop_privileges(PROGRAMS / "faults")
        if self.execute(*self.sampling("--", "true"), status=None).returncode:
            self.skipTest("an ordinary user may not open perf events")
        result = self.execute(*self.sampling("--json", *FAULTS, "--", program, "300"))
        summary, info = json.loads(result.stderr), self.info()
        self.assertEqual((summary["samples"], summary["lost"]), (info["samples"], 0))
        self.assertEqual(info["exit"], {"code": 0})
        rows = self.functions()
        self.assertEqual((rows["touch"]["self"], rows["in_thread"]["total"]), (900, 600))
        counts = [self.functions("--tid", str(each["tid"]))["touch"]["self"]
                  for each in info["streams"]]
        self.assertEqual(sorted(counts), [300, 600])

    def test_the_clock_and_the_closing_words(self):
        result = self.execute(*self.sampling("-e", "cpu-clock", "--period", "100us", "--", "sh",
                                             "-c", f"{PROGRAMS}/worker; exit 3"),
                              input=b"10000000\n", status=3)
        self.assert_says(result,
                         r"took [\d,]+ samples, and lost \d+\n.*cpu-clock, period 100,000 ns"
                         r"\n.*test\.trail")
        self.assertLessEqual({"main", "heads", "tails"}, self.functions().keys())

    def test_attaching_leaves_it_running(self):
        worker = Worker(self.start(PROGRAMS / "worker"))
        self.sample_while(worker)
        self.assertIn("heads", self.functions())
        self.assertEqual(self.info()["streams"][0]["name"], "worker")
        self.execute(*self.sampling("-p", str(worker.pid), "--timeout", "50ms"))
        self.assertTrue(worker.toss(1))

    def sample_while(self, worker):
        sampler = self.start(*self.sampling("-p", str(worker.pid)))
        wait_until(self.trail.exists, "it is sampling")
        worker.toss(10000000)
        sampler.send_signal(signal.SIGINT)
        self.finish(sampler, status=0)

    def test_attaching_to_a_program_whose_file_was_replaced(self):
        program = shutil.copy(PROGRAMS / "worker", self.folder / "server")
        worker = Worker(self.start(program))
        worker.toss(1)
        os.replace(shutil.copy(PROGRAMS / "faults", self.folder / "new"), program)
        self.sample_while(worker)
        self.assert_says(self.read("report"), "server has changed")
        shutil.copy(PROGRAMS / "worker", program)
        self.assertIn("heads", self.functions())

    def test_attaching_after_the_first_thread_has_ended(self):
        self.write("left.c", b"#include <pthread.h>\n#include <sys/mman.h>\n#include <unistd.h>\n"
                   b"void *stay(void *first) { pthread_join((pthread_t)first, 0);"
                   b" write(1, \"\\n\", 1); char *p = mmap(0, 4096, 3, 0x22, -1, 0);"
                   b" read(0, &first, 1); *p = 1; _exit(0); }\n"
                   b"int main(void) { pthread_t t;"
                   b" pthread_create(&t, 0, stay, (void *)pthread_self()); pthread_exit(0); }")
        self.execute("cc", "-w", "-pthread", "-o", "left", "left.c")
        program = self.start("./left")
        program.stdout.readline()
        sampler = self.start(*self.sampling(*FAULTS, "-p", str(program.pid)))
        wait_until(self.trail.exists, "it is sampling")
        self.finish(program, b"\n", status=0)
        self.finish(sampler, status=0)
        self.assertIn("stay", self.functions())

    def test_a_mistyped_program_costs_no_trail(self):
        self.trail.write_text("earlier")
        self.execute(*self.sampling("--", "./nonesuch"), status=127)
        self.assertEqual(self.trail.read_text(), "earlier")

    def test_timeout_ends_a_program(self):
        self.execute(*self.sampling("--timeout", "50ms", "--", "sleep", "1000"))
        self.assertTrue(self.info()["complete"])

    def test_lost_samples_are_counted(self):
        """The program stops the sampler for as long as it runs."""
        script = f"kill -STOP $PPID; {PROGRAMS}/faults 12000; touch done"
        sampler = self.start(*self.sampling("--json", *FAULTS, "--", "sh", "-c", script))
        wait_until((self.folder / "done").exists, "the program has run")
        os.kill(sampler.pid, signal.SIGCONT)
        summary = json.loads(self.finish(sampler, status=0).stderr)
        if not summary["lost"] and int(os.uname().release.split(".")[0]) < 6:
            self.skipTest("this kernel tells of a loss only in its next record")
        self.assertGreater(summary["lost"], 0)
        self.assertGreaterEqual(summary["samples"] + summary["lost"], 36000)
        self.assertEqual(self.info()["lost_samples"], summary["lost"])

    @cases({
        "event": (["--event", "nonesuch", "--", "true"], EXIT_RECORDER_FAILED, "no event"),
        "period": (["--period", "0", "--", "true"], EXIT_RECORDER_FAILED, "--period"),
        "in_the_kernel": (["-e", "context-switches", "true"], EXIT_RECORDER_FAILED, "--kernel"),
        "nothing": ([], EXIT_RECORDER_FAILED, "give a PROGRAM"),
        "process": (["-p", "2147483647"], EXIT_RECORDER_FAILED, "no process"),
        "program": (["--", "nonesuch"], 127, "not found"),
        "folder": (["--", "/"], 126, "can't run"),
    })
    def test_bad(self, case):
        arguments, status, words = case
        self.assert_says(self.execute(*self.sampling(*arguments), status=status), words)
        self.assertFalse(self.trail.exists())
