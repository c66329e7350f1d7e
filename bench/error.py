"""RMS error of the speedup of one MLP against itself, in 0.3 s of wall time."""

import math
import statistics
import time

import ptiming
from bench import rivals
from bench.loads import LOADS
from bench.tables import header, row
from bench.workloads import mlp

SECONDS = 0.3
RUNS = 100
METHODS = {
    "ptiming": rivals.with_ptiming,
    "`Timer.blocked_autorange`": rivals.with_torch,
    "Fixed alternation, ratio of medians": rivals.alternating,
}


def main():
    call = mlp()
    errors = {name: {load: [] for load in LOADS} for name in METHODS}
    seconds = dict.fromkeys(METHODS, 0.0)
    for load, running in LOADS.items():
        with running():
            # The methods take turns, so that all of them meet the same machine.
            for _ in range(RUNS):
                for name, method in METHODS.items():
                    start = time.perf_counter()
                    errors[name][load].append(math.log(method(call, call, SECONDS)))
                    seconds[name] += (time.perf_counter() - start) / (RUNS * len(LOADS))

    rms = {
        name: [math.sqrt(statistics.fmean(e * e for e in runs)) for runs in by_load.values()]
        for name, by_load in errors.items()
    }
    print(f"Calls of {ptiming.measure(call, progress=False).median * 1e3:.2f} ms, {RUNS} runs.\n")
    header("Method", "Wall time", *LOADS, "Against ptiming")
    for name, values in rms.items():
        ratio = statistics.geometric_mean(values) / statistics.geometric_mean(rms["ptiming"])
        row(name, f"{seconds[name]:.2f} s", *(f"{v:.3%}" for v in values), f"{ratio:.1f}x")
