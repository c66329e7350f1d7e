"""Callables in, Trace out."""

import contextlib
from typing import Any

from ptiming import timers
from ptiming.data.settings import Settings
from ptiming.data.trace import Trace, Unavailable
from ptiming.probes.outputs.judges import Judge
from ptiming.sampling.first_calls import make_first_calls
from ptiming.sampling.gpu_watch import GpuWatch
from ptiming.sampling.lead_in import find_lead_ins
from ptiming.sampling.pairs import take_pairs
from ptiming.sampling.run import Observer, Run
from ptiming.sampling.warm_up import warm_up
from ptiming.timers.cuda import CudaTimer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Workload


def record(
    workload: Workload,
    host: Timer,
    settings: Settings,
    judge: Judge[Any] | None,
    observer: Observer,
) -> Trace:
    sides = make_first_calls(workload, host, judge, observer)
    unavailable: Unavailable = {}
    with contextlib.ExitStack() as held:
        timer = held.enter_context(timers.best_timer(workload, host, settings.clock, unavailable))
        gpu = None
        if isinstance(timer, CudaTimer):
            gpu = held.enter_context(contextlib.closing(GpuWatch(timer, len(sides), unavailable)))
        run = Run(timer, settings, sides, observer, workload.prepares_each_call, gpu, unavailable)
        warm_up(run)
        if len(sides) > 1:
            find_lead_ins(run)
        take_pairs(run)
        return run.trace()
