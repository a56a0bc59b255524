"""Runs tests/oracle/continuity.c on a test's trail."""

from harness import ORACLE


def assert_continuous(test):
    joints = test.execute(ORACLE.with_name("continuity"), test.trail).stdout
    test.assertGreater(int(joints), 0)
