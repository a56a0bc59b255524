"""What the system tests share: where things are, and how to run, record and read."""

import array
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD_DIR", SOURCE / "build"))
PROGRAMS = BUILD / "tests/programs"
ORACLE = BUILD / "tests/oracle/single_step"

EXACT_COUNT = 11510
EXIT_RECORDER_FAILED = 125
# Only there to end a hang; no test depends on how long anything takes.
PATIENCE = int(os.environ.get("TEST_PATIENCE", 120))
NOBODY = 65534
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}


def cpu_has(feature):
    return feature in Path("/proc/cpuinfo").read_text().split()


def shell_status(returncode):
    """Python gives minus the signal where a shell, and `record`, give 128 plus it."""
    return 128 - returncode if returncode < 0 else returncode


def read_addresses(data):
    return array.array("Q", data)


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.01)


def read_line(descriptor):
    """One line, or what came before the end of the file. Reads no further."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([descriptor], [], [], PATIENCE)[0]:
            raise AssertionError(f"gave up waiting for a line after {line!r}")
        byte = os.read(descriptor, 1)
        if not byte:
            break
        line += byte
    return line


def cases(parameters):
    """Turns a method into one test for each of `parameters`, a mapping from name to argument."""

    class Cases:
        def __init__(self, method):
            self.method = method

        def __set_name__(self, owner, name):
            for case, argument in parameters.items():
                setattr(owner, f"{name}_{case}", self.bind(argument))

        def bind(self, argument):
            return lambda test: self.method(test, argument)

    return Cases


class SystemTest(unittest.TestCase):
    """Each test works in a folder of its own, where `self.trail` is recorded."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="backtrail-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.trail = self.folder / "test.trail"
        self.backtrail = BUILD / "backtrail"
        self.identity = {}

    def drop_privileges(self, *programs):
        """As root, runs all later commands as `nobody`, who may be unable to reach the build
        folder. Returns copies of `programs` that anyone can run."""
        tools = self.folder / "tools"
        tools.mkdir()
        tools.chmod(0o755)
        for path in (self.backtrail, BUILD / "backtrail-runtime", *programs):
            Path(shutil.copy(path, tools)).chmod(0o755)
        self.backtrail = tools / "backtrail"
        if os.geteuid() == 0:
            try:
                os.chown(self.folder, NOBODY, NOBODY)
            except OSError as error:
                self.skipTest(f"root can't become another user here: {error}")
            self.identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return [tools / path.name for path in programs]

    def start(self, *command, **options):
        """Starts a command in a new session, all of which ends with the test."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {"cwd": self.folder, "env": ENVIRONMENT, **pipes, **self.identity}
        process = subprocess.Popen(command, start_new_session=True, **{**defaults, **options})
        self.addCleanup(self.stop, process)
        return process

    @staticmethod
    def stop(process):
        # Once it has been waited for, its number may be someone else's.
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError), process:
            pass

    def finish(self, process, input=b"", status=None):
        output, errors = process.communicate(input, timeout=PATIENCE)
        result = subprocess.CompletedProcess(process.args, process.returncode, output, errors)
        if status is not None:
            self.assertEqual(shell_status(result.returncode), status, self.describe(result))
        return result

    @staticmethod
    def describe(result):
        streams = ((text or b"")[-2000:] for text in (result.stdout, result.stderr))
        return "\n".join([str(result.args), *(text.decode(errors="replace") for text in streams)])

    def execute(self, *command, input=b"", status=0, **options):
        """Runs a command to its end, and checks its exit status unless `status` is None."""
        return self.finish(self.start(*command, **options), input, status)

    def recording(self, *command):
        return [self.backtrail, "record", "-o", self.trail, "--", *command]

    def record(self, *command, **options):
        return self.execute(*self.recording(*command), **options)

    def record_like_native(self, *command, status=0, **options):
        """Checks that recording changes neither the output nor the exit status, and that the
        trail is whole. Returns the output."""
        native = self.execute(*command, status=status, **options)
        recorded = self.record(*command, status=status, **options)
        self.assertEqual(recorded.stdout.split(b"\n"), native.stdout.split(b"\n"))
        self.assertIn(native.stderr, recorded.stderr)
        self.assert_whole()
        return recorded.stdout

    def read(self, *arguments, **options):
        return self.execute(self.backtrail, *arguments, self.trail, **options)

    def info(self):
        return json.loads(self.read("info", "--json").stdout)

    def functions(self, *arguments):
        report = json.loads(self.read("report", "--json", *arguments).stdout)
        return {function["name"]: function for function in report["functions"]}

    def addresses(self, *arguments, **options):
        result = self.read("export", "--format", "addresses", "-o", "-", *arguments, **options)
        return read_addresses(result.stdout)

    def assert_whole(self):
        info = self.info()
        self.assertEqual((info["complete"], info["gaps"]), (True, 0))
        self.assertGreater(info["instructions"], 0)
        return info

    def assert_says(self, result, pattern):
        self.assertRegex(result.stderr.decode(errors="replace"), f"(?i){pattern}")

    def write_program(self, name, content, mode=0o755):
        path = self.folder / name
        path.write_bytes(content)
        path.chmod(mode)
        return path


class Worker:
    """Talks to tests/programs/worker.c, which `process` runs, recorded or not."""

    def __init__(self, process):
        self.process = process
        self.pid = int(read_line(process.stdout.fileno()))

    def toss(self, times):
        self.process.stdin.write(b"%d\n" % times)
        self.process.stdin.flush()
        return read_line(self.process.stdout.fileno())
