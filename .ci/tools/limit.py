"""Time limits for a step, and for each Rust test in it.

`cargo test` has no limit, but it names each test that has run for a minute. Reading that from the
output lets CI run the README's command as it is, and covers the tests of every other step too.
"""

import os
import re
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress
from typing import BinaryIO

STEP_SECONDS = 1500.0
TEST_SECONDS = 300.0
# For a step's `trap` to stop its servers and containers.
CLEAN_UP_SECONDS = 20.0

SLOW = re.compile(r"test (.+) has been running for over (\d+) seconds")
FINISHED = re.compile(r"test (.+) \.\.\. ")


class SlowTests:
    """When each test that is known to be running began."""

    def __init__(self) -> None:
        self.began: dict[str, float] = {}
        self.partial = b""

    def read(self, output: bytes) -> None:
        *lines, self.partial = (self.partial + output).split(b"\n")
        for line in (line.decode(errors="replace") for line in lines):
            if slow := SLOW.search(line):
                self.began[slow[1]] = time.monotonic() - int(slow[2])
            elif finished := FINISHED.match(line):
                self.began.pop(finished[1].removesuffix(" - should panic"), None)
            elif line.startswith(("test result: ", "error: test failed")):
                self.began.clear()

    def overdue(self) -> list[str]:
        return [name for name, at in self.began.items() if time.monotonic() - at > TEST_SECONDS]


def family(root: int) -> list[int]:
    """A process and its descendants. A process group would miss the sinks, which get their own."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    parents = {int(pid): int(parent) for pid, parent in map(str.split, table.splitlines())}
    found = [root]
    for member in found:
        found += [pid for pid, parent in parents.items() if parent == member]
    return found


def end(step: subprocess.Popen[bytes]) -> None:
    processes = family(step.pid)
    for number in signal.SIGTERM, signal.SIGKILL:
        for pid in processes:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
        with suppress(subprocess.TimeoutExpired):
            step.wait(CLEAN_UP_SECONDS)


def run(command: list[str], output: BinaryIO, stop: threading.Event) -> str | None:
    """Runs a command, copying what it prints to `output`. Returns why it failed, if it did."""
    deadline = time.monotonic() + STEP_SECONDS
    tests = SlowTests()
    step = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert step.stdout
    with step.stdout as pipe:
        while True:
            # A server that the step left behind may hold the pipe, so its end is not waited for.
            status = step.poll()
            ready, _, _ = select.select([pipe], [], [], 0.2 if status is None else 0)
            printed = os.read(pipe.fileno(), 1 << 20) if ready else b""
            output.write(printed)
            output.flush()
            tests.read(printed)
            if status is not None:
                return f"exit status {status}" if status else None
            if ready and not printed:
                with suppress(subprocess.TimeoutExpired):
                    step.wait(0.2)
            if overdue := tests.overdue():
                failure = f"test {', '.join(overdue)} ran for over {TEST_SECONDS:.0f} s"
            elif time.monotonic() > deadline:
                failure = f"the step ran for over {STEP_SECONDS:.0f} s"
            elif stop.is_set():
                failure = "interrupted"
            else:
                continue
            end(step)
            return failure
