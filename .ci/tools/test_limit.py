import io
import os
import threading
import unittest
from unittest import mock

import limit


def run(script):
    output = io.BytesIO()
    return limit.run(["bash", "-c", script], output, threading.Event()), output.getvalue()


class Limits(unittest.TestCase):
    def test_a_step_gives_its_status_and_all_its_output(self):
        self.assertEqual(run("echo a; echo b >&2"), (None, b"a\nb\n"))
        failure, output = run("head -c 3000000 /dev/zero; exit 3")
        self.assertEqual((failure, len(output)), ("exit status 3", 3_000_000))

    def test_a_hung_test_is_named_and_its_processes_end(self):
        slow = "test a::b has been running for over 301 seconds"
        failure, output = run(f"setsid sleep 600 & echo $!; echo '{slow}'; trap wait EXIT; wait")
        self.assertEqual(failure, "test a::b ran for over 300 s")
        self.assertRaises(ProcessLookupError, os.kill, int(output.split()[0]), 0)

    def test_a_slow_test_that_has_finished_is_forgotten(self):
        for ending in b"test a::b ... ok\n", b"test result: ok. 1 passed\n":
            tests = limit.SlowTests()
            tests.read(b"..test a::b has been running ")
            tests.read(b"for over 301 seconds\n")
            self.assertEqual(tests.overdue(), ["a::b"])
            tests.read(ending)
            self.assertEqual(tests.overdue(), [])

    def test_a_step_that_hangs_is_ended(self):
        with mock.patch.object(limit, "STEP_SECONDS", 1):
            self.assertEqual(run("sleep 600")[0], "the step ran for over 1 s")
