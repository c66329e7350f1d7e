"""The interval's half-width after at most 20 s on slow calls, and whether it is honest."""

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


def compare(*sides, **keywords):
    return ptiming.compare(*sides, budget=SECONDS, progress=False, **keywords)


def simulated(scatter, seconds):
    for seed in range(SIMULATED_RUNS):
        with SimulatedMachine(jitter(scatter), seed=seed).installed() as machine:
            yield compare(machine.taking(1.1 * seconds), machine.taking(seconds), seed=seed)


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
    real = [compare(model, compiled, args=x) for _ in range(REAL_RUNS)]
    describe("Real: ResNet-18, eager against Inductor", real)
    for scatter, seconds in (0.02, 0.075), (0.03, 0.03), (0.08, 0.075):
        describe("Simulated", list(simulated(scatter, seconds)), truth=1.1)
