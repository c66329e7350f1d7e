"""The two ways to check outputs: by tolerance, or by the user's own function."""

import contextlib
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from ptiming.data.trace import OutputCheck
from ptiming.probes.outputs.closeness import differences, form
from ptiming.probes.outputs.copies import duplicate
from ptiming.probes.outputs.nesting import TooLargeError
from ptiming.probes.outputs.snapshot import Opaque, Snapshot, as_tf32, split_like, take_snapshot
from ptiming.torch_adapter.devices import is_started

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

    def __init__(self, uses_tf32: Callable[[], bool]) -> None:
        self._uses_tf32 = uses_tf32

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

        baseline, candidate = split_like(baseline, candidate), split_like(candidate, baseline)
        wrong, loosened = differences(baseline, candidate), ""
        if wrong and self._uses_tf32():
            baseline, candidate = as_tf32(baseline), as_tf32(candidate)
            wrong, loosened = differences(baseline, candidate), "to TF32's precision"
        in_form = {path for path in wrong if form(baseline.get(path)) != form(candidate.get(path))}
        excuse = ""
        sides = ("baseline", baseline, baseline_again), ("candidate", candidate, candidate_again)
        for name, first, repeat in sides:
            varying = _varying(set(wrong), in_form, first, repeat)
            for path in [path for path in wrong if path in varying]:
                excuse = excuse or f"the {name}'s {path} changes from call to call"
                del wrong[path]
        if wrong:
            others = f". {len(wrong):,} parts differ in all" if len(wrong) > 1 else ""
            others += _tf32_hint(baseline, candidate)
            return OutputCheck("differ", next(iter(wrong.values())) + others)
        if excuse:
            return OutputCheck("not comparable", excuse)
        for path, leaf in (*baseline.items(), *candidate.items()):
            if isinstance(leaf, Opaque):
                return OutputCheck("not comparable", f"{path} is of type {leaf.type_name}")
        return OutputCheck("match", loosened)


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


def _tf32_hint(baseline: Snapshot, candidate: Snapshot) -> str:
    """For uses of it that do not show from outside."""
    explains = is_started("cuda") and not differences(as_tf32(baseline), as_tf32(candidate))
    return ". TF32, in a convolution or in tl.dot, would explain that much" if explains else ""


def _varying(
    paths: set[str], in_form: set[str], first: Snapshot, repeat: Repeater[Snapshot | OutputCheck]
) -> set[str]:
    """Those of `paths` at which a side differs from itself: it is random, or has state.

    Where the sides differ in form, changing values are no excuse.
    """
    varying: set[str] = set()

    def all_vary(later: Snapshot | OutputCheck) -> bool:
        if not isinstance(later, OutputCheck):
            later = split_like(later, first)
            for path in paths & differences(first, later).keys():
                if path not in in_form or form(first.get(path)) != form(later.get(path)):
                    varying.add(path)
        return varying == paths

    if paths:
        repeat(all_vary)
    return varying
