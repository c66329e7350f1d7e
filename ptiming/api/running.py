"""From the keywords that all entry points share to a Trace."""

import os
import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ptiming import timers
from ptiming.data.settings import Settings
from ptiming.data.trace import Trace
from ptiming.probes.outputs.judges import FunctionJudge, Judge, ToleranceJudge
from ptiming.probes.reachable import reachable
from ptiming.report.progress import progress_bar
from ptiming.sampling import record
from ptiming.timers.workload import Workload, add_blame, require_callable
from ptiming.torch_adapter.cuda import uses_tf32


def trace_of(
    workload: Workload,
    settings: Settings,
    device: object,
    check: object,
    progress: bool | None,
) -> Trace:
    judge = judge_for(check, workload)
    host = timers.open_host_timer(workload, device, settings.clock)
    with progress_bar(progress) as observer:
        return record(workload, host, settings, judge, observer)


def seed_or_fresh(seed: int | None) -> int:
    # Not from `random`: a user who seeds it would get one order for ever, and lose a draw.
    return int.from_bytes(os.urandom(4), "little") if seed is None else seed


def judge_for(check: Any, workload: Workload) -> Judge[Any] | None:
    if isinstance(check, bool | np.bool_):
        return ToleranceJudge(lambda: uses_tf32(reachable(*workload.given))) if check else None
    if not callable(check):
        raise TypeError(
            f"check must be True, False or a function of two outputs, not {reprlib.repr(check)}"
        )
    require_callable("check", check)
    return FunctionJudge(partial(_ask, check))


def _ask(check: Callable[[Any, Any], object], baseline: object, candidate: object) -> bool:
    try:
        answer = check(baseline, candidate)
    except Exception as error:
        add_blame(error, "the check function")
        raise
    try:
        if answer is not None:
            return bool(answer)
    except (RuntimeError, ValueError):  # An array of many truths.
        pass
    raise TypeError(
        f"check must return True or False, not {type(answer).__name__}; "
        "in place of an assertion or ==, pass check=lambda a, b: torch.allclose(a, b, atol=1e-3)"
    )
