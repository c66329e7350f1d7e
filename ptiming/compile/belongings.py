"""What is the user's, and yet the sides must use: random state, and what cannot be copied."""

import contextlib
import copy
import itertools
import random
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ptiming.compile.copies import tensors_of
from ptiming.probes.outputs.copies import remember
from ptiming.probes.outputs.snapshot import element_count
from ptiming.probes.reachable import reachable
from ptiming.probes.values import parts_of
from ptiming.torch_adapter.devices import is_started
from ptiming.torch_adapter.settings import is_module, is_optimizer, tensor_tables

_ARRAYS = (torch.Tensor, np.ndarray)
_MOST_LOOSE_ELEMENTS = 2**27


class RandomState:
    """Of every global generator that has started."""

    def __init__(self) -> None:
        gpus = torch.cuda.get_rng_state_all() if is_started("cuda") else []
        self._torch = [torch.get_rng_state(), *gpus]
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state()  # noqa: NPY002 - the one that users seed

    def restore(self) -> None:
        torch.set_rng_state(self._torch[0])
        for gpu, state in enumerate(self._torch[1:]):
            torch.cuda.set_rng_state(state, gpu)
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # noqa: NPY002

    def draws_since(self, earlier: "RandomState") -> bytes | None:
        """Equal for calls that drew the same of torch's numbers; None if that cannot be told.

        A GPU's generator only counts them, whatever each kernel makes of the count.
        """
        cpu, *gpus = map(torch.equal, self._torch, earlier._torch)
        return None if not all(gpus) else b"" if cpu else bytes(self._torch[0].tolist())


class Belongings:
    """The weights, optimizers and other tensors that some objects refer to."""

    def __init__(self, *roots: object) -> None:
        found: list[Any] = list(reachable(*roots, is_end=_is_belonging))
        named = [item for one in found if is_module(one) for item in tensors_of(one).items()]
        leaves = [one for one in found if learns(one)]
        named += [(f"input {index}", leaf) for index, leaf in enumerate(leaves)]
        self.tensors: dict[str, torch.Tensor] = {}
        for name, tensor in {id(tensor): (name, tensor) for name, tensor in named}.values():
            while name in self.tensors:
                name += "'"
            self.tensors[name] = tensor
        self.values = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        self._optimizers = [one for one in found if is_optimizer(one)]
        layers = [layer for one in found if is_module(one) for layer in one.modules()]
        # A call may put another value under a name: a new buffer, the next learning rate.
        self._tables = [table for layer in layers for table in tensor_tables(layer)]
        self._tables += [group for one in self._optimizers for group in one.param_groups]
        self._tables += [vars(one) for one in found if _is_scheduler(one)]

        attributes = [value for layer in layers for value in vars(layer).values()]
        self._arrays = [one for one in found + attributes if issubclass(type(one), _ARRAYS)]

    def borrow(self, returns: contextlib.ExitStack, arguments: object) -> None:
        """Until `returns` ends, they have no gradients, and optimizers have copies of their state.

        The `arguments` are put back by others.
        """
        seen_to = {*map(id, self.tensors.values()), *map(id, parts_of(arguments, "").values())}
        returns.callback(remember(_smallest(a for a in self._arrays if id(a) not in seen_to)))
        for table in self._tables:
            returns.callback(table.update, dict(table))
        for name, tensor in self.tensors.items():
            if learns(tensor):
                returns.callback(setattr, tensor, "grad", tensor.grad)
                tensor.grad = None
            returns.callback(put_back, tensor, self.values[name])
            returns.callback(_undo_cast, tensor, tensor.data)
        for optimizer in self._optimizers:
            returns.callback(setattr, optimizer, "state", optimizer.state)
            weights = {id(weight): weight for weight in optimizer.state}
            optimizer.state = copy.deepcopy(optimizer.state, weights)


def _smallest(arrays: Iterable[object]) -> list[object]:
    """A whole data set may be within reach."""
    ordered = sorted(arrays, key=element_count)
    totals = itertools.accumulate(map(element_count, ordered))
    return ordered[: sum(total <= _MOST_LOOSE_ELEMENTS for total in totals)]


def _undo_cast(tensor: torch.Tensor, data: torch.Tensor) -> None:
    if (tensor.dtype, tensor.device) != (data.dtype, data.device):
        tensor.data = data


def _is_scheduler(value: object) -> bool:
    return issubclass(type(value), torch.optim.lr_scheduler.LRScheduler)


def has_changed(tensor: torch.Tensor, value: torch.Tensor) -> bool:
    """By value: batch norm updates its statistics without raising their version."""
    if tensor.shape != value.shape:
        return True
    if tensor.layout != torch.strided or tensor.is_meta or torch.equal(tensor, value):
        return False
    return bool(((tensor != value) & ((tensor == tensor) | (value == value))).any())  # But NaN.


def put_back(tensor: torch.Tensor, value: torch.Tensor) -> None:
    # A needless write would raise its version, and spoil a graph that has saved it.
    if tensor.shape == value.shape and has_changed(tensor, value):
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_(value)


def _is_belonging(value: object) -> bool:
    return is_module(value) or is_optimizer(value) or issubclass(type(value), torch.Tensor)


def learns(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor) and value.requires_grad and value.is_leaf
