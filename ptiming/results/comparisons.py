"""Several candidates against one baseline."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ptiming.analysis.exhibits import exhibit
from ptiming.data import saved
from ptiming.data.exhibit import Exhibit
from ptiming.data.summary import ComparisonSummary, Timing
from ptiming.data.trace import Machine, Trace
from ptiming.report.outline import Outline, comparisons_outline
from ptiming.results.comparison import Comparison, comparison_figures
from ptiming.results.converting import Convertible
from ptiming.results.printing import Printable


class Comparisons(Printable, Convertible, Mapping[str, Comparison]):
    """Each candidate's Comparison by name, in the order given. Prints as a table."""

    def __init__(self, trace: Trace) -> None:
        self._recording = trace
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
        saved.write(Path(path), self._recording, saved.View("comparisons", 1), figures)

    def _outline(self) -> Outline:
        return comparisons_outline(self._summaries())

    def _exhibits(self) -> Iterator[Exhibit]:
        return (exhibit(self._recording, summary) for summary in self._summaries().values())

    def _sides(self) -> tuple[Machine, list[Timing]]:
        summaries = list(self._summaries().values())
        return self._recording.machine, [
            summaries[0].baseline,
            *(one.candidate for one in summaries),
        ]

    def _summaries(self) -> dict[str, ComparisonSummary]:
        return {name: comparison._summary for name, comparison in self.items()}
