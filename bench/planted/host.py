"""Causes that show only in the times or in the host's counters."""

import contextlib
import copy
import cProfile
import ctypes
import functools
import gc
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from bench.loads import bursty_neighbours
from bench.planted import case, sides
from bench.workloads import mlp
from ptiming.probes.system import openmp_libraries


def hashing(kilobytes=100):
    data = bytes(1024 * kilobytes)
    return lambda: hashlib.sha256(data) and None


def same(call, **keywords):
    return sides(call, call, **keywords)


@case("not-steady")
def cache_that_grows():
    cache = []
    yield sides(hashing(), lambda: cache.extend(range(3)) or -1 in cache, check=False)


@case("not-steady")
def tensor_that_grows():
    past = [torch.ones(1, 16)]

    def attend():
        past[0] = torch.cat([past[0], past[0][:1]])
        past[0].softmax(0)

    yield sides(hashing(), attend)


@case("not-steady")
def history_that_both_share():
    seen = []
    yield same(lambda: seen.append(1) or seen.count(0), check=False)


@case("page-faults")
def large_tensor():
    x, out = torch.ones(10**7), torch.empty(10**7)
    yield sides(lambda: x + 1, lambda: torch.add(x, 1, out=out))


@case("page-faults")
def large_bytearray():
    yield same(lambda: len(bytearray(b"x") * 40_000_000))


@case("page-faults")
def file_mapped_afresh():
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(2**22)
        yield same(lambda: np.memmap(file.name, mode="c")[::4096].fill(1))


@case("gc-pauses")
def lists_kept_for_a_while():
    def keeps():
        if len(kept) == 500:
            kept.clear()
        kept.append([[] for _ in range(300)])

    kept = []
    yield sides(hashing(20), keeps)


@case("gc-pauses")
def cycles():
    def tangles():
        for _ in range(500):
            node = {}
            node["self"] = node

    yield same(tangles)


@case("gc-pauses")
def explicit_collection():
    work, calls = hashing(400), itertools.count()
    yield sides(work, lambda: gc.collect() and None if next(calls) % 100 == 0 else work())


def _stalling(stall, every=50):
    work, calls = hashing(50), itertools.count(1)
    return sides(hashing(), lambda: stall() if next(calls) % every == 0 else work())


@case("periodic-spikes")
def busy_flush():
    yield _stalling(hashing(5000))


@case("periodic-spikes")
def sleeping_flush():
    yield _stalling(lambda: time.sleep(0.005))


@case("periodic-spikes")
def rare_resize():
    yield _stalling(hashing(20_000), every=200)


def _sharing(miss):
    work = hashing()
    load = functools.lru_cache(maxsize=1)(lambda key: miss())
    return sides(lambda: load("a") or work(), lambda: load("b") or work())


@case("carry-over")
def one_entry_cache():
    yield _sharing(hashing(500))


@case("carry-over")
def reconnecting():
    yield _sharing(lambda: time.sleep(0.001))


@case("carry-over")
def slow_for_several_calls():
    work, recent = hashing(), deque(maxlen=4)

    def side(name):
        for _ in range(1 + sum(other != name for other in recent)):
            work()
        recent.append(name)

    yield sides(lambda: side("a"), lambda: side("b"))


@contextlib.contextmanager
def spinning_processes(count):
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


@case("cpu-contention")
def every_core_busy():
    with spinning_processes(2 * os.cpu_count()):
        yield same(mlp())


@case("cpu-contention")
def bursts_beside_threads():
    x = torch.ones(300, 300)
    with bursty_neighbours():
        yield same(lambda: x @ x)


@case("cpu-contention")
def calls_longer_than_a_time_slice():
    with spinning_processes(os.cpu_count() + 1):
        yield same(hashing(20_000))


@contextlib.contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    yield
    torch.set_num_threads(before)


@case("oversubscribed")
def eight_threads_a_core():
    x = torch.ones(10**6)
    with torch_threads(8 * os.cpu_count()):
        yield same(x.neg_)


@case("oversubscribed")
def pool_larger_than_the_machine():
    work, count = hashing(2000), 4 * os.cpu_count()
    with ThreadPoolExecutor(count) as pool:
        yield same(lambda: [*pool.map(lambda _: work(), range(count))])


@case("oversubscribed")
def pinned_to_one_core():
    def pin(cores):
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):  # It has just ended.
                os.sched_setaffinity(int(task.name), cores)

    x, cores = torch.ones(10**6), os.sched_getaffinity(0)
    x.neg_()
    pin({min(cores)})
    yield same(x.neg_)
    pin(cores)


def _beside(step):
    def loop():
        while not done.is_set():
            step()

    done = threading.Event()
    thread = threading.Thread(target=loop, name="neighbour")
    thread.start()
    yield same(hashing())
    done.set()
    thread.join()


@case("background-threads")
def spinning_thread():
    yield from _beside(int)


@case("background-threads")
def thread_without_the_gil():
    yield from _beside(hashing(5000))


@case("background-threads")
def polling_thread():
    yield from _beside(lambda: sum(range(200_000)) and time.sleep(0.02))


@case("tracer-active")
def c_profile():
    with cProfile.Profile():
        yield same(hashing())


@case("tracer-active")
def torch_profiler():
    with torch.profiler.profile():
        yield same(hashing())


@case("tracer-active")
def trace_function():
    before = sys.gettrace()
    sys.settrace(lambda *_: None)
    yield same(hashing())
    sys.settrace(before)


@case("tracer-active")
def memory_tracing():
    tracemalloc.start()
    yield same(hashing())
    tracemalloc.stop()


def _second_runtime(name):
    """As a wheel that bundles its own does. It is unloaded again, for the later cases."""
    (loaded,) = openmp_libraries()
    original = Path(torch.__file__).parents[1] / loaded
    with tempfile.TemporaryDirectory() as folder:
        library = ctypes.CDLL(shutil.copy(original, Path(folder, name)))
        yield same(hashing())
        ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))


@case("duplicate-openmp")
def bundled_gomp():
    yield from _second_runtime("libgomp-a34b3233.so.1.0.0")


@case("duplicate-openmp")
def intels_runtime():
    yield from _second_runtime("libiomp5.so")


@case("duplicate-openmp")
def llvms_runtime():
    yield from _second_runtime("libomp.so")


@case("harness-gap")
def collecting_before_each_call():
    yield same(mlp(), setup=gc.collect)


@case("harness-gap")
def sleeping_before_each_call():
    yield same(mlp(), setup=lambda: time.sleep(0.002))


@case("harness-gap")
def deep_copied_arguments():
    batch = [torch.ones(16) for _ in range(100)]
    yield same(torch.stack, args=lambda: (copy.deepcopy(batch),))


def _denormal(scale_weights=1.0, scale_input=1.0):
    layer = torch.nn.Conv2d(16, 16, 3).requires_grad_(False)
    layer.weight.mul_(scale_weights)
    return same(layer, args=torch.rand(1, 16, 16, 16) * scale_input)


@case("denormals")
def tiny_weights():
    yield _denormal(scale_weights=1e-40)


@case("denormals")
def tiny_inputs():
    yield _denormal(scale_input=1e-40)


@case("denormals")
def decayed_array():
    yield same(lambda x: x * 0.9, args=np.full(10**4, 1e-310))
