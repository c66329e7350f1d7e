"""How often the 95% interval holds the true speedup, with early stopping."""

import ptiming
from bench.loads import LOADS
from bench.tables import header, row
from bench.workloads import mlp
from tests.simulated import MACHINES

RUNS = 200
CHANGED = ("faster", "slower")


def holds(result, truth):
    return result.interval[0] <= truth <= result.interval[1]


def simulated(make, seconds, speedup, **settings):
    for seed in range(RUNS):
        with make(seed).installed() as machine:
            sides = machine.taking(seconds * speedup), machine.taking(seconds)
            yield ptiming.compare(*sides, seed=seed, progress=False, **settings)


def share(flags):
    return f"{sum(flags)} of {RUNS}"


def main():
    header("Simulated machine", "0.1 ms calls", "5 ms calls", "False verdicts, `margin=0`")
    for name, make in MACHINES.items():
        row(
            name,
            share(holds(result, 1.3) for result in simulated(make, 1e-4, 1.3, budget=0.3)),
            share(holds(result, 1.3) for result in simulated(make, 5e-3, 1.3, budget=1)),
            share(r.verdict in CHANGED for r in simulated(make, 1e-3, 1, budget=0.5, margin=0)),
        )

    print()
    call = mlp()
    header("Real machine", "Holds 1", "False verdicts, `margin=0`", "False verdicts", "Findings")
    for load, running in LOADS.items():
        with running():
            strict, default = (
                [
                    ptiming.compare(call, call, budget=0.3, progress=False, **margin)
                    for _ in range(RUNS)
                ]
                for margin in ({"margin": 0}, {})
            )
        row(
            load,
            share(holds(result, 1) for result in default),
            share(result.verdict in CHANGED for result in strict),
            share(result.verdict in CHANGED for result in default),
            share(bool(result.findings) for result in default),
        )
