"""Intervals for a median that survive early stopping, drift and a cost for going first."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ptiming.data.samples import Flags, Floats
from ptiming.data.summary import Interval
from ptiming.stats.centres import dense_centre, median
from ptiming.stats.signs import anytime_rank
from ptiming.stats.student import mean_interval

_SEGMENTS = 8
_FEWEST_TO_BALANCE = 32
_FEWEST_TO_REFINE = 16
_MOST_TO_CROSS = 4_000


def median_interval(values: Floats, alpha: float) -> Interval:
    """Bounds on the median of values that are given in the order of time."""
    return _guarded_interval(lambda part: np.sort(values[part]), len(values), alpha)


def paired_interval(differences: Floats, went_first: Flags, alpha: float) -> Interval:
    """Bounds on the typical difference, free of whatever it costs to go first."""
    if len(differences) < _FEWEST_TO_BALANCE:
        return median_interval(differences, alpha)
    return _guarded_interval(
        lambda part: _balanced(differences[part], went_first[part]), len(differences), alpha
    )


def typical_difference(left: Floats, right: Floats) -> float:
    """The centre of left - right, where equal indices were sampled together."""
    if len(left) < _FEWEST_TO_REFINE:
        return median(left - right)
    differences = [left - right]
    # A clean sample whose partner was interrupted still has clean neighbours.
    for lag in (1, 2) if len(left) <= _MOST_TO_CROSS else ():
        differences += [left[lag:] - right[:-lag], left[:-lag] - right[lag:]]
    return dense_centre(np.concatenate(differences))


def _balanced(differences: Floats, went_first: Flags) -> Floats:
    """The two orders' differences, averaged rank by rank, each average standing for two.

    Averaging them in the order of time cancels the position too, but it spreads each interrupt
    over two pairs, until hardly any value is clean and the median wanders.
    """
    first, second = differences[went_first], differences[~went_first]
    each = min(len(first), len(second))
    if each == 0:
        return np.sort(differences)
    return np.repeat((np.sort(first[:each]) + np.sort(second[:each])) / 2, 2)


def _guarded_interval(ranked: Callable[[slice], Floats], count: int, alpha: float) -> Interval:
    values = ranked(slice(None))
    rank = anytime_rank(len(values), alpha)
    if rank == 0:
        return -math.inf, math.inf
    low, high = float(values[rank - 1]), float(values[-rank])
    if count < 2 * _SEGMENTS:
        return low, high

    # Signs take the values as independent. If they drift, stretches of time disagree by more.
    # Even edges keep each pair with its mirror image.
    edges = [2 * (count // 2 * index // _SEGMENTS) for index in range(_SEGMENTS + 1)]
    medians = np.array([median(ranked(slice(*edge))) for edge in pairwise(edges)])
    drift_low, drift_high = mean_interval(medians, alpha)
    return min(low, drift_low), max(high, drift_high)
