"""Measures the figures of docs/performance.md, and rewrites its tables and its chart.

With no argument it measures the Rust sinks, which takes under three minutes once they are built,
and fails if a ratio is on the wrong side of its floor. With `python` it measures the Python SDK, and
with `delivery` the table of docs/delivery.md.

It needs Linux, a quiet machine, and the right to write to /var/run/numaflow, because the other
SDKs have fixed paths.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chart import chart

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BIN = TARGET / "release"
VENV = TARGET / "compat-venv"
PAGE = ROOT / "docs/performance.md"

OFFICIAL = [str(BIN / "ack-official")]
SAME_SOURCE = [str(BIN / "ack-udsink")]
BATCH = [str(BIN / "example-blackhole")]
PYTHON = [str(VENV / "bin/python"), str(ROOT / "dev/compat/ack.py")]
WORK = {
    "500 x 256 B": [],
    "100 x 64 KiB": ["--batch-size", "100", "--value-size", "64KiB"],
    "1 x 256 B": ["--batch-size", "1"],
}
HEADER = ["Messages/s", "MB/s", "CPU µs/message", "p50 µs", "p99 µs", "Peak MiB"]
RATIOS = {
    "Rate": "messages_per_second",
    "CPU/message": "cpu_us_per_message",
    "p50": "latency_p50_us",
    "Peak memory": "peak_memory_bytes",
}
# The least ratio for the rate, and the greatest for anything else.
FLOORS = {
    ("500 x 256 B", "same source"): {"Rate": 2.4, "CPU/message": 0.5, "Peak memory": 1.5},
    ("500 x 256 B", "`batch`"): {"Rate": 6, "Peak memory": 1.5},
    ("100 x 64 KiB", "same source"): {"Rate": 1.2},
    ("100 x 64 KiB", "`batch`"): {"Rate": 1.4, "Peak memory": 2.5},
    ("1 x 256 B", "same source"): {"p50": 1.1},
    ("1 x 256 B", "`batch`"): {"p50": 1.1},
}

Figures = dict[str, float]


def build(folder: str, *packages: str) -> None:
    cargo = ["cargo", "build", "--release", "--target-dir", str(TARGET)]
    subprocess.run([*cargo, *(f"-p{name}" for name in packages)], cwd=ROOT / folder, check=True)


def install_python_sdk() -> None:
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    pip = [str(VENV / "bin/pip"), "install", "-q", "-r", "dev/compat/requirements.txt"]
    subprocess.run(pip, cwd=ROOT, check=True)


def bench(
    sink: list[str], flags: list[str], against: list[str] | None = None
) -> dict[str, Figures]:
    command = [str(BIN / "udsink"), "bench", "--socket-dir", "/var/run/numaflow"]
    command += ["--duration", "1s", "--warm-up", "200ms", "--rounds", "5" if against else "3"]
    if against:
        command += ["--against", shlex.join(against)]
    report: dict[str, Figures] = json.loads(
        subprocess.check_output([*command, *flags, "--json", "--", *sink])
    )
    return report


def cells(figures: Figures) -> list[str]:
    return [
        f"{figures['messages_per_second']:,.0f}",
        f"{figures['megabytes_per_second']:,.0f}",
        f"{figures['cpu_us_per_message']:.2f}",
        f"{figures['latency_p50_us']:,.0f}",
        f"{figures['latency_p99_us']:,.0f}",
        f"{figures['peak_memory_bytes'] / 2**20:.1f}",
    ]


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def against_the_official_crate() -> tuple[dict[str, str], list[str]]:
    """The two tables, and a line for each floor that is missed."""
    ratios, absolute, bars, missed = [], [], {}, []
    for work, flags in WORK.items():
        for name, sink in (("same source", SAME_SOURCE), ("`batch`", BATCH)):
            report = bench(sink, flags, against=OFFICIAL)
            ratios.append([work, name])
            for column, key in RATIOS.items():
                ratio, floor = report["ratios"][key], FLOORS[work, name].get(column)
                is_rate = column == "Rate"
                note = f" ({'at least' if is_rate else 'at most'} {floor}x)" if floor else ""
                ratios[-1].append(f"{ratio:.2f}x{note}")
                if floor and (ratio < floor if is_rate else ratio > floor):
                    missed.append(f"{work}, {name}: {column} is {ratios[-1][-1]}")
            if sink is SAME_SOURCE:
                absolute.append([work, "`numaflow`", *cells(report["against"])])
                bars[work] = {"numaflow 0.6.0": 1.0}
            absolute.append([work, f"udsink, {name}", *cells(report["sink"])])
            bars[work][f"udsink, {name.strip('`')}"] = report["ratios"]["cpu_us_per_message"]
    PAGE.with_suffix(".svg").write_text(chart("CPU per message, against the official crate", bars))
    tables = {
        "ratios": table(["Work", "Handler", *RATIOS], ratios),
        "absolute": table(["Work", "Sink", *HEADER], absolute),
    }
    return tables, missed


def disk_rate(folder: str) -> float:
    """Messages a second, if a batch cost nothing but one write and one sync of its lines."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start, batches = time.monotonic(), 0
        while time.monotonic() - start < 0.5:
            file.write(b"x" * 257 * 500)
            os.fdatasync(file.fileno())
            batches += 1
        return batches * 500 / (time.monotonic() - start)


def adapters() -> str:
    subject = str(BIN / "bench-sinks")
    rows = [
        [name, *cells(bench([subject, mode], [])["sink"]), ""]
        for name, mode in (
            ("`each`, concurrency 32", "each"),
            ("`each`, adaptive up to 32", "each-adaptive"),
            ("`FanOut` of two", "fan-out"),
        )
    ]
    for name, mode in (("`Files`, one JSON Lines file", "files"), ("`Windowed`", "windowed")):
        with tempfile.TemporaryDirectory(dir=TARGET) as folder:
            disk = statistics.median(disk_rate(folder) for _ in range(3))
            figures = bench([subject, mode, folder], [])["sink"]
        share = f"{figures['messages_per_second'] / disk:.0%} of {disk:,.0f}"
        rows.append([name, *cells(figures), share])
    return table(["Sink", *HEADER, "Of the disk's rate"], rows)


def scaling() -> str:
    loads = {
        "500 a batch, 50 keys, 1 stream": (500, 50, 1),
        "5,000 a batch": (5000, 50, 1),
        "500 keys": (500, 500, 1),
        "10 streams": (500, 50, 10),
    }
    sinks = {
        "same source": SAME_SOURCE,
        "`batch`": BATCH,
        "`each`": [str(BIN / "bench-sinks"), "each"],
    }
    rows = []
    for name, (size, keys, streams) in loads.items():
        flags = f"--batch-size {size} --keys {keys} --streams {streams}".split()
        rows.append([name])
        for sink in sinks.values():
            figures = bench(sink, flags)["sink"]
            mebibytes = figures["peak_memory_bytes"] / 2**20
            rows[-1].append(f"{figures['cpu_us_per_message']:.2f} µs, {mebibytes:.1f} MiB")
    return table(["Load", *sinks], rows)


def rewrite(page: Path, tables: dict[str, str]) -> None:
    text = page.read_text()
    for name, rows in tables.items():
        text = re.sub(rf"(<!-- {name} -->\n\n)(\|.*\n)*", rf"\g<1>{rows}\n", text)
    page.write_text(text)


def performance() -> None:
    build(".", "udsink-cli", "bench-sinks", "example-blackhole")
    # One at a time, so that neither SDK gets the features that the other turns on.
    build("dev/compat", "compat-udsink")
    build("dev/compat", "compat-official")
    tables, missed = against_the_official_crate()
    tables |= {"adapters": adapters(), "scaling": scaling()}
    rewrite(PAGE, tables)
    print(tables["ratios"])
    if missed:
        sys.exit("\n".join(["These ratios miss their floors:", *missed]))


def python() -> None:
    build(".", "udsink-cli", "bench-sinks", "example-blackhole")
    install_python_sdk()
    rows = [[work, *cells(bench(PYTHON, flags)["sink"])] for work, flags in WORK.items()]
    rewrite(PAGE, {"python": table(["Work", *HEADER], rows)})


def delivery() -> None:
    build(".", "udsink-cli", "bench-sinks", "example-webhook", "example-bulk")
    rows = subprocess.check_output([BIN / "bench-delivery", BIN], text=True)
    unlimited = os.environ | {"UDSINK_DIVERT_LIMIT": "none"}
    costs = subprocess.check_output([BIN / "bench-delivery", "scaling"], text=True, env=unlimited)
    rewrite(PAGE, {"delivery": rows.strip(), "costs": costs.strip()})


def main() -> None:
    parts = {"performance": performance, "python": python, "delivery": delivery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="performance")
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
