"""The program's output, status, arguments, environment and terminal are its own."""

import fcntl
import os
import pty
import resource
import signal
import termios
from pathlib import Path

from harness import PATIENCE, PROGRAMS, SystemTest, Worker, cases, read_line, wait_until

INSPECT = PROGRAMS / "inspect"
CONTROL_C = b"\x03"


class Inheritance(SystemTest):
    def test_input_and_output(self):
        data = bytes(range(256)) * 4096
        self.assertEqual(self.record_like_native("cat", input=data), data)

    def test_standard_error(self):
        result = self.record("sh", "-c", "echo complaint >&2")
        self.assertEqual(result.stdout, b"")
        self.assertIn(b"complaint\n", result.stderr)

    @cases({str(code): code for code in [0, 1, 125, 255]})
    def test_exit_code(self, code):
        self.record_like_native(PROGRAMS / "ending", "exit", str(code), status=code)
        self.assertEqual(self.info()["exit"]["code"], code)

    @cases({name: signal.Signals[name.upper()] for name in ["sigabrt", "sigsegv", "sigpipe"]})
    def test_killed_by(self, number):
        self.record_like_native(PROGRAMS / "ending", "signal", f"{number:d}", status=128 + number)
        self.assertEqual(self.info()["exit"]["signal"], number)

    def test_arguments(self):
        arguments = ["", "two words", "--help", "-o", "--", b"\xff\n\x1b", "x" * 100000]
        self.assertIn(b"8 arguments", self.record_like_native(INSPECT, *arguments))

    def test_many_arguments(self):
        self.record_like_native(INSPECT, *map(str, range(50000)))

    @cases({
        "empty": {},
        "odd": {b"Z": b"", b"A B": b"=\xff\n", b"LONG": b"x" * 100000, b"_": b"mine"},
        "for_the_loader": {"LD_PRELOAD": "libm.so.6", "LD_BIND_NOW": "1"},
    })
    def test_environment(self, environment):
        self.record_like_native(INSPECT, env=environment)
        self.record_like_native("/bin/cat", "/proc/self/environ", env=environment)

    def test_extra_descriptors(self):
        with open(os.devnull) as file:
            high = fcntl.fcntl(file, fcntl.F_DUPFD, 1000)
            self.addCleanup(os.close, high)
            output = self.record_like_native(INSPECT, pass_fds=[file.fileno(), high])
        self.assertIn(b"descriptor %d " % high, output)

    def test_closed_standard_input(self):
        output = self.record_like_native(INSPECT, preexec_fn=lambda: os.close(0))
        self.assertIn(b"first free descriptor 0\n", output)

    def test_signal_mask_and_dispositions(self):
        def prepare():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSEGV, signal.SIGUSR1, 40])
            for number in (signal.SIGINT, signal.SIGCHLD, signal.SIGTRAP, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_IGN)

        for command in ([INSPECT], ["env", INSPECT]):
            output = self.record_like_native(*command, preexec_fn=prepare)
            self.assertIn(b"signal 11 blocked\n", output)
            self.assertIn(b"signal 17 ignored\n", output)

    def test_limits_and_umask(self):
        def prepare():
            os.umask(0o027)
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))
            resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 22))

        self.assertIn(b"umask 27\n", self.record_like_native(INSPECT, preexec_fn=prepare))

    def test_stop_and_continue(self):
        expected = Worker(self.start(PROGRAMS / "worker")).toss(1000)
        worker = Worker(self.start(*self.recording(PROGRAMS / "worker")))
        os.kill(worker.pid, signal.SIGSTOP)
        status = Path(f"/proc/{worker.pid}/status")
        wait_until(lambda: "T (stopped)" in status.read_text(), "the program stops")
        os.killpg(worker.process.pid, signal.SIGCONT)
        self.assertEqual(worker.toss(1000), expected)
        self.finish(worker.process, status=0)
        self.assert_whole()


class Terminal(SystemTest):
    def start_on_terminal(self, *command):
        """Returns the process, and the side of its terminal where a user would type."""
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        settings = termios.tcgetattr(terminal)
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, settings)

        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        return self.start(*command, stdin=terminal, preexec_fn=take_terminal), keyboard

    def test_terminal_is_the_programs(self):
        outputs = []
        for command in ([INSPECT], self.recording(INSPECT)):
            process, _ = self.start_on_terminal(*command)
            outputs.append(self.finish(process, input=None, status=0).stdout.splitlines())
        self.assertEqual(outputs[1], outputs[0])
        self.assertIn(b"in the foreground 1", outputs[1])

    def test_control_c_ends_the_program(self):
        process, keyboard = self.start_on_terminal(*self.recording(PROGRAMS / "worker"))
        read_line(process.stdout.fileno())
        os.write(keyboard, CONTROL_C)
        self.finish(process, input=None, status=128 + signal.SIGINT)
        self.assertEqual(self.assert_whole()["exit"]["signal"], signal.SIGINT)

    def test_control_c_is_handled_once(self):
        process, keyboard = self.start_on_terminal(*self.recording(PROGRAMS / "worker", "handle"))
        read_line(process.stdout.fileno())
        os.write(keyboard, CONTROL_C)
        self.assertEqual(read_line(process.stdout.fileno()), b"interrupted\n")
        os.write(keyboard, b"0\n\x04")
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertEqual(process.stdout.read(), b"0\n")
        self.assertEqual(self.assert_whole()["exit"]["code"], 0)
