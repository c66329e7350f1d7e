"""Where a command's result goes: to stdout, in colour on a terminal, and to --json's file."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ptiming.data.errors import UsageError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ptiming.results.comparison import Comparison
    from ptiming.results.diagnosis import Diagnosis


def show(report: "RenderableType") -> None:
    from rich.console import Console  # Only now, with the sampling over.

    from ptiming.report.text import plain

    _tolerate_any_text()
    if sys.stdout.isatty():
        Console().print(report, crop=False)
    else:
        show_text(plain(report))


def show_text(text: str) -> None:
    _tolerate_any_text()
    try:
        print(text, flush=True)
    except BrokenPipeError:  # As under `| head`. Python would flush into it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tolerate_any_text() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no µ.


def show_and_save(result: "Comparison | Diagnosis", out: Path | None) -> None:
    try:
        show(result)
    finally:
        if out is not None:
            result.save(out)


def writable(path: Path, flag: str = "--json") -> Path:
    path = path.expanduser().absolute()  # The target may change directory.
    if path.suffix.lower() == ".py":
        raise UsageError(
            f"{flag} takes the file to write, as in {flag} out.{flag[2:]}, not {path.name}"
        )
    if path.is_dir():
        raise UsageError(f"{flag} needs a file name, and {path} is a directory")
    if not path.parent.is_dir():
        raise UsageError(f"{flag}: there is no directory {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{flag}: {path} is not writable")
    return path
