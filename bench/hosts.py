"""What a Recorder adds to a loop, and the page for a million samples."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ptiming
from bench.tables import header, row

SAMPLES = 100_000


def with_recorder():
    recorder = ptiming.Recorder()
    for _ in range(SAMPLES):
        with recorder.sample("eager"):
            pass


def by_hand():
    times = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        times.append(time.perf_counter() - start)


def nanoseconds(loop):
    began = time.perf_counter_ns()
    loop()
    return (time.perf_counter_ns() - began) / SAMPLES


def main():
    header("An empty sample, with its loop", "Median of 15")
    rounds = [(nanoseconds(with_recorder), nanoseconds(by_hand)) for _ in range(15)]
    names = "`Recorder.sample`", "Two `perf_counter` calls and an `append`"
    for name, times in zip(names, zip(*rounds, strict=True), strict=True):
        row(name, f"{statistics.median(times):.0f} ns")

    header("Timed samples", "Saved", "`ptiming report --html`", "Page")
    budget, count = 4.0, 0
    while count < 1_000_000:
        result = ptiming.compare(int, int, setup=int, budget=budget, precision=0, progress=False)
        count = 2 * len(result.baseline.times)
        budget *= 1.05e6 / count
    with tempfile.TemporaryDirectory() as folder:
        saved, page = Path(folder, "result.json"), Path(folder, "page.html")
        result.save(saved)
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "ptiming", "report", saved, "--html", page], check=True
        )
        seconds = time.perf_counter() - began
        sizes = f"{saved.stat().st_size / 1e6:.0f} MB", f"{page.stat().st_size / 1e3:.0f} kB"
        row(f"{count:,}", sizes[0], f"{seconds:.1f} s", sizes[1])
