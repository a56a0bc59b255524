"""The benchmark runs, and notices a recorder that changes a program's output."""

import json
import sys

from harness import SOURCE, SystemTest


class Bench(SystemTest):
    def bench(self, backtrail, **options):
        return self.execute(
            sys.executable, "-B", SOURCE / "bench/run.py", "--backtrail", backtrail, "--size", "1",
            "--ring-seconds", "1", "--repeats", "1",
            "--workloads", "gzip", "--tools", "none", "--json", "results.json",
            "--parts", "record,timing,startup,report,length,ring,modules,replay,who-wrote",
            **options,
        )

    def test_smallest_run_gives_every_figure(self):
        self.assertIn(b"| gzip | geomean |", self.bench(self.backtrail).stdout)
        results = json.loads((self.folder / "results.json").read_text())
        self.assertGreater(results["workloads"]["gzip"]["instructions"], 10**7)
        self.assertEqual([figure["verdict"] for figure in results["figures"]], ["not judged"] * 23)

    def test_changed_output_is_refused(self):
        script = f'#!/bin/sh\n[ "$1" != record ] || echo noise\nexec "{self.backtrail}" "$@"\n'
        result = self.bench(self.write_program("noisy", script.encode()), status=1)
        self.assert_says(result, "printed something else under backtrail")
