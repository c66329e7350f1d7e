"""Finds how many untimed samples each side needs after a switch, before it runs as on its own."""

import math
import random
from dataclasses import replace

import numpy as np

from ptiming._native import off_heap
from ptiming.data.samples import Role
from ptiming.sampling.run import Run
from ptiming.stats.centres import median
from ptiming.stats.decay import disturbed_length

_SHARE = 0.1
# For a probe that would not fit otherwise, or for a longer one.
_GENEROUS_SHARE = 0.3
_SHORTEST, _LONGEST_AT_FIRST, _LONGEST = 4, 64, 4096
_FEWEST_STRETCHES, _ENOUGH_STRETCHES, _MOST_STRETCHES = 2, 5, 10
_LONGEST_OPENING = 4
_LATEST_START = 0.45
_CHEAPEST_FAULT_NS = 250
# Beyond the drift that a machine shows from one second to the next.
_FAR_FROM_WARM_UP = math.log(1.4)


def find_lead_ins(run: Run) -> None:
    """Alternates long stretches of each side, and lengthens them while a side is still settling."""
    coin = random.Random(f"probe {run.settings.seed}")
    length = _LONGEST_AT_FIRST
    while length > _SHORTEST and _affordable(run, length, _SHARE) < _ENOUGH_STRETCHES:
        length //= 2
    share = _SHARE if _affordable(run, length, _SHARE) >= 3 else _GENEROUS_SHARE

    while (count := _affordable(run, length, share)) >= _FEWEST_STRETCHES:
        starts = _take_stretches(run, length, count if share == _SHARE else min(count, 4), coin)
        if min(map(len, starts)) < _FEWEST_STRETCHES:
            break
        unsettled = [_set_lead_in(run, side, rows, length) for side, rows in enumerate(starts)]
        if not any(unsettled) or length == _LONGEST:
            break
        run.budget.fit(run.turn_ns)
        share = min(_GENEROUS_SHARE, _LATEST_START - run.budget.share_spent)
        longer = min(4 * length, _LONGEST)
        length = longer if _affordable(run, longer, share) > _FEWEST_STRETCHES else 2 * length
    run.budget.fit(run.turn_ns)


def _affordable(run: Run, length: int, share: float) -> int:
    cycle_ns = (length + 0.5) * sum(pace.sample_ns for pace in run.paces)
    return min(int(share * run.budget.total_ns / cycle_ns), _MOST_STRETCHES)


def _take_stretches(run: Run, length: int, count: int, coin: random.Random) -> list[list[int]]:
    """For each side, the first rows of its whole stretches."""
    starts: list[list[int]] = [[] for _ in run.sides]
    order = list(range(len(run.sides)))
    # The last side opens each cycle: it takes the chill of our own work, which is no carry-over.
    opening = min(_LONGEST_OPENING, length // 4) if run.paces[-1].feels_our_work else 0
    for _ in range(count):
        run.announce("measuring the cost of a switch")
        # Uneven lengths keep a periodic stall from always landing on the same place.
        lengths = [length + coin.randrange(2) for _ in order]
        first = len(run.samples) + opening
        sides = np.repeat([order[-1], *order], [opening, *lengths])
        if len(run.take(sides, int(Role.SWITCH_PROBE), run.budget.deadline_ns)) < len(sides):
            break
        for side in order:
            starts[side].append(first + sum(lengths[:side]))
        if run.budget.share_spent > _LATEST_START and len(starts[0]) >= _FEWEST_STRETCHES:
            break
    return starts


@off_heap
def _set_lead_in(run: Run, side: int, starts: list[int], length: int) -> bool:
    """Returns whether longer stretches might show more."""
    rows = np.add.outer(starts, np.arange(length))
    times_ns = run.machine.ns_per_call(run.samples, rows)
    tail_ns = median(times_ns[:, length // 2 :].ravel())
    fault_ns = run.samples["minor_faults"][rows] * float(_CHEAPEST_FAULT_NS)
    disturbed = disturbed_length(np.log(times_ns), fault_ns / (tail_ns * run.paces[side].batch))

    # A disturbance that outlasts the stretch looks flat, except beside the side on its own.
    off_pace = math.log(tail_ns / max(run.paces[side].call_ns, 1)) > _FAR_FROM_WARM_UP
    run.sides[side] = replace(
        run.sides[side], lead_in=disturbed, lead_in_suffices=disturbed < length
    )
    return disturbed == length or off_pace
