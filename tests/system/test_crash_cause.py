"""After a fault, `record --state` names the write that is to blame."""

import contextlib
import os
import signal
from pathlib import Path

from harness import BUILD, PROGRAMS, SystemTest, cases, wait_until

SCENES = PROGRAMS / "write_scenes"
CRASHED = 128 + signal.SIGSEGV
CAUSE_CHUNK_BYTES = 104
BLAMED = {
    "by_loop": ("overflow_by_loop", "pointer"),
    "by_memcpy": ("overflow_by_memcpy", "pointer"),
    "by_strcpy": ("overflow_by_strcpy", "pointer"),
    "by_read": ("overflow_by_read", "pointer"),
    "by_null": ("clear_balance", "pointer"),
    "bad_call": ("overflow_by_memcpy", "branch target"),
    "then_copied": ("overflow_twice", "branch target"),
}


class Cause(SystemTest):
    def recording_state(self, *command, output=None, options=()):
        output = output or self.trail
        return [self.backtrail, "record", "--state", *options, "-o", output, "--", *command]

    def cause(self):
        return self.assert_whole()["crash"]["cause"]

    @cases({scene: scene for scene in BLAMED})
    def test_scene(self, scene):
        function, role = BLAMED[scene]
        for program in (SCENES, PROGRAMS / "write_scenes_unoptimized"):
            result = self.execute(*self.recording_state(program, scene, "2000000"), status=CRASHED)
            self.assert_says(result, f"(?s)bad {role} came from.*{function}")
            cause = self.cause()
            callers = cause["stack"][cause["stack"].index(function):]
            self.assertEqual((cause["role"], callers[1]), (role, "corrupt"))

    def test_smashed_return_address(self):
        self.execute(*self.recording_state(BUILD / "crashy"), status=CRASHED)
        crash = self.assert_whole()["crash"]
        self.assertEqual(crash["cause"]["stack"][:3], ["copy_text", "parse_name", "parse_request"])
        self.assertEqual(crash["transfer"]["kind"], "return")
        self.read("verify")

    def test_index(self):
        self.execute(*self.recording_state(SCENES, "bad_index"), status=CRASHED)
        cause = self.cause()
        self.assertEqual((cause["role"], cause["function"]), ("index", "set_index"))

    def test_no_write_is_blamed_for_a_stack_overflow(self):
        program = PROGRAMS / "write_scenes_unoptimized"
        self.execute(*self.recording_state(program, "too_deep"), status=CRASHED)
        self.assertIsNone(self.cause())

    def test_info_does_not_replay(self):
        self.execute(*self.recording_state(SCENES, "by_loop"), status=CRASHED)
        self.backtrail = self.write_program("backtrail", self.backtrail.read_bytes())
        self.assert_says(self.read("verify", status=1), "runtime")
        self.assertRegex(self.read("info").stdout.decode(), "(?s)Cause.*overflow_by_loop")

    def test_pack_keeps_it(self):
        self.execute(*self.recording_state(SCENES, "by_null"), status=CRASHED)
        self.read("pack", "-o", self.folder / "packed.trail")
        self.trail = self.folder / "packed.trail"
        self.assertEqual(self.cause()["function"], "clear_balance")

    def test_can_be_skipped(self):
        command = self.recording_state(SCENES, "by_loop", options=["--no-cause"])
        self.execute(*command, status=CRASHED)
        self.assertIsNone(self.cause())

    def test_in_a_child(self):
        self.execute(*self.recording_state("sh", "-c", f"{SCENES} by_null; true"))
        self.assertEqual(self.cause()["function"], "clear_balance")

    def test_to_a_pipe(self):
        result = self.execute(*self.recording_state(SCENES, "by_null", output="-"), status=CRASHED)
        self.trail.write_bytes(result.stdout)
        self.assertEqual(self.cause()["function"], "clear_balance")

    def test_to_redirected_output(self):
        with self.trail.open("wb") as file:
            command = self.recording_state(SCENES, "by_null", output="-")
            self.execute(*command, status=CRASHED, stdout=file)
        self.assertEqual(self.cause()["function"], "clear_balance")

    @cases({"interrupted": signal.SIGINT, "killed": signal.SIGKILL})
    def test_trail_outlives_the_search(self, number):
        process = self.start(*self.recording_state(SCENES, "by_loop", "100000000"))
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")

        def is_replaying():
            with contextlib.suppress(OSError):
                for pid in children.read_text().split():
                    return Path(f"/proc/{pid}/comm").read_text().startswith("backtrail-repla")

        wait_until(is_replaying, "the replay starts")
        os.kill(process.pid, number)
        result = self.finish(process, status=CRASHED if number == signal.SIGINT else 128 + number)
        self.assertIsNone(self.cause())
        if number == signal.SIGINT:
            self.assert_says(result, "skipped")

    def test_damage_is_reported(self):
        self.execute(*self.recording_state(SCENES, "by_loop"), status=CRASHED)
        whole = self.trail.read_bytes()
        for distance in (1, CAUSE_CHUNK_BYTES - 20):
            damaged = bytearray(whole)
            damaged[-distance] ^= 1
            self.trail.write_bytes(damaged)
            result = self.read("info", status=1)
            self.assert_says(result, "damaged")
            self.assertIn(b"Call stack", result.stdout)
            self.assertNotIn(b"overflow_by_loop  scenes", result.stdout.split(b"Registers")[0])
