"""A walk through whatever a callable takes or returns."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ptiming.torch_adapter.tensors import is_tensor

MOST_PARTS = 200_000
DEEPEST = 200
_LONG_LIST = 64


class TooLargeError(Exception):
    """The value is past a limit of the check, which its message names."""


def walk(root: object, name: str) -> Iterator[tuple[str, Any, bool]]:
    """The path of each part, the part, and whether it is a leaf. Containers come first."""
    pending: list[tuple[str, object, tuple[int, ...]]] = [(name, root, ())]
    seen = 0
    while pending:
        path, value, ancestors = pending.pop()
        if id(value) in ancestors:
            continue
        if len(ancestors) > DEEPEST:
            raise TooLargeError(f"nested more than {DEEPEST} deep")
        lineage, children = (*ancestors, id(value)), []
        for step, child in _children(value):
            if (seen := seen + 1) > MOST_PARTS:
                raise TooLargeError(f"more than {MOST_PARTS:,} parts")
            children.append((path + step, child, lineage))
        yield path, value, not children
        pending += reversed(children)


def is_number_list(value: object) -> bool:
    """A list that is far quicker to treat as one array."""
    return (
        isinstance(value, list | tuple)
        and len(value) > _LONG_LIST
        and set(map(type, value)) <= {bool, int, float}
    )


def defines_equality(value: object) -> bool:
    return any("__eq__" in vars(ancestor) for ancestor in type(value).__mro__[:-1])


def _children(value: Any) -> Iterable[tuple[str, object]]:
    if is_tensor(value):
        return _indexed(value.unbind()) if value.is_nested else ()
    if isinstance(value, Mapping):
        return ((f"[{_plain(key)!r}]", item) for key, item in value.items())
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        masked: Any = value
        return (".data", masked.filled(0)), (".mask", masked.mask | np.zeros(value.shape, bool))
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0:
        return _indexed(value)
    if isinstance(value, str | bytes | bytearray | memoryview | range) or is_number_list(value):
        return ()
    if isinstance(value, Sequence):
        return _indexed(value)
    return ((f".{name}", getattr(value, name, None)) for name in _attribute_names(value))


def _plain(key: object) -> object:
    return key.item() if isinstance(key, np.generic) else key


def _indexed(items: Iterable[object]) -> Iterable[tuple[str, object]]:
    return ((f"[{index}]", item) for index, item in enumerate(items))


def _attribute_names(value: object) -> Iterable[str]:
    """Of plain records only. Other objects know their own equality, or are not data."""
    if callable(value) or isinstance(value, ModuleType | Enum) or hasattr(value, "__array__"):
        return ()
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.compare]
    if defines_equality(value) and not isinstance(value, SimpleNamespace):
        return ()
    slots = getattr(type(value), "__slots__", ())
    names = [*getattr(value, "__dict__", ()), *([slots] if isinstance(slots, str) else slots)]
    return [name for name in names if not name.startswith("__")]
