"""Prints the table of conformance-tests/SDKS.md from three reports of `udsink check --json`."""

import json
import sys
from collections import Counter
from pathlib import Path

WORDS = {"passed": "pass", "known_failure": "**fail**", "skipped": "skipped"}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    reports = [json.loads(Path(path).read_text())["cases"] for path in sys.argv[1:]]
    row("Case", "Level", "udsink", "`numaflow`", "`pynumaflow`")
    row(*["---"] * 5)
    for cases in zip(*reports, strict=True):
        words = [WORDS[case["verdict"]] for case in cases]
        if set(words) != {"pass"}:
            row(f"`{cases[0]['id']}`", cases[0]["level"], *words)
    summaries = [Counter((c["verdict"], c["level"]) for c in cases) for cases in reports]
    for verdict, name in ("passed", "Passed"), ("known_failure", "Failed"), ("skipped", "Skipped"):
        for level in "MUST", "SHOULD":
            row(f"**{name}**", level, *[summary[verdict, level] for summary in summaries])


if __name__ == "__main__":
    main()
