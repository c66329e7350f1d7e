"""When the samples so far are enough."""

import math

from ptiming.analysis.totals import total_gap
from ptiming.data.summary import ComparisonSummary, Estimate, MeasurementSummary

# The interval is tight after ten pairs of quiet work, long before a rare stall could show.
_CALLS_FOR_RARE_EVENTS = 1000
_SHARE_FOR_RARE_EVENTS, _SHARE_ON_PAIRS = 0.5, 0.4
# A gap this wide between the total and the typical speedup is worth more samples to explain.
_OPEN_GAP = 0.05


def rare_events_had_a_chance(fewest_calls: int, share_spent: float, share_on_pairs: float) -> bool:
    # Stalls during the settling can spend half of the budget, and leave the pairs no sight of one.
    long_enough = share_spent >= _SHARE_FOR_RARE_EVENTS and share_on_pairs >= _SHARE_ON_PAIRS
    return fewest_calls >= _CALLS_FOR_RARE_EVENTS or long_enough


def is_measured(summary: MeasurementSummary) -> bool:
    estimate = summary.estimate
    return estimate is not None and (
        estimate.clock_limited or _is_precise(estimate, summary.conditions.settings.precision)
    )


def is_settled(summary: ComparisonSummary) -> bool:
    settings, estimate = summary.conditions.settings, summary.estimate
    gap = abs(total_gap(summary.baseline, summary.candidate, estimate))
    if summary.total_disagrees != "no" or gap > math.log1p(max(settings.margin, _OPEN_GAP)):
        return False
    if summary.verdict != "undecided" and _is_precise(estimate, settings.precision):
        return True
    return estimate.clock_limited


def _is_precise(estimate: Estimate, precision: float) -> bool:
    low, high = estimate.interval
    return (high - low) / 2 <= precision * estimate.value
