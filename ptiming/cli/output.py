"""Reports on stdout: in colour on a terminal, and plain anywhere else."""

import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType


def show(report: "RenderableType") -> None:
    from rich.console import Console  # Only now, with the sampling over.

    from ptiming.report.text import plain

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no µ.
    if sys.stdout.isatty():
        Console().print(report, crop=False)
    else:
        print(plain(report), flush=True)
