"""Wall time past the budget and peak memory, each run in a fresh process, with precision=0."""

import json
import subprocess
import sys
import time
from pathlib import Path

import ptiming
from bench.loads import LOADS
from bench.tables import header, row
from bench.workloads import hashers

CASES = {
    "quiet": [
        ("50 µs", 1),
        ("50 µs", 10),
        ("50 µs", 100),
        ("empty, singly", 1),
        ("empty, singly", 10),
    ],
    "bursty": [("50 µs", 1), ("50 µs", 10)],
}


def peak_bytes():
    # Not ru_maxrss, which starts from the parent's.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def one_run(calls, budget):
    if calls == "50 µs":
        sides, setup = hashers(1, seconds=5e-5), None
    else:
        sides, setup = (int, int), int
    ptiming.compare(*sides, budget=0.01, progress=False)  # Page in the code that it runs.
    before, start = peak_bytes(), time.perf_counter()
    result = ptiming.compare(*sides, setup=setup, budget=budget, precision=0, progress=False)
    past = time.perf_counter() - start - budget
    return past, 2 * len(result.baseline.times), peak_bytes() - before


def main():
    header("Load", "Calls", "Budget", "Past the budget", "Timed samples", "Peak bytes a sample")
    for load, running in LOADS.items():
        for calls, budget in CASES[load]:
            command = [sys.executable, "-m", "bench.scaling", calls, str(budget)]
            with running():
                past, samples, peak = json.loads(subprocess.check_output(command))
            row(load, calls, f"{budget} s", f"{past:+.3f} s", f"{samples:,}", round(peak / samples))


if __name__ == "__main__":
    print(json.dumps(one_run(sys.argv[1], float(sys.argv[2]))))
