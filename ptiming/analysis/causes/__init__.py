"""The rules, one for each code of finding, and the order in which their findings are given."""

import math
from collections.abc import Iterable

from ptiming.analysis.causes import carry_over, outputs_differ, periodic_spikes
from ptiming.data.finding import Finding
from ptiming.data.summary import ComparisonSummary, MeasurementSummary

# These make the speedup meaningless: they lead the report and fail the gates.
INVALIDATING = frozenset({outputs_differ.CODE})

_COMPARISON_RULES = (
    outputs_differ.in_comparison,
    periodic_spikes.in_comparison,
    carry_over.in_comparison,
)
_MEASUREMENT_RULES = (periodic_spikes.in_measurement,)


def comparison_findings(summary: ComparisonSummary) -> tuple[Finding, ...]:
    return _largest_first(finding for rule in _COMPARISON_RULES for finding in rule(summary))


def measurement_findings(summary: MeasurementSummary) -> tuple[Finding, ...]:
    return _largest_first(finding for rule in _MEASUREMENT_RULES for finding in rule(summary))


def _largest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    def size(finding: Finding) -> float:
        return math.inf if finding.code in INVALIDATING else abs(math.log(finding.effect or 1))

    return tuple(sorted(findings, key=size, reverse=True))
