"""What ptiming must leave as it was."""

import contextlib
import gc
import itertools
import os
import platform
import random
import signal
import sys
import threading

import numpy as np
import pytest
import torch

import ptiming
from tests.helpers import run_python


def process_state():
    return {
        "gc": (gc.isenabled(), gc.get_threshold(), list(gc.callbacks)),
        "generators": (random.getstate(), torch.get_rng_state().tolist()),
        "numpy": (np.random.get_state()[1].tolist(), np.geterr()),  # noqa: NPY002
        "torch": (torch.get_num_threads(), torch.is_grad_enabled()),
        "threads": threading.enumerate(),
        "hooks": (signal.getsignal(signal.SIGINT), sys.gettrace(), sys.stdout, sys.stderr),
        "environment": dict(os.environ),
    }


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("at_call", [1, 2, 500])
def test_the_process_is_left_as_it_was(error, at_call):
    calls = itertools.count(1)

    def call(x):
        if next(calls) == at_call and error:
            raise error
        return x + 1

    before = process_state()
    with pytest.raises(error) if error else contextlib.nullcontext():
        ptiming.compare(call, call, args=torch.ones(3), budget=30 if error else 0.02, progress=True)
    assert process_state() == before


def test_calls_run_under_the_users_own_settings():
    seen = set()

    def call():
        allocator = np._core.multiarray.get_handler_name()
        seen.add((gc.isenabled(), torch.is_grad_enabled(), torch.get_num_threads(), allocator))

    with torch.no_grad():
        call()
        ptiming.compare(call, call, setup=call, budget=0.02)
    assert len(seen) == 1


def test_nothing_heavy_is_imported_and_nothing_at_all_while_sampling():
    printed = run_python("""
        import sys, ptiming
        counts = set()
        call = lambda: counts.add(len(sys.modules)) or [1.0]
        ptiming.compare(call, call, budget=0.2)
        heavy = {"torch", "scipy", "pandas", "matplotlib", "rich"} & set(sys.modules)
        print(len(counts), sorted(heavy))
    """)
    assert printed == "1 []"


def test_a_torch_workload_gets_no_compiler_imported():
    printed = run_python("""
        import sys, torch, ptiming
        ptiming.compare(torch.sin, torch.sin, args=torch.ones(3), budget=0.02)
        print("torch._dynamo" in sys.modules)
    """)
    assert printed == "False"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has such thresholds")
def test_malloc_keeps_its_thresholds(tmp_path):
    # A block above the threshold is mapped, and so starts 16 bytes into a page. Freeing one would
    # raise the threshold, so none is freed.
    printed = run_python(f"""
        import ctypes, numpy as np, ptiming
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_size_t
        def mapped():
            return [malloc(1 << 20) % 4096 for _ in range(8)][-1] == 16
        big = np.ones(2_000_000)
        call = lambda x: x
        before = mapped()
        result = ptiming.compare(call, call, args=big, setup=int, budget=1, precision=0)
        result.save({str(tmp_path / "result.json")!r})
        print(before, mapped(), result)
    """)
    assert printed.startswith("True True")
    assert "outputs match" in printed
