"""Searching a replay for breakpoints and watched memory."""

import json
import os

from harness import BUILD, PROGRAMS, SOURCE, SystemTest, cases


class Search(SystemTest):
    def record_state(self, *command):
        return self.execute(self.backtrail, "record", "--state", "-o", self.trail, "--", *command)

    @cases({"one": 1, "two": 2})
    def test_stops_are_those_of_single_stepping(self, seed):
        self.record_state("sort", "-o", "sorted", SOURCE / "README.md")
        counts = self.execute(BUILD / "check_search", self.trail, str(seed)).stdout.split()
        self.assertGreater(min(map(int, counts)), 5, counts)

    def test_page_that_is_busy_and_quiet_by_turns(self):
        seasons = int(self.record_state(PROGRAMS / "seasons").stdout)
        writes = json.loads(self.read("who-wrote", "--json", "--all", "page.rare").stdout)["writes"]
        self.assertEqual(sum("main" in write.get("stack", []) for write in writes), seasons)

    @cases({"one_core": 1, "two_cores": 2})
    def test_early_write_in_a_long_run(self, cores):
        allowed = sorted(os.sched_getaffinity(0))
        if len(allowed) < cores:
            self.skipTest("this machine has one core")
        self.record_state(PROGRAMS / "seasons")
        found = self.execute("taskset", "-c", ",".join(map(str, allowed[:cores])), self.backtrail,
                             "who-wrote", "--json", "page.early", self.trail)
        write = json.loads(found.stdout)
        self.assertEqual((write["stack"][0], write["new_bytes"][:4]), ("write_early", "2a00"))
