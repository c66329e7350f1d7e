"""Callables in, Trace out."""

import contextlib
from dataclasses import replace
from typing import Any

from ptiming import timers
from ptiming._native import off_heap
from ptiming.data.samples import Samples
from ptiming.data.settings import Settings
from ptiming.data.trace import Trace, Unavailable
from ptiming.probes.host import HostWatch
from ptiming.probes.outputs.judges import Judge
from ptiming.probes.state import StateWatch
from ptiming.sampling.first_calls import FirstCalls
from ptiming.sampling.gpu_watch import GpuWatch
from ptiming.sampling.inspection import inspect_sides
from ptiming.sampling.lead_in import find_lead_ins
from ptiming.sampling.pairs import Pairs
from ptiming.sampling.ranks import Follower, Leader
from ptiming.sampling.run import Observer, Run, Watches
from ptiming.sampling.warm_up import warm_up
from ptiming.timers.cuda import DEVICE_TIMES, CudaTimer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Workload
from ptiming.torch_adapter.cuda_graphs import counting_recordings, marking_steps
from ptiming.torch_adapter.distributed import CollectiveWatch, Line


class _NotLeadingError(Exception):
    """The calls hold collectives, and another rank will say what to call."""


class Session:
    """One run, a step at a time: first all the settling, and then a round of pairs in each.

    It is no generator, which would turn a StopIteration of the user's into a RuntimeError.
    """

    def __init__(
        self,
        workload: Workload,
        host: Timer,
        settings: Settings,
        judge: Judge[Any] | None,
        observer: Observer,
    ) -> None:
        self.final: Trace | None = None
        self._workload, self._host, self._settings = workload, host, settings
        self._judge, self._observer = judge, observer
        self._held = contextlib.ExitStack()
        self._held.callback(workload.hooks.clear)
        self._pairs: Pairs | None = None
        self._member: Leader | Follower | None = None

    @property
    def has_pairs(self) -> bool:
        """That this rank could give a result for now."""
        return self._member is None and self._pairs is not None and self._pairs.has_pairs

    def close(self) -> None:
        self._held.close()

    def step(self) -> None:
        """After the last, or an exception, all that it held is let go."""
        with contextlib.ExitStack() as on_exit:
            on_exit.push(self._held)
            if not isinstance(self._member, Follower):
                with contextlib.suppress(_NotLeadingError):
                    self._lead_step()
            if isinstance(self._member, Follower):
                self.final = self._member.follow_step()
            if self.final is None:
                on_exit.pop_all()

    def settle(self) -> Run:
        """The first calls, the warm-up and the inspection."""
        workload, unavailable = self._workload, Unavailable()
        self._state, collectives = StateWatch(), CollectiveWatch()
        first_calls = FirstCalls(workload, self._host, self._state, self._judge)
        first_calls.make(self._observer, checks_wait=collectives.has_groups)
        if members := collectives.ranks_involved():
            self._join(members, first_calls)
        first_calls.check()
        if isinstance(self._member, Leader):
            self._member.is_checking = False
        sides, self._looks = first_calls.settle_graphs(self._mark_steps), first_calls.looks
        timer, gpu = self._open_timer(unavailable), None
        if isinstance(timer, CudaTimer):
            graphs = counting_recordings(any(side.cuda_graphs for side in sides))
            gpu = GpuWatch(timer, len(sides), self._held.enter_context(graphs), unavailable)
            self._held.callback(gpu.close)
        watches = Watches(self._state, HostWatch(unavailable), gpu, unavailable)
        singly = workload.prepares_each_call
        self._run = Run(timer, self._settings, sides, self._observer, singly, watches)
        warm_up(self._run)
        inspect_sides(self._run, workload)
        return self._run

    def trace(self) -> Trace:
        trace = self._run.trace()
        looks = zip(self._looks, trace.sides, strict=True)
        sides = tuple(look.add_to(side) for look, side in looks)
        return replace(
            trace,
            sides=sides,
            inputs=self._workload.inputs(),
            changes=self._state.changes,
            host=self._run.host.finish(has_denormals=any(side.denormals for side in sides)),
        )

    def trace_so_far(self) -> Trace:
        trace = self.trace()  # Later steps may give its samples other roles.
        return replace(trace, samples=_copied(trace.samples))

    def _lead_step(self) -> None:
        if self._pairs is None:
            run = self.settle()
            if len(run.sides) > 1:
                find_lead_ins(run, are_twins=self._workload.scopes.are_needed)
            if isinstance(self._member, Leader):
                calls_ns = [pace.call_ns for pace in run.paces]
                if not self._member.time_each_alone(calls_ns, run.budget.total_ns):
                    run.unavailable["stragglers that use no CPU"] = "that needs a larger budget"
            self._pairs = Pairs(run)
        else:
            self._run.resume()
            if self._pairs.take_round():
                self.final = self.trace()
        self._run.pause()
        if isinstance(self._member, Leader):
            self.final = self.final and self._member.add_to(self.final)
            self._member.end_step(self.final)

    def _open_timer(self, unavailable: Unavailable) -> Timer:
        if not isinstance(self._member, Leader):
            choice = timers.best_timer(
                self._workload, self._host, self._settings.clock, unavailable
            )
            return self._held.enter_context(choice)
        if "cuda" in self._host.machine().device:
            unavailable[f"{DEVICE_TIMES} and GPU checks"] = "the calls hold collectives"
        return self._member

    def _mark_steps(self) -> None:
        mark, hooks = self._held.enter_context(marking_steps()), self._workload.hooks
        if mark not in hooks.before_prepare:
            hooks.before_prepare.append(mark)

    def _join(self, members: tuple[int, ...], first_calls: FirstCalls) -> None:
        """Up to here, all ranks have done the same of their own accord."""
        if self._settings.clock == "device":
            raise ValueError('clock="device" cannot time collectives. Use the wall clock')
        line = Line(members)
        self._held.push(lambda _, error, __: line.close(error))
        if line.place:
            self._member = Follower(line, self._workload, self._host, first_calls.prepare)
            raise _NotLeadingError
        self._member = Leader(line, self._workload, self._host)


@off_heap
def _copied(samples: Samples) -> Samples:
    return samples.copy()
