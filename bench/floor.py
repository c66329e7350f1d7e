"""What an empty call reads, beside timeit and a Python loop round perf_counter."""

import statistics
import time
import timeit

import ptiming
from bench.loads import LOADS
from bench.tables import header, row

RUNS = 30


def empty():
    pass


def batched():
    return ptiming.measure(empty, budget=0.05, precision=0, progress=False).median


def with_timeit():
    return statistics.median(timeit.repeat(empty, number=20_000, repeat=25)) / 20_000


def singly():
    return ptiming.measure(empty, setup=empty, budget=0.05, precision=0, progress=False).median


def with_perf_counter(call=empty, clock=time.perf_counter):
    times = []
    for _ in range(50_000):
        start = clock()
        call()
        times.append(clock() - start)
    return statistics.median(times)


def main():
    header("Load", "Timed", "ptiming", "Peer", "Ratio")
    rivals = {"in batches": (batched, with_timeit), "singly": (singly, with_perf_counter)}
    for load, running in LOADS.items():
        with running():
            for name, (ours, peer) in rivals.items():
                runs = [(ours(), peer()) for _ in range(RUNS)]
                times = (
                    f"{statistics.median(side) * 1e9:.0f} ns" for side in zip(*runs, strict=True)
                )
                row(load, name, *times, f"{statistics.median(a / b for a, b in runs):.2f}x")
