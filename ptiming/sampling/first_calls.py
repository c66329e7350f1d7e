"""Each side's first call: timed apart, on the same inputs, with its output checked."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ptiming.data.trace import OutputCheck, Side
from ptiming.probes.outputs.copies import common_parts, duplicate, remember
from ptiming.probes.outputs.judges import Judge
from ptiming.probes.state import StateWatch
from ptiming.sampling.cuda_graphs import Called, settle_cuda_graphs
from ptiming.sampling.first_look import FirstLook
from ptiming.sampling.run import Observer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Arguments, Workload
from ptiming.torch_adapter import compiler
from ptiming.torch_adapter.cuda_graphs import GraphActivity, watching_cuda_graphs

_UNCHECKED = OutputCheck("not checked")
# To tell random outputs from wrong ones, each side is called again: once at least.
_MOST_REPEATS = 20
_TIME_FOR_REPEATS_NS = 500_000_000


class FirstCalls:
    def __init__(
        self, workload: Workload, timer: Timer, state: StateWatch, after_call: Callable[[], None]
    ) -> None:
        self.looks = [FirstLook(workload) for _ in workload.subjects]
        self._workload = workload
        self._timer = timer
        self._state = state
        self._after_call = after_call

    def make(
        self, judge: Judge[Any] | None, observer: Observer, mark_steps: Callable[[], None]
    ) -> list[Side]:
        workload = self._workload
        prepare = workload.prepare if judge is None else _SameInputs(workload).prepare

        def repeat(side: int, will_do: Callable[[Any], bool]) -> None:
            deadline_ns = self._timer.now_ns() + _TIME_FOR_REPEATS_NS
            for _ in range(_MOST_REPEATS):
                if (
                    will_do(self._call(side, prepare, judge).kept)
                    or self._timer.now_ns() > deadline_ns
                ):
                    return

        sides: list[Side] = []
        graphs: list[GraphActivity] = []
        for side, subject in enumerate(workload.subjects):
            observer(f"first call of {subject.name}", 0.0)
            first, outputs = self._call(side, prepare, judge, self.looks[side]), _UNCHECKED
            if side == 0:
                baseline = first.kept
            elif judge is not None:
                outputs = judge.compare(
                    baseline, first.kept, partial(repeat, 0), partial(repeat, side)
                )
            record = Side(subject.name, first.elapsed_ns, outputs)
            sides.append(record.with_compile(1, first.elapsed_ns) if first.compiled else record)
            graphs.append(first.graphs)
        # After all the checks, since a further call may change what the sides share.
        return [
            settle_cuda_graphs(
                record, graphs[side], partial(self._call, side, workload.prepare), mark_steps
            )
            for side, record in enumerate(sides)
        ]

    def _call(
        self,
        side: int,
        prepare: Callable[[], Arguments],
        judge: Judge[Any] | None = None,
        look: FirstLook | None = None,
    ) -> Called:
        workload, timer, arguments = self._workload, self._timer, prepare()
        bound = workload.bind(side, arguments)
        if look is not None:
            look.before_call(arguments)
        compiles_before = compiler.compile_count()
        timer.synchronize()
        self._state.excuse()
        with workload.blaming(side), watching_cuda_graphs() as graphs:
            start_ns = timer.now_ns()
            output = bound()
            returned_ns = timer.now_ns()
            timer.synchronize()
            finished_ns = timer.now_ns()
        self._state.blame(side)
        # On a CPU, the wait is only the looking for a device.
        elapsed_ns = (returned_ns if timer.machine().device == "cpu" else finished_ns) - start_ns
        workload.subjects[side].refuse_lazy(output)
        self._after_call()
        if look is not None:
            look.after_call(arguments, output)
        kept = None if judge is None else judge.keep(output)
        return Called(kept, elapsed_ns, compiler.compile_count() != compiles_before, graphs)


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
