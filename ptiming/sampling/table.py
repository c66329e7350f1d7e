"""A growing table of samples, which malloc never sees."""

import numpy as np
from numpy.typing import ArrayLike

from ptiming._native import off_heap
from ptiming.data.samples import SAMPLE, Samples


class SampleTable:
    def __init__(self, rows: int = 0) -> None:
        """Rows that stay unused take no memory, while growing needs the table twice over."""
        self._buffer = _blank_samples(max(rows, 4096))
        self._count = 0

    @property
    def rows(self) -> Samples:
        return self._buffer[: self._count]

    @off_heap
    def plan(self, sides: np.ndarray, roles: ArrayLike, calls_by_side: list[int]) -> Samples:
        """The next rows, for a timer to fill in."""
        end = self._count + len(sides)
        if end > len(self._buffer):
            grown = _blank_samples(end + end // 2)
            # As bytes: NumPy copies records field by field.
            grown[: self._count].view(np.uint8)[:] = self.rows.view(np.uint8)
            self._buffer = grown
        planned = self._buffer[self._count : end]
        planned["side"] = sides
        planned["role"] = roles
        planned["calls"] = np.array(calls_by_side)[sides]
        return planned

    def append(self, row: np.void) -> None:
        self.plan(np.zeros(1, np.intp), 0, [0])[0] = row
        self.keep(1)

    def keep(self, count: int) -> Samples:
        """Adds so many of the planned rows, and returns them."""
        self._count += count
        return self._buffer[self._count - count : self._count]


@off_heap
def _blank_samples(count: int) -> Samples:
    return np.zeros(count, SAMPLE)
