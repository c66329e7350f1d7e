"""How often a true 1% change in a 0.1 ms call is found within 0.6 s (margin=0, budget=0.4)."""

import time

import ptiming
from bench.loads import LOADS
from bench.rivals import with_torch
from bench.tables import header, row
from bench.workloads import hashers

RUNS = 100


def with_ptiming(slow, fast):
    start = time.perf_counter()
    result = ptiming.compare(slow, fast, margin=0, budget=0.4, progress=False)
    return result.verdict == "faster" and time.perf_counter() - start <= 0.6, result.speedup


def main():
    slow, fast = hashers(1.01)
    header("Load", 'ptiming says "faster"', "ptiming reads 0.5% to 1.5%", "`Timer` reads that")
    for load, running in LOADS.items():
        found = ours_near = theirs_near = 0
        with running():
            for _ in range(RUNS):
                in_time, speedup = with_ptiming(slow, fast)
                found += in_time
                ours_near += 1.005 <= speedup <= 1.015
                theirs_near += 1.005 <= with_torch(slow, fast, 0.4) <= 1.015
        row(load, *(f"{count} of {RUNS}" for count in (found, ours_near, theirs_near)))
