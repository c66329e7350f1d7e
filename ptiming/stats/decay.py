"""How far into a stretch of samples a disturbance at its start reaches."""

import math

import numpy as np

from ptiming.data.samples import Floats
from ptiming.stats.centres import column_medians, median, spread

_NEGLIGIBLE = 0.005
_LARGE = 0.05  # Worth a lead-in on weaker evidence.
_NEARLY_ALL = 0.8
_MEDIAN_INEFFICIENCY = 1.25


def disturbed_length(log_times: Floats, fault_shares: Floats) -> int:
    """How many leading places differ from the second half. Each row of a table is one stretch.

    All of them, if the disturbance reaches that half, and so may have spoilt the yardstick.
    Places are tested in bins that double in width, since a disturbance fades as it goes.
    `fault_shares` is the share of a sample's time that its page faults take at the least. Faults
    are far less noisy than times, so they show a disturbance in fewer stretches.
    """
    stretches, length = log_times.shape
    tail = slice(length // 2, length)
    steps = np.diff(log_times[:, 1:]).ravel()
    # Raised when it rests on so few steps that it may be far too low.
    noise = spread(steps) / math.sqrt(2) * (1 + 4 / len(steps))

    end = 0
    while end < length // 2:
        places = slice(end, max(1, 2 * end))
        excess = _excess(log_times, places, tail)
        # Noise alone sets a floor; drift, which the stretches' own scatter shows, can raise it.
        floor = noise * math.sqrt(1 / (places.stop - places.start) + 2 / length)
        error = _MEDIAN_INEFFICIENCY * max(floor, spread(excess)) / math.sqrt(stretches)
        size = abs(median(excess))
        slow = size > min(max(_NEGLIGIBLE, 2.5 * error), max(_LARGE, 1.5 * error))
        # Interrupts can hit the same place in most of a few stretches. A switch hits all.
        slow &= bool(np.mean(excess * np.sign(median(excess)) > size / 3) >= _NEARLY_ALL)

        faults = _excess(fault_shares, places, tail)
        faulting = abs(median(faults)) > max(_NEGLIGIBLE, 2 * spread(faults) / math.sqrt(stretches))
        if not (slow or faulting):
            # The median of a bin would not show that nearly half of it was still disturbed.
            return end + (places.stop - end - 1) // 2
        end = places.stop
    return length


def _excess(table: Floats, places: slice, tail: slice) -> Floats:
    return column_medians(table[:, places].T) - column_medians(table[:, tail].T)
