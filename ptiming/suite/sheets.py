"""Small tables of text: read as people save them, and written so that text stays text."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ptiming.data.errors import UsageError

LARGEST_FILE, MOST_LINES = 2**26, 200_000

# A line of its own, or the end of one that has no quotes. Excel writes the line with sep=.
_COMMENT = re.compile(r'^[ \t]*(#|sep=).*|[ \t]#[ \t][^"\n]*$', re.MULTILINE)
_NAMES = ("model", "model_name", "models", "benchmark")
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf", re.IGNORECASE)


@dataclass(frozen=True)
class Line:
    place: str  # For errors.
    cells: list[str]

    def refusal(self, why: str) -> UsageError:
        return UsageError(f"{self.place}: {why}")


def read_lines(path: Path) -> list[Line]:
    """Without blank rows and comments. The separator is a comma, a semicolon, a tab or a bar."""
    text = _COMMENT.sub("", re.sub("\r\n?", "\n", _read_text(path)))
    sample = re.sub(r'"[^"]*"', "", text[:100_000])
    lines = [line for line in sample.splitlines() if line.strip()]
    # Commas may be decimal ones, so any other that most lines have comes first.
    separator = next((s for s in "\t;|" if 2 * sum(s in one for one in lines) > len(lines)), ",")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    found = []
    try:
        for row in reader:
            cells = [_unguarded(cell.strip()) for cell in row]
            if any(cells):
                found.append(Line(f"{path}, line {reader.line_num}", cells))
            if reader.line_num > MOST_LINES:
                raise UsageError(f"{path} is too long: the limit is {MOST_LINES:,} lines")
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from None
    return found


def begins_with(path: Path, text: str) -> bool:
    with contextlib.suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(len(text)) == text
    return False


def column_name(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    return "name" if name in _NAMES else name


def read_records(
    path: Path, needed: Sequence[str], as_written: bool = False
) -> list[tuple[Line, dict[str, str]]]:
    """The rows below the first that has all the `needed` names, by names in one spelling."""
    lines = read_lines(path)
    for start, line in enumerate(lines):
        if set(needed) <= set(header := list(map(column_name, line.cells))):
            rows = (one for one in lines[start + 1 :] if one.cells != line.cells)
            return [(one, record_of(line.cells if as_written else header, one)) for one in rows]
    where = lines[0].place if lines else f"{path} is empty"
    raise UsageError(f"{where}: expected a header with {' and '.join(needed)}")


def number_in(line: Line, column: str, text: str) -> float:
    plain = text.removesuffix("x").strip()
    if plain.count(",") == 1 and "." not in plain:
        plain = plain.replace(",", ".")
    if not _NUMBER.fullmatch(plain) or float(plain) < 0:
        raise line.refusal(f"{column} must be a number, at least 0, not {text[:40]!r}")
    return float(plain)


def csv_line(cells: Iterable[object]) -> str:
    with io.StringIO() as file:
        csv.writer(file, lineterminator="\n").writerow(map(_cell_text, cells))
        return file.getvalue()


def record_of(header: list[str], line: Line) -> dict[str, str]:
    if any(line.cells[len(header) :]):
        raise line.refusal("it has more cells than the header; is a comma in a number or a name?")
    return {name: cell for name, cell in zip(header, line.cells, strict=False) if name}


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.6f}"
    text = " ".join(str(cell).splitlines()).encode(errors="backslashreplace").decode()
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text.replace("\0", "")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise UsageError(f"{path} is too large: the limit is 64 MiB")
        return content.decode(json.detect_encoding(content))  # By its BOM, or else UTF-8.
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8; save it as CSV UTF-8") from None
