"""Which accelerators a workload uses, and how to wait for them."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ptiming.torch_adapter.loaded import loaded_torch

_KINDS = ("cuda", "xpu", "mps")
_EXAMPLES = '"cpu", "cuda", "cuda:1", "xpu", "mps" or a torch.device'


@dataclass(frozen=True)
class Device:
    name: str
    synchronize: Callable[[], object] | None


CPU = Device("cpu", None)


def named_device(device: object) -> Device:
    torch = loaded_torch()
    if not isinstance(device, str) and not (torch and isinstance(device, torch.device)):
        raise TypeError(f"device must be {_EXAMPLES}, not {device!r}")
    parts = re.fullmatch(r"([a-z_]+)(?::(\d{1,3}))?", str(device).strip().lower())
    if parts is None or parts[1] not in ("cpu", *_accelerator_kinds(torch)):
        raise ValueError(f"unknown device {device!r}; pass {_EXAMPLES}")
    kind, index = parts[1], None if parts[2] is None else int(parts[2])
    if kind == "cpu":
        return CPU

    torch = importlib.import_module("torch")
    backend = getattr(torch, kind)
    count = backend.device_count() if backend.is_available() else 0
    if (index or 0) >= count:
        raise ValueError(
            f"device={device!r} is not available: torch {torch.__version__} sees {count} {kind} "
            'devices. Leave device out, or pass "cpu"'
        )
    if index is None or kind == "mps":
        return _all_started(torch, [kind])
    return Device(f"{kind}:{index}", partial(backend.synchronize, index))


def device_in_use() -> Device:
    """Every accelerator that torch has started in this process, or else the CPU."""
    torch = loaded_torch()
    kinds = [kind for kind in _accelerator_kinds(torch) if torch and _is_started(torch, kind)]
    return _all_started(torch, kinds) if kinds else CPU


def _all_started(torch: Any, kinds: list[str]) -> Device:
    waits = [wait for kind in kinds for wait in _waits(torch, kind)]
    return Device("+".join(kinds), waits[0] if len(waits) == 1 else partial(_wait_for, waits))


def _accelerator_kinds(torch: Any) -> tuple[str, ...]:
    built_for = torch.accelerator.current_accelerator() if torch else None
    return _KINDS if built_for is None or built_for.type in _KINDS else (*_KINDS, built_for.type)


def _is_started(torch: Any, kind: str) -> bool:
    backend = getattr(torch, kind, None)
    if kind == "mps":
        return bool(torch.mps.is_available() and torch.mps.current_allocated_memory() > 0)
    # A back end that cannot say is waited for: a needless wait is the smaller error.
    return backend is not None and bool(getattr(backend, "is_initialized", lambda: True)())


def _waits(torch: Any, kind: str) -> list[Callable[[], object]]:
    backend = getattr(torch, kind)
    if kind == "mps" or backend.device_count() <= 1:
        return [backend.synchronize]
    indices = range(backend.device_count())
    has_context = getattr(torch._C, "_cuda_hasPrimaryContext", None)
    if kind == "cuda" and has_context is not None:
        # Waiting for an unused GPU would create a context on it.
        return [partial(backend.synchronize, index) for index in indices if has_context(index)]
    return [partial(backend.synchronize, index) for index in indices]


def _wait_for(waits: list[Callable[[], object]]) -> None:
    for wait in waits:
        wait()
