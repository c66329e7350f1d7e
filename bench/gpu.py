"""The CUDA layer beside torch's and Triton's timers, on a real GPU."""

import functools
import math
import statistics
import time

import numpy as np
import torch

import ptiming
from bench.tables import header, row
from ptiming._native import core
from ptiming.data.samples import NEVER_NS, SAMPLE, Method

RUNS = 30
GATED_SAMPLES = 1000


def verdict(met):
    return "met" if met else "**missed**"


def addition(elements):
    x, out = torch.ones(elements, device="cuda"), torch.empty(elements, device="cuda")
    return functools.partial(torch.add, x, 1, out=out)


def product(size):
    x = torch.randn(size, size, device="cuda")
    return functools.partial(torch.mm, x, x, out=torch.empty_like(x))


def gated_waits():
    """Past ptiming's own fallback, which would give up the gate after three."""
    x, samples = torch.ones(1, device="cuda"), np.zeros(GATED_SAMPLES, SAMPLE)
    samples["calls"] = 1
    loop = core.Loop((x.item,), (), (), None)
    stopwatch = core.EventStopwatch([0], core.Gpu(0), 0, [2_000_000])
    done, start = 0, time.perf_counter()
    while done < len(samples):
        loop.run(stopwatch, samples[done:], NEVER_NS)
        done += loop.finished
    timeouts = np.count_nonzero(samples["method"] == Method.TIMED_OUT)
    header("Gated samples that synchronise", "Timed out, at 2 ms", "In all", "No hang")
    row(done, timeouts, f"{time.perf_counter() - start:.1f} s", verdict(True))


def host_cost():
    def ours():
        with ptiming.cuda.EventTimer():
            pass

    def pair():
        return torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def record(events):
        events[0].record()
        events[1].record()

    rivals = {
        "Made for each span": lambda: record(pair()),
        "Reused": functools.partial(record, pair()),
    }
    header("`torch.cuda.Event`", "Its pair", "`EventTimer`", "Share", "At most half")
    for name, rival in rivals.items():
        result = ptiming.compare(rival, ours, setup=torch.cuda.synchronize, device="cpu", budget=2)
        times = [f"{side.median * 1e6:.1f} µs" for side in (result.baseline, result.candidate)]
        row(name, *times, f"{1 / result.speedup:.2f}", verdict(result.speedup >= 2))


def speedup_error():
    """Of a kernel against itself, with a cold cache for both timers, in equal wall time."""
    from triton.testing import do_bench

    def timed(function):
        start = time.perf_counter()
        return math.log(function()), time.perf_counter() - start

    def theirs(call):
        return timed(lambda: do_bench(call) / do_bench(call))

    def ours(call, budget):
        keywords = {"clock": "device", "setup": ptiming.cuda.flush_l2, "check": False}
        return timed(
            lambda: ptiming.compare(call, call, budget=budget, precision=0, **keywords).speedup
        )

    header("Kernel", "`do_bench`: RMS error, time", "ptiming", "Share", "At most a fifth")
    for name, call in {"Add, 4M": addition(2**22), "Product, 2,048": product(2048)}.items():
        wall = min(theirs(call)[1] for _ in range(2))
        setting_up = min(ours(call, 0.01)[1] for _ in range(2)) - 0.01
        runs = [(theirs(call), ours(call, max(wall - setting_up, 0.01))) for _ in range(RUNS)]
        cells, errors = [], []
        for method in zip(*runs, strict=True):
            errors.append(math.sqrt(statistics.fmean(error**2 for error, _ in method)))
            cells.append(f"{errors[-1]:.3%}, {statistics.fmean(s for _, s in method):.2f} s")
        row(name, *cells, f"{errors[1] / errors[0]:.2f}", verdict(errors[1] <= errors[0] / 5))


def profiled_seconds(call, repeats=50):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(repeats):
            call()
            torch.cuda.synchronize()
    kernels = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    return statistics.median(kernel.time_range.elapsed_us() for kernel in kernels) * 1e-6


def device_times():
    calls = {f"Add, 2^{power}": addition(2**power) for power in (21, 23, 25, 28)}
    calls |= {f"Product, {size:,}": product(size) for size in (1024, 2048, 5120)}
    # All of ours first: the profiler's CUPTI stays attached.
    results = {
        name: ptiming.measure(call, clock="device", budget=1) for name, call in calls.items()
    }
    header("Kernel", "`torch.profiler`", "ptiming", "Difference", "Within 1 µs or 2%")
    for name, call in calls.items():
        theirs, ours = profiled_seconds(call), results[name].median
        times = [f"{seconds * 1e6:,.2f} µs" for seconds in (theirs, ours, ours - theirs)]
        row(name, *times, verdict(abs(ours - theirs) <= max(1e-6, 0.02 * theirs)))


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}.")
    for table in gated_waits, host_cost, speedup_error, device_times:
        print()
        table()
