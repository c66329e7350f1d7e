"""Lets a side that asked for CUDA graphs record them, before any side warms up.

Under reduce-overhead the first call runs uncaptured, the second records, and only the third is a
plain replay. Recording also empties the allocator's cache, which would undo another side's warm-up.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ptiming.data.gpu import CudaGraphs
from ptiming.data.trace import Side
from ptiming.torch_adapter.cuda_graphs import GraphActivity
from ptiming.torch_adapter.devices import is_started

_MOST_CALLS = 12
_QUIET_CALLS = 3


class Called(NamedTuple):
    """An untimed call. Its output is freed, as a later replay would overwrite it."""

    kept: Any  # The judge's copy of the output.
    elapsed_ns: int
    compiled: bool
    graphs: GraphActivity


def settle_cuda_graphs(side: Side, seen: GraphActivity, call: Callable[[], Called]) -> Side:
    """`seen` is of the side's first call."""
    if not seen.asked:
        return side
    calls, quiet, reason = 1, 0, seen.skip_reason
    if not is_started("cuda"):
        quiet, reason = _QUIET_CALLS, "its tensors are not on a GPU"
    while calls < _MOST_CALLS and quiet < _QUIET_CALLS and (seen.recordings or not seen.replays):
        _, elapsed_ns, compiled, seen = call()
        calls, reason = calls + 1, reason or seen.skip_reason
        quiet = 0 if compiled or seen.recordings else quiet + 1
        if quiet == 0:
            side = side.with_compile(1, elapsed_ns)
    return replace(side, cuda_graphs=CudaGraphs(calls, seen.replays, seen.recordings, reason))
