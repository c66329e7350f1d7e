"""Whether a side computes what eager does: nearly the same, or hardly further from float64."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ptiming._native import off_heap
from ptiming.compile.distances import (
    are_finite,
    chunks,
    differ_where_not_finite,
    distance,
    floats_of,
    is_like,
    is_zero,
    pooled,
    share_unequal,
)
from ptiming.data.build import Accuracy
from ptiming.probes.outputs.closeness import differences, form
from ptiming.probes.outputs.snapshot import Leaf, Numbers, Snapshot

OUTPUTS, GRADIENTS, BUFFERS, UPDATES = "outputs", "gradients", "buffers", "updates"

# What a call gave and left behind, by kind.
Results: TypeAlias = dict[str, Snapshot]

_HALVES = ("float16", "bfloat16")
_FEW, _SMALL = 16, 1000
_SMALLEST_SCALE = 1e-4  # Below it may be pure rounding.
# Adam moves a weight as far for a gradient that is only rounding as for any other.
_UPDATE_TOLERANCE = 0.1
_LARGEST_KINK, _KINK_ALONG = 0.2, 0.25
_NOISE_IN_STATE = 0.01  # Of the largest gradient or buffer: some are truly zero.


@dataclass(frozen=True)
class Rule:
    """With a `tolerance`, it is the rule of PyTorch's benchmarks to the letter.

    Without, that follows the dtype and shrinks with the values, which could hide under a fixed one.
    """

    tolerance: float | None = None
    meant_error: float = 0.0
    has_kinks: Callable[[], bool] = bool  # Asked only after the reference.


def why_wrong(
    eager: Results, found: Results, reference: Callable[[], Results | None], rule: Rule
) -> str:
    """Empty if it is right. The `reference` is asked for only if it is needed."""
    if problem := why_misshapen(eager, found, rule):
        return problem
    for kind, expected in eager.items():
        given = aligned(kind, expected, found[kind])
        meant = max(rule.meant_error, _UPDATE_TOLERANCE * (kind == UPDATES))
        is_meant = kind != OUTPUTS and 0 < meant >= pooled(expected, given).relative
        is_sideways = functools.cache(functools.partial(_is_sideways, expected, given, 0.002))
        floats = dict(floats_of(expected))
        sizes = (distance(one, one).rms_size for one in floats.values())
        largest = 0 if kind == OUTPUTS else max(sizes, default=0)
        for path, leaf in expected.items():
            other = given[path]
            if path not in floats or not isinstance(other, Numbers):
                problem = _why_unequal(path, leaf, other, meant)
            else:
                judge = _Judge(kind, path, floats[path], other, rule, largest)
                is_close = judge.is_close(math.inf if is_meant else meant)
                problem = "" if is_close else judge.objection(eager, reference())
                if problem and is_sideways() and _is_sideways({path: leaf}, {path: other}, 0.03):
                    problem = "" if kind == GRADIENTS and rule.has_kinks() else problem
            if problem:
                return problem
    return ""


def _is_sideways(expected: Snapshot, given: Snapshot, slack: float) -> bool:
    """Rounding can put one activation on the other side of a ReLU, which moves many gradients.

    Eager may be spared by luck. Unlike a wrong factor, it moves them sideways.
    """
    forth, back = pooled(expected, given), pooled(given, expected)
    along = (back.size - forth.size - forth.error) / (2 * forth.size or 1)
    by_chance = forth.relative * (_KINK_ALONG + 4 / math.sqrt(forth.elements or 1))
    return forth.relative <= _LARGEST_KINK and abs(along) <= slack + by_chance


def _why_unequal(path: str, eager: Leaf, found: Leaf, meant: float) -> str:
    """A meant error may also change that share of integers, such as the best classes."""
    if meant and isinstance(eager, Numbers) and isinstance(found, Numbers):
        is_meant = share_unequal(eager, found) <= meant
        return "" if is_meant else _plain_difference(path, eager, found)
    return _plain_difference(path, eager, found)


def why_misshapen(eager: Results, found: Results, rule: Rule) -> str:
    """What random draws cannot excuse."""
    for kind, expected in eager.items():
        given = aligned(kind, expected, found[kind])
        for path in [*expected, *given]:
            left, right = expected.get(path), given.get(path)
            if left is None or right is None:
                return f"{path} is {'missing' if right is None else 'not there in eager'}"
            if not (isinstance(left, Numbers) and isinstance(right, Numbers)):
                continue
            if left.values.shape != right.values.shape:
                return f"{path} has shape {right.values.shape}, and {left.values.shape} in eager"
            if left.dtype != right.dtype and not rule.meant_error:
                return f"{path} is {right.dtype}, and {left.dtype} in eager"
            if not are_finite(left, right) and form(left) == (left.values.shape, True) != form(
                right
            ):
                return f"{path} holds NaN or infinity where eager's does not"
    return ""


def accuracy_of(eager: Results, found: Results, reference: Results | None) -> Accuracy:
    def worst(expected: Results, given: Results) -> float:
        paired = {kind: aligned(kind, one, given[kind]) for kind, one in expected.items()}
        errors = (pooled(expected[kind], paired[kind]).relative for kind in expected)
        return max(errors, default=0.0)

    if reference is None:
        return Accuracy(worst(eager, found), None, None)
    return Accuracy(worst(eager, found), worst(reference, found), worst(reference, eager))


class _Judge:
    """Of one floating-point tensor."""

    def __init__(
        self, kind: str, path: str, eager: Numbers, found: Numbers, rule: Rule, largest: float
    ) -> None:
        self._kind, self._path, self._eager, self._found = kind, path, eager, found
        self._apart = distance(eager, found)
        self._relative = self._absolute = rule.tolerance or 0.0
        if rule.tolerance is None:
            self._relative = _usual_tolerance(kind, eager.dtype)
            floor = max(_SMALLEST_SCALE, _NOISE_IN_STATE * largest)
            self._absolute = self._relative * min(max(self._apart.rms_size, floor), 1)

    @off_heap
    def is_close(self, allowed_error: float) -> bool:
        # No one element is further off than all of them together.
        if 0 < allowed_error >= self._apart.relative or self._apart.error**0.5 <= self._absolute:
            return not differ_where_not_finite(self._eager, self._found)
        return all(
            np.allclose(found, eager, self._relative, self._absolute, equal_nan=True)
            for eager, found in chunks(self._eager, self._found)
        )

    def objection(self, eager: Results, reference: Results | None) -> str:
        exact = None if reference is None else reference[self._kind].get(self._path)
        if reference is None or not is_like(exact, self._eager):
            return _plain_difference(self._path, self._eager, self._found)
        assert isinstance(exact, Numbers)
        eagers, ours = distance(exact, self._eager), distance(exact, self._found)
        if not math.isfinite(eagers.error):
            return _plain_difference(self._path, self._eager, self._found)
        if all(differ_where_not_finite(one, self._found) for one in (self._eager, exact)):
            return f"{self._path} has other infinities or NaNs than in eager"
        allowed = eagers.rms_error
        if eagers.elements <= _FEW:  # Eager may be that near by luck.
            usual = accuracy_of(reference, eager, None).against_eager
            allowed = max(allowed, min(usual, 0.01) * eagers.rms_size)
        if ours.rms_error <= self._multiplier() * allowed + self._absolute / 10:
            return ""
        return (
            f"{self._path} has a relative RMS error of {ours.relative:.2g} against float64, "
            f"where eager has {eagers.relative:.2g}"
        )

    def _multiplier(self) -> int:
        values = self._eager.values
        is_small = values.size < _SMALL or (values.ndim == 4 and values.shape[2:] == (1, 1))
        return 3 if is_small or self._eager.dtype in _HALVES or self._relative >= 0.02 else 2


def _usual_tolerance(kind: str, dtype: str) -> float:
    if dtype in ("float64", "complex128"):
        return 1e-8
    return 1e-3 if dtype in _HALVES or kind != OUTPUTS else 1e-4


def _plain_difference(path: str, eager: Leaf, found: Leaf) -> str:
    difference = differences({path: eager}, {path: found}).get(path, "")
    return difference.replace(" in the baseline", " in eager").replace(" in the candidate", " here")


def aligned(kind: str, expected: Snapshot, given: Snapshot) -> Snapshot:
    """No gradient is one of zeros. An exported program may pack the same arrays another way."""
    if expected.keys() == given.keys():
        return given
    if kind != OUTPUTS:
        extra = (path for path in given if kind == GRADIENTS and path not in expected)
        paired = {path: given.get(path) or _zeros_like(leaf) for path, leaf in expected.items()}
        return paired | {path: given[path] for path in extra if not is_zero(given[path])}
    paths = [path for path, leaf in expected.items() if isinstance(leaf, Numbers)]
    arrays = [leaf for leaf in given.values() if isinstance(leaf, Numbers)]
    if expected.keys() & given.keys() or not paths or len(paths) != len(arrays):
        return given
    return {**expected, **dict(zip(paths, arrays, strict=True))}


def _zeros_like(leaf: Leaf) -> Leaf:
    if not isinstance(leaf, Numbers):
        return leaf
    return Numbers(np.broadcast_to(leaf.values.dtype.type(0), leaf.values.shape), leaf.dtype)
