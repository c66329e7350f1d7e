"""The time to import, in fresh processes that take turns."""

import statistics
import subprocess
import sys

from bench.tables import header, row

RUNS = 15
STATEMENTS = "import numpy", "import ptiming", "from ptiming import compare"


def seconds_for(statement):
    program = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def main():
    rounds = [list(map(seconds_for, STATEMENTS)) for _ in range(RUNS)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    header("Statement", f"Median of {RUNS}", "Against NumPy")
    for statement, seconds in zip(STATEMENTS, medians, strict=True):
        row(f"`{statement}`", f"{seconds * 1e3:.1f} ms", f"{seconds / medians[0]:.2f}x")
