"""python -m bench.spread HARNESS.py FLAG...: how far the speedup moves over reruns.

It gives the same flags, which must name one model, to a script of PyTorch's benchmarks/dynamo and
to `ptiming run`, in turns. A first run of each fills the compiler's caches, and is not counted.
"""

import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.tables import header, row

RERUNS = 10


def run(command):
    with tempfile.TemporaryDirectory() as folder:
        output, began = Path(folder, "out.csv"), time.perf_counter()
        subprocess.run([*command, "--output", output], check=True, capture_output=True)
        seconds = time.perf_counter() - began
        with output.open() as file:
            return float(next(csv.DictReader(file))["speedup"]), seconds


def main():
    harness, *flags = sys.argv[1:]
    commands = {
        "PyTorch's harness": [sys.executable, harness, *flags],
        "`ptiming run`": [sys.executable, "-m", "ptiming", "run", "--suite", harness, *flags],
    }
    rounds = [[run(command) for command in commands.values()] for _ in range(RERUNS + 1)][1:]
    header("", "Median speedup", "Standard deviation", "Range", "Wall time")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        speedups, seconds = zip(*runs, strict=True)
        row(
            name,
            f"{statistics.median(speedups):.3f}",
            f"{statistics.stdev(speedups) / statistics.mean(speedups):.1%}",
            f"{min(speedups):.3f}-{max(speedups):.3f}",
            f"{statistics.mean(seconds):.1f} s",
        )


if __name__ == "__main__":
    main()
