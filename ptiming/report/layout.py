"""The pieces of a terminal report. All goes in as Text, so that no name is read as markup."""

import itertools
from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ptiming.data.failure import Failure
from ptiming.data.finding import Finding
from ptiming.data.units import printable
from ptiming.report import wording


def findings(
    found: Sequence[Finding], explanations: Sequence[tuple[str, str]] = ()
) -> Iterable[RenderableType]:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="yellow", no_wrap=True)
    grid.add_column(overflow="fold")
    codes = [finding.code for finding in found]
    found = sorted(found, key=lambda finding: codes.index(finding.code))  # To share remedies.
    for finding, following in itertools.zip_longest(found, found[1:]):
        where = f" at {finding.place}" if finding.place else ""
        lines = [line((f"{finding.code}{where}: ", "bold"), (finding.message, ""))]
        if following is None or following.remedy != finding.remedy or finding.place:
            lines.append(line((finding.remedy, "dim")))
        grid.add_row(wording.standing(finding), Group(*lines))
    for label, text in explanations:
        if text:
            grid.add_row(line((label, "dim")), line((text, "")))
    if grid.row_count:
        yield Padding(grid, (1, 0, 0, 0), expand=False)


def failures(failed: Sequence[Failure]) -> Iterable[RenderableType]:
    """Processes that failed alike are given once."""
    alike: dict[object, list[Failure]] = {}
    for failure in failed:
        alike.setdefault((failure.what, failure.stderr), []).append(failure)
    for first, *others in alike.values():
        yield Padding(line((first.headline, "red")), (1, 0, 0, 0), expand=False)
        yield indented(*(line((text, "dim")) for text in first.stderr.splitlines()))
        if others:
            yield line((f"So did {len(others):,} more.", "red"))


def facts(texts: Sequence[str]) -> Text:
    return line((" · ".join(texts), ""))


def line(*parts: tuple[str, str]) -> Text:
    return Text.assemble(*((printable(text), style) for text, style in parts))


def indented(*parts: RenderableType) -> RenderableType:
    return Padding(Group(*parts), (0, 0, 0, 2), expand=False)
