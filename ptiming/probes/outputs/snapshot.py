"""A copy of an output, which the next call cannot overwrite and malloc never sees."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ptiming._native import off_heap
from ptiming.probes.outputs.nesting import TooLargeError, defines_equality, is_number_list, walk
from ptiming.torch_adapter.tensors import copy_to_array, dtype_name, is_tensor

MOST_ELEMENTS = 2**29


@dataclass(frozen=True, eq=False)
class Numbers:
    values: NDArray[Any]
    dtype: str  # The one that they were computed in, which sets the tolerance.


@dataclass(frozen=True, eq=False)
class Plain:
    """Compared with ==."""

    value: object


@dataclass(frozen=True)
class Opaque:
    type_name: str


Leaf: TypeAlias = Numbers | Plain | Opaque
Snapshot: TypeAlias = dict[str, Leaf]


def take_snapshot(output: object) -> Snapshot:
    leaves = [(path, value) for path, value, is_leaf in walk(output, "output") if is_leaf]
    if sum(element_count(value) for _, value in leaves) > MOST_ELEMENTS:
        raise TooLargeError(f"more than {MOST_ELEMENTS:,} elements")
    return {path: copy_leaf(value) for path, value in leaves}


def element_count(value: Any) -> int:
    if is_tensor(value):
        return int(value.numel())
    return value.size if isinstance(value, np.ndarray) else 1


def copy_leaf(value: Any) -> Leaf:
    try:
        return _copy_leaf(value)
    except Exception:  # Meta tensors, subclasses and others' arrays refuse in ways of their own.
        return Opaque(type(value).__name__)


def _copy_leaf(value: Any) -> Leaf:
    if is_tensor(value):
        return Numbers(copy_to_array(value), dtype_name(value))
    if hasattr(type(value), "__array__"):
        return _from_array(_mapped_copy(np.asarray(value)))
    if isinstance(value, int | float | complex) or is_number_list(value):
        # A Python float is often a float32 result after .item().
        return _from_array(_mapped_copy(value), float_dtype="float32")
    if isinstance(value, set | bytearray):
        return Plain(value.copy())
    if isinstance(value, memoryview):
        return Plain(value.tobytes())
    if isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes | range):
        return Plain(())  # Empty, or it would have been walked.
    comparable = value is None or defines_equality(value) or isinstance(value, Enum | type)
    # An unknown kind of array answers == with another array, perhaps a huge one.
    if comparable and not hasattr(value, "shape") and isinstance(value == value, bool):
        return Plain(value)
    return Opaque(type(value).__name__)


def as_tf32(snapshot: Snapshot) -> Snapshot:
    """With single precision taken to have been computed in TensorFloat-32."""
    return {
        path: Numbers(leaf.values, "tfloat32")
        if isinstance(leaf, Numbers) and leaf.dtype in ("float32", "complex64")
        else leaf
        for path, leaf in snapshot.items()
    }


def split_like(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """With arrays split into rows wherever `other` has a list, so that their paths meet."""
    lists = {path[:index] for path in other for index, char in enumerate(path) if char == "["}

    def parts(path: str, leaf: Leaf) -> Iterator[tuple[str, Leaf]]:
        rows = len(leaf.values) if isinstance(leaf, Numbers) and leaf.values.ndim else 0
        if isinstance(leaf, Numbers) and path in lists and 0 < rows <= len(other):
            for index in range(rows):
                yield from parts(f"{path}[{index}]", Numbers(leaf.values[index, ...], leaf.dtype))
        else:
            yield path, leaf

    return dict(part for path, leaf in snapshot.items() for part in parts(path, leaf))


def _from_array(array: NDArray[Any], float_dtype: str | None = None) -> Leaf:
    if array.dtype.kind in "fc":
        return Numbers(array, float_dtype or array.dtype.name)
    if array.dtype.kind in "biu":
        return Numbers(array, array.dtype.name)
    return Plain(array.tolist())


@off_heap
def _mapped_copy(values: Any) -> NDArray[Any]:
    return np.array(values, order="C")
