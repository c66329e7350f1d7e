"""How many calls go into one sample."""

from collections.abc import Sequence

from ptiming.data.samples import MAX_SAMPLES

# Short samples dodge interrupts. Much shorter, and reading the counters would be most of the run.
_SAMPLE_NS = 50_000
_CLOCK_STEPS_PER_SAMPLE = 500
_FEWEST_SAMPLES = 128
_SIMILAR = 4
# A sample this long gets its full share of outside stalls, so a longer one would gain nothing.
_LONGEST_MATCHED_NS = 100_000_000
_LARGEST_BATCH = 10**7


def shortest_sample_ns(resolution_ns: float, budget_ns: int) -> float:
    resolvable_ns = min(_CLOCK_STEPS_PER_SAMPLE * resolution_ns, budget_ns / _FEWEST_SAMPLES)
    return max(_SAMPLE_NS, resolvable_ns, 1.25 * budget_ns / MAX_SAMPLES)


def longest_matched_ns(budget_ns: int) -> float:
    return min(_LONGEST_MATCHED_NS, budget_ns / _FEWEST_SAMPLES)


def batch_for(call_ns: float, sample_ns: float) -> int:
    """Rounded, not raised: a call of nearly the length is worth timing singly."""
    return min(max(1, round(sample_ns / max(call_ns, 1))), _LARGEST_BATCH)


def matched_batches(calls_ns: Sequence[float], sample_ns: float, longest_ns: float) -> list[int]:
    """Like sides get the same count; far quicker ones get the same duration.

    Either way, fixed costs and stalls fall on all sides alike.
    """
    slowest = max(calls_ns)
    shared = batch_for(min(ns for ns in calls_ns if ns * _SIMILAR >= slowest), sample_ns)
    matched_ns = max(sample_ns, min(shared * slowest, longest_ns))
    return [shared if ns * _SIMILAR >= slowest else batch_for(ns, matched_ns) for ns in calls_ns]
