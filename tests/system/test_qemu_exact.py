"""Under qemu-user, a trail has the instructions of QEMU's own single-step log."""

import array
import re
import shutil

import cross
from harness import PROGRAMS, SystemTest, cases

STEP = re.compile(rb"Trace \d+: \S+ \[\w+/(\w+)/|--- SIG(\w+) |getppid\(")
FAULTS = {b"SEGV", b"BUS", b"ILL", b"TRAP", b"FPE"}


def executed(log, repeats):
    """The log lists attempts. One that faults does not count, and neither do all but the last of
    a `rep` or an `execute`."""
    addresses = array.array("Q")
    fails_to_fetch = False
    for address, signal in STEP.findall(log):
        if address:
            if not (repeats and addresses and addresses[-1] == int(address, 16)):
                addresses.append(int(address, 16))
            continue
        if signal in FAULTS and not fails_to_fetch:
            addresses.pop()
        fails_to_fetch = not signal
    return addresses


class Exact(SystemTest):
    def assert_as_logged(self, qemu, *command, status=0, repeats=False):
        log = self.folder / "log"
        plain = self.execute(*qemu, "-singlestep", "-d", "exec,nochain,strace", "-D", log,
                             *command, status=status)
        recorded = self.execute(self.backtrail, "record", "--source", "qemu", "-o", self.trail,
                                "--", *command, status=status)
        self.assertEqual(recorded.stdout, plain.stdout)
        self.assertRegex(plain.stdout, b"handled 1[0-9] ")
        self.assert_whole()
        expected, actual = executed(log.read_bytes(), repeats), self.addresses()
        if actual != expected:
            at = next((i for i, pair in enumerate(zip(actual, expected)) if pair[0] != pair[1]),
                      min(len(actual), len(expected)))
            self.fail(f"at 1:{at + 1}: {[hex(a) for a in actual[at - 2:at + 3]]}, "
                      f"not {[hex(a) for a in expected[at - 2:at + 3]]}")

    @cases(cross.ISAS)
    def test_dynamic(self, isa):
        program = cross.build(isa, "cross/faults.c")
        self.assert_as_logged(cross.qemu(isa), program, repeats=isa == "s390x")

    @cases(cross.ISAS)
    def test_to_a_crash(self, isa):
        program = cross.build(isa, "cross/faults.c", "-static")
        for how in "store", "call":
            self.assert_as_logged(cross.qemu(isa), program, how, status=139,
                                  repeats=isa == "s390x")

    def test_x86_64(self):
        if not shutil.which("qemu-x86_64"):
            self.skipTest("qemu-user is not installed")
        self.assert_as_logged(["qemu-x86_64"], PROGRAMS / "cross_faults", repeats=True)
