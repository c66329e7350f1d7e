"""Cheap looks at arguments, outputs and weights, however large, cyclic or uncopyable."""

import contextlib
import itertools
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptiming._native import off_heap
from ptiming.data.inspection import Denormals
from ptiming.probes.outputs.nesting import walk
from ptiming.torch_adapter.tensors import copy_to_array, dtype_name, is_tensor, version_of

_MOST_PARTS, _MOST_ITEMS = 2000, 1_000_000
_SAMPLE_FOR_CHANGES, _SAMPLE_FOR_DENORMALS = 2**16, 2**10
_SHAPE_WIDTH, _SHAPE_DEPTH = 8, 3
_ATOMS = (int, float, complex, str, bytes, bool, type(None))


def parts_of(value: object, name: str) -> dict[str, Any]:
    """By path, as far as they can be had."""
    found = {}
    with contextlib.suppress(Exception):  # It may be too large, or refuse to be read.
        for path, part, _ in itertools.islice(walk(value, name), _MOST_PARTS):
            found[path] = part
    return found


def fingerprints(parts: Mapping[str, Any]) -> dict[str, object]:
    """Equal later if the part is the same object, and as it was."""
    found: dict[str, object] = {}
    for path, part in parts.items():
        with contextlib.suppress(Exception):
            found[path] = _fingerprint(part)
    return found


def _fingerprint(part: Any) -> object:
    if type(part) in _ATOMS:
        return repr(part) if isinstance(part, float | complex) else part  # NaN equals nothing.
    if is_array(part):
        sample = _sample(part, _SAMPLE_FOR_CHANGES)
        unseen = is_tensor(part) and sample.size < part.numel()
        return id(part), tuple(part.shape), zlib.crc32(sample.data), unseen and version_of(part)
    if isinstance(part, bytearray):
        return id(part), zlib.crc32(part)
    if isinstance(part, list | set | dict) or type(part).__name__ == "deque":
        checksum, items = 0, itertools.islice(part, _MOST_ITEMS)
        while chunk := tuple(map(_token, itertools.islice(items, 1024))):
            checksum = hash((checksum, chunk))
        return id(part), len(part), checksum
    return None  # Its own parts speak for it.


def _token(item: object) -> int:
    return (
        hash(item)
        if type(item) in (int, str, bytes) or (type(item) is float and item == item)
        else id(item)
    )


def is_array(value: object) -> bool:
    return is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc")


def float_dtypes(values: Iterable[Any]) -> str:
    names = {dtype_name(v) if is_tensor(v) else v.dtype.name for v in values if is_array(v)}
    return " and ".join(sorted(name for name in names if "float" in name))


def shape_of(value: Any, depth: int = 0) -> str:
    """Quick enough to ask between calls."""
    if is_array(value):
        return str(list(value.shape)) if not getattr(value, "is_nested", False) else "nested"
    if type(value) in (str, bytes):
        return f"{len(value)} long" if len(value) > 64 else "_"
    if type(value) not in (list, tuple, dict) or depth == _SHAPE_DEPTH:
        return "_"
    items = itertools.islice(value.values() if type(value) is dict else value, _SHAPE_WIDTH)
    shapes = [shape_of(item, depth + 1) for item in items]
    if depth and (len(value) > _SHAPE_WIDTH or set(shapes) <= {"_"}):
        return f"{len(value)} items"
    return shapes[0] if len(shapes) == 1 else f"({', '.join(shapes)})"


def worst_denormals(parts: Mapping[str, Any]) -> Denormals | None:
    found = []
    for path, part in itertools.islice(parts.items(), _MOST_PARTS):
        with contextlib.suppress(Exception):
            if (
                is_array(part)
                and getattr(part, "is_cpu", True)
                and float_dtypes([part]) != "float16"
            ):
                found.append(Denormals(path, _denormal_share(_sample(part, _SAMPLE_FOR_DENORMALS))))
    return max((one for one in found if one.share), key=lambda one: one.share, default=None)


def _denormal_share(values: NDArray[Any]) -> float:
    if values.dtype.name not in ("float32", "float64") or values.size == 0:
        return 0.0
    # By their bits, since comparing them would flush them too.
    bits = values.reshape(-1).view(f"u{values.itemsize}") << 1
    return float(((bits > 0) & (bits >> (np.finfo(values.dtype).nmant + 1) == 0)).mean())


def _sample(array: Any, size: int) -> NDArray[Any]:
    """A contiguous copy of at most about `size` elements, from all over."""
    shape, steps = list(array.shape), [1] * array.ndim
    while np.prod(shape, dtype=float) > size:
        longest = shape.index(max(shape))
        steps[longest] = (
            2 * steps[longest] + 1
        )  # Odd, so as not to keep to a pattern of the data's.
        shape[longest] = -(-array.shape[longest] // steps[longest])
    index = tuple(slice(None, None, step) for step in steps)
    return copy_to_array(array.detach()[index]) if is_tensor(array) else _copy(array, index)


@off_heap
def _copy(array: NDArray[Any], index: tuple[slice, ...]) -> NDArray[Any]:
    return np.array(np.asarray(array)[index], order="C")
