"""The saved format: a result as versioned JSON. docs/saved-format.md describes it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ptiming.data.atomic import write_atomically
from ptiming.data.diagnosis import Inquiry
from ptiming.data.failure import Failure
from ptiming.data.records import read_record, read_value
from ptiming.data.replicas import Replicas
from ptiming.data.saved_trace import members, read_trace, trace_pieces
from ptiming.data.trace import Trace

VERSION = 1
LARGEST_FILE = 2**30

Recording: TypeAlias = Trace | Replicas

_OPENING = '{"format": "ptiming"'


@dataclass(frozen=True)
class View:
    """Which result of a trace was saved."""

    kind: Literal["measurement", "comparison", "comparisons"]
    side: int  # The one measured, or the candidate.
    # For a measurement that is one side of a comparison, that comparison's candidate.
    within: int | None = None


def write(path: Path, recording: Recording, view: View, summary: Mapping[str, object]) -> None:
    """`summary` is for other readers. load works it out afresh."""
    header = {"summary": summary, "view": asdict(view)}
    body = trace_pieces(recording) if isinstance(recording, Trace) else _replica_pieces(recording)
    write_atomically(path, _pieces(header, body))


def write_inquiry(path: Path, inquiry: Inquiry) -> None:
    write_atomically(
        path, _pieces({"view": {"kind": "diagnosis"}}, iter([members(asdict(inquiry))]))
    )


def read(path: Path) -> tuple[Recording, View] | Inquiry:
    document = _parse(path)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} was saved by a newer ptiming, in format version {version}. This one reads "
            f"version {VERSION}: upgrade ptiming"
        )
    try:
        if type(version) is not int or version < 1:
            raise ValueError("it has no valid format version")
        return _read_result(document)
    except ValueError as error:
        raise ValueError(f"{path} is a damaged ptiming result: {error}") from None


def _pieces(header: Mapping[str, object], body: Iterator[str]) -> Iterator[str]:
    yield f"{_OPENING},\n {members({'version': VERSION, **header})},\n "
    yield from body
    yield "}\n"


def _replica_pieces(replicas: Replicas) -> Iterator[str]:
    failures = [asdict(failure) for failure in replicas.failures]
    yield members(
        {"seed": replicas.seed, "environments": replicas.environments, "failures": failures}
    )
    yield ',\n "processes": ['
    for index, trace in enumerate(replicas.traces):
        yield ",\n{" if index else "{"
        yield from trace_pieces(trace)
        yield "}"
    yield "]"


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is too large to be a ptiming result: the limit is 1 GiB")
    with path.open("rb") as file:
        start = file.read(4096)
        encoding = json.detect_encoding(start)
        opening = start.decode(encoding, "ignore").lstrip()
        foreign = ValueError(f"{path} is not a ptiming result: it is some other kind of file")
        if opening and not opening.startswith("{"):
            raise foreign
        content = start + file.read(LARGEST_FILE if not path.is_file() else -1)

    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if not opening:
            raise ValueError(f"{path} is empty: it was truncated, or never written") from None
        if not (_OPENING.startswith(opening) or re.search(r'"format"\s*:\s*"ptiming"', opening)):
            raise foreign from None
        if _ran_out(error):
            raise ValueError(f"{path} is truncated: it ends after {len(content):,} bytes") from None
        raise ValueError(f"{path} is a damaged ptiming result: {error}") from None
    if document.get("format") != "ptiming":
        raise foreign
    return dict(document)


def _ran_out(error: Exception) -> bool:
    """Whether the parser met the end of the text, and not a mistake inside it."""
    if isinstance(error, json.JSONDecodeError):
        return error.msg.startswith("Unterminated") or "}" not in error.doc[error.pos :]
    return isinstance(error, UnicodeDecodeError) and error.end >= len(error.object)


def _read_result(document: Mapping[str, Any]) -> tuple[Recording, View] | Inquiry:
    if document.get("view") == {"kind": "diagnosis"}:
        return _read_inquiry(document)
    view = read_record(View, document.get("view"), "view")
    if "processes" not in document:
        trace = read_trace(document)
        _check_view(view, len(trace.sides))
        return trace, view
    _check_view(view, 2)
    if view.kind == "comparisons":
        raise ValueError("its view does not fit several processes")
    return _read_replicas(document), view


def _read_replicas(document: Mapping[str, Any]) -> Replicas:
    parts = document["processes"]
    if not (isinstance(parts, list) and parts and all(isinstance(one, dict) for one in parts)):
        raise ValueError("processes must be a list of objects")
    traces = tuple(map(read_trace, parts))
    if any(len(trace.sides) != 2 for trace in traces):
        raise ValueError("each process must have two sides")
    return Replicas(
        traces,
        failures=read_value(tuple[Failure, ...], document.get("failures"), "failures"),
        environments=read_value(tuple[str, ...], document.get("environments"), "environments"),
        seed=read_value(int, document.get("seed"), "seed"),
    )


def _read_inquiry(document: Mapping[str, Any]) -> Inquiry:
    inquiry = read_record(Inquiry, document, "the diagnosis")
    measured = [(one.effect, one.interval) for one in inquiry.findings]
    measured += [(one.effect, one.interval) for one in inquiry.trials]
    ratios = [ratio for effect, bounds in measured for ratio in (effect, *(bounds or ()))]
    if any(ratio is not None and ratio < 1e-30 for ratio in ratios):
        raise ValueError("an effect is out of range")
    return inquiry


def _check_view(view: View, sides: int) -> None:
    candidate = view.within if view.kind == "measurement" else view.side
    alone = candidate is None and sides == 1 and view.side == 0
    if not (
        alone
        or view.kind == "comparisons"
        or (candidate in range(1, sides) and view.side in (0, candidate))
    ):
        raise ValueError("its view names a side that it lacks")
