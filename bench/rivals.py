"""Each timer's way to a speedup in a given wall time, by the statistic that it shows first."""

import contextlib
import functools
import io
import itertools
import random
import statistics
import time
import timeit
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from torch.utils.benchmark import Timer

import ptiming

REPEATS = 10

_names = map(str, itertools.count())


def with_ptiming(baseline, candidate, seconds):
    return ptiming.compare(baseline, candidate, budget=seconds, precision=0, progress=False).speedup


def one_after_the_other(time_of):
    return lambda baseline, candidate, seconds: (
        time_of(baseline, seconds / 2) / time_of(candidate, seconds / 2)
    )


@functools.cache
def pace(call):
    """Found once, and not charged to the peers that need it."""
    loops, seconds = timeit.Timer(call).autorange()
    return seconds / loops


def loops_in(call, seconds):
    return max(1, round(seconds / pace(call)))


@one_after_the_other
def with_torch(call, seconds):
    timer = Timer("call()", globals={"call": call}, num_threads=torch.get_num_threads())
    return timer.blocked_autorange(min_run_time=seconds).median


@one_after_the_other
def with_timeit(call, seconds):
    loops = loops_in(call, seconds / REPEATS)
    return min(timeit.repeat(call, number=loops, repeat=loops_in(call, seconds / loops))) / loops


@functools.cache
def pyperf_runner():
    import pyperf

    # Its worker processes would spend such short times on starting.
    runner = pyperf.Runner()
    runner.parse_args(["--in-process", "--quiet", "--processes=1"])
    return runner


@one_after_the_other
def with_pyperf(call, seconds):
    runner, loops = pyperf_runner(), loops_in(call, seconds / REPEATS)
    runner.args.loops, runner.args.values = loops, loops_in(call, seconds / loops) - 1
    with contextlib.redirect_stdout(io.StringIO()):
        return runner.bench_func(next(_names), call).mean()


@one_after_the_other
def with_pytest_benchmark(call, seconds):
    from pytest_benchmark.fixture import BenchmarkFixture

    fixture = BenchmarkFixture(
        SimpleNamespace(name="call", nodeid="call"),
        timer=SimpleNamespace(target=time.perf_counter),
        max_time=seconds,
        # The rest are its defaults.
        min_rounds=5,
        min_time=5e-6,
        calibration_precision=10,
        **dict.fromkeys(["disable_gc", "warmup", "disabled", "precision", "confidence"], False),
        **dict.fromkeys(["warmup_iterations", "cprofile", "cprofile_loops", "cprofile_dump"]),
        **dict.fromkeys(["add_stats", "logger", "warner"], mock.Mock()),
    )
    fixture(call)
    return fixture.stats.stats.min


def alternating(baseline, candidate, seconds, before_each=lambda: None):
    times, end = ([], []), time.perf_counter() + seconds
    while time.perf_counter() < end:
        for call, record in zip((baseline, candidate), times, strict=True):
            before_each()
            start = time.perf_counter()
            call()
            record.append(time.perf_counter() - start)
    return statistics.median(times[0]) / statistics.median(times[1])


def as_pytorchs_harness(baseline, candidate, seconds):
    def reseed():
        for seed in torch.manual_seed, random.seed, np.random.seed:
            seed(0)

    return alternating(baseline, candidate, seconds, reseed)
