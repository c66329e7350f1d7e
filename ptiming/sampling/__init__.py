"""Callables in, Trace out."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ptiming import timers
from ptiming.data.settings import Settings
from ptiming.data.trace import Trace, Unavailable
from ptiming.probes.host import HostWatch
from ptiming.probes.outputs.judges import Judge
from ptiming.probes.state import StateWatch
from ptiming.sampling.first_calls import FirstCalls
from ptiming.sampling.first_look import FirstLook
from ptiming.sampling.gpu_watch import GpuWatch
from ptiming.sampling.inspection import inspect_sides
from ptiming.sampling.lead_in import find_lead_ins
from ptiming.sampling.pairs import take_pairs
from ptiming.sampling.run import Observer, Run, Watches
from ptiming.sampling.warm_up import warm_up
from ptiming.timers.cuda import CudaTimer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Workload
from ptiming.torch_adapter.cuda_graphs import counting_recordings, marking_steps


@dataclass(frozen=True)
class Session:
    """A run whose sides are warm and inspected. Its owner takes the timed samples."""

    run: Run
    _workload: Workload
    _looks: list[FirstLook]
    _state: StateWatch

    def finish(self) -> Trace:
        run = self.run
        run.sides = [look.add_to(side) for look, side in zip(self._looks, run.sides, strict=True)]
        trace = run.trace()
        host = run.host.finish(has_denormals=any(side.denormals for side in run.sides))
        return replace(
            trace, inputs=self._workload.inputs(), changes=self._state.changes, host=host
        )


def record(
    workload: Workload,
    host: Timer,
    settings: Settings,
    judge: Judge[Any] | None,
    observer: Observer,
) -> Trace:
    with settled(workload, host, settings, judge, observer) as session:
        if len(workload.subjects) > 1:
            find_lead_ins(session.run)
        take_pairs(session.run)
        return session.finish()


@contextlib.contextmanager
def settled(
    workload: Workload,
    host: Timer,
    settings: Settings,
    judge: Judge[Any] | None,
    observer: Observer,
) -> Iterator[Session]:
    unavailable: Unavailable = {}
    state = StateWatch()
    first_calls = FirstCalls(workload, host, state)
    with contextlib.ExitStack() as held:

        def mark_steps() -> None:
            workload.begin_step = workload.begin_step or held.enter_context(marking_steps())

        sides = first_calls.make(judge, observer, mark_steps)
        timer = held.enter_context(timers.best_timer(workload, host, settings.clock, unavailable))
        gpu = None
        if isinstance(timer, CudaTimer):
            graphs = held.enter_context(counting_recordings(any(s.cuda_graphs for s in sides)))
            gpu = GpuWatch(timer, len(sides), graphs, unavailable)
            held.callback(gpu.close)
        watches = Watches(state, HostWatch(unavailable), gpu, unavailable)
        run = Run(timer, settings, sides, observer, workload.prepares_each_call, watches)
        warm_up(run)
        inspect_sides(run, workload)
        yield Session(run, workload, first_calls.looks, state)
