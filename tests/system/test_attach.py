"""`record -p` takes over a running process, and leaves it as it was."""

import os
import signal
from pathlib import Path

from harness import (EXIT_RECORDER_FAILED, NOBODY, PROGRAMS, SystemTest, cases, read_line,
                     wait_until)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def mappings_of(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def is_recorded(pid):
    return "/SYSV" in mappings_of(pid) and status_of(pid)["TracerPid"] == "0"


class Attach(SystemTest):
    def start_resident(self, *arguments, program=PROGRAMS / "resident", under=()):
        self.resident = self.start(*under, program, *arguments)
        self.pid = int(read_line(self.resident.stdout.fileno()))

    def attaching(self, *options):
        return [self.backtrail, "record", "-o", self.trail, "-p", str(self.pid), *options]

    def attach(self, *options):
        recorder = self.start(*self.attaching(*options))
        wait_until(lambda: recorder.poll() is not None or is_recorded(self.pid), "it attaches")
        if recorder.returncode is not None:
            result = self.finish(recorder)
            if b"ptrace is not permitted" in result.stderr:
                self.skipTest(result.stderr.decode())
            self.fail(self.describe(result))
        return recorder

    def detach(self, recorder):
        recorder.send_signal(signal.SIGINT)
        self.finish(recorder, status=0)

    def ask(self, times=1):
        for _ in range(times):
            self.resident.stdin.write(b"\n")
            self.resident.stdin.flush()
            self.assertEqual(read_line(self.resident.stdout.fileno()), b"here\n")

    def assert_unharmed(self):
        self.ask()
        self.assertEqual(self.finish(self.resident, status=0).stdout, b"unharmed: ok\n")

    def test_records_every_thread_between_attach_and_detach(self):
        self.start_resident()
        self.ask(3)
        before = status_of(self.pid)
        recorder = self.attach()
        self.ask(7)
        self.detach(recorder)
        self.ask(2)

        after = status_of(self.pid)
        for key in ("SigCgt", "SigIgn", "SigBlk", "TracerPid"):
            self.assertEqual(after[key], before[key], key)
        self.assertNotIn("/SYSV", mappings_of(self.pid))
        info = self.info()
        self.assertEqual((info["complete"], info["exit"]), (True, None))
        tids = {stream["tid"] for stream in info["streams"]}
        self.assertLessEqual(set(sorted(map(int, os.listdir(f"/proc/{self.pid}/task")))[:9]), tids)
        self.assertEqual(self.functions()["answer"]["calls"], 7)
        self.assert_unharmed()

    def test_a_hundred_times_under_load(self):
        self.start_resident()
        self.detach(self.attach())
        size = int(status_of(self.pid)["VmSize"].split()[0])
        for cycle in range(100):
            self.execute(*self.attaching("--timeout", f"{1 + cycle % 20}ms"))
            self.ask()
        self.assertTrue(self.info()["complete"])
        # Each new thread's malloc arena may add 64 MB once; a runtime left behind adds 8 each time.
        self.assertLess(int(status_of(self.pid)["VmSize"].split()[0]) - size, 300_000)
        self.assert_unharmed()

    def test_a_sleep_keeps_its_deadline(self):
        """If each cycle began the sleep again, it would never end."""
        sleeper = self.start("python3", "-c", "import ctypes; libc = ctypes.CDLL(None);"
                             "libc.prctl(0x59616d61, -1); print(flush=True);"
                             "print(libc.usleep(1500000))")
        read_line(sleeper.stdout.fileno())
        self.pid = sleeper.pid
        self.detach(self.attach())

        def has_woken():
            self.execute(*self.attaching("--timeout", "20ms"), status=None)
            return sleeper.poll() is not None

        wait_until(has_woken, "the sleep ends")
        self.assertEqual(self.finish(sleeper, status=0).stdout, b"0\n")

    @cases({"flow": (), "state": ("--state",)})
    def test_a_sleep_outlasts_kicks_at_any_moment(self, options):
        result = self.execute(self.backtrail, "record", "-o", self.trail, *options, "--",
                              PROGRAMS / "kicked")
        self.assertEqual(result.stdout, b"still asleep: ok\n")

    def test_exits_as_the_process_did(self):
        self.start_resident()
        recorder = self.attach()
        self.ask()
        os.kill(self.pid, signal.SIGABRT)
        self.finish(recorder, status=128 + signal.SIGABRT)
        self.assertEqual(self.info()["exit"]["signal"], signal.SIGABRT)

    def test_death_while_a_thread_is_being_started(self):
        """It starts threads all the time, so some rounds end between a request and its clone."""
        for _ in range(25):
            self.start_resident()
            recorder = self.attach()
            self.ask()
            os.kill(self.pid, signal.SIGABRT)
            self.finish(recorder, status=128 + signal.SIGABRT)
            self.assertTrue(self.info()["complete"])
            self.trail.unlink()

    def test_triggers_and_ring(self):
        self.start_resident()
        recorder = self.attach("--ring", "1M", "--snapshot-on", "answer#3", "--thread", "main")
        self.ask(5)
        self.detach(recorder)
        self.trail = self.folder / "test.1.trail"
        self.assertEqual(self.functions()["answer"]["calls"], 3)
        self.assert_unharmed()

    def test_process_outlives_a_killed_recorder(self):
        self.start_resident()
        self.attach().kill()
        wait_until(lambda: self.ask() or "/SYSV" not in mappings_of(self.pid), "it detaches")
        self.detach(self.attach())
        self.assert_unharmed()

    def test_timeout_detaches_a_launched_program(self):
        self.start_resident(under=[self.backtrail, "record", "--timeout=0.2", "-o", "first.trail"])
        wait_until(lambda: "/SYSV" not in mappings_of(self.pid), "it detaches")
        recorder = self.attach()
        self.ask(2)
        self.detach(recorder)
        self.assertEqual(self.functions()["answer"]["calls"], 2)
        self.assert_unharmed()
        self.trail = self.folder / "first.trail"
        self.assertTrue(self.info()["complete"])

    def test_as_an_ordinary_user(self):
        program, = self.drop_privileges(PROGRAMS / "resident")
        self.start_resident(program=program)
        self.detach(self.attach())
        self.assert_unharmed()

    def assert_refused(self, why):
        self.assert_says(self.execute(*self.attaching(), status=EXIT_RECORDER_FAILED), why)
        self.assertFalse(self.trail.exists())

    def test_refuses_what_is_no_process(self):
        self.start_resident()
        self.pid = sorted(int(tid) for tid in os.listdir(f"/proc/{self.pid}/task")
                          if int(tid) != self.pid)[0]
        self.assert_refused("is a thread")
        self.pid = 2 ** 31 - 1
        self.assert_refused("no such process")

    def test_refuses_a_process_that_is_recorded(self):
        self.start_resident()
        recorder = self.attach()
        self.trail = self.folder / "second.trail"
        self.assert_refused("recorded already")
        self.detach(recorder)
        self.assert_unharmed()

    def test_refuses_a_stopped_process(self):
        self.start_resident()
        os.kill(self.pid, signal.SIGSTOP)
        wait_until(lambda: status_of(self.pid)["State"].startswith("T"), "it stops")
        self.assert_refused("SIGCONT")

    def test_refuses_a_traced_process(self):
        self.start_resident(under=["strace", "-o", "/dev/null", "-e", "trace=none"])
        self.assert_refused("tracing it already")

    def test_refuses_a_private_process(self):
        program, = self.drop_privileges(PROGRAMS / "resident")
        self.start_resident("private", program=program)
        self.assert_refused("non-dumpable|ptrace_scope")
        self.assert_unharmed()

    def test_refuses_another_users_process(self):
        if os.geteuid() != 0:
            self.skipTest("only root can start processes as two users")
        self.start_resident()
        self.drop_privileges()
        self.assertEqual(self.identity["user"], NOBODY)
        self.assert_refused("another user|ptrace_scope")

    def test_failure_inside_the_process_leaves_it_alone(self):
        self.start_resident()
        self.detach(self.attach())
        self.trail.unlink()
        size = int(status_of(self.pid)["VmSize"].split()[0]) * 1024
        self.execute("prlimit", "--pid", str(self.pid), "--nofile=3:")
        result = self.execute(*self.attaching(), status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "no descriptor free")
        self.assertLessEqual(int(status_of(self.pid)["VmSize"].split()[0]) * 1024, size + 2 ** 27)
        self.ask()
