"""Forks and unloaded libraries under GDB. Its native debugging is the oracle."""

import re

from harness import PROGRAMS, cases
from test_gdb_live import MODES, QUIET, LiveTest, as_options, show

FAMILY = PROGRAMS / "family"
PLUGINS = [PROGRAMS / f"libplugin_{name}.so" for name in ("triple", "quintuple", "triple")]
HOST = PROGRAMS / "plugin_host"
HIT = ["continue", show("$_inferior", "amount", "total")]


class Forking(LiveTest):
    @cases({"fork": "fork", "spawn": "spawn"})
    def test_catching(self, how):
        self.assert_like_native(["catch fork", "catch vfork", "continue", show("total"),
                                 "break add", *HIT, "continue", show("$_exitcode")], how,
                                program=FAMILY)
        self.assertRegex(self.output, r"Catchpoint \d \(v?forked process \d+\)")

    @cases({"fork": ("fork", 2), "exec": ("exec", 3), "spawn": ("spawn", 1)})
    def test_following_the_child(self, case):
        how, hits = case
        self.assert_like_native(["set follow-fork-mode child", "break add", *HIT * (1 + hits),
                                 "continue", show("$_exitcode")], how, program=FAMILY)
        self.assertRegex(self.output, "status [35]00")

    def test_the_child_crashes(self):
        self.assert_like_native(["set follow-fork-mode child", "continue", show("total"),
                                 "continue", show("$_exitsignal")], "crash", program=FAMILY)

    @cases({"fork": "fork", "spawn": "spawn"})
    def test_keeping_both(self, how):
        self.assert_like_native(["set detach-on-fork off", "set follow-fork-mode child",
                                 "break add", *HIT * 2, "delete", "continue", show("$_exitcode"),
                                 "inferior 1", "break add", *HIT, "continue", show("$_exitcode")],
                                how, program=FAMILY)

    def test_each_goes_back_on_its_own(self):
        self.debug(["set detach-on-fork off", "break await", "break add", "continue", "continue",
                    "reverse-continue", show("total"), "inferior 2", *HIT * 2, "reverse-continue",
                    show("amount", "total"), "inferior 1", show("total")], program=FAMILY)
        self.assert_shown(0, "2 10 1", "2 20 11", "10 1", 0)
        self.assert_whole()

    @cases(MODES)
    def test_threads_that_fork_at_once(self, options):
        self.debug(["break add", *HIT * 2, "continue"], "many", options=options, program=FAMILY)
        self.assert_shown("1 1 0", "1 2 1")
        self.assertEqual(len(re.findall("Detaching after v?fork", self.output)), 24, self.output)
        self.assertIn("status 0\n", self.output)
        self.assert_sound(options)

    @cases({"quitting": [], "detaching": ["detach"]})
    def test_leaving_at_a_fork(self, commands):
        self.debug(["catch fork", "continue", *commands], program=FAMILY)
        self.assertEqual("status 300" in self.output, bool(commands), self.output)
        self.assert_whole()


class Plugins(LiveTest):
    """GDB never removes a breakpoint in a library that was unloaded."""

    START = ["set breakpoint pending on", "break triple"]

    def stops(self):
        return re.findall(r"^(?:Breakpoint 1, (?:0x\w+ in )?(\w+)|No more)", self.output,
                          re.MULTILINE)

    def test_live(self):
        self.debug([*self.START, *["continue"] * 3], *PLUGINS, program=HOST)
        self.assertEqual(self.stops(), ["triple"] * 2, self.output)
        self.assertIn("51 same address", self.output)
        self.assertIn("exited normally", self.output)

    def test_in_a_flow_trail(self):
        self.record(HOST, *PLUGINS)
        commands = as_options([*self.START, *["reverse-continue"] * 3, *["continue"] * 3])
        self.output = self.execute(self.backtrail, "gdb", *QUIET, *commands,
                                   self.trail).stdout.decode()
        self.assertEqual(self.stops(), ["triple", "triple", ""] * 2, self.output)
