"""The two ways to check outputs: by tolerance, or by the user's own function."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from ptiming.data.trace import OutputCheck
from ptiming.probes.outputs.closeness import beyond_chance, differences
from ptiming.probes.outputs.copies import duplicate
from ptiming.probes.outputs.nesting import TooLargeError
from ptiming.probes.outputs.snapshot import Opaque, Snapshot, take_snapshot

_Kept = TypeVar("_Kept")
# Calls a side again on the same inputs, a few times at most, until told that an output will do.
Repeater: TypeAlias = Callable[[Callable[[_Kept], bool]], None]


class Judge(Protocol[_Kept]):
    def keep(self, output: object) -> _Kept:
        """A copy, since the next call may write into the same buffer."""

    def compare(
        self,
        baseline: _Kept,
        candidate: _Kept,
        baseline_again: Repeater[_Kept],
        candidate_again: Repeater[_Kept],
    ) -> OutputCheck: ...


class ToleranceJudge:
    """Keeps a snapshot, or the reason why there is none."""

    def keep(self, output: object) -> Snapshot | OutputCheck:
        if output is None:
            return OutputCheck("not checked")
        try:
            return take_snapshot(output)
        except TooLargeError as error:
            return OutputCheck("not checked", str(error))
        except Exception as error:  # A container of the user's own may refuse to be read.
            return OutputCheck("not comparable", f"reading them raised {type(error).__name__}")

    def compare(
        self,
        baseline: Snapshot | OutputCheck,
        candidate: Snapshot | OutputCheck,
        baseline_again: Repeater[Snapshot | OutputCheck],
        candidate_again: Repeater[Snapshot | OutputCheck],
    ) -> OutputCheck:
        if isinstance(baseline, OutputCheck):
            return baseline
        if isinstance(candidate, OutputCheck):
            return candidate

        found = differences(baseline, candidate)
        doubtful = {p for p in found if not beyond_chance(baseline.get(p), candidate.get(p))}
        varying = _varying(doubtful, baseline, baseline_again)
        varying |= _varying(doubtful - varying, candidate, candidate_again)
        if wrong := [how for path, how in found.items() if path not in varying]:
            others = f". {len(wrong):,} parts differ in all" if len(wrong) > 1 else ""
            return OutputCheck("differ", wrong[0] + others)
        if varying:
            path = next(path for path in found if path in varying)
            return OutputCheck("not comparable", f"{path} changes from call to call")
        for path, leaf in (*baseline.items(), *candidate.items()):
            if isinstance(leaf, Opaque):
                return OutputCheck("not comparable", f"{path} is of type {leaf.type_name}")
        return OutputCheck("match")


class FunctionJudge:
    def __init__(self, check: Callable[[Any, Any], bool]) -> None:
        self._check = check

    def keep(self, output: object) -> object:
        with contextlib.suppress(Exception):
            return duplicate(output)
        return output

    def compare(
        self,
        baseline: object,
        candidate: object,
        baseline_again: Repeater[object],
        candidate_again: Repeater[object],
    ) -> OutputCheck:
        if baseline is None or candidate is None:
            return OutputCheck("not checked")
        if self._check(baseline, candidate):
            return OutputCheck("match")
        return OutputCheck("differ", "the check function returned False")


def _varying(
    paths: set[str], first: Snapshot, repeat: Repeater[Snapshot | OutputCheck]
) -> set[str]:
    """Those of `paths` at which a side differs from itself: it is random, or has state."""
    varying: set[str] = set()

    def all_vary(later: Snapshot | OutputCheck) -> bool:
        if not isinstance(later, OutputCheck):
            varying.update(paths & differences(first, later).keys())
        return varying == paths

    if paths:
        repeat(all_vary)
    return varying
