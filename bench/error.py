"""RMS error of the speedup of one MLP against itself, in 0.3 s of wall time."""

import math
import statistics
import time

import torch
from torch.utils.benchmark import Timer

import ptiming
from bench.loads import LOADS
from bench.tables import header, row
from bench.workloads import mlp

SECONDS = 0.3
RUNS = 100


def with_ptiming(baseline, candidate):
    return ptiming.compare(baseline, candidate, budget=SECONDS, precision=0, progress=False).speedup


def one_after_the_other(baseline, candidate):
    def median(call):
        timer = Timer("call()", globals={"call": call}, num_threads=torch.get_num_threads())
        return timer.blocked_autorange(min_run_time=SECONDS / 2).median

    return median(baseline) / median(candidate)


def fixed_alternation(baseline, candidate):
    times, end = ([], []), time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for call, record in zip((baseline, candidate), times, strict=True):
            start = time.perf_counter()
            call()
            record.append(time.perf_counter() - start)
    return statistics.median(times[0]) / statistics.median(times[1])


METHODS = {
    "ptiming": with_ptiming,
    "`Timer.blocked_autorange`": one_after_the_other,
    "Fixed alternation, ratio of medians": fixed_alternation,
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
                    errors[name][load].append(math.log(method(call, call)))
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
