"""Each side's first call: timed apart, on the same inputs, with its output checked."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ptiming.data.trace import OutputCheck, Side
from ptiming.probes.outputs.copies import duplicate, remember
from ptiming.probes.outputs.judges import Judge
from ptiming.sampling.run import Observer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Arguments, Workload
from ptiming.torch_adapter.compiler import compile_count

_UNCHECKED = OutputCheck("not checked")
# To tell random outputs from wrong ones, each side is called again: once at least.
_MOST_REPEATS = 20
_TIME_FOR_REPEATS_NS = 25_000_000


def make_first_calls(
    workload: Workload, timer: Timer, judge: Judge[Any] | None, observer: Observer
) -> list[Side]:
    prepare = workload.prepare if judge is None else _preparing_alike(workload)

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

    def repeats(side: int) -> Iterator[Any]:
        deadline_ns = timer.now_ns() + _TIME_FOR_REPEATS_NS
        for _ in range(_MOST_REPEATS):
            yield call(side)[0]
            if timer.now_ns() > deadline_ns:
                return

    sides: list[Side] = []
    for side, subject in enumerate(workload.subjects):
        observer(f"first call of {subject.name}", 0.0)
        kept, record = call(side)
        if side == 0:
            baseline = kept
        elif judge is not None:
            record = replace(
                record, outputs=judge.compare(baseline, kept, repeats(0), repeats(side))
            )
        sides.append(record)
    return sides


def _preparing_alike(workload: Workload) -> Callable[[], Arguments]:
    """Like workload.prepare, but each call gets the inputs that the first one got."""
    first = workload.prepare()
    if workload.fixed_arguments is None:
        inputs = _copies_of(first, workload)
    else:
        inputs = _restored(first, workload)
    return inputs.__next__


def _restored(arguments: Arguments, workload: Workload) -> Iterator[Arguments]:
    restore = remember(arguments)
    while True:
        yield arguments
        restore()
        workload.run_setup()


def _copies_of(template: Arguments, workload: Workload) -> Iterator[Arguments]:
    # What the args function hands out twice, such as a model, is not meant to be fresh.
    again = {id(part) for part in workload.arguments()}
    shared = [part for part in template if id(part) in again]
    while True:
        arguments = None
        with contextlib.suppress(Exception):
            arguments = duplicate(template, shared)
        yield workload.arguments() if arguments is None else arguments
        workload.run_setup()
