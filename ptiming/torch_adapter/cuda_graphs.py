"""Watches untimed calls for CUDA graphs: whether they are asked for, recorded and replayed.

It watches calls, since the compiled callable may hide behind any wrapper. Where a private name has
moved, nothing is seen to ask.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ptiming.torch_adapter.devices import is_started
from ptiming.torch_adapter.loaded import loaded_torch

_LOG = "torch._inductor.cudagraph_utils.__cudagraphs"
_SKIPPING = "skipping cudagraph"


@dataclass
class GraphActivity:
    asked: bool = False
    recordings: int = 0
    replays: int = 0
    skip_reason: str = ""


@contextlib.contextmanager
def watching_cuda_graphs() -> Iterator[GraphActivity]:
    seen = GraphActivity()

    def enter_compiled(callback: object, *_: object) -> None:
        seen.asked = seen.asked or _asks_for_graphs(callback)

    def record(*_: object) -> None:
        seen.recordings += 1

    def replay(*_: object) -> None:
        seen.replays += 1

    eval_frame = sys.modules.get("torch._dynamo.eval_frame")
    with contextlib.ExitStack() as spies:
        if hasattr(eval_frame, "_callback_from_stance"):
            graph = loaded_torch().cuda.CUDAGraph
            spies.enter_context(_spying(eval_frame, "_callback_from_stance", enter_compiled))
            spies.enter_context(_spying(graph, "capture_begin", record))
            spies.enter_context(_spying(graph, "replay", replay))
            spies.enter_context(_reading_skips(seen))
        yield seen


def _asks_for_graphs(callback: Any) -> bool:
    backend = callback
    while inner := getattr(backend, "__dict__", {}).get("_torchdynamo_orig_backend"):
        backend = inner
    name = getattr(backend, "compiler_name", None)
    if name != "inductor":
        return name == "cudagraphs"
    options = getattr(backend, "config", {})
    if options.get("max_autotune") and not is_started("cuda"):
        return False  # That mode has other uses on a CPU.
    defaults = getattr(sys.modules.get("torch._inductor.config"), "triton", None)
    return bool(options.get("triton.cudagraphs", getattr(defaults, "cudagraphs", False)))


@contextlib.contextmanager
def _spying(owner: object, name: str, tell: Callable[..., None]) -> Iterator[None]:
    original = getattr(owner, name)

    @functools.wraps(original)
    def spy(*args: object, **kwargs: object) -> object:
        tell(*args)
        return original(*args, **kwargs)

    setattr(owner, name, spy)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _reading_skips(seen: GraphActivity) -> Iterator[None]:
    """Inductor gives its reason only to its log. A filter leaves the log as it would have been."""
    import logging  # torch has loaded it.

    def read(record: logging.LogRecord) -> bool:
        line = record.getMessage().partition("\n")[0]
        if line.startswith(_SKIPPING) and not seen.skip_reason:
            seen.skip_reason = line.partition(" due to ")[2].partition("Found from")[0].strip(". ")
        return True

    logger = logging.getLogger(_LOG)
    logger.addFilter(read)
    try:
        yield
    finally:
        logger.removeFilter(read)
