"""Where a sample's centre lies, and how widely it scatters."""

import numpy as np

from ptiming.data.samples import Floats

_MOST_VALUES_TO_WEIGH = 20_000


def median(values: Floats) -> float:
    """np.median would import numpy.ma, in the middle of a run."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[:half].max() + parted[half]) / 2)


def quantile(values: Floats, share: float) -> float:
    return float(np.interp(share * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def column_medians(table: Floats) -> Floats:
    ranked = np.sort(table, axis=0)
    middle: Floats = (ranked[(len(table) - 1) // 2] + ranked[len(table) // 2]) / 2
    return middle


def spread(values: Floats) -> float:
    """The standard deviation of normal values, unmoved by outliers."""
    return 1.4826 * median(np.abs(values - median(values)))


def dense_centre(values: Floats) -> float:
    """The centre of the dense core round the median: a Geman-McClure M-estimate.

    Interrupts hit a third of all pairs of short calls. A median gives each of those a full vote,
    for a side chosen by chance; this gives them next to none.
    """
    ranked = np.sort(values)
    centre = median(ranked)
    stride = len(ranked) // _MOST_VALUES_TO_WEIGH + 1
    ranked = ranked[stride // 2 :: stride]
    scale = 6 * np.sort(np.abs(ranked - centre))[len(ranked) // 10]
    if scale < 1e-12:  # Ties, as a coarse clock gives.
        return centre
    for _ in range(25):
        weights = 1 / (1 + ((ranked - centre) / scale) ** 2) ** 2
        centre = float((weights * ranked).sum() / weights.sum())
    return centre
