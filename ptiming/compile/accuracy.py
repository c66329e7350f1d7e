"""Whether a side computes what eager does: nearly the same, or hardly further from float64."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptiming._native import off_heap
from ptiming.data.build import Accuracy
from ptiming.probes.outputs.closeness import differences, form
from ptiming.probes.outputs.snapshot import Leaf, Numbers, Snapshot

OUTPUTS, GRADIENTS, BUFFERS, UPDATES = "outputs", "gradients", "buffers", "updates"

# What a call gave and left behind, by kind.
Results: TypeAlias = dict[str, Snapshot]

_HALVES = ("float16", "bfloat16")
_CHUNK = 1 << 16
_FEW, _SMALL = 16, 1000
_SMALLEST_SCALE = 1e-4  # Below it may be pure rounding, as in a gradient that is truly zero.
# Adam moves a weight as far for a gradient that is only rounding as for any other.
_UPDATE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Rule:
    """With a `tolerance`, it is the rule of PyTorch's benchmarks to the letter.

    Without, that follows the dtype and shrinks with the values, which could hide under a fixed one.
    """

    tolerance: float | None = None
    meant_error: float = 0.0


class _Sums(NamedTuple):
    """Of squares, over the elements at which both are finite."""

    error: float = 0.0
    size: float = 0.0
    elements: int = 0

    @property
    def rms_error(self) -> float:
        return math.sqrt(self.error / max(1, self.elements))

    @property
    def rms_size(self) -> float:
        return math.sqrt(self.size / max(1, self.elements))

    @property
    def relative(self) -> float:
        ratio = math.sqrt(self.error / self.size) if self.size else float(self.error > 0)
        return ratio if ratio < 1e9 else 1e9


def why_wrong(
    eager: Results, found: Results, reference: Callable[[], Results | None], rule: Rule
) -> str:
    """Empty if it is right. The `reference` is asked for only if it is needed."""
    if problem := why_misshapen(eager, found, rule):
        return problem
    for kind, expected in eager.items():
        given = aligned(kind, expected, found[kind])
        meant = max(rule.meant_error, _UPDATE_TOLERANCE * (kind == UPDATES))
        floats = dict(floats_of(expected))
        is_meant = 0 < meant >= _pooled(expected, given).relative
        scale = max((_sums(one, one).rms_size for one in floats.values()), default=1)
        for path, leaf in expected.items():
            other = given[path]
            if path not in floats or not isinstance(other, Numbers):
                problem = _plain_difference(path, leaf, other)
            elif not is_meant:
                judge = _Judge(kind, path, floats[path], other, rule, scale)
                problem = "" if judge.is_close() else judge.objection(eager, reference())
            if problem:
                return problem
    return ""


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
            if form(left) != form(right) and _loses_finiteness(left, right):
                return f"{path} holds NaN or infinity where eager's does not"
    return ""


def accuracy_of(eager: Results, found: Results, reference: Results | None) -> Accuracy:
    def worst(expected: Results, given: Results) -> float:
        paired = {kind: aligned(kind, one, given[kind]) for kind, one in expected.items()}
        errors = (_pooled(expected[kind], paired[kind]).relative for kind in expected)
        return max(errors, default=0.0)

    if reference is None:
        return Accuracy(worst(eager, found), None, None)
    return Accuracy(worst(eager, found), worst(reference, found), worst(reference, eager))


class _Judge:
    """Of one floating-point tensor."""

    def __init__(
        self, kind: str, path: str, eager: Numbers, found: Numbers, rule: Rule, scale: float
    ) -> None:
        self._kind, self._path, self._eager, self._found = kind, path, eager, found
        self._relative = self._absolute = rule.tolerance or 0.0
        if rule.tolerance is None:
            self._relative = _usual_tolerance(kind, eager.dtype)
            self._absolute = self._relative * min(max(scale, _SMALLEST_SCALE), 1)

    @off_heap
    def is_close(self) -> bool:
        return all(
            np.allclose(found, eager, self._relative, self._absolute, equal_nan=True)
            for eager, found in _chunks(self._eager, self._found)
        )

    def objection(self, eager: Results, reference: Results | None) -> str:
        exact = None if reference is None else reference[self._kind].get(self._path)
        if reference is None or not _is_like(exact, self._eager):
            return _plain_difference(self._path, self._eager, self._found)
        assert isinstance(exact, Numbers)
        eagers, ours = _sums(exact, self._eager), _sums(exact, self._found)
        if not math.isfinite(eagers.error):
            return _plain_difference(self._path, self._eager, self._found)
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
        return {path: given.get(path) or _zeros_like(leaf) for path, leaf in expected.items()}
    paths = [path for path, leaf in expected.items() if isinstance(leaf, Numbers)]
    arrays = [leaf for leaf in given.values() if isinstance(leaf, Numbers)]
    if expected.keys() & given.keys() or not paths or len(paths) != len(arrays):
        return given
    return {**expected, **dict(zip(paths, arrays, strict=True))}


def _zeros_like(leaf: Leaf) -> Leaf:
    if not isinstance(leaf, Numbers):
        return leaf
    return Numbers(np.broadcast_to(leaf.values.dtype.type(0), leaf.values.shape), leaf.dtype)


def floats_of(snapshot: Snapshot) -> Iterator[tuple[str, Numbers]]:
    for path, leaf in snapshot.items():
        if isinstance(leaf, Numbers) and leaf.values.dtype.kind in "fc":
            yield path, leaf


def _is_like(leaf: Leaf | None, other: Numbers) -> bool:
    return isinstance(leaf, Numbers) and leaf.values.shape == other.values.shape


def _pooled(expected: Snapshot, given: Snapshot) -> _Sums:
    pairs = ((leaf, given.get(path)) for path, leaf in floats_of(expected))
    each = [_sums(leaf, other) for leaf, other in pairs if _is_like(other, leaf)]
    usable = [sums for sums in each if math.isfinite(sums.size)]
    return _Sums(*map(sum, zip(*usable, strict=True)))


@off_heap
def _sums(expected: Numbers, given: Any) -> _Sums:
    error, size, elements = 0.0, 0.0, 0
    with np.errstate(all="ignore"):
        for left, right in _chunks(expected, given):
            finite = np.isfinite(left) & np.isfinite(right)
            if not finite.all():
                left, right = left[finite], right[finite]
            error += float(np.square(np.abs(left - right)).sum())
            size += float(np.square(np.abs(left)).sum())
            elements += len(left)
    return _Sums(error, size, elements)


@off_heap
def _loses_finiteness(eager: Numbers, found: Numbers) -> bool:
    return bool((np.isfinite(eager.values) & ~np.isfinite(found.values)).any())


def _chunks(left: Numbers, right: Numbers) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    lefts, rights = left.values.reshape(-1), right.values.reshape(-1)
    wide = np.result_type(lefts, rights, np.float64)
    for start in range(0, len(lefts), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        yield lefts[chunk].astype(wide), rights[chunk].astype(wide)
