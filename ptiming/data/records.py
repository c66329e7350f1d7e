"""Dataclasses from parsed JSON, with every type checked."""

import dataclasses
import math
import reprlib
import types
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

_T = TypeVar("_T")


def read_record(kind: type[_T], fields: object, where: str) -> _T:
    """Keys that `kind` lacks are passed over, so that a later writer may add some."""
    if not isinstance(fields, dict):
        raise ValueError(f"{where} is not an object")
    values = {}
    for name, hint in get_type_hints(kind).items():
        if name not in fields:
            raise ValueError(f"{where} lacks {name}")
        values[name] = read_value(hint, fields[name], f"{where}.{name}")
    return kind(**values)


def read_value(hint: Any, value: Any, where: str) -> Any:
    origin, options = get_origin(hint), get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return read_record(hint, value, where)
    if origin in (types.UnionType, Union):  # Only ever `X | None`.
        return None if value is None else read_value(options[0], value, where)
    if origin is tuple and isinstance(value, list) and (... in options or len(value) == 2):
        return tuple(read_value(options[0], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: read_value(options[1], item, f"{where}.{key}") for key, item in value.items()}
    if origin is Literal and value in options:
        return value
    if hint is float and type(value) in (int, float) and abs(value) < math.ldexp(1, 63):
        return float(value)
    if hint is int and type(value) is int and (abs(value) < 2**64 or where.endswith("seed")):
        return value
    if hint in (str, bool) and type(value) is hint:
        return value
    raise ValueError(f"{where} cannot be {reprlib.repr(value)}")
