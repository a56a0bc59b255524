"""Whatever goes wrong while recording, the program runs on and the trail can be read."""

import json
import os
import resource
import signal
import struct

from harness import EXIT_RECORDER_FAILED, PROGRAMS, SystemTest, Worker, cases, wait_until

WORKER = PROGRAMS / "worker"
# Each toss is a bit that no trail can do without.
MANY = 20_000_000
FILE_LIMIT = 1 << 20


class Summary(SystemTest):
    def summary(self, *command, status):
        arguments = ["record", "--json", "-o", self.trail, "--", *command]
        return json.loads(self.execute(self.backtrail, *arguments, status=status).stderr)

    def test_json_summary_agrees_with_the_trail(self):
        summary = self.summary("sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
        self.assertEqual(summary, {
            "output": str(self.trail), "instructions": self.info()["instructions"],
            "bytes": self.trail.stat().st_size, "gaps": 0, "snapshots": 0,
            "status": 128 + signal.SIGSEGV, "crashed": True, "error": None,
        })

    def test_json_summary_holds_the_error(self):
        summary = self.summary("./missing", status=127)
        self.assertEqual((summary["output"], summary["status"]), (None, 127))
        self.assertIn("No such file", summary["error"])


class Killed(SystemTest):
    def tosses_recorded(self):
        functions = self.functions()
        return functions["heads"]["calls"] + functions["tails"]["calls"]

    def test_program_killed_while_waiting(self):
        worker = Worker(self.start(*self.recording(WORKER)))
        worker.toss(123456)
        os.kill(worker.pid, signal.SIGKILL)
        self.finish(worker.process, status=128 + signal.SIGKILL)
        self.assertEqual(self.assert_whole()["exit"]["signal"], signal.SIGKILL)
        self.assertEqual(self.tosses_recorded(), 123456)

    def test_program_killed_while_running(self):
        worker = Worker(self.start(*self.recording(WORKER)))
        worker.process.stdin.write(b"%d\n" % 10**15)
        worker.process.stdin.flush()
        wait_until(lambda: self.trail.stat().st_size > FILE_LIMIT, "the trail grows")
        os.kill(worker.pid, signal.SIGKILL)
        self.finish(worker.process, status=128 + signal.SIGKILL)
        self.assertEqual(self.assert_whole()["exit"]["signal"], signal.SIGKILL)
        self.assertGreater(self.tosses_recorded(), 100000)

    def test_recorder_killed(self):
        native = Worker(self.start(WORKER))
        worker = Worker(self.start(*self.recording(WORKER)))
        self.assertEqual(worker.toss(MANY), native.toss(MANY))
        wait_until(lambda: self.trail.stat().st_size > FILE_LIMIT, "the trail grows")
        worker.process.kill()
        self.assertEqual(worker.toss(MANY), native.toss(MANY))
        self.finish(worker.process, status=128 + signal.SIGKILL)

        info = self.info()
        self.assertEqual((info["complete"], info["exit"]), (False, None))
        self.assertTrue(100000 < self.tosses_recorded() <= MANY)

    def test_recorder_killed_before_new_code_and_children(self):
        script = "echo $$; read line; seq 1000 | sort -rn | head -n 1; exec echo done"
        shell = Worker(self.start(*self.recording("sh", "-c", script)))
        shell.process.kill()
        self.assertEqual(self.finish(shell.process, b"go\n").stdout, b"1000\ndone\n")


class FullDisk(SystemTest):
    def assert_survived(self, worker):
        native = Worker(self.start(WORKER))
        for _ in range(2):
            self.assertEqual(worker.toss(MANY), native.toss(MANY))
        result = self.finish(worker.process, status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "test.trail.*too large")
        info = self.info()
        self.assertFalse(info["complete"])
        self.assertGreater(info["instructions"], 100000)
        functions = json.loads(self.read("report", "--json").stdout)["functions"]
        self.assertEqual(sum(function["self"] for function in functions), info["instructions"])

    def test_disk_fills_while_recording(self):
        worker = Worker(self.start(*self.recording(WORKER)))
        resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (FILE_LIMIT, FILE_LIMIT))
        self.assert_survived(worker)

    def test_file_size_limit_from_the_start(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_LIMIT, FILE_LIMIT))

        self.assert_survived(Worker(self.start(*self.recording(WORKER), preexec_fn=limit)))

    def test_disk_already_full(self):
        # Never as root, whom nothing would stop from replacing the device or changing its mode.
        self.drop_privileges()
        self.trail.symlink_to("/dev/full")
        result = self.record("true", status=EXIT_RECORDER_FAILED)
        self.assert_says(result, "test.trail.*no space left")


def elf_header(bits, machine):
    return b"\x7fELF" + struct.pack("<BBB9xHHI", bits // 32, 1, 1, 2, machine, 1).ljust(4092, b"\0")


class BadProgram(SystemTest):
    def assert_refused(self, program, status, cause):
        result = self.execute(self.backtrail, "record", "--", program, status=status)
        self.assert_says(result, cause)
        self.assertIn(os.fsencode(program), result.stderr)
        self.assertEqual(list(self.folder.glob("*.trail")), [])

    @cases({"by_path": "./absent", "by_name": "no-such-program"})
    def test_missing(self, program):
        self.assert_refused(program, 127, "no such file|not found")

    def test_missing_interpreter(self):
        self.assert_refused(self.write_program("script", b"#!/no/shell\n"), 127, "/no/shell")

    def test_not_executable(self):
        program = self.write_program("data", (PROGRAMS / "exact_count").read_bytes(), 0o644)
        self.assert_refused(program, 126, "permission denied|not executable")

    def test_folder(self):
        self.assert_refused("/usr", 126, "permission denied|directory|folder")

    @cases({"aarch64": (64, 183), "riscv": (64, 243), "i386": (32, 3)})
    def test_other_isa(self, header):
        self.assert_refused(self.write_program("foreign", elf_header(*header)), 126, "x86-64")

    def test_truncated_program(self):
        program = self.write_program("cut", (PROGRAMS / "sort_pie").read_bytes()[:100])
        self.assert_refused(program, 126, "format|damaged|truncated|cut short")
