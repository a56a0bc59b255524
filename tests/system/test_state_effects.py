"""Self-checking programs whose memory changes in ways that replay must be told of."""

import json
from pathlib import Path

from harness import PROGRAMS, SOURCE, SystemTest, cases, read_line, wait_until

EXIT_SKIPPED = 77
SYS_POLL, SYS_RESTART = 7, 219
CHANGING = {path.stem: PROGRAMS / path.stem
            for path in sorted(SOURCE.glob("tests/programs/state/*.c"))}


class StateEffects(SystemTest):
    @cases(CHANGING)
    def test_verifies(self, program):
        native = self.execute(program, status=None)
        if native.returncode == EXIT_SKIPPED:
            self.skipTest(native.stderr.decode())
        self.assertEqual(native.returncode, 0, self.describe(native))
        recorded = self.execute(
            self.backtrail, "record", "--state", "-o", self.trail, "--", program)
        self.assertEqual(recorded.stdout, native.stdout)
        self.read("verify")

    @cases({str(seed): str(seed) for seed in (2, 3, 5)})
    def test_inheriting_lock_in_chaos(self, seed):
        self.execute(self.backtrail, "record", "--state", "--chaos", "--seed", seed,
                     "-o", self.trail, "--", CHANGING["inheriting_lock"])
        self.read("verify")

    def test_all_agrees_up_to_the_end_of_the_state(self):
        self.execute(
            self.backtrail, "record", "--state", "-o", self.trail, "--", PROGRAMS / "state_ending")
        verdict = json.loads(self.read("verify", "--json", status=1).stdout)
        self.assertIsNone(verdict["divergence"])
        self.assertIn("system call 19", verdict["error"])

    def test_call_that_an_attach_interrupted(self):
        process = self.start(CHANGING["resumed_poll"])

        def waits_in(number):
            return Path(f"/proc/{process.pid}/syscall").read_text().startswith(f"{number} ")

        try:
            wait_until(lambda: waits_in(SYS_POLL), "it polls")
        except PermissionError:
            self.skipTest("ptrace is not allowed here")
        recorder = self.start(
            self.backtrail, "record", "--state", "-o", self.trail, "-p", str(process.pid))
        wait_until(lambda: recorder.poll() is not None or waits_in(SYS_RESTART), "it polls again")
        self.finish(process, status=0)
        result = self.finish(recorder)
        if b"ptrace is not permitted" in result.stderr:
            self.skipTest(result.stderr.decode())
        self.assertEqual(result.returncode, 0, self.describe(result))
        self.read("verify")

    def test_detaching_reaches_another_pid_namespace(self):
        unshare = ["unshare", "--user", "--pid", "--fork"]
        if self.execute(*unshare, "true", status=None).returncode != 0:
            self.skipTest("needs user namespaces")
        recorder = self.start(self.backtrail, "record", "-o", self.trail, "--timeout", "1s", "--",
                              *unshare, "cat")
        self.assertIn(b"the time is up", read_line(recorder.stderr.fileno()))
        self.assertEqual(self.finish(recorder, b"text", status=0).stdout, b"text")
