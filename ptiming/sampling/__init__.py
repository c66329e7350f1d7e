"""Callables in, Trace out."""

from typing import Any

from ptiming.data.settings import Settings
from ptiming.data.trace import Trace
from ptiming.probes.outputs.judges import Judge
from ptiming.sampling.first_calls import make_first_calls
from ptiming.sampling.lead_in import find_lead_ins
from ptiming.sampling.pairs import take_pairs
from ptiming.sampling.run import Observer, Run
from ptiming.sampling.warm_up import warm_up
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Workload


def record(
    workload: Workload,
    timer: Timer,
    settings: Settings,
    judge: Judge[Any] | None,
    observer: Observer,
) -> Trace:
    sides = make_first_calls(workload, timer, judge, observer)
    run = Run(timer, settings, sides, observer, singly=workload.prepares_each_call)
    warm_up(run)
    if len(sides) > 1:
        find_lead_ins(run)
    take_pairs(run)
    return run.trace()
