"""Threads, processes, signals and crashes under qemu-user, and what is said when it can't work."""

import json
import os
import shutil
import signal

import cross
from harness import ENVIRONMENT, PROGRAMS, SystemTest, cases, read_line, wait_until

SOME_ISAS = {isa: isa for isa in ("thumb", "s390x")}


class QemuTest(SystemTest):
    def events(self, kind, *arguments):
        listing = json.loads(self.read("history", "--events", "--json", *arguments).stdout)
        return [item for item in listing["items"] if item["event"] == kind]

    def exits(self, stream):
        """The code, and the signal."""
        [event] = self.events("exit", "--stream", str(stream["id"]))
        return event.get("code"), event.get("signal")

    def costs(self, *arguments):
        """What one call costs, of each function that always costs the same."""
        functions = self.functions(*arguments)
        return {name: functions[name]["total"] / functions[name]["calls"]
                for name in ("work", "load_wide") if name in functions}


class Tasks(QemuTest):
    @cases(cross.ISAS)
    def test_threads(self, isa):
        self.assertEqual(self.record(cross.build(isa, "cross/tasks.c"), "threads").stdout,
                         b"4000\n")
        streams = self.assert_whole()["streams"]
        self.assertEqual([stream["name"] for stream in streams], ["tasks"] + ["worker"] * 4)
        self.assertEqual(len({stream["tid"] for stream in streams}), 5)
        alone = self.costs("--stream", "1")
        self.assertEqual(len(alone), 2)
        for stream in streams[1:]:
            self.assertEqual(self.costs("--stream", str(stream["id"])), alone)

    @cases(cross.ISAS)
    def test_signals_at_any_block(self, isa):
        program = cross.build(isa, "cross/tasks.c")
        self.record(program)
        calm = self.functions()
        ticks = int(self.record(program, "timer").stdout)
        stormy = self.functions()
        self.assertGreaterEqual(stormy["tick"]["calls"], ticks)
        for name in "work", "step":
            self.assertEqual(stormy[name]["self"], calm[name]["self"] * stormy["work"]["calls"])
        self.assertEqual(stormy["step"]["calls"], 100000 * stormy["work"]["calls"])

    @cases(SOME_ISAS)
    def test_children(self, isa):
        result = self.record(cross.build(isa, "cross/tasks.c"), "fork")
        self.assertEqual(result.stdout, b"0x300\n0x9\n0xf\n")
        parent, *children = self.assert_whole()["streams"]
        self.assertEqual([*map(self.exits, children)], [(3, None), (None, 9), (None, 15)])
        for child in children:
            self.assertEqual(self.costs("--stream", str(child["id"]))["work"],
                             self.costs("--stream", "1")["work"])

    def test_exec_of_another_isa(self):
        first, second = (cross.build(isa, "cross/tasks.c") for isa in ("thumb", "s390x"))
        self.assertEqual(self.record(first, "exec", second, "alias", "a,b").stdout, b"alias a,b\n")
        self.assertEqual(self.assert_whole()["exit"], {"code": 0})
        self.assertEqual([event["text"] for event in self.events("exec")],
                         [str(first), str(second)])

    def test_exec_of_a_native_program(self):
        program = cross.build("thumb", "cross/tasks.c")
        self.record(program, "exec", "/bin/sh", "sh", "-c", "exit 7", status=7)
        info = self.info()
        self.assertEqual((info["gaps"], info["exit"]), (1, {"code": 7}))
        self.assertIn(b"does not run under QEMU", self.read("info").stdout)

    def test_script(self):
        program = cross.build("thumb", "cross/tasks.c")
        script = self.write_program("script", b"#!%s word\n" % bytes(program))
        self.assertEqual(self.record(script).stdout, b"%s word\n" % bytes(program))
        self.assert_whole()

    def test_x86(self):
        cross.build("thumb", "cross/tasks.c")
        self.execute(self.backtrail, "record", "--source", "qemu", "-o", self.trail, "--",
                     PROGRAMS / "cross_tasks", "threads")
        self.assertEqual(self.costs("--stream", "2"), self.costs("--stream", "1"))
        native = self.execute(PROGRAMS / "exit_32", status=None)
        self.record(PROGRAMS / "exit_32", status=native.returncode)
        self.assertIn(b"exit(", self.read("history", "--events").stdout)

    def start_echo(self):
        recorder = self.start(*self.recording(cross.build("thumb", "cross/tasks.c"), "echo"))
        self.echo(recorder)
        return recorder

    def echo(self, process):
        process.stdin.write(b"line\n")
        process.stdin.flush()
        self.assertEqual(read_line(process.stdout.fileno()), b"line\n")

    def test_outlives_its_recorder(self):
        recorder = self.start_echo()
        recorder.kill()
        self.echo(recorder)
        self.echo(recorder)

    def test_killed(self):
        recorder = self.start_echo()
        children = f"/proc/{recorder.pid}/task/{recorder.pid}/children"
        with open(children) as file:
            os.kill(int(file.read()), signal.SIGKILL)
        self.finish(recorder, status=137)
        self.assertEqual(self.assert_whole()["exit"]["signal"], 9)
        self.assertEqual(self.functions()["work"]["calls"], 21)

    def test_killed_while_busy(self):
        self.record(cross.build("thumb", "cross/tasks.c"), "kill", status=137)
        self.assert_whole()
        self.assertEqual(self.costs("--stream", "2")["work"], self.costs("--stream", "1")["work"])

    def test_signal_is_passed_on(self):
        recorder = self.start_echo()
        recorder.terminate()
        wait_until(lambda: recorder.poll() is not None, "the recorder ends")
        self.finish(recorder, status=143)
        self.assertEqual(self.assert_whole()["exit"]["signal"], 15)


class Crashes(QemuTest):
    def crash(self, isa, how):
        result = self.record(cross.build(isa, "cross/faults.c"), how, status=None)
        self.assertGreater(result.returncode, 128)
        return result, self.assert_whole()["crash"]

    @cases(cross.ISAS)
    def test_places(self, isa):
        result, crash = self.crash(isa, "store")
        self.assertEqual(crash["stack"][:3], ["bad_store", "die", "main"])
        self.assert_says(result, f"not permitted: {int(result.stdout.split()[-1], 16) + 4:#x}")
        self.assert_says(result, r"#0 +bad_store +faults\.c:\d+")

        result, crash = self.crash(isa, "call")
        self.assertEqual(crash["stack"][1:4], ["bad_call", "die", "main"])
        self.assert_says(result, "SIGSEGV.*not mapped: 0x1000")

        _, crash = self.crash(isa, "instruction")
        self.assertEqual(crash["stack"][:3], ["bad_instruction", "die", "main"])

        result, crash = self.crash(isa, "abort")
        self.assertRegex(" ".join(crash["stack"]), "raise abort die main")
        self.assert_says(result, "SIGABRT.*tgkill")

    @cases(SOME_ISAS)
    def test_no_room_for_the_handler(self, isa):
        _, crash = self.crash(isa, "overflow")
        self.assertEqual(set(crash["stack"][:20]), {"overflow"})

    @cases({isa: isa for isa in ("thumb", "aarch64")})
    def test_fault_that_qemu_raises(self, isa):
        result, crash = self.crash(isa, "misaligned")
        self.assertIn("misaligned", crash["stack"][:2])
        address = result.stdout.split()[-1].decode()
        self.assert_says(result, f"SIGBUS .misaligned address: {address}")

    def test_in_a_thread(self):
        result = self.record(cross.build("thumb", "cross/tasks.c"), "crash", status=139)
        self.assert_says(result, "not mapped: 0x8")
        info = self.assert_whole()
        self.assertEqual((info["crash"]["position"][:2], info["crash"]["stack"][0]),
                         ("3:", "crash_thread"))
        self.assertEqual([*map(self.exits, info["streams"])], [(None, 11)] * 3)

    def test_ring(self):
        program = cross.build("aarch64", "cross/tasks.c")
        self.execute(self.backtrail, "record", "--ring", "64K", "-o", self.trail, "--", program,
                     "crash", status=139)
        [self.trail] = self.folder.glob("*.trail")
        self.assertEqual(self.info()["crash"]["stack"][0], "crash_thread")


class Rebuilds(QemuTest):
    @cases({"thumb": ("thumb", "sha1"), "s390x": ("s390x", "sha1"), "no_id": ("aarch64", "none")})
    def test_rebuilt_while_it_runs(self, case):
        isa, build_id = case
        old, new = (cross.build(isa, "cross/replaced.c", f"-DNAME={name}",
                                f"-Wl,--build-id={build_id}") for name in ("old", "newer"))
        program = shutil.copy2(old, self.folder / "program")
        self.record(program, shutil.copy2(new, self.folder / "next"))
        report = self.read("report")
        self.assert_says(report, "program has changed")
        self.assertNotIn(b"newer", report.stdout)
        shutil.copy2(old, program)
        self.assertEqual(self.functions()["old"]["calls"], 1)

    def test_replaced_by_its_copy_before_it_runs(self):
        built = cross.build("aarch64", "cross/replaced.c", "-DNAME=old", "-shared", "-fPIC",
                            "-nostartfiles")
        library, copy = (shutil.copy(built, self.folder / name) for name in ("library", "copy"))
        self.record(cross.build("aarch64", "cross/replaced.c", "-DNAME=own"), copy, library)
        self.assertEqual(self.functions()["old"]["calls"], 1)


class Refusals(QemuTest):
    def refuse(self, *arguments, status=125, **options):
        result = self.execute(self.backtrail, "record", "-o", self.trail, *arguments,
                              status=status, **options)
        self.assertFalse(self.trail.exists())
        return result

    def setUp(self):
        super().setUp()
        self.program = cross.build("aarch64", "cross/tasks.c")

    def test_no_qemu(self):
        result = self.refuse(self.program, env={**ENVIRONMENT, "PATH": "/nowhere"})
        self.assert_says(result, "qemu-aarch64 is not on the PATH.*apt install qemu-user")

    def test_no_plugin_support(self):
        qemu = self.write_program("qemu", b"#!/bin/sh\necho unknown option $1; exit 1\n")
        self.assert_says(self.refuse("--qemu", qemu, self.program),
                         "without plugin support.*apt install qemu-user")

    def test_untested_interface(self):
        self.assert_says(self.refuse("--qemu", PROGRAMS / "future_qemu", self.program),
                         "version 99 of the plugin interface.*apt install qemu-user")

    def test_qemu_of_another_isa(self):
        self.assert_says(self.refuse("--qemu", "qemu-s390x", self.program, status=126),
                         "qemu-s390x could not load")

    def test_native_only_option(self):
        self.assert_says(self.refuse("--state", self.program), "--state needs the native recorder")

    def test_native_source(self):
        self.assert_says(self.refuse("--source", "native", self.program, status=126),
                         "--source qemu")

    def test_sysroots(self):
        root = self.folder / "root"
        (root / "bin").mkdir(parents=True)
        program = root / "bin/program"
        program.write_bytes(self.program.read_bytes().replace(b"/lib/ld-", b"/lib/LD-"))
        program.chmod(0o755)
        self.assert_says(self.refuse(program, status=126),
                         "LD-linux-aarch64.*--sysroot.*libc6-arm64-cross")
        self.assert_says(self.refuse("--sysroot", root, program, status=126), "is not under")

        (root / "lib").mkdir()
        libraries = cross.sysroot("aarch64") / "lib"
        shutil.copy(libraries / "ld-linux-aarch64.so.1", root / "lib/LD-linux-aarch64.so.1")
        shutil.copy(libraries / "libc.so.6", root / "lib")
        self.record(program)
        self.assertIn(bytes(root / "lib/libc.so.6"), self.read("history", "--events").stdout)
