"""Each side's first call: timed apart, on the same inputs, with its output checked."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ptiming.data.trace import OutputCheck, Side
from ptiming.probes.outputs.copies import common_parts, duplicate, remember
from ptiming.probes.outputs.judges import Judge
from ptiming.sampling.run import Observer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Arguments, Workload
from ptiming.torch_adapter.compiler import compile_count

_UNCHECKED = OutputCheck("not checked")
# To tell random outputs from wrong ones, each side is called again: once at least.
_MOST_REPEATS = 20
_TIME_FOR_REPEATS_NS = 500_000_000


def make_first_calls(
    workload: Workload, timer: Timer, judge: Judge[Any] | None, observer: Observer
) -> list[Side]:
    prepare = workload.prepare if judge is None else _SameInputs(workload).prepare

    def call(side: int) -> tuple[Any, Side]:
        """The output as the judge keeps it. The real one is freed, as in any other call."""
        subject = workload.subjects[side]
        bound = workload.bind(side, prepare())
        compiles_before = compile_count()
        timer.synchronize()
        start_ns = timer.now_ns()
        with workload.blaming(side):
            output = bound()
            timer.synchronize()
        elapsed_ns = timer.now_ns() - start_ns
        subject.refuse_lazy(output)

        record = Side(subject.name, elapsed_ns, _UNCHECKED)
        if compile_count() != compiles_before:
            record = replace(record, compiling_calls=1, compiling_ns=elapsed_ns)
        return None if judge is None else judge.keep(output), record

    def repeat(side: int, will_do: Callable[[Any], bool]) -> None:
        deadline_ns = timer.now_ns() + _TIME_FOR_REPEATS_NS
        for _ in range(_MOST_REPEATS):
            if will_do(call(side)[0]) or timer.now_ns() > deadline_ns:
                return

    sides: list[Side] = []
    for side, subject in enumerate(workload.subjects):
        observer(f"first call of {subject.name}", 0.0)
        kept, record = call(side)
        if side == 0:
            baseline = kept
        elif judge is not None:
            outputs = judge.compare(baseline, kept, partial(repeat, 0), partial(repeat, side))
            record = replace(record, outputs=outputs)
        sides.append(record)
    return sides


class _SameInputs:
    """Like Workload.prepare, but every call gets the inputs that the first one got."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._first = workload.prepare()
        self._is_first = True
        if workload.fixed_arguments is None:
            # What the args function hands out twice, such as a model, is not meant to be fresh.
            self._shared = common_parts(self._first, workload.prepare())
        else:
            self._shared = [self._first]
        self._restore_shared = remember(self._shared)

    def prepare(self) -> Arguments:
        fresh = self._first
        if not self._is_first:
            fresh = self._workload.prepare()
            self._restore_shared()  # After setup, which may have drawn new inputs.
        self._is_first = False
        if self._workload.fixed_arguments is None:
            with contextlib.suppress(Exception):
                return duplicate(self._first, self._shared)
        return fresh
