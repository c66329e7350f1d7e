"""ptiming report FILE..."""

import argparse
import importlib.util
from pathlib import Path

from ptiming.cli.output import show, show_text, writable
from ptiming.data.atomic import write_atomically
from ptiming.data.errors import UsageError
from ptiming.results.loading import load
from ptiming.results.printing import Printable, exhibits_of, outline_of

HELP = "Print saved results again, as text or Markdown, or draw them on one HTML page."


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", type=Path, help="as `save` wrote them")
    parser.add_argument(
        "--markdown", action="store_true", help="print Markdown, for a pull request"
    )
    parser.add_argument("--html", metavar="OUT", type=Path, help="write one self-contained page")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ptiming.report import markdown, page, text

    out = None if options.html is None else _checked_page(options.html, options.files)
    results = list(map(_load, options.files))
    outlines = list(zip(_titles(options.files), map(outline_of, results), strict=True))
    if out is not None:
        shown = [(*one, exhibits_of(result)) for one, result in zip(outlines, results, strict=True)]
        write_atomically(out, [page.page(shown)])
    if options.markdown:
        show_text(markdown.document(outlines))
    elif out is None:
        show(text.document(outlines))


def _checked_page(path: Path, files: list[Path]) -> Path:
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--html draws with matplotlib; install it with the extra: ptiming[plot]")
    out = writable(path, "--html")
    if out.suffix.lower() == ".json" or out.resolve() in (file.resolve() for file in files):
        raise UsageError(f"--html takes the page to write, as in --html out.html, not {path.name}")
    return out


def _load(file: Path) -> Printable:
    try:
        return load(file)
    except ValueError as error:
        raise UsageError(error) from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _titles(files: list[Path]) -> list[str]:
    stems = [file.stem for file in files]
    return stems if len(set(stems)) == len(stems) else list(map(str, files))
