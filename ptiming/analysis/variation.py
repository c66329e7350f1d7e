"""What makes a side's times vary, and what the host's disturbances cost it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptiming.analysis.stalls import LONGEST_TIME_SLICE_NS
from ptiming.data.samples import Flags, Floats, Integers, Role, Samples
from ptiming.data.summary import Costs
from ptiming.data.trace import Trace
from ptiming.stats.centres import median
from ptiming.stats.shares import Residual

OTHERS, UNEXPLAINED = "other processes", "unexplained"

_MOST_ROWS = 100_000
_RARE_SHARE = 0.3
_SHORTEST_TIME_SLICE_NS = 200e3
_SMALLEST_SHARE = 0.005
_SEGMENTS = 8


@dataclass(frozen=True)
class _Columns:
    """Some rows of a table, a column at a time: copying whole rows is slow."""

    table: Samples
    rows: Integers

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.table[name][self.rows]


def describe_variation(trace: Trace, rows: Integers) -> tuple[dict[str, float], Costs]:
    """Shares of the variance, largest first, which add up to 1."""
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    samples, counters = _Columns(trace.samples, rows), trace.machine.counters
    times = trace.machine.ns_per_call(trace.samples, rows) * samples["calls"]
    left, shares = Residual(times), {}
    on_host = trace.settings.clock == "wall"

    # What was measured as time comes before what was only counted, and drift last of all.
    lost = np.zeros(len(rows))
    if on_host:
        if "gc_ns" in counters:
            shares["garbage collection"] = left.subtract(samples["gc_ns"].astype(np.float64))
        lost, throttled = _descheduled_ns(samples, counters, left.excess), _throttled(trace, rows)
        shares["quota throttling"] = left.subtract(lost * throttled)
        shares[OTHERS] = left.subtract(lost * ~throttled)
    for cause, counts in _counted_causes(trace, rows, samples, on_host).items():
        shares[cause] = shares.get(cause, 0) + left.regress(counts.astype(np.float64))
    shares["drift"] = left.detrend()

    shares = {cause: share for cause, share in shares.items() if share >= _SMALLEST_SHARE}
    shares = dict(sorted(shares.items(), key=lambda item: -item[1]))
    shares[UNEXPLAINED] = max(0.0, 1 - sum(shares.values()))
    return shares, _costs(trace, rows, float(lost.sum() / times.sum()))


def _descheduled_ns(samples: _Columns, counters: tuple[str, ...], excess: Floats) -> Floats:
    if "involuntary_switches" not in counters:
        return np.zeros(len(samples))
    switches, lost = samples["involuntary_switches"], np.zeros(len(samples))
    if "thread_cpu_ns" in counters:  # Off the CPU, without having asked to be.
        off_cpu = samples["elapsed_ns"] - samples["thread_cpu_ns"]
        unasked = (samples["voluntary_switches"] == 0) | (switches > 0)
        lost = np.minimum(np.maximum(off_cpu, 0), excess) * unasked
    if np.count_nonzero(switches) < _RARE_SHARE * len(samples):
        # CPU time cannot tell here: OpenMP spins while it waits for a preempted worker.
        fits = (excess > _SHORTEST_TIME_SLICE_NS) & (excess <= switches * LONGEST_TIME_SLICE_NS)
        lost = np.where(fits, excess, lost)
    return lost


def _throttled(trace: Trace, rows: Integers) -> Flags:
    edges = [row for span in (trace.host.throttled_rounds if trace.host else ()) for row in span]
    inside: Flags = np.searchsorted(edges, rows, side="right") % 2 == 1
    return inside


def _counted_causes(
    trace: Trace, rows: Integers, samples: _Columns, on_host: bool
) -> dict[str, Floats]:
    counters, causes = trace.machine.counters if on_host else (), {}
    if "minor_faults" in counters:
        causes["page faults"] = samples["minor_faults"] + samples["major_faults"]
    if "involuntary_switches" in counters:
        causes[OTHERS] = samples["involuntary_switches"]
    if "first_cpu" in counters:
        before = trace.samples["last_cpu"][np.maximum(rows - 1, 0)]
        causes["CPU migration"] = (samples["first_cpu"] != samples["last_cpu"]) | (
            samples["first_cpu"] != before
        )
    if trace.gpu is not None and len(readings := trace.gpu.readings) > 1:
        starts = np.array([reading.row for reading in readings])
        spans = np.clip(np.searchsorted(starts, rows, side="right") - 1, 0, len(starts) - 2)
        if all(reading.sm_mhz for reading in readings):
            periods = np.array([1 / (reading.sm_mhz or 1) for reading in readings])
            causes["GPU clock"] = (periods[:-1] + periods[1:])[spans]
        trips = np.diff([float(reading.allocator_trips or 0) for reading in readings])
        causes["GPU allocator"] = (trips / np.maximum(np.diff(starts), 1))[spans]
    return causes


def _costs(trace: Trace, rows: Integers, descheduled: float) -> Costs:
    samples, counters = trace.samples, trace.machine.counters
    # Lead-ins and probes can be most of a side's calls, and so hold most of its collections.
    side = int(samples["side"][rows[0]])
    lifelong = np.flatnonzero(samples["side"] == side)
    own = lifelong[samples["role"][lifelong] != int(Role.WARM_UP)]
    gc_ns = samples["gc_ns"][own]
    before = rows[rows > 0] - 1
    gaps = (
        samples["start_ns"][before + 1]
        - samples["start_ns"][before]
        - samples["elapsed_ns"][before]
    )
    faults = (samples["minor_faults"][rows] + samples["major_faults"][rows]) / samples["calls"][
        rows
    ]
    return Costs(
        descheduled=descheduled,
        gc=float(gc_ns.sum() / max(int(samples["elapsed_ns"][own].sum()), 1)),
        gc_seconds=float(gc_ns.sum()) * 1e-9,
        collections=int(samples["gc_collections"][own].sum()),
        longest_collection=float(gc_ns.max()) * 1e-9,
        typical_faults=median(faults) if "minor_faults" in counters else 0.0,
        gap=median(gaps.astype(np.float64)) * 1e-9 if len(gaps) else 0.0,
        levels=_levels(trace, rows),
        lifelong_levels=_levels(trace, lifelong[:: len(lifelong) // _MOST_ROWS + 1]),
    )


def _levels(trace: Trace, rows: Integers) -> tuple[float, ...]:
    if len(rows) < 2 * _SEGMENTS:
        return ()
    times = trace.machine.ns_per_call(trace.samples, rows)
    return tuple(median(segment) * 1e-9 for segment in np.array_split(times, _SEGMENTS))
