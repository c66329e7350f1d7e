"""The interval's half-width after at most 20 s on slow calls, and whether it is honest."""

import ctypes
import math
import statistics

import torch

import ptiming
from bench.resnet import resnet18
from bench.tables import header, row
from ptiming.data.units import duration
from ptiming.stats.centres import spread
from tests.simulated import SimulatedMachine, jitter

SECONDS = 20
REAL_RUNS, SIMULATED_RUNS = 6, 100
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def compare(*sides, **keywords):
    return ptiming.compare(*sides, budget=SECONDS, progress=False, **keywords)


def simulated(scatter, seconds):
    for seed in range(SIMULATED_RUNS):
        with SimulatedMachine(jitter(scatter), seed=seed).installed() as machine:
            yield compare(machine.taking(1.1 * seconds), machine.taking(seconds), seed=seed)


def stop_page_faults():
    """The remedy of `page-faults`, for a process that has already started."""
    mallopt = ctypes.CDLL(None).mallopt
    assert mallopt(M_TRIM_THRESHOLD, 2**30)
    assert mallopt(M_MMAP_THRESHOLD, 2**25)


def describe(name, results, truth=None):
    """Without a truth, the runs' median stands in."""
    truth = truth or statistics.median(one.speedup for one in results)
    widths = [math.log(one.interval[1] / one.interval[0]) / 2 for one in results]
    scatters = [spread(one.candidate.times) / one.candidate.median for one in results]
    row(
        name,
        duration(statistics.median(one.candidate.median for one in results)),
        f"{statistics.median(scatters):.1%}",
        round(statistics.median(len(one.candidate.times) for one in results)),
        f"±{statistics.median(widths):.1%} ({min(widths):.1%} to {max(widths):.1%})",
        f"{sum(one.interval[0] <= truth <= one.interval[1] for one in results)} of {len(results)}",
    )


def main():
    header("Machine", "Call", "Scatter of calls", "Pairs", "Half-width", "Holds")
    model, x = resnet18().eval().requires_grad_(False), torch.randn(1, 3, 224, 224)
    compiled = torch.compile(model)

    def real():
        return [compare(model, compiled, args=x) for _ in range(REAL_RUNS)]

    describe("Real: ResNet-18, eager against Inductor", real())
    stop_page_faults()
    describe("The same, with malloc's thresholds raised", real())
    for scatter, seconds in (0.02, 0.075), (0.03, 0.03), (0.08, 0.075):
        describe("Simulated", list(simulated(scatter, seconds)), truth=1.1)
