"""A mean and an interval that a few wild values cannot spoil (Tukey and McLaughlin's)."""

import math

import numpy as np

from ptiming.data.samples import Floats
from ptiming.stats.student import critical_value

_MOST_FREEDOM = 200  # More would change t by under 1%.


def trimmed_mean(values: Floats) -> tuple[float, float]:
    """With its standard error. A handful of values is not trimmed."""
    ranked, cut = np.sort(values), _cut(len(values))
    kept = ranked[cut : len(ranked) - cut]
    if len(kept) < 2:
        return float(kept.mean()), math.inf
    squares = float(ranked.clip(kept[0], kept[-1]).var()) * len(ranked)
    return float(kept.mean()), math.sqrt(squares / len(kept) / (len(kept) - 1))


def trimmed_interval(values: Floats, alpha: float) -> tuple[float, float]:
    centre, error = trimmed_mean(values)
    freedom = min(max(len(values) - 2 * _cut(len(values)) - 1, 1), _MOST_FREEDOM)
    reach = critical_value(freedom, alpha) * error
    return centre - reach, centre + reach


def _cut(count: int) -> int:
    return count // 10 if count < 20 else count // 5
