"""Gives every side the same inputs, though a call may change them in place."""

import contextlib
import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ptiming._native import off_heap
from ptiming.probes.outputs.nesting import TooLargeError, walk
from ptiming.probes.outputs.snapshot import MOST_ELEMENTS, Numbers, copy_leaf, element_count
from ptiming.torch_adapter.tensors import address_of, awaits_grad, is_tensor, overwrite

_T = TypeVar("_T")


def remember(inputs: object) -> Callable[[], None]:
    """A function that puts the arrays, lists, dictionaries and sets in `inputs` back as they are.

    The objects stay the same ones, since compiled code may be tied to their addresses.
    """
    try:
        parts = {id(part): part for _, part, _ in walk(inputs, "args")}.values()
    except TooLargeError:
        return lambda: None
    if sum(map(element_count, parts)) > MOST_ELEMENTS:
        return lambda: None
    restorers = [restorer for part in parts if (restorer := _restorer(part))]
    restorers += [partial(setattr, part, "grad", None) for part in parts if awaits_grad(part)]

    def restore() -> None:
        for restorer in restorers:
            # What cannot be put back makes a side differ from itself: "not comparable".
            with contextlib.suppress(Exception):
                restorer()

    return restore


def common_parts(left: object, right: object) -> list[object]:
    """The very objects that are in both, or that view the same memory."""
    try:
        in_right = {identity_of(part): part for _, part, _ in walk(right, "")}
        return [part for _, part, _ in walk(left, "") if identity_of(part) in in_right]
    except TooLargeError:
        return []


def identity_of(value: Any) -> tuple[str, int]:
    with contextlib.suppress(RuntimeError):  # A sparse tensor has no one address.
        if is_tensor(value) and (address := address_of(value)):
            return "memory", address
    return ("memory", value.ctypes.data) if isinstance(value, np.ndarray) else ("object", id(value))


def duplicate(value: _T, shared: Iterable[object] = ()) -> _T:
    """A deep copy that keeps the `shared` objects themselves. Raises if there can be none."""
    copies: dict[int, object] = {id(part): part for part in shared}
    for _, part, _ in walk(value, ""):
        # deepcopy refuses a tensor that is part of an autograd graph.
        if is_tensor(part) and not part.is_leaf:
            copies.setdefault(id(part), part.detach().clone().requires_grad_())
    return copy.deepcopy(value, copies)


def _restorer(part: Any) -> Callable[[], None] | None:
    if isinstance(part, list | bytearray):
        return partial(part.__setitem__, slice(None), part[:])
    if isinstance(part, dict | set):
        return partial(_refill, part, part.copy())
    if is_tensor(part) or isinstance(part, np.ndarray):
        saved = copy_leaf(part)
        return partial(_restore_array, part, saved) if isinstance(saved, Numbers) else None
    return None


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    container.update(contents)


def _restore_array(array: Any, saved: Numbers) -> None:
    # A needless write would raise a tensor's version, and spoil a graph that has saved it.
    now = copy_leaf(array)
    if isinstance(now, Numbers) and not _identical(now, saved):
        if is_tensor(array):
            overwrite(array, saved.values)
        else:
            np.copyto(array, saved.values)


@off_heap
def _identical(left: Numbers, right: Numbers) -> bool:
    return np.array_equal(left.values, right.values, equal_nan=True)
