"""Why a comparison fails a gate, or None if it passes."""

from ptiming.data.summary import ComparisonSummary
from ptiming.data.units import factor, percent
from ptiming.report import wording


def why_not_faster(summary: ComparisonSummary, by: float) -> str | None:
    low, high = summary.estimate.interval
    claim = f"faster by more than {percent(by)}" if by else "faster"
    return _objection(
        summary, claim, 1 + by, low > 1 + by, high <= 1 + by, summary.total_speedup <= 1
    )


def why_maybe_slower(summary: ComparisonSummary, by: float) -> str | None:
    low, high = summary.estimate.interval
    least = 1 / (1 + by)
    claim = f"no more than {percent(by)} slower" if by else "no slower"
    return _objection(
        summary, claim, least, low >= least, high < least, summary.total_speedup < least
    )


def _objection(
    summary: ComparisonSummary,
    claim: str,
    threshold: float,
    shown: bool,
    refuted: bool,
    total_is_contrary: bool,
) -> str | None:
    expected = f"expected {summary.candidate.name} to be {claim}"
    speedup, bounds = wording.speedup_figures(summary.estimate)
    if warning := wording.warning(summary):
        return f"{expected}, but {warning}"
    if refuted:
        return f"{expected}, but its speedup is {speedup} ({bounds})"
    if total_is_contrary and summary.total_disagrees != "no":
        return f"{expected}, but its total_speedup is {factor(summary.total_speedup)}"
    if not shown:
        return f"{expected}, but that is undecided. {wording.budget_advice(summary, (threshold,))}"
    return None
