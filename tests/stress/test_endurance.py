"""Many runs leave no more behind than a few. bench/endurance.py has the long form."""

import gc
import sys

import pytest
import torch

from tests.stress.entries import ENTRIES
from tests.stress.state import changed_since, process_state


@pytest.mark.parametrize("entry", ENTRIES)
def test_runs_leave_no_objects_and_no_references(entry):
    def call(*_):
        return x + 1

    def holdings_after(runs):
        for _ in range(runs):
            entry(call, args=x, setup=int, budget=0)
        gc.collect()
        return len(gc.get_objects()), sys.getrefcount(call), sys.getrefcount(x)

    x, before, runs = torch.ones(3), process_state(), 10
    gc.freeze()  # Or each collection would go through all of torch.
    try:
        (objects, *references), (later, *still) = holdings_after(2), holdings_after(runs)
    finally:
        gc.unfreeze()
    assert later - objects < runs
    assert (still, changed_since(before)) == (references, [])
