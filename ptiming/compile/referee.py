"""Judges each side's results by eager's."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from ptiming.compile.accuracy import OUTPUTS, Results, Rule, accuracy_of, why_misshapen, why_wrong
from ptiming.compile.arena import Arena, Called
from ptiming.compile.contender import Contender
from ptiming.data.build import Accuracy
from ptiming.data.trace import OutputCheck, Unavailable
from ptiming.probes.outputs.judges import FunctionJudge
from ptiming.probes.outputs.nesting import TooLargeError
from ptiming.probes.outputs.snapshot import Opaque

# CUDA graphs run uncaptured, then record, and only then replay. jit.trace profiles first, too.
CALLS_TO_WARM = 2
_KINKS_FOR_A_JUMP = 5000  # Rounding puts about one in a million on the other side.

_RANDOM = (
    "it draws other random numbers than eager. Turn dropout off, or pass "
    'config={"fallback_random": True}'
)


@dataclass(frozen=True)
class Ruling:
    outputs: OutputCheck
    accuracy: Accuracy | None = None


@dataclass(frozen=True)
class _Kept:
    results: Results
    output: object  # For the user's own check.
    draws: bytes | None


class Referee:
    """It sees each side's call after the warming ones, so state that we cannot reset is alike."""

    def __init__(
        self,
        arena: Arena,
        own_check: FunctionJudge | None,
        tolerance: float | None,
        is_sparing: bool,
    ) -> None:
        self.unavailable: Unavailable = {}
        self._arena, self._own_check, self._tolerance = arena, own_check, tolerance
        self._is_sparing = is_sparing
        self._eager: _Kept | None = None
        self._is_steady = False

    @property
    def can_judge_any_call(self) -> bool:
        """Rather than only the one that is so far into the side's life."""
        return self._is_steady and not self._arena.updates

    def see_eager(self, called: Called) -> None:
        with self._unless_too_large():
            kept = self._keep(self._arena.eager, called)
            if self._eager is None:
                self._is_steady = True
            elif self._is_steady:
                self._is_steady = not why_wrong(self._eager.results, kept.results, _none, Rule())
            self._eager = kept

    def rule_on(self, side: Contender, called: Called) -> Ruling:
        with self._unless_too_large():
            if self._eager is not None:
                return self._rule_on(self._eager, self._keep(side, called), side.recipe.tolerance)
        return Ruling(OutputCheck("not checked"))

    def _rule_on(self, eager: _Kept, kept: _Kept, meant_error: float) -> Ruling:
        if not any(eager.results.values()):
            return Ruling(OutputCheck("not checked"))
        rule = Rule(self._tolerance, meant_error, self._has_kinks)
        expected, refusal = eager.results, ""
        if self._own_check is not None:  # It sees only the outputs.
            expected = {kind: part for kind, part in expected.items() if kind != OUTPUTS}
            refusal = self._own_check.compare(eager.output, kept.output, _none, _none).detail
        problem = refusal or why_wrong(expected, kept.results, lambda: self._reference, rule)
        if problem and not refusal and (excuse := self._excuse(eager, kept)):
            problem = why_misshapen(expected, kept.results, rule)
            return Ruling(OutputCheck("differ" if problem else "not comparable", problem or excuse))
        is_at_hand = not self._is_sparing or "_reference" in vars(self)
        accuracy = accuracy_of(eager.results, kept.results, self._reference if is_at_hand else None)
        if problem:
            return Ruling(OutputCheck("differ", problem), accuracy)
        leaves = [leaf for part in eager.results.values() for leaf in part.values()]
        if self._own_check is None and all(isinstance(leaf, Opaque) for leaf in leaves):
            return Ruling(OutputCheck("not comparable", "the output holds no numbers"))
        return Ruling(OutputCheck("match"), accuracy)

    def _has_kinks(self) -> bool:
        return self._reference is None or self._arena.float64.kinks >= _KINKS_FOR_A_JUMP

    def _excuse(self, eager: _Kept, kept: _Kept) -> str:
        if eager.draws is None or b"" != eager.draws != kept.draws:
            return _RANDOM
        if self._is_erratic:
            return "eager itself gives other results from the same start"
        return ""

    @functools.cached_property
    def _is_erratic(self) -> bool:
        """As eager is with a generator of its own, or with state that all sides share."""
        if self._eager is None or self._is_steady:
            return False
        twin = self._last_call(self._arena.contender("eager", self._arena.eager.recipe))
        return bool(why_wrong(self._eager.results, twin.results, _none, Rule()))

    @functools.cached_property
    def _reference(self) -> Results | None:
        assert self._eager is not None
        if self._is_erratic:  # Eager would be far from it, which would excuse anything.
            return None
        try:
            kept = self._last_call(self._arena.reference())
        except Exception as error:
            self.unavailable["a float64 reference"] = f"it raised {type(error).__name__}"
            return None
        if kept.draws != self._eager.draws or kept.draws is None:
            self.unavailable["a float64 reference"] = "it draws other random numbers"
            return None
        return kept.results

    def _last_call(self, side: Contender) -> _Kept:
        with contextlib.closing(side):
            for _ in range(0 if self._is_steady else CALLS_TO_WARM):
                self._arena.call(side)
            return self._keep(side, self._arena.call(side))

    def _keep(self, side: Contender, called: Called) -> _Kept:
        output = self._own_check and self._own_check.keep(called.output)
        return _Kept(self._arena.results(side, called.output), output, called.draws)

    @contextlib.contextmanager
    def _unless_too_large(self) -> Iterator[None]:
        try:
            yield
        except TooLargeError as error:
            self.unavailable["accuracy"] = f"the output has {error}"


def _none(*_: object) -> None:
    pass
