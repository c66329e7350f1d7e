"""The state that the stages of a run share: its samples, its budget, and each side's pace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ptiming._native import off_heap
from ptiming.data.samples import SAMPLE, Role, Samples
from ptiming.data.settings import Settings
from ptiming.data.trace import Side, Trace
from ptiming.sampling.batching import longest_matched_ns, matched_batches, shortest_sample_ns
from ptiming.sampling.budget import Budget
from ptiming.timers.protocol import Timer
from ptiming.torch_adapter.compiler import compile_count

# Told the stage and the share of the budget that is gone, between samples.
Observer: TypeAlias = Callable[[str, float], None]


@dataclass
class Pace:
    call_ns: float
    # What each sample takes outside its timed span: setup, fresh arguments, reading counters.
    overhead_ns: float = 0.0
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
        self, timer: Timer, settings: Settings, sides: list[Side], observer: Observer, singly: bool
    ) -> None:
        self.timer = timer
        self.settings = settings
        self.sides = sides
        self.machine = timer.machine()
        # On an accelerator, a batch would overlap each launch with the work of the one before.
        self.singly = singly or self.machine.device != "cpu"
        self.paces = [Pace(side.first_call_ns) for side in sides]  # Too slow, until warmed up.
        self.budget = Budget(settings.budget, timer.now_ns)
        self._observer = observer
        self._buffer = _blank_samples(4096)
        self._count = 0

    @property
    def samples(self) -> Samples:
        return self._buffer[: self._count]

    @property
    def turn_ns(self) -> float:
        """The time for one timed sample of each side, with its lead-in."""
        return sum(
            pace.sample_ns * (1 + side.lead_in)
            for pace, side in zip(self.paces, self.sides, strict=True)
        )

    @property
    def shortest_sample_ns(self) -> float:
        return shortest_sample_ns(self.machine.resolution_ns, self.budget.total_ns)

    def fitting_batches(self, match_durations: bool) -> list[int]:
        if self.singly:
            return [1] * len(self.sides)
        longest_ns = longest_matched_ns(self.budget.total_ns) if match_durations else 0
        calls_ns = [pace.call_ns for pace in self.paces]
        return matched_batches(calls_ns, self.shortest_sample_ns, longest_ns)

    def announce(self, stage: str) -> None:
        self._observer(stage, self.budget.share_spent)

    def take(self, sides: ArrayLike, roles: ArrayLike, deadline_ns: int) -> Samples:
        """One sample of each of `sides` in turn, as far as the deadline allows."""
        planned = self._plan(np.asarray(sides), roles)
        compiles_before = compile_count()
        taken = planned[: self.timer.run(planned, deadline_ns)]
        self._count += len(taken)
        if compiles := compile_count() - compiles_before:
            self._charge_compiles(taken, compiles)
        return taken

    def trace(self) -> Trace:
        return Trace(
            settings=self.settings,
            machine=self.timer.machine(),
            sides=tuple(self.sides),
            samples=self.samples,
            budget_ns=self.budget.total_ns,
            spent_ns=self.budget.spent_ns,
        )

    @off_heap
    def _plan(self, sides: np.ndarray, roles: ArrayLike) -> Samples:
        end = self._count + len(sides)
        if end > len(self._buffer):
            grown = _blank_samples(end + end // 2)
            # As bytes: NumPy copies records field by field.
            grown[: self._count].view(np.uint8)[:] = self.samples.view(np.uint8)
            self._buffer = grown
        planned = self._buffer[self._count : end]
        planned["side"] = sides
        planned["role"] = roles
        planned["calls"] = np.array([pace.batch for pace in self.paces])[sides]
        return planned

    @off_heap
    def _charge_compiles(self, taken: Samples, compiles: int) -> None:
        """The slowest samples are the ones that compiled."""
        elapsed = taken["elapsed_ns"]
        slowest = np.argsort(elapsed)[-abs(compiles) :]
        slowest = slowest[elapsed[slowest] >= elapsed.max(initial=0) / 20]
        for sample in taken[slowest]:
            side = self.sides[sample["side"]]
            self.sides[sample["side"]] = replace(
                side,
                compiling_calls=side.compiling_calls + int(sample["calls"]),
                compiling_ns=side.compiling_ns + int(sample["elapsed_ns"]),
            )
        # So that no compile passes for a stall. A timed sample stays, or its pair would break.
        taken["role"][slowest[taken["role"][slowest] != int(Role.PAIRED)]] = int(Role.WARM_UP)
        self.budget.refund(int(elapsed[slowest].sum()))


@off_heap
def _blank_samples(count: int) -> Samples:
    return np.zeros(count, SAMPLE)
