"""Which sides are timed behind the gate, and how long it waits for them."""

from dataclasses import dataclass

import numpy as np

from ptiming._native import off_heap
from ptiming.data.samples import Method, Samples
from ptiming.stats.centres import median

# Room for a slow call, and for a time slice that another process takes.
_TIMEOUT_FACTOR, _TIMEOUT_SLACK_NS = 3, 25_000_000
# A GPU that drives a display kills any kernel after about two seconds.
_LONGEST_TIMEOUT_NS = 1_000_000_000
# A kernel that loads late, or a stall of the host's, costs one. A side that waits costs them all.
_TOLERATED_TIMEOUTS, _TOLERATED_SHARE = 2, 0.01


@dataclass
class _History:
    enqueue_ns: float | None = None  # Per call. Unknown until a sample has run ungated.
    attempts: int = 0
    timeouts: int = 0

    @property
    def gave_up(self) -> bool:
        return self.timeouts > max(_TOLERATED_TIMEOUTS, _TOLERATED_SHARE * self.attempts)


class Gating:
    def __init__(self, sides: int, all_or_none: bool) -> None:
        """`all_or_none` is for a verdict: a time with gaps is no rival for one without."""
        self._histories = [_History() for _ in range(sides)]
        self._all_or_none = all_or_none

    def timeouts_ns(self, calls: int) -> list[int]:
        """For each side's samples of up to so many calls. Zero is no gate."""
        timeouts, hopeless = [], False
        for history in self._histories:
            wanted_ns = _TIMEOUT_FACTOR * calls * (history.enqueue_ns or 0) + _TIMEOUT_SLACK_NS
            can_wait = 2 * (history.enqueue_ns or 0) < _LONGEST_TIMEOUT_NS and not history.gave_up
            hopeless |= not can_wait
            gated = can_wait and history.enqueue_ns is not None
            timeouts.append(round(min(wanted_ns, _LONGEST_TIMEOUT_NS)) if gated else 0)
        return [0] * len(timeouts) if hopeless and self._all_or_none else timeouts

    @off_heap
    def learn(self, taken: Samples) -> None:
        """From samples on either clock."""
        for side in np.flatnonzero(np.bincount(taken["side"])):
            history, own = self._histories[side], taken[taken["side"] == side]
            timed_out = own["method"] == int(Method.TIMED_OUT)
            history.timeouts += int(timed_out.sum())
            history.attempts += int((timed_out | (own["method"] == int(Method.GATED))).sum())
            if len(free := own[~timed_out]):
                history.enqueue_ns = median(free["enqueue_ns"] / free["calls"])
