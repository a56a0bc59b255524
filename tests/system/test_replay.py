"""`record --state`, and the registers and memory that replay gives."""

import errno
import json
import mmap
import os
import random
import shutil
import signal
import struct
import subprocess
import sys

import state_log
from harness import (BUILD, ENVIRONMENT, EXIT_RECORDER_FAILED, ORACLE, PROGRAMS, SOURCE, SystemTest,
                     cases, read_line, wait_until)

REWIND = BUILD / "examples/rewind"
REPLAYED = PROGRAMS / "replayed"
WORKLOADS = SOURCE / "bench/workloads.sh"
HARD = sorted(path.stem for path in (SOURCE / "tests/programs/hard").iterdir())
RDI = 5


def address_of(symbol):
    table = subprocess.check_output(["nm", REPLAYED], text=True).splitlines()
    return next(int(line.split()[0], 16) for line in table if line.endswith(" " + symbol))


class Stateful(SystemTest):
    options = ["--state"]

    def recording(self, *command):
        return [self.backtrail, "record", *self.options, "-o", self.trail, "--", *command]

    def verify(self, status=0):
        return json.loads(self.read("verify", "--json", status=status).stdout)

    def assert_verifies(self):
        verdict = self.verify()
        self.assertEqual(verdict["instructions"], self.info()["instructions"])
        return verdict

    def rewind(self, *words):
        lines = self.execute(REWIND, self.trail, *words).stdout.decode().splitlines()
        return [line.split()[1:] for line in lines]

    def samples(self):
        """The positions of all calls to sample()."""
        entry = address_of("sample")
        positions = []
        for stream in self.info()["streams"]:
            addresses = self.addresses("--stream", str(stream["id"]))
            positions += [f"{stream['id']}:{i + 1}" for i, a in enumerate(addresses) if a == entry]
        return positions

    def replayed_values(self, positions):
        """What was in the register, which must also be what was in memory."""
        place = f"*{address_of('seen'):#x}"
        rows = self.rewind(*(word for position in positions for word in (position, place)))
        values = [row[RDI] for row in rows[::2]]
        self.assertEqual(values, [row[0] for row in rows[1::2]])
        return values


class Verifies(Stateful):
    @cases({name: name for name in HARD})
    def test_hard(self, name):
        self.record(PROGRAMS / name)
        self.assert_verifies()

    @cases({name: name for name in ("gzip", "bzip2", "xz", "sqlite", "lua", "python", "cc1")})
    def test_workload(self, name):
        self.execute(WORKLOADS, "prepare", self.folder, "1")
        command = self.execute(WORKLOADS, "command", name, self.folder).stdout.split()
        self.record_like_native(*command)
        self.assertGreater(self.assert_verifies()["hashes"], 20)

    @cases({"threads": ["crowd", "threads", "200"], "processes": ["crowd", "processes", "20"],
            "spin_waits": ["steered", "turns"], "signal_storm": ["steered", "storm"],
            "vdso": ["vdso"]})
    def test_program(self, command):
        self.record(PROGRAMS / command[0], *command[1:])
        self.assert_verifies()

    def test_with_timing_and_a_small_cache(self):
        self.options = ["--state", "--timing", "--cache", "1"]
        self.record_like_native(sys.executable, "-ISc", "import json; print(json.dumps([1]))")
        self.assert_verifies()

    def test_killed_program(self):
        self.record(REPLAYED, "die", status=128 + signal.SIGKILL)
        self.assert_verifies()

    def test_attached_process(self):
        resident = self.start(PROGRAMS / "resident")
        pid = int(read_line(resident.stdout.fileno()))
        replayed = 0
        for cycle in range(20):
            result = self.execute(self.backtrail, "record", "--state", "-o", self.trail,
                                  "-p", str(pid), "--timeout", f"{5 * cycle + 1}ms", status=None)
            if b"ptrace is not permitted" in result.stderr:
                self.skipTest(result.stderr.decode())
            self.assertEqual(result.returncode, 0, self.describe(result))
            replayed += self.assert_verifies()["instructions"]
        self.assertGreater(replayed, 100000)
        self.assertEqual(self.finish(resident, status=0).stdout, b"unharmed: ok\n")


class Values(Stateful):
    def test_in_threads_children_and_after_exec(self):
        printed = self.record(REPLAYED, "family").stdout.decode().split()
        positions = self.samples()
        self.assertEqual(len(printed), 11)
        self.assertCountEqual(self.replayed_values(positions), printed)

    def test_seeking_back_and_forth_over_checkpoints(self):
        printed = self.record(REPLAYED, "churn").stdout.decode().split()
        listing = self.read("history", "--calls", "--function", "sample", "--all", "--json")
        calls = json.loads(listing.stdout)
        positions = [call["position"] for call in calls["items"]]
        self.assertEqual(len(positions), len(printed))
        order = random.Random(1).choices(range(len(printed)), k=40)
        self.assertEqual(self.replayed_values([positions[i] for i in order]),
                         [printed[i] for i in order])

    def test_with_the_program_and_its_input_gone(self):
        program = shutil.copy(REPLAYED, self.folder)
        (self.folder / "input").write_bytes(struct.pack("<QQ", 0x1234, 0x5678))
        self.record(program, "files")
        positions = self.samples()
        for name in ("replayed", "input", "output"):
            (self.folder / name).unlink()
        before = set(self.folder.iterdir())
        self.assertEqual(self.replayed_values(positions), ["1234", "5678"])
        self.assert_verifies()
        self.assertEqual(set(self.folder.iterdir()), before)

    def test_memory_shared_with_an_unrecorded_process(self):
        (self.folder / "input").write_bytes(bytes(8192))
        with open(self.folder / "input", "r+b") as file, mmap.mmap(file.fileno(), 0) as shared:
            recorder = self.start(*self.recording(REPLAYED, "share"))
            for turn in (1, 2, 3):
                wait_until(lambda: shared[0] == turn, "the program asks")
                shared[16], shared[8184], shared[8] = 0x10 + turn, 0x20 + turn, turn
            printed = self.finish(recorder, status=0).stdout.decode().split()
        self.assertEqual(printed, ["11", "21", "12", "22", "13", "23"])
        self.assertEqual(self.replayed_values(self.samples()), printed)
        self.assert_verifies()

    @cases({"plain": [], "faults": ["--faults"]})
    def test_registers_equal_ptraces(self, options):
        general = "10 5 11 12 13 14 4 19 9 8 7 6 3 2 1 0 16 18".split()
        row = struct.Struct("<8x27Q160x256s96x256s")
        if self.execute("setarch", "-R", "true", status=None).returncode:
            self.skipTest("this machine does not let ASLR be turned off")
        generator = SOURCE / "tests/programs/random/generate.py"
        self.execute(sys.executable, "-B", generator, "3", "random", *options)
        self.execute("setarch", "-R", ORACLE, "expected", "./random", "5",
                     env={**ENVIRONMENT, "SINGLE_STEP_REGISTERS": "1"})
        self.execute("setarch", "-R", *self.recording("./random", "5"))
        steps = list(row.iter_unpack((self.folder / "expected").read_bytes()))
        self.assertEqual(len(steps), self.info()["instructions"])

        chosen = random.Random(2).sample(range(len(steps)), 200)
        for index, replayed in zip(chosen, self.rewind(*(f"1:{i + 1}" for i in chosen))):
            *registers, low, high = steps[index]
            expected = [registers[int(i)] for i in general]
            got = [int(value, 16) for value in replayed[:18]]
            # Single-stepping shows in the flags, and in their copy in r11 after a system call.
            for values in (expected, got):
                values[17] &= ~0x10100
                values[11] &= ~0x100
            self.assertEqual(list(map(hex, got)), list(map(hex, expected)), f"at 1:{index + 1}")
            self.assertEqual(replayed[20:], [(low[i:i + 16] + high[i:i + 16]).hex()
                                             for i in range(0, 256, 16)], f"at 1:{index + 1}")


class Limits(Stateful):
    def test_io_uring_is_refused(self):
        self.assertEqual(int(self.record(REPLAYED, "io_uring").stdout, 16), errno.ENOSYS)
        self.assert_verifies()

    def test_unknown_call_ends_only_the_state(self):
        if self.execute(REPLAYED, "unknown", status=None).returncode:
            self.skipTest("this kernel has no io_setup")
        self.assert_says(self.record(REPLAYED, "unknown"), "the state of process .* ends at")
        self.assert_whole()
        self.assertIn(b"the state ends here", self.read("history", "--events").stdout)
        first, second = self.samples()
        self.assertEqual(self.replayed_values([first]), ["1"])
        self.assert_says(self.execute(REWIND, self.trail, second, status=1), "holds no state")
        verdict = self.verify(status=1)
        self.assertIsNone(verdict["divergence"])
        self.assertIn("system call 206", verdict["error"])

    def test_trail_without_state(self):
        self.options = []
        self.record("true")
        self.assert_says(self.read("verify", status=1), "record with --state")

    def test_trail_that_is_cut_short(self):
        self.record(REPLAYED, "churn")
        os.truncate(self.trail, self.trail.stat().st_size - 3000)
        verdict = json.loads(self.read("verify", "--json", status=None).stdout)
        self.assertIsNone(verdict["divergence"])
        self.assertGreater(verdict["instructions"], 10 ** 8)

    def test_unmapped_memory(self):
        self.record(REPLAYED, "inputs")
        self.assert_says(self.execute(REWIND, self.trail, "1:1", "*8", status=1), "not all mapped")

    @cases({"ring": ["--ring", "1M"], "start": ["--start", "main"], "module": ["--module", "libc"]})
    def test_refuses(self, options):
        self.options = ["--state", *options]
        self.assert_says(self.record("true", status=EXIT_RECORDER_FAILED), "can't be used with")


class Tampering(Stateful):
    def tamper(self, change):
        (self.folder / "input").write_bytes(b"sixteen bytes...")
        self.record(REPLAYED, "files")
        state_log.rewrite(self.trail, change)

    def test_rewriting_alone_changes_nothing(self):
        self.tamper(lambda entry: None)
        self.assert_verifies()

    def test_other_data_from_a_read(self):
        changed = []

        def change(entry):
            if entry.kind == state_log.WRITE and entry.data == b"sixteen ":
                entry.data[7] = 0
                changed.append(entry.index)

        self.tamper(change)
        stream, index = map(int, self.verify(status=1)["divergence"].split(":"))
        self.assertEqual(stream, 1)
        self.assertGreater(index, changed[0])

    def test_other_result_parts_the_flow_at_its_branch(self):
        changed = []

        def change(entry):
            if entry.kind == state_log.RETURN and entry.fields[1] == 2 * 8:
                entry.fields[1] = 1  # -1
                changed.append(entry.index)

        self.tamper(change)
        verdict = self.verify(status=1)
        self.assertIn("went elsewhere", verdict["error"])
        # The call's wrapper compares the result, and branches.
        self.assertEqual(verdict["divergence"], f"1:{changed[0] + 2}")

    def test_other_hash(self):
        changed = []

        def change(entry):
            if entry.kind == state_log.RETURN and not changed:
                entry.fields[0] ^= 1
                changed.append(entry.index)

        self.tamper(change)
        self.assertEqual(self.verify(status=1)["divergence"], f"1:{changed[0]}")

    def test_feature_that_this_processor_lacks(self):
        def change(entry):
            if entry.kind == state_log.IMAGE:
                entry.data[:] = b"\xff" * len(entry.data)

        self.tamper(change)
        self.assertRegex(self.verify(status=1)["error"], r"this processor lacks \w+")

    def test_random_damage_is_survived(self):
        self.tamper(lambda entry: None)
        chance = random.Random(3)

        def change(entry):
            if entry.fields and chance.random() < 0.02:
                entry.fields[chance.randrange(len(entry.fields))] = chance.getrandbits(
                    chance.choice([4, 32, 47, 64]))
            if chance.random() < 0.003:
                entry.kind = chance.randrange(20)

        statuses = set()
        self.record(REPLAYED, "inputs")
        sound = self.trail.read_bytes()
        for _ in range(30):
            self.trail.write_bytes(sound)
            state_log.rewrite(self.trail, change)
            statuses.add(self.read("verify", status=None).returncode)
        self.assertEqual(statuses - {0}, {1})


class Chaos(Stateful):
    @cases({"lost_update": "deposit", "early_publication": "publish"})
    def test_race_shows_and_replays(self, race):
        for seed in range(20):
            self.options = ["--chaos", "--seed", str(seed)]
            if self.record(PROGRAMS / "races", race, status=None).returncode == 1:
                break
        else:
            self.fail("the race did not show in 20 runs")
        first = self.assert_verifies()
        self.assertEqual([self.verify() for _ in range(99)], [first] * 99)

    def test_correct_programs_stay_correct(self):
        self.options = ["--chaos"]
        self.record_like_native(PROGRAMS / "threads")
        self.assert_verifies()
