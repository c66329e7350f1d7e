"""Each side's own model, and what stands in for it in a workload."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ptiming.probes.reachable import reachable
from ptiming.torch_adapter.compiler import compiled_from, is_compiled
from ptiming.torch_adapter.compiling.dynamo import Program
from ptiming.torch_adapter.settings import is_module


def uncompiled(model: Any) -> Any:
    """A copy drops what module.compile() has done. This undoes torch.compile(model)."""
    while is_compiled(model):
        model = compiled_from(model)
    return model


def owner_of(model: Any) -> torch.nn.Module | None:
    """The module that `model` is, or is a method of."""
    owner = model if is_module(model) else getattr(model, "__self__", None)
    return owner if is_module(owner) else None


def tensors_of(module: torch.nn.Module | None) -> dict[str, torch.Tensor]:
    return {} if module is None else dict([*module.named_parameters(), *module.named_buffers()])


def copy_of(model: Any, given: Iterable[tuple[torch.Tensor, torch.Tensor]] = ()) -> Any:
    """`given` has tensors of the model, each with what the copy is to have in its place.

    A function has no copy: what it closes over is shared.
    """
    if (owner := owner_of(model)) is None:
        return model
    if any(map(torch.nn.parameter.is_lazy, tensors_of(owner).values())):
        raise ValueError("the model has lazy layers with no weights yet; call it once first")
    copies: dict[int, object] = {id(old): new for old, new in given}
    for layer in owner.modules():
        for value in (*vars(layer).values(), *layer.buffers(recurse=False)):
            # deepcopy refuses these. weight_norm leaves one.
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                copies.setdefault(id(value), value.detach().clone())
    try:
        return copy.deepcopy(model, copies)
    except Exception as error:
        raise TypeError(
            f"each side needs its own copy of the model, and copy.deepcopy raised: {error}. "
            "To let them share it, pass a function: lambda x: model(x)"
        ) from error


def as_module(model: Any) -> torch.nn.Module:
    return model if isinstance(model, torch.nn.Module) else _Function(model)


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        self._function = function
        # Or their weights would be taken for constants.
        self.layers = torch.nn.ModuleList(modules_in(function))

    def forward(self, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)


def modules_in(*roots: object) -> list[Any]:
    return [value for value in reachable(*roots, is_end=is_module) if is_module(value)]


class StandIn:
    """Its `model` is the given one in all ways, but that calling it calls a program.

    So its own methods, such as `generate`, run the program too. Those of torch.compile's wrapper
    would not, and replacing `forward` would compile something else than torch.compile(model) does.
    """

    def __init__(self, model: Any, program: Program) -> None:
        kind = type(model) if is_module(model) else object

        @functools.wraps(model.forward if is_module(model) else model, updated=())
        def forward(*args: object, **kwargs: object) -> object:
            return self.program(*args, **kwargs)

        members = {"__module__": kind.__module__, "forward": staticmethod(forward)}
        self._kind: Any = type(kind.__name__, (kind,), members)
        self.model: Any = object.__new__(self._kind)
        if is_module(model):
            object.__setattr__(self.model, "__dict__", vars(model))
        self.point_at(program)

    def point_at(self, program: Program) -> None:
        self.program = program
        self._kind.__call__ = staticmethod(program)  # No frame of ours is timed.
