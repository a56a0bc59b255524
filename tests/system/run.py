#!/usr/bin/python3 -B
"""Runs system tests: run.py [--list] [PREFIX]...

A test is named TOPIC.CASE, after test_TOPIC.py and its method test_CASE. A whole name selects
that test alone. Exits with 77 if every selected test was skipped.
"""

import sys
import unittest
from pathlib import Path

EXIT_SKIPPED = 77


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def discover(prefixes):
    """CTest starts this once for each test, so it loads only the topic that is asked for."""
    topics = {prefix.partition(".")[0] if "." in prefix else "*" for prefix in prefixes}
    loader = unittest.TestLoader()
    suite = loader.discover(str(Path(__file__).parent),
                            f"test_{topics.pop() if len(topics) == 1 else '*'}.py")
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    tests = {}
    for test in flatten(suite):
        topic, _, case = (part.removeprefix("test_") for part in test.id().split("."))
        if tests.setdefault(f"{topic}.{case}", test) is not test:
            sys.exit(f"two tests are named {topic}.{case}")
    return tests


def main(arguments):
    tests = discover(arguments)
    if arguments == ["--list"]:
        print("\n".join(tests))
        return 0
    chosen = []
    for prefix in arguments or [""]:
        names = [prefix] if prefix in tests else [n for n in tests if n.startswith(prefix)]
        if not names:
            sys.exit(f"no test's name starts with {prefix}; see --list")
        chosen += [tests[name] for name in names]
    result = unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite(chosen))
    if not result.wasSuccessful():
        return 1
    return EXIT_SKIPPED if len(result.skipped) == len(chosen) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
