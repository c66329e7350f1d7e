"""Is torch.compile (or any change) faster, by how much, and can you trust the number?

>>> print(ptiming.compare(model, torch.compile(model), args=(x,)))
"""

from ptiming import cuda
from ptiming.api.entry_points import compare, compare_many, measure
from ptiming.data.finding import Finding
from ptiming.results.comparison import Comparison
from ptiming.results.loading import load
from ptiming.results.measurement import Measurement

__all__ = [
    "Comparison",
    "Finding",
    "Measurement",
    "compare",
    "compare_many",
    "cuda",
    "load",
    "measure",
]
