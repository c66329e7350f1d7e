"""Intervals for a median that survive early stopping, drift and a cost for going first."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ptiming.data.samples import Flags, Floats
from ptiming.data.summary import Interval
from ptiming.stats.centres import dense_centre, median
from ptiming.stats.signs import anytime_rank, planned_rank
from ptiming.stats.student import mean_interval

FEWEST_FOR_BOUNDS = 8

_SEGMENTS = 8
_FEWEST_TO_BALANCE = 32
_FEWEST_TO_REFINE = 16
_MOST_TO_CROSS = 4_000


@dataclass(frozen=True)
class Risk:
    """The chance that any look at a run misses, and which look this is.

    A run with a planned end spends half of it there, where one look needs far less room than
    all the earlier ones together.
    """

    alpha: float
    look: Literal["early", "last", "unplanned"] = "unplanned"

    def rank(self, count: int) -> int:
        if count < FEWEST_FOR_BOUNDS:
            return 0
        if self.look == "last":
            return planned_rank(count, self.alpha / 2)
        return anytime_rank(count, self.alpha / 2 if self.look == "early" else self.alpha)


def median_interval(values: Floats, risk: Risk) -> Interval:
    """Bounds on the median of values that are given in the order of time."""
    if risk.rank(len(values)) == 0:
        return -math.inf, math.inf
    rank = _guarded_rank(np.sign(values - median(values)), risk, len(values))
    ranked = np.sort(values)
    return float(ranked[rank - 1]), float(ranked[-rank])


def paired_interval(differences: Floats, went_first: Flags, risk: Risk) -> Interval:
    """Bounds on the typical difference, free of whatever it costs to go first.

    That is the mean of the two orders' medians. Averaging neighbours cancels the position too,
    but it spreads each interrupt over two pairs, until hardly any value is clean.
    """
    orders = np.sort(differences[went_first]), np.sort(differences[~went_first])
    fewest = min(map(len, orders))
    if len(differences) < _FEWEST_TO_BALANCE or fewest == 0 or risk.rank(2 * fewest) == 0:
        return median_interval(differences, risk)
    medians = np.array(list(map(median, orders)))
    signs = np.sign(differences - np.where(went_first, *medians))
    share = _guarded_rank(signs, risk, count=2 * fewest) / (2 * fewest)
    ranks = [math.ceil(share * len(order) - 1e-9) for order in orders]
    bounds = np.array([order[[rank - 1, -rank]] for order, rank in zip(orders, ranks, strict=True)])
    # In quadrature: a plain mean would be too narrow when one order is the noisier.
    down, up = np.sqrt(np.square(bounds - medians[:, None]).mean(axis=0))
    return float(medians.mean() - down), float(medians.mean() + up)


def typical_difference(left: Floats, right: Floats) -> float:
    """The centre of left - right, where equal indices were sampled together."""
    if len(left) < _FEWEST_TO_REFINE:
        return median(left - right)
    differences = [left - right]
    # A clean sample whose partner was interrupted still has clean neighbours.
    for lag in (1, 2, 3, 4) if len(left) <= _MOST_TO_CROSS else ():
        differences += [left[lag:] - right[:-lag], left[:-lag] - right[lag:]]
    return dense_centre(np.concatenate(differences), independent=len(left))


def _guarded_rank(signs: Floats, risk: Risk, count: int) -> int:
    rank = risk.rank(count)
    if len(signs) < 4 * _SEGMENTS:
        return rank
    return min(rank, max(1, int(count * _share_beyond_drift(signs, risk.alpha))))


def _share_beyond_drift(signs: Floats, alpha: float) -> float:
    """Ranks take the values as independent. If they drift, stretches of time disagree by more.

    A t interval over the stretches' medians would say so too, but among few pairs a single stall
    makes it many times too wide.
    """
    # Even edges keep each pair with its mirror image.
    edges = [2 * (len(signs) // 2 * index // _SEGMENTS) for index in range(1, _SEGMENTS)]
    above = np.array([(1 + part.mean()) / 2 for part in np.split(signs, edges)])
    low, high = mean_interval(above, alpha)
    return (1 - (high - low)) / 2
