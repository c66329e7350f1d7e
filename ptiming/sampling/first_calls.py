"""Each side's first call: timed apart, on the same inputs, with its output checked."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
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
        self, workload: Workload, timer: Timer, state: StateWatch, judge: Judge[Any] | None
    ) -> None:
        self.looks = [FirstLook(workload) for _ in workload.subjects]
        self.prepare = workload.prepare if judge is None else SameInputs(workload).prepare
        self._workload, self._timer, self._state, self._judge = workload, timer, state, judge
        self._sides: list[Side] = []
        self._graphs: list[GraphActivity] = []
        self._unchecked: dict[int, Any] = {}

    def make(self, observer: Observer, checks_wait: bool) -> None:
        """A check may call a side again, which other ranks would not know to do."""
        for side, subject in enumerate(self._workload.subjects):
            observer(f"first call of {subject.name}", 0.0)
            first = self._call(side, self.prepare, self._judge, self.looks[side])
            record = Side(subject.name, first.elapsed_ns, _UNCHECKED)
            self._sides.append(
                record.with_compile(1, first.elapsed_ns) if first.compiled else record
            )
            self._graphs.append(first.graphs)
            self._unchecked[side] = first.kept
            if not checks_wait:
                self._check_candidates()

    def check(self) -> None:
        self._check_candidates()
        self._unchecked.clear()

    def settle_graphs(self, mark_steps: Callable[[], None]) -> list[Side]:
        """After all the checks, since a further call may change what the sides share."""
        prepare = self.prepare = self._workload.prepare  # Which lets the copied inputs go.
        return [
            settle_cuda_graphs(
                record, self._graphs[side], partial(self._call, side, prepare), mark_steps
            )
            for side, record in enumerate(self._sides)
        ]

    def _check_candidates(self) -> None:
        if self._judge is None:
            return
        for side in list(self._unchecked)[1:]:
            outputs = self._judge.compare(
                self._unchecked[0],
                self._unchecked.pop(side),
                partial(self._repeat, 0),
                partial(self._repeat, side),
            )
            self._sides[side] = replace(self._sides[side], outputs=outputs)

    def _repeat(self, side: int, will_do: Callable[[Any], bool]) -> None:
        deadline_ns = self._timer.now_ns() + _TIME_FOR_REPEATS_NS
        for _ in range(_MOST_REPEATS):
            kept = self._call(side, self.prepare, self._judge).kept
            if will_do(kept) or self._timer.now_ns() > deadline_ns:
                return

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
        with workload.calling(side), watching_cuda_graphs() as graphs:
            start_ns = timer.now_ns()
            output = bound()
            returned_ns = timer.now_ns()
            timer.synchronize()
            finished_ns = timer.now_ns()
        self._state.blame(side)
        # On a CPU, the wait is only the looking for a device.
        elapsed_ns = (returned_ns if timer.machine().device == "cpu" else finished_ns) - start_ns
        workload.subjects[side].refuse_lazy(output)
        if look is not None:
            look.after_call(arguments, output)
        kept = None if judge is None else judge.keep(output)
        return Called(kept, elapsed_ns, compiler.compile_count() != compiles_before, graphs)


class SameInputs:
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
