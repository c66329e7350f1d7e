"""Where the time of a compiled call goes."""

from ptiming.data.summary import Split, Timing

_MOST_INFLATION = 3


def split_of(timing: Timing) -> Split:
    graphs = timing.side.graphs
    if graphs is None or graphs.fixed_ns + graphs.breaks_ns <= 0:
        return Split(0.0, 0.0, timing.median)
    # Watching slows Python and not kernels, so the watched call's excess comes off these two.
    watched = (graphs.fixed_ns + graphs.breaks_ns) * 1e-9
    excess = max(0.0, graphs.call_ns * 1e-9 - timing.median)
    outside = min(max(watched - excess, watched / _MOST_INFLATION), timing.median)
    fixed = outside * graphs.fixed_ns * 1e-9 / watched
    return Split(
        fixed, max(0.0, outside - fixed) if graphs.breaks_ns else 0.0, timing.median - outside
    )
