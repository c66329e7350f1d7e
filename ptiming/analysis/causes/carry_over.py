"""A side runs at another speed just after the other one has run."""

import math
from collections.abc import Iterator

from ptiming.data.finding import Finding
from ptiming.data.summary import ComparisonSummary, Timing
from ptiming.data.units import counted, duration, factor

CODE = "carry-over"

_SMALLEST_EFFECT = 0.02


def in_comparison(summary: ComparisonSummary) -> Iterator[Finding]:
    least = math.log1p(max(summary.conditions.settings.margin, _SMALLEST_EFFECT))
    for side, timing in summary.sides.items():
        if abs(math.log(timing.switching.first_effect)) > least:
            cured = timing.switching.settled and abs(math.log(timing.switching.left_effect)) < least
            yield Finding(
                CODE,
                side=side,
                message=_both_figures(summary, timing),
                remedy=_reassurance(timing) if cured else _warning(timing),
                confirmed=True,  # The order of the calls is an intervention.
                effect=timing.switching.first_effect,
            )


def _both_figures(summary: ComparisonSummary, timing: Timing) -> str:
    steady = timing.median / timing.switching.left_effect
    shift = summary.baseline.switching, summary.candidate.switching
    steady_speedup = summary.estimate.value * shift[1].left_effect / shift[0].left_effect
    alternating = steady_speedup * shift[0].first_effect / shift[1].first_effect
    readings = factor(alternating), factor(steady_speedup)
    consequence = (
        "The other side is hit alike, so the speedup is not."
        if readings[0] == readings[1]
        else f"Alternating would read {readings[0]}, not {readings[1]}."
    )
    return (
        f"{timing.name} takes {duration(steady * timing.switching.first_effect)} just after a "
        f"switch and {duration(steady)} when steady. {consequence}"
    )


def _reassurance(timing: Timing) -> str:
    calls = counted(timing.switching.lead_in_calls, "untimed call")
    return (
        f"The figures above are the steady ones, taken after {calls}; do the same in your harness."
    )


def _warning(timing: Timing) -> str:
    calls = counted(timing.switching.lead_in_calls, "untimed call")
    return (
        f"It had not settled after {calls}, so the figures above are not quite steady. "
        "Raise budget, which allows more."
    )
