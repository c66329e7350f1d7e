"""The samples of someone else's loop, in the order in which they were taken."""

from typing import Literal, TypeAlias

import numpy as np

# Mirrors csrc/tape.hpp. `name` is an index.
MARK = np.dtype([("name", np.int64), ("start_ns", np.int64), ("elapsed_ns", np.int64)])

# "own" is ptiming's. The others are what a foreign loop's samples showed.
Order: TypeAlias = Literal["own", "random", "fixed", "blocks"]
