"""The torch settings that a child process takes over from its parent."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ptiming.torch_adapter.loaded import loaded_torch

Inheritance: TypeAlias = dict[str, Any]

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_entered = contextlib.ExitStack()  # For the life of the child.


class _Setting(NamedTuple):
    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]


def _attribute(owner: Callable[[Any], object], name: str) -> _Setting:
    return _Setting(
        lambda torch: getattr(owner(torch), name),
        lambda torch, value: setattr(owner(torch), name, value),
    )


def _autocast(kind: str) -> _Setting:
    return _Setting(
        lambda torch: torch.is_autocast_enabled(kind) and _name(torch.get_autocast_dtype(kind)),
        lambda torch, dtype: _entered.enter_context(torch.autocast(kind, getattr(torch, dtype))),
    )


def _threads(torch: Any) -> tuple[int, list[str | None]]:
    return torch.get_num_threads(), [os.environ.get(name) for name in _THREAD_VARIABLES]


def _set_threads(torch: Any, parents: tuple[int, list[str | None]]) -> None:
    """Unless an Environment or an import has asked for others: that is what is being tested."""
    if _threads(torch)[1] == parents[1]:
        torch.set_num_threads(parents[0])


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


_MODES = {
    "inference mode": _Setting(
        lambda torch: torch.is_inference_mode_enabled(),
        lambda torch, _: _entered.enter_context(torch.inference_mode()),
    ),
    "grad mode": _Setting(
        lambda torch: torch.is_grad_enabled(), lambda torch, on: torch.set_grad_enabled(on)
    ),
    "CPU autocast": _autocast("cpu"),
    "CUDA autocast": _autocast("cuda"),
    "GPU": _Setting(
        lambda torch: torch.cuda.is_initialized() and torch.cuda.current_device(),
        lambda torch, index: torch.cuda.set_device(index),
    ),
}
_SETTINGS = _MODES | {
    "threads": _Setting(_threads, _set_threads),
    "default dtype": _Setting(
        lambda torch: _name(torch.get_default_dtype()),
        lambda torch, dtype: torch.set_default_dtype(getattr(torch, dtype)),
    ),
    "flush-to-zero": _Setting(
        lambda _: sys.float_info.min / 2 == 0, lambda torch, on: torch.set_flush_denormal(on)
    ),
    "deterministic algorithms": _Setting(
        lambda torch: torch.are_deterministic_algorithms_enabled(),
        lambda torch, on: torch.use_deterministic_algorithms(on),
    ),
    "matmul precision": _Setting(
        lambda torch: torch.backends.cuda.matmul.fp32_precision == "tf32",
        lambda torch, on: torch.set_float32_matmul_precision("high" if on else "highest"),
    ),
    "cudnn.benchmark": _attribute(lambda torch: torch.backends.cudnn, "benchmark"),
    "mkldnn.enabled": _attribute(lambda torch: torch.backends.mkldnn, "enabled"),
}


def bequeath(modes_only: bool = False) -> Inheritance:
    found, torch = {}, loaded_torch()
    for name in (_MODES if modes_only else _SETTINGS) if torch else ():
        with contextlib.suppress(AttributeError, RuntimeError):
            found[name] = _SETTINGS[name].read(torch)
    return found


def inherit(inheritance: Inheritance) -> None:
    """Only what differs is set, so that a plain parent has a plain child."""
    torch = loaded_torch()
    for name, value in inheritance.items():
        setting = _SETTINGS[name]
        with contextlib.suppress(AttributeError):
            if setting.read(torch) != value:
                setting.write(torch, value)
