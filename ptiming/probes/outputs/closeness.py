"""Whether two snapshots agree, to the precision that they were computed in."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptiming._native import off_heap
from ptiming.probes.outputs.snapshot import Leaf, Numbers, Opaque, Plain, Snapshot
from ptiming.stats.centres import median

# Relative, then absolute. Compilers reorder sums and fuse away roundings, so through a deep model
# the error grows to many times the dtype's own.
_TOLERANCES = {
    ("float64", "complex128", "float128", "complex256"): (1e-7, 1e-12),
    ("float32", "complex64"): (1e-4, 1e-6),
    ("float16", "complex32", "tfloat32"): (1e-2, 1e-4),
    ("bfloat16",): (5e-2, 1e-4),
    ("float8", "float4"): (0.25, 1e-3),
}
# Among millions of rounding errors, a few are several times the rest.
_TAIL_SHARE, _TAIL_REACH = 0.01, 4
_FEW_ELEMENTS = 16
_CHUNK = 1 << 16
_VALUES_FOR_SCALE = 4096


def differences(baseline: Snapshot, candidate: Snapshot) -> dict[str, str]:
    """For each path at which they differ, a sentence that says how."""
    sizes = {
        path: _typical_size(leaf.values)
        for path, leaf in baseline.items()
        if isinstance(leaf, Numbers) and leaf.values.dtype.kind in "fc"
    }
    largest, found = max(sizes.values(), default=0.0), {}
    for path in baseline | candidate:
        left, right, how = baseline.get(path), candidate.get(path), None
        if left is None or right is None:
            how = f"only the {'candidate' if left is None else 'baseline'} has {path}"
        elif isinstance(left, Numbers) and isinstance(right, Numbers):
            how = _numbers_difference(left, right, path, sizes.get(path, 0.0), largest)
        elif not (isinstance(left, Opaque) or isinstance(right, Opaque) or _equal(left, right)):
            how = f"{path} is {_brief(left)} in the baseline and {_brief(right)} in the candidate"
        if how:
            found[path] = how
    return found


@off_heap
def form(leaf: Leaf | None) -> object:
    """What random draws usually leave alone: the kind, the shape, and whether all is finite."""
    if isinstance(leaf, Numbers):
        return leaf.values.shape, bool(np.isfinite(leaf.values).all())
    return type(leaf.value) if isinstance(leaf, Plain) else leaf


def _equal(left: Numbers | Plain, right: Numbers | Plain) -> bool:
    try:
        return (
            isinstance(left, Plain) and isinstance(right, Plain) and bool(left.value == right.value)
        )
    except Exception:  # Each equals itself, so they are of kinds that do not mix.
        return False


def _brief(leaf: Numbers | Plain) -> str:
    if isinstance(leaf, Plain):
        return reprlib.repr(leaf.value)
    return str(leaf.values) if leaf.values.ndim == 0 else f"of shape {leaf.values.shape}"


@off_heap
def _numbers_difference(
    left: Numbers, right: Numbers, path: str, size: float, largest: float
) -> str | None:
    """`size` is that of a typical element, here; `largest` in any part of the output."""
    shape = left.values.shape
    if shape != right.values.shape:
        return f"{path} has shape {shape} in the baseline and {right.values.shape} in the candidate"
    relative, absolute = max(_tolerance(left.dtype), _tolerance(right.dtype))
    lefts, rights = left.values.reshape(-1), right.values.reshape(-1)
    if len(lefts) > _FEW_ELEMENTS and largest > 0:
        # Many small values are probabilities or gradients, unless beside far larger ones.
        absolute = min(absolute, relative * largest)
    # An element near zero is the difference of larger terms, and keeps their error.
    absolute += relative * size

    wrong, worst, worst_overshoot = 0, 0, 0.0
    for start in range(0, len(lefts), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        overshoots = _errors_in_tolerances(lefts[chunk], rights[chunk], relative, absolute)
        wrong += int(np.count_nonzero(overshoots > 1))
        if overshoots.max() > worst_overshoot:
            worst, worst_overshoot = start + int(overshoots.argmax()), float(overshoots.max())
    if wrong <= _TAIL_SHARE * len(lefts) and worst_overshoot <= _TAIL_REACH:
        return None

    place = f"[{', '.join(map(str, np.unravel_index(worst, shape)))}]" if shape else ""
    error = abs(lefts[worst].item() - rights[worst].item())
    amount = f", an error of {error:.3g}" if np.isfinite(float(error)) else ""
    extent = f"; {wrong:,} of {len(lefts):,} elements differ" if shape else ""
    limit = f" (relative tolerance {relative:g})" if relative else ""
    digits = ".7g" if relative else ""
    return (
        f"{path}{place} is {lefts[worst].item():{digits}} in the baseline and "
        f"{rights[worst].item():{digits}} in the candidate{amount}{extent}{limit}"
    )


def _tolerance(dtype: str) -> tuple[float, float]:
    matches = (limits for names, limits in _TOLERANCES.items() if dtype.startswith(names))
    return next(matches, (0.0, 0.0))


def _widen(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


@off_heap
def _typical_size(values: NDArray[Any]) -> float:
    """The median size, unless something huge, such as a mask's -1e9, fills most places."""
    sizes = np.abs(_widen(values.reshape(-1)[:: values.size // _VALUES_FOR_SCALE | 1]))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    if len(sizes) == 0:
        return 0.0
    return min(median(sizes), 100 * float(sizes[len(sizes) // 10]))


def _errors_in_tolerances(
    lefts: NDArray[Any], rights: NDArray[Any], relative: float, absolute: float
) -> NDArray[np.float64]:
    """Infinite where they differ and must be exact, or one is not finite."""
    if relative == 0:
        return np.where(lefts == rights, 0.0, np.inf)
    with np.errstate(all="ignore"):
        lefts, rights = _widen(lefts), _widen(rights)
        allowed = absolute + relative * np.minimum(np.abs(lefts), np.abs(rights))
        errors = np.nan_to_num(np.abs(lefts - rights) / allowed, nan=np.inf, posinf=np.inf)
        return np.where((lefts == rights) | (np.isnan(lefts) & np.isnan(rights)), 0.0, errors)
