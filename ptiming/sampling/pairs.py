"""Takes the timed samples, in rounds, until there are enough or the budget is spent."""

import math
import random
from dataclasses import replace

import numpy as np

from ptiming._native import off_heap
from ptiming.analysis.summarise import summarise_comparison, summarise_measurement
from ptiming.analysis.switching import describe_switching
from ptiming.data.samples import MAX_SAMPLES, Role
from ptiming.sampling.order import mirrored_blocks, with_lead_ins
from ptiming.sampling.run import Run
from ptiming.sampling.stopping import is_measured, is_settled, rare_events_had_a_chance

_SHORTEST_ROUND_NS, _LONGEST_ROUND_NS = 20_000_000, 200_000_000
_MOST_IN_ROUND = 8192
# Looking at ever wider intervals keeps the analysis linear in the number of samples.
_GROWTH_BETWEEN_LOOKS = 1.25
_CHEAP_TO_LOOK_AT = 50
# A sample this long does not feel our work between rounds.
_ROBUST_SAMPLE_NS = 10_000_000
_LATEST_RESTART = 0.6
_TOLERABLE_BIAS, _GLARING_BIAS = 0.01, 0.2
_SCARCE_TURNS = 32
_NEVER_NS = 2**62


def take_pairs(run: Run) -> None:
    coin = random.Random(run.settings.seed)
    # For each side, what a switch did to it when its lead-in was last lengthened.
    left_before = [math.inf] * len(run.sides)
    while not _take_until_enough(run, coin, left_before):
        _set_aside(run)


def _take_until_enough(run: Run, coin: random.Random, left_before: list[float]) -> bool:
    """Returns False if a lead-in proved too short, and has been lengthened."""
    first_row, began_ns, next_look = len(run.samples), run.budget.spent_ns, 0.0
    calls = np.zeros(len(run.sides))
    while True:
        run.announce("sampling")
        so_far_ns = run.budget.spent_ns - began_ns
        round_ns = min(max(so_far_ns / 4, _SHORTEST_ROUND_NS), _LONGEST_ROUND_NS)
        calls += _take_round(run, coin, round_ns, is_first=len(run.samples) == first_row)
        if run.budget.share_spent >= 1 or len(run.samples) >= MAX_SAMPLES:
            return True
        if len(run.samples) - first_row < next_look:
            continue

        next_look = _GROWTH_BETWEEN_LOOKS * (len(run.samples) - first_row) - _CHEAP_TO_LOOK_AT
        if _lengthen_lead_ins(run, left_before):
            return False
        may_stop = rare_events_had_a_chance(int(calls.min()), run.budget.share_spent)
        if run.settings.precision > 0 and may_stop and _is_enough(run):
            return True


def _take_round(run: Run, coin: random.Random, round_ns: float, is_first: bool) -> np.ndarray:
    """Returns the calls that each side got."""
    lead_ins = [side.lead_in for side in run.sides]
    most_blocks = _MOST_IN_ROUND // (2 * (len(lead_ins) + sum(lead_ins)))
    blocks = max(1, min(int(round_ns / (2 * run.turn_ns)), most_blocks))
    order = mirrored_blocks(coin, len(lead_ins), blocks)
    robust = run.paces[order[0]].sample_ns >= _ROBUST_SAMPLE_NS and len(run.samples) > 0
    warm_side = int(run.samples["side"][-1]) if robust else None
    if len(run.samples) == 0:
        warm_side = int(order[0])  # No time to warm up is no time for a lead-in either.
    sides, roles = with_lead_ins(order, lead_ins, warm_side)

    # However small the budget, every side gets one timed sample.
    owed = np.flatnonzero(roles == int(Role.PAIRED))[len(lead_ins) - 1] + 1 if is_first else 0
    taken = len(run.take(sides, roles, run.budget.deadline_ns))
    if taken < owed:
        run.take(sides[taken:owed], roles[taken:owed], _NEVER_NS)
    return np.bincount(sides, minlength=len(lead_ins)) * [pace.batch for pace in run.paces]


@off_heap
def _lengthen_lead_ins(run: Run, left_before: list[float]) -> bool:
    """The probe sees few switches; the pairs see many, and so show what it missed."""
    if len(run.sides) == 1 or run.budget.share_spent > _LATEST_RESTART:
        return False
    trace, lengthened = run.trace(), False
    turns_left = (1 - run.budget.share_spent) * run.budget.total_ns / run.turn_ns
    for index, side in enumerate(trace.sides):
        left = abs(math.log(describe_switching(trace, index, run.paces[index].batch).left_effect))
        # A bias is worth the pairs that it costs to remove, until they get scarce.
        least = _TOLERABLE_BIAS if turns_left >= _SCARCE_TURNS else _GLARING_BIAS
        # What the last lengthening did not shrink is no carry-over, and the next will not either.
        if least < left < 0.8 * left_before[index]:
            run.sides[index] = replace(side, lead_in=max(1, 2 * side.lead_in))
            left_before[index], lengthened = left, True
    run.budget.fit(run.turn_ns)
    return lengthened


@off_heap
def _set_aside(run: Run) -> None:
    """Pairs taken with too short a lead-in stay in the trace, as evidence about switching."""
    roles = run.samples["role"]
    roles[roles != int(Role.WARM_UP)] = int(Role.SWITCH_PROBE)


def _is_enough(run: Run) -> bool:
    trace = run.trace()
    if len(run.sides) == 1:
        return is_measured(summarise_measurement(trace))
    return all(is_settled(summarise_comparison(trace, side)) for side in range(1, len(run.sides)))
