"""Several candidates against one baseline."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ptiming.data import saved
from ptiming.data.summary import ComparisonSummary
from ptiming.data.trace import Trace
from ptiming.results.comparison import Comparison, comparison_figures
from ptiming.results.printing import Printable

if TYPE_CHECKING:
    from rich.console import RenderableType


class Comparisons(Printable, Mapping[str, Comparison]):
    """Each candidate's Comparison by name, in the order given. Prints as a table."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._by_name = {
            side.name: Comparison(trace, index) for index, side in enumerate(trace.sides) if index
        }

    def __getitem__(self, name: str) -> Comparison:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every raw sample and counter, as JSON that `ptiming.load` opens."""
        figures = {name: comparison_figures(summary) for name, summary in self._summaries().items()}
        saved.write(Path(path), self._trace, saved.View("comparisons", 1), figures)

    def __rich__(self) -> "RenderableType":
        from ptiming.report.text import comparisons_report

        return comparisons_report(self._summaries())

    def _summaries(self) -> dict[str, ComparisonSummary]:
        return {name: comparison._summary for name, comparison in self.items()}
