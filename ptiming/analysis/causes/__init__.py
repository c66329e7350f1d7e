"""The rules, one for each code of finding, and the order in which their findings are given."""

import math
from collections.abc import Iterable

from ptiming.analysis.causes import (
    allocator_miss,
    carry_over,
    cudagraphs_skipped,
    escaped_work,
    gpu_clock_unsettled,
    gpu_shared,
    gpu_throttled,
    launch_bound,
    outputs_differ,
    periodic_spikes,
)
from ptiming.data.finding import Finding
from ptiming.data.summary import ComparisonSummary, Conditions, MeasurementSummary

_SHARED_RULES = (
    cudagraphs_skipped.in_any,
    escaped_work.in_any,
    gpu_shared.in_any,
    gpu_throttled.in_any,
    gpu_clock_unsettled.in_any,
    allocator_miss.in_any,
    launch_bound.in_any,
)
_COMPARISON_RULES = (
    outputs_differ.in_comparison,
    periodic_spikes.in_comparison,
    carry_over.in_comparison,
    *_SHARED_RULES,
)
_MEASUREMENT_RULES = (periodic_spikes.in_measurement, *_SHARED_RULES)


def comparison_findings(summary: ComparisonSummary) -> tuple[Finding, ...]:
    findings = (finding for rule in _COMPARISON_RULES for finding in rule(summary))
    return _largest_first(findings, summary.conditions)


def measurement_findings(summary: MeasurementSummary) -> tuple[Finding, ...]:
    findings = (finding for rule in _MEASUREMENT_RULES for finding in rule(summary))
    return _largest_first(findings, summary.conditions)


def invalidates(finding: Finding, conditions: Conditions) -> bool:
    """Whether it makes the answer meaningless. Such a finding leads the report and fails gates."""
    if finding.code == escaped_work.CODE:
        return conditions.settings.clock == "device"
    return finding.code == outputs_differ.CODE


def is_observed(finding: Finding) -> bool:
    """Whether it is a fact about what ran, and not a theory about the time."""
    return finding.code in (outputs_differ.CODE, escaped_work.CODE, cudagraphs_skipped.CODE)


def _largest_first(findings: Iterable[Finding], conditions: Conditions) -> tuple[Finding, ...]:
    def size(finding: Finding) -> float:
        return math.inf if invalidates(finding, conditions) else abs(math.log(finding.effect or 1))

    return tuple(sorted(findings, key=size, reverse=True))
