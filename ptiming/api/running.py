"""From the keywords that all entry points share to a Trace."""

import contextlib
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
from ptiming.sampling import Session
from ptiming.timers.workload import Workload, add_blame, require_callable
from ptiming.torch_adapter.cuda import uses_tf32


class Driver:
    """A session with its progress bar, and what may be asked of it when."""

    def __init__(
        self,
        workload: Workload,
        settings: Settings,
        device: object,
        check: object,
        progress: bool | None,
    ) -> None:
        self.is_done = False
        self._trace: Trace | None = None
        self._has_failed = self._is_stepping = False
        with contextlib.ExitStack() as held:
            observer, judge = held.enter_context(progress_bar(progress)), judge_for(check, workload)
            host = timers.open_host_timer(workload, device, settings.clock)
            self._session = Session(workload, host, settings, judge, observer)
            held.callback(self._session.close)
            self._held = held.pop_all()

    def step(self) -> None:
        if self._has_failed or self._is_stepping:
            why = "a step is running" if self._is_stepping else "an earlier step raised"
            raise RuntimeError(f"the experiment cannot go on, since {why}")
        if self.is_done:
            return
        self._is_stepping = self._has_failed = True
        try:
            self._session.step()
            self._has_failed, self._trace = False, self._session.final
        finally:
            self._is_stepping = False
            if self._has_failed or self._trace is not None:
                self.close()

    def trace(self) -> Trace:
        if self._trace is not None:
            return self._trace
        if not self.is_done and self._session.has_pairs:
            return self._session.trace_so_far()
        why = (
            "it ended first"
            if self.is_done
            else "call step() twice, or with collectives until done"
        )
        raise RuntimeError(f"the experiment has no result: {why}")

    def close(self) -> None:
        with self._held:
            if not (self.is_done or self._has_failed or self._trace) and self._session.has_pairs:
                self._trace = self._session.trace()
            self.is_done = True


def trace_of(
    workload: Workload, settings: Settings, device: object, check: object, progress: bool | None
) -> Trace:
    with contextlib.closing(Driver(workload, settings, device, check, progress)) as driver:
        while not driver.is_done:
            driver.step()
        return driver.trace()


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
