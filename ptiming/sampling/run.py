"""The state that the stages of a run share: its samples, its budget, and each side's pace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptiming._native import off_heap
from ptiming.data.samples import Role, Samples
from ptiming.data.settings import Settings
from ptiming.data.trace import Side, Trace, Unavailable
from ptiming.sampling.batching import Batching, gated_batching, wall_batching
from ptiming.sampling.budget import Budget
from ptiming.sampling.gpu_watch import GpuWatch
from ptiming.sampling.table import SampleTable
from ptiming.timers.protocol import Timer
from ptiming.torch_adapter.compiler import compile_count

# Told the stage and the share of the budget that is gone, between samples.
Observer: TypeAlias = Callable[[str, float], None]


@dataclass
class Pace:
    call_ns: float
    # What each sample takes outside its timed span: setup, fresh arguments, reading counters.
    overhead_ns: float = 0.0
    enqueue_ns: float = 0.0  # Per call, on CUDA.
    batch: int = 1

    @property
    def sample_ns(self) -> float:
        return max(1.0, self.call_ns * self.batch + self.overhead_ns)

    @property
    def feels_our_work(self) -> bool:
        """Whether the caches that our own Python cools between rounds would show in a sample."""
        return self.sample_ns < 10_000_000


class Run:
    def __init__(
        self,
        timer: Timer,
        settings: Settings,
        sides: list[Side],
        observer: Observer,
        singly: bool,
        gpu: GpuWatch | None,
        unavailable: Unavailable,
    ) -> None:
        self.timer = timer
        self.settings = settings
        self.sides = sides
        self.machine = timer.machine()
        self.gpu = gpu
        self.paces = [Pace(side.first_call_ns) for side in sides]  # Too slow, until warmed up.
        self.budget = Budget(settings.budget, timer.now_ns)
        self._observer = observer
        self._singly = singly
        self._unavailable = unavailable
        self._table = SampleTable()

    @property
    def samples(self) -> Samples:
        return self._table.rows

    @property
    def turn_ns(self) -> float:
        """The time for one timed sample of each side, with its lead-in."""
        return sum(
            pace.sample_ns * (1 + side.lead_in)
            for pace, side in zip(self.paces, self.sides, strict=True)
        )

    @property
    def batching(self) -> Batching:
        if self.settings.clock == "device" and not self._singly:
            return gated_batching(self.machine, max(pace.enqueue_ns for pace in self.paces))
        return wall_batching(self.machine, self.budget.total_ns, self._singly)

    def fitting_batches(self, match_durations: bool) -> list[int]:
        return self.batching.matched([pace.call_ns for pace in self.paces], match_durations)

    def announce(self, stage: str) -> None:
        self._observer(stage, self.budget.share_spent)

    def take(self, sides: ArrayLike, roles: ArrayLike, deadline_ns: int) -> Samples:
        """One sample of each of `sides` in turn, as far as the deadline allows."""
        planned = self._table.plan(np.asarray(sides), roles, [pace.batch for pace in self.paces])
        done = 0
        while True:
            compiles_before, budget_end_ns = compile_count(), self.budget.deadline_ns
            taken = self._table.keep(self.timer.run(planned[done:], deadline_ns))
            done += len(taken)
            if compiles := compile_count() - compiles_before:
                self._charge_compiles(taken, compiles)
            if self.gpu is not None and (wasted_ns := self.gpu.collect_timeouts()):
                self.budget.refund(wasted_ns)
            # Going on later, from a plan that was cut short, would put the pairs out of step.
            refund_ns = self.budget.deadline_ns - budget_end_ns
            if done == len(planned) or refund_ns == 0:
                return planned[:done]
            deadline_ns += refund_ns

    def trace(self) -> Trace:
        trace = Trace(
            settings=self.settings,
            machine=self.timer.machine(),
            sides=tuple(self.sides),
            samples=self.samples,
            budget_ns=self.budget.total_ns,
            spent_ns=self.budget.spent_ns,
            unavailable=self._unavailable,
        )
        if self.gpu is None:
            return trace
        return replace(trace, gpu=self.gpu.record(), extra_samples=self.gpu.extra_samples.rows)

    @off_heap
    def _charge_compiles(self, taken: Samples, compiles: int) -> None:
        """The slowest samples are the ones that compiled."""
        elapsed = taken["elapsed_ns"]
        slowest = np.argsort(elapsed)[-abs(compiles) :]
        slowest = slowest[elapsed[slowest] >= elapsed.max(initial=0) / 20]
        for sample in taken[slowest]:
            side, calls, ns = (int(sample[name]) for name in ("side", "calls", "elapsed_ns"))
            self.sides[side] = self.sides[side].with_compile(calls, ns)
        # So that no compile passes for a stall. A timed sample stays, or its pair would break.
        taken["role"][slowest[taken["role"][slowest] != int(Role.PAIRED)]] = int(Role.WARM_UP)
        self.budget.refund(int(elapsed[slowest].sum()))
