"""`backtrail vm` on Debian's kernels. A boot costs seconds, so each test checks several things."""

import base64
import collections
import gzip
import json
import re

import cross
from guests import FREESTANDING, LINUX, GuestTest, logged_addresses, require
from harness import BUILD, SOURCE, cases

ARM = {part.replace("-", "_"): part for part in ("arm64", "armhf", "arm64-backports")}
TWO_CPUS = ["-smp", "2"]
SERVED = 6


class Linux(GuestTest):
    def threads(self, name):
        return [thread for thread in self.info()["threads"] if thread["name"] == name]

    def recorded_threads(self):
        return [thread for thread in self.info()["threads"] if thread["instructions"]]

    def started(self, output):
        """The pid and address of each `service`, in order."""
        return [(int(pid), int(address, 16))
                for pid, address in re.findall(rb"started (\d+) as \S+ at (\w+)", output)]

    def assert_stack_is_kept(self, pid, runs=1):
        """Through each fault, system call, switch and signal."""
        calls = json.loads(self.read("history", "--calls", "--all", "--json",
                                     "--tid", str(pid)).stdout)["items"]
        found = [(call["function"], call["depth"]) for call in calls
                 if call.get("function") in ("main", "serve")]
        depth = found[0][1]
        self.assertEqual(set(found), {("main", depth), ("serve", depth + 1)})
        self.assertEqual(found.count(("main", depth)), runs)

    def user_mode_steps(self, part, program):
        log = self.folder / "log"
        qemu = cross.qemu(LINUX[part]) if LINUX[part] else ["qemu-x86_64"]
        self.execute(*qemu, "-singlestep", "-d", "exec,nochain", "-D", log, program)
        return logged_addresses(log)

    @cases(ARM)
    def test_one_process_equals_user_mode_among_its_copies(self, part):
        program = self.install(part, "twin.c", "chosen", "left", "right", flags=FREESTANDING)
        qemu = self.linux(part, "left 1 & right 1 2 & chosen; wait; left", *TWO_CPUS)
        qemu[qemu.index("-append") + 1] += " kpti=1"
        self.execute(*self.vm("--scope", "process:chosen", qemu=qemu))
        self.assert_whole()
        [thread] = self.recorded_threads()
        self.assertEqual(thread["name"], "chosen")
        self.assertEqual(list(self.addresses("--pid", str(thread["pid"]))),
                         self.user_mode_steps(part, program))
        self.assertEqual([len(self.threads(name)) for name in ("left", "right")], [2, 1])

        events = collections.Counter(event.get("type") or event["event"]
                                     for event in self.events("--pid", str(thread["pid"])))
        self.assertEqual((events["exec"], events["syscall"], events["exit"]), (1, 65, 1))
        self.assertGreaterEqual(events["fault"], 64)

    def test_whole_boot_with_programs_at_random_addresses(self):
        self.install("arm64", "service.c", "service")
        qemu = self.linux("arm64", "service 1; service 2; service 3", *TWO_CPUS)
        qemu[qemu.index("-append") + 1] += " kpti=1"
        output = self.execute(*self.vm("--symfs", self.root, "--max-blocks", "40000",
                                       qemu=qemu)).stdout
        info = self.assert_whole()
        self.assertEqual(len(info["streams"]), 2)
        listed = {(thread["pid"], thread["name"]) for thread in info["threads"]}
        self.assertLessEqual({(1, "init"), (2, "kthreadd")}, listed)

        runs = self.started(output)
        self.assertEqual(len({address for _, address in runs}), 3)
        for pid, address in runs:
            functions = self.functions("--pid", str(pid))
            self.assertEqual([functions[name]["calls"] for name in ("serve", "help", "on_signal")],
                             [SERVED, 2, 2])
            self.assertEqual(self.addresses("--pid", str(pid)).count(address), SERVED)
            self.assertEqual([t["name"] for t in info["threads"] if t["pid"] == pid],
                             ["renamed", "helper", "helper"])
        self.assert_stack_is_kept(runs[0][0])

    def test_task_has_its_threads_and_the_kernels_work_until_exec(self):
        self.install("armhf", "service.c", "service", "other")
        qemu = self.linux("armhf", "other 1 & service 2 /bin/other 3; wait", *TWO_CPUS)
        output = self.execute(*self.vm("--scope", "task:service", "--symfs", self.root,
                                       qemu=qemu)).stdout
        self.assert_whole()
        pid = int(re.search(rb"started (\d+) as service", output)[1])
        self.assertEqual(len(self.started(output)), 3)
        self.assertEqual([thread["pid"] for thread in self.recorded_threads()], [pid] * 3)
        functions = self.functions()
        self.assertEqual([functions[name]["calls"] for name in ("serve", "help", "on_signal")],
                         [SERVED - 1, 2, 2])
        self.assert_stack_is_kept(pid)
        self.assertLessEqual({cpu["pid"] for cpu in self.info()["streams"]}, {0, pid})
        in_kernel = collections.Counter(address >= 0xc0000000 for address in self.addresses())
        self.assertGreater(min(in_kernel[True], in_kernel[False]), 10000)

    def test_process_by_pid_goes_on_across_exec(self):
        self.install("arm64", "service.c", "service", "other")
        qemu = self.linux("arm64", "echo 499 >/proc/sys/kernel/ns_last_pid;"
                          " service 1 /bin/other 2; service 3")
        output = self.execute(*self.vm("--scope", "process:500", "--symfs", self.root,
                                       qemu=qemu)).stdout
        self.assertEqual([pid == 500 for pid, _ in self.started(output)], [True, True, False])
        self.assertEqual({thread["pid"] for thread in self.recorded_threads()}, {500})
        self.assertEqual(self.functions()["serve"]["calls"], 2 * SERVED - 1)
        self.assertLess(max(self.addresses()), 1 << 48)
        self.execute(self.backtrail, "cut", "--pid", "500", "-o", "alone.trail", self.trail)
        self.execute(self.backtrail, "diff", self.trail, "alone.trail")
        events = self.events("--tid", "500")
        self.assertEqual([e["text"] for e in events if e["event"] == "exec"], ["service", "other"])
        self.assertEqual([e["event"] for e in events if e["event"].startswith("signal")],
                         ["signal", "signal_return"] * 4)
        self.assert_stack_is_kept(500, runs=2)

    def test_snapshot_on_panic_with_symbols_from_another_boot(self):
        listing = self.folder / "kallsyms"
        qemu = self.linux("arm64", "grep -i ' [tw] ' /proc/kallsyms | gzip | base64; echo")
        output = self.execute(*self.vm("--scope", "none", qemu=qemu)).stdout
        self.assertEqual(self.info()["instructions"], 0)
        listing.write_bytes(gzip.decompress(base64.b64decode(output.split(b"\r\n\r\n")[0])))

        qemu = self.linux("arm64", "echo c >/proc/sysrq-trigger", *TWO_CPUS)
        result = self.execute(*self.vm("--ring", "256K", "--snapshot-on", "panic",
                                       "--kallsyms", listing, qemu=qemu))
        self.assertNotIn(b"does not fit", result.stderr)
        position = re.search(rb"at (\S+), kernel panic: sysrq triggered crash", result.stderr)[1]
        self.assertEqual([path.name for path in self.folder.glob("*.*.trail")], ["test.1.trail"])
        self.trail = self.folder / "test.1.trail"
        self.assertIn(b"earlier history was dropped", self.read("history", "--events").stdout)
        calls = json.loads(self.read("history", "--calls", "--json", "--to", position,
                                     "--stream", position[:1], "--last", "3000").stdout)
        names = [item.get("function") for item in calls["items"]]
        self.assertLess(names.index("sysrq_handle_crash"), names.index("panic"))

    def test_x86_user_code_equals_user_mode(self):
        program = self.install("amd64", "twin.c", "twin", flags=FREESTANDING + [
            "-Wl,-Ttext-segment=0x10000000"])
        self.execute(*self.vm("--scope", "user", qemu=self.linux("amd64", "twin")))
        self.assert_whole()
        addresses = self.addresses()
        self.assertLess(max(addresses), 1 << 47)
        self.assertEqual([address for address in addresses if address >> 24 == 0x10],
                         self.user_mode_steps("amd64", program))

    @cases({"arm64": "arm64", "armhf": "armhf"})
    def test_demo(self, part):
        require(part)
        output = self.execute(SOURCE / "scripts/demo-vm", BUILD, part, self.trail).stdout
        self.assertRegex(output, rb"(?s)Hello, nobody.* other\n.*main.*greet.*checksum")
        self.assertEqual(self.functions()["greet"]["calls"], 2)
