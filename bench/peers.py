"""RMS error of the speedup of a call against itself, in equal wall time. The best is in bold."""

import math
import statistics
import time

import torch

from bench import rivals
from bench.loads import LOADS
from bench.tables import header, row
from ptiming.data.units import duration

METHODS = {
    "ptiming": rivals.with_ptiming,
    "`torch.utils.benchmark`": rivals.with_torch,
    "`timeit`": rivals.with_timeit,
    "pyperf": rivals.with_pyperf,
    "pytest-benchmark": rivals.with_pytest_benchmark,
    "PyTorch's harness": rivals.as_pytorchs_harness,
}
# For each length of call, the seconds of a run, and the runs.
PLANS = {1e-7: (0.4, 15), 1e-5: (0.4, 15), 1e-3: (0.4, 15), 1e-1: (3, 8)}
MOST_SIZINGS = 20


def call_of(seconds):
    """A product of matrices, or where torch is too slow for that, an addition."""
    if seconds < 1e-6:
        return lambda: seconds + 1
    size = 16
    for _ in range(MOST_SIZINGS):
        x = torch.randn(size, size)
        call = lambda x=x, out=torch.empty_like(x): torch.mm(x, x, out=out)  # noqa: B008, E731
        if 0.9 < (short_by := seconds / rivals.pace(call)) < 1.1:
            break
        size = max(2, round(size * short_by ** (1 / 3)))
    return call


def errors(call, seconds, runs, wall):
    """The methods take turns, so that all of them meet the same machine."""
    logs = {name: [] for name in METHODS}
    for _ in range(runs):
        for name, method in METHODS.items():
            start = time.perf_counter()
            logs[name].append(math.log(method(call, call, seconds)))
            wall[name].append((time.perf_counter() - start) / seconds)
    return [math.sqrt(statistics.fmean(one**2 for one in found)) for found in logs.values()]


def percent(share):
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:#.2g}%"


def main():
    calls = {length: call_of(length) for length in PLANS}
    wall, table = {name: [] for name in METHODS}, []
    for method in METHODS.values():
        method(*[calls[1e-5]] * 2, 0.05)  # What it imports and calibrates once is not charged.
    header("Call", "Run", "Load", *METHODS)
    for length, (seconds, runs) in PLANS.items():
        call = calls[length]
        for load, running in LOADS.items():
            pace = duration(rivals.pace(call))
            with running():
                table.append(found := errors(call, seconds, runs, wall))
            cells = [f"**{percent(one)}**" if one == min(found) else percent(one) for one in found]
            row(pace, f"{seconds} s", load.title(), *cells)
    means = [statistics.geometric_mean(column) for column in zip(*table, strict=True)]
    row("Geometric mean, against ours", "", "", *(f"{one / means[0]:.1f}x" for one in means))
    row(
        "Wall time, of that allowed", "", "", *(f"{statistics.fmean(w):.0%}" for w in wall.values())
    )
