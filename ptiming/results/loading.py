"""Results from traces and from files."""

import os
from pathlib import Path

from ptiming.analysis.summarise import summarise_measurement
from ptiming.data import saved
from ptiming.data.trace import Trace
from ptiming.results.comparison import Comparison
from ptiming.results.comparisons import Comparisons
from ptiming.results.measurement import Measurement


def load(path: str | os.PathLike[str]) -> Comparison | Comparisons | Measurement:
    """Open what `save` wrote, as the kind of result that wrote it.

    Raises:
        ValueError: The file is truncated, damaged, not ptiming's, or from a newer ptiming.
    """
    trace, view = saved.read(Path(path))
    if view.kind == "comparisons":
        return Comparisons(trace)
    if view.kind == "comparison":
        return Comparison(trace, view.side)
    if view.within is None:
        return lone_measurement(trace)
    comparison = Comparison(trace, view.within)
    return comparison.candidate if view.side else comparison.baseline


def lone_measurement(trace: Trace) -> Measurement:
    return Measurement(trace, saved.View("measurement", 0), summarise_measurement(trace))
