"""Inference from signs alone, which assumes nothing about the shape of the noise."""

import bisect
import math

import numpy as np

from ptiming.data.samples import Floats


def anytime_rank(count: int, alpha: float) -> int:
    """The k for which the k-th smallest and k-th largest of `count` values bound their median.

    The bounds hold at every count at once, so a run may stop whenever it likes them. By Ville's
    inequality, 2ⁿ / ((n+1)·C(n,j)), a martingale for fair signs, ever reaches 1/alpha with
    probability alpha at most. Zero means that there are no bounds yet.
    """

    def log_chance(below: int) -> float:
        ways = math.lgamma(count + 1) - math.lgamma(below + 1) - math.lgamma(count - below + 1)
        return math.log(count + 1) + ways - count * math.log(2)

    return bisect.bisect_right(range((count + 1) // 2), math.log(alpha), key=log_chance)


def lopsidedness(values: Floats) -> float:
    """The sum in standard errors, were each sign a coin's. Heavy tails cannot inflate it."""
    norm = math.sqrt(float(np.square(values).sum()))
    return float(values.sum()) / norm if norm else 0.0
