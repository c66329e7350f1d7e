"""Where a command's result goes: to stdout, in colour on a terminal, and to --json's file."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ptiming.data.atomic import replaced_by_writing, stream_at
from ptiming.data.errors import UsageError
from ptiming.data.streams import abandon

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ptiming.results.comparison import Comparison
    from ptiming.results.diagnosis import Diagnosis


def show(report: "RenderableType") -> None:
    from ptiming.report.terminal import Console  # Only now, with the sampling over.
    from ptiming.report.text import plain

    if sys.stdout is not None and sys.stdout.isatty():
        _tolerate_any_text()
        Console().print(report, crop=False)
    else:
        show_text(plain(report))


def show_text(text: str) -> None:
    with writing("the output"):
        try:
            _tolerate_any_text()  # Which flushes what the user's code has printed.
            print(text, flush=True)
        except OSError:
            abandon(sys.stdout)
            sys.stdout.flush()
            raise


@contextlib.contextmanager
def writing(what: object) -> Iterator[None]:
    """A reader that has left, as `head` does, is no error."""
    try:
        yield
    except BrokenPipeError:
        pass
    except OSError as error:
        raise UsageError(f"cannot write {what}: {error.strerror or error}") from None


def _tolerate_any_text() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no µ.


def show_and_save(result: "Comparison | Diagnosis", out: Path | None) -> None:
    try:
        if out is None or not _is_piped_stdout(out):  # Or the JSON could not be parsed.
            show(result)
    finally:
        if out is not None:
            with writing(out):
                result.save(out)


def _is_piped_stdout(path: Path) -> bool:
    return stream_at(path) == 1 and not os.isatty(1)


def writable(path: Path, flag: str = "--json") -> Path:
    path = path.expanduser().absolute()  # The target may change directory.
    if path.suffix.lower() == ".py":
        raise UsageError(
            f"{flag} takes the file to write, as in {flag} out.{flag[2:]}, not {path.name}"
        )
    try:
        target = None if stream_at(path) else replaced_by_writing(path)
    except OSError as error:
        raise UsageError(f"{flag}: cannot write {path}: {error.strerror}") from None
    if path.is_dir():
        raise UsageError(f"{flag} needs a file name, and {path} is a directory")
    if target is not None and not target.parent.is_dir():
        raise UsageError(f"{flag}: there is no directory {target.parent}")
    # A file is replaced by a new one beside it, so its folder must be writable too.
    for place in [path] if target is None else [target, target.parent]:
        if place.exists() and not (stream_at(place) or os.access(place, os.W_OK)):
            raise UsageError(f"{flag}: {place} is not writable")
    return path
