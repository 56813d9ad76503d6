"""Runs the scripts in .ci/steps: two groups at a time, and a group's steps in turn."""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

STEPS = Path(".ci/steps")
# The longest first, and one that mostly waits beside one that mostly compiles.
ORDER = ["quick", "images", "compat", "servers", "packages", "lint"]
# `--tests` gives the dependencies the features that they have under `cargo test`.
BUILD = ["cargo", "build", "--locked", "--workspace", "--all-features", "--bins", "--tests"]
# `timeout` signals the step's whole process group. The 20 s are for its `trap` to stop its servers.
LIMIT = ["timeout", "--verbose", "--kill-after=20s", "25m"]


class Run:
    def __init__(self, side_by_side: bool) -> None:
        self.side_by_side = side_by_side
        self.start = time.monotonic()
        self.stop = threading.Event()
        self.printing = threading.Lock()
        self.running: set[subprocess.Popen[bytes]] = set()
        self.results: list[tuple[str, float, str | None]] = []

    def say(self, text: str) -> None:
        print(f"=== [{time.monotonic() - self.start:.0f}s] {text}", flush=True)

    def step(self, name: str, command: list[str], live: bool) -> bool:
        """Unless `live`, the output is held to the end, so that two steps' lines do not mix."""
        with self.printing:
            self.say(f"{name} started")
        start = time.monotonic()
        with tempfile.TemporaryFile() as held:
            step = subprocess.Popen(
                LIMIT + command,
                stdin=subprocess.DEVNULL,
                stdout=None if live else held,
                stderr=subprocess.STDOUT,
            )
            self.running.add(step)
            status = step.wait()
            self.running.remove(step)
            failure = f"exit status {status}" if status else None
            with self.printing:
                held.seek(0)
                shutil.copyfileobj(held, sys.stdout.buffer)
                self.say(f"{name} FAILED: {failure}" if failure else f"{name} passed")
                self.results.append((name, time.monotonic() - start, failure))
        return failure is None

    def interrupt(self) -> None:
        self.stop.set()
        for step in list(self.running):
            step.terminate()

    def group(self, names: list[str]) -> None:
        for name in names:
            if not self.stop.is_set():
                self.step(name, ["bash", f"{STEPS / name}.sh"], live=not self.side_by_side)

    def report(self) -> bool:
        for name, seconds, failure in self.results:
            print(f"{seconds:6.0f}s  {name}" + (f"  FAILED: {failure}" if failure else ""))
        passed = not self.stop.is_set() and not any(failure for *_, failure in self.results)
        self.say("passed" if passed else "FAILED")
        return passed


def select() -> list[list[str]]:
    """The steps that the command line asks for, by group."""
    steps = sorted(f"{path.parent.name}/{path.stem}" for path in STEPS.glob("*/*.sh"))
    found = {step.split("/")[0] for step in steps}
    groups = [group for group in ORDER if group in found] + sorted(found - set(ORDER))
    parser = argparse.ArgumentParser(prog=".ci/run", epilog="steps: " + " ".join(steps))
    parser.add_argument("names", nargs="*", metavar="GROUP[/STEP]", help="by default, all")
    names = set(parser.parse_args().names or groups)
    if unknown := names - {*groups, *steps}:
        parser.error(f"no {min(unknown)}: the groups are {', '.join(groups)}; --help lists steps")
    chosen = [
        [step for step in steps if step.startswith(f"{group}/") and names & {group, step}]
        for group in groups
    ]
    return [group for group in chosen if group]


def main() -> int:
    groups = select()
    run = Run(side_by_side=len(groups) > 1)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: run.interrupt())
    if run.step("build", BUILD, live=True):
        with ThreadPoolExecutor(2) as lanes:
            list(lanes.map(run.group, groups))
    return 0 if run.report() else 1


if __name__ == "__main__":
    sys.exit(main())
