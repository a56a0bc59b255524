"""Runs a module of Python's regression tests, and writes their verdicts to ./verdicts."""

import io
import sys
import unittest
from pathlib import Path

verdicts = Path("verdicts").resolve()
suite = unittest.defaultTestLoader.loadTestsFromName(sys.argv[1])
result = unittest.TextTestRunner(io.StringIO()).run(suite)
lines = [f"{result.testsRun} ran"]
lines += [f"{test.id()} skipped" for test, _ in result.skipped]
for test, traceback in result.errors + result.failures:
    lines.append(f"{test.id()} failed")
    print(test.id(), traceback, sep="\n", file=sys.stderr)
verdicts.write_text("\n".join(lines) + "\n")
