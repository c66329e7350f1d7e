"""Untimed calls that all begin alike: the same inputs, weights and random state."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ptiming import timers
from ptiming.compile.accuracy import BUFFERS, GRADIENTS, OUTPUTS, UPDATES, Results
from ptiming.compile.belongings import Belongings, RandomState, has_changed, learns, put_back
from ptiming.compile.contender import Contender
from ptiming.compile.copies import copy_of, functions_of, owner_of, tensors_of
from ptiming.compile.custody import shielded
from ptiming.compile.recipe import UNCOMPILED, Recipe
from ptiming.compile.task import Task
from ptiming.probes.outputs.copies import remember
from ptiming.probes.outputs.snapshot import copy_leaf, take_snapshot
from ptiming.probes.values import fingerprints, parts_of
from ptiming.sampling.first_calls import SameInputs
from ptiming.timers.workload import Workload
from ptiming.torch_adapter.compiler import compile_count
from ptiming.torch_adapter.compiling.float64 import Float64
from ptiming.torch_adapter.tensors import is_tensor


@dataclass(frozen=True)
class Called:
    output: object
    elapsed_ns: int
    compiled: bool
    draws: bytes | None  # See RandomState.draws_since.


class Arena:
    """Makes the sides, eager first. Its `held` ends them, and gives the user's things back."""

    def __init__(self, task: Task, eager_name: str, held: contextlib.ExitStack) -> None:
        self.task, self._held = task, held
        self.float64 = Float64()
        self._in_float64 = Recipe(context=lambda: self.float64)
        given = task.workload_of()
        self._timer = timers.open_host_timer(given, task.device, "wall")
        held.callback(RandomState().restore)
        held.callback(remember(given.fixed_arguments))
        shielded(lambda: held.enter_context(task.grad_mode()))
        owner = owner_of(task.model)
        shared = [task.model] if owner is None else functions_of(owner)
        self._belongings = Belongings(*shared, task.workload, *given.given)
        self._belongings.borrow(held, given.fixed_arguments)

        self._originals = tensors_of(owner)
        self._initial = self._with_borrowed(self._originals, self._belongings.values)
        self._changing: list[str] | None = None  # Not known before eager's first call.
        self._arguments: dict[str, Any] = {}  # The tensors among those of the last call.
        self._written: list[str] = []  # Those of them that eager changes.
        self._last_called: Contender | None = None
        self.eager = self.contender(eager_name, UNCOMPILED)
        self._inputs: Workload = task.workload_of(self.eager.subject)
        self._prepare = SameInputs(self._inputs).prepare
        self._random = RandomState()

    @property
    def updates(self) -> bool:
        """Whether eager's calls change weights, as an optimizer does."""
        tensors = self.tensors(self.eager)
        return any(tensors[name].requires_grad for name in self._changing or ())

    @property
    def trains(self) -> bool:
        tensors = self.tensors(self.eager).values()
        return self.updates or any(_gradient(tensor) is not None for tensor in tensors)

    def contender(self, name: str, recipe: Recipe) -> Contender:
        """In plain inference, the sides read the same weights: copies differ by a few percent."""
        steady = []
        may_share = self.task.is_plain_inference and not recipe.may_change_weights
        if may_share and self._changing is not None:
            eagers = self.tensors(self.eager)
            names = (self._originals.keys() & eagers.keys()) - set(self._changing)
            steady = [(self._originals[name], eagers[name]) for name in names]
        return Contender(name, recipe, self.task, copy_of(self.task.model, steady), self._held)

    def reference(self) -> Contender:
        model = copy_of(self.task.model)
        if (owner := owner_of(model)) is not None:
            owner.double()
        return Contender("float64", self._in_float64, self.task, model, self._held)

    def tensors(self, side: Contender) -> dict[str, torch.Tensor]:
        return self._with_borrowed(tensors_of(side.owner), self._belongings.tensors)

    def gpu_of(self, side: Contender) -> torch.device | None:
        """That of its weights or its arguments."""
        inputs = parts_of(self._inputs.fixed_arguments, "").values()
        tensors = [*self.tensors(side).values(), *filter(is_tensor, inputs)]
        return next((tensor.device for tensor in tensors if tensor.is_cuda), None)

    def call(self, side: Contender) -> Called:
        with self.ready(side) as call:
            before = fingerprints(self._arguments) if self._changing is None else {}
            compiles = compile_count()
            self._timer.synchronize()
            start_ns = self._timer.now_ns()
            output = call()
            self._timer.synchronize()
            elapsed_ns = self._timer.now_ns() - start_ns
        side.subject.refuse_lazy(output)
        if self._changing is None:
            after = fingerprints(self._arguments)
            self._written = [path for path in after if after[path] != before.get(path)]
            tensors = self.tensors(side)
            known = (name for name in self._initial if name in tensors)
            self._changing = [n for n in known if has_changed(tensors[n], self._initial[n])]
        draws = RandomState().draws_since(self._random)
        return Called(output, elapsed_ns, compile_count() != compiles, draws)

    @contextlib.contextmanager
    def ready(self, side: Contender) -> Iterator[Callable[[], object]]:
        self._random.restore()  # For what setup draws.
        args, kwargs = self._inputs.split(arguments := self._prepare())
        named = self._inputs.named(arguments).items()
        parts = (item for name, value in named for item in parts_of(value, name).items())
        self._arguments = {path: part for path, part in parts if is_tensor(part)}
        self.reset(side)
        # Not before a side's later calls: code that clears them itself is guarded on finding them.
        if side is not self._last_called:
            self.clear_gradients(side)
        self._last_called = side
        self._random.restore()
        with side.scope():
            yield lambda: side.call(*args, **kwargs)

    def reset(self, side: Contender) -> None:
        """Only what eager changes: a variant may have changed the rest on purpose."""
        tensors = self.tensors(side)
        for name in tensors.keys() & set(self._changing or ()):
            put_back(tensors[name], self._initial[name])

    def clear_gradients(self, side: Contender) -> None:
        for tensor in self.tensors(side).values():
            if _gradient(tensor) is not None:
                tensor.grad = None

    def results(self, side: Contender, output: object) -> Results:
        """Of the side's last call. The weights' updates stand in for gradients that it cleared."""
        tensors = self.tensors(side)
        changing = {name: tensors[name] for name in self._changing or () if name in tensors}
        if side.recipe is self._in_float64:  # It changes widened copies of the user's own tensors.
            changing = {name: one for name, one in changing.items() if name in self._originals}
        gradients = {
            f"the gradient of {name}": copy_leaf(gradient)
            for name, tensor in tensors.items()
            if (gradient := _gradient(tensor)) is not None
        }
        buffers = {f"the buffer {n}": copy_leaf(t) for n, t in changing.items() if not learns(t)}
        buffers |= {path: copy_leaf(self._arguments.get(path)) for path in self._written}
        updates = {
            f"the update of {name}": copy_leaf(tensor.detach() - self._initial[name].detach())
            for name, tensor in changing.items()
            if learns(tensor) and not gradients
        }
        outputs = {} if output is None else take_snapshot(output)
        return {OUTPUTS: outputs, GRADIENTS: gradients, BUFFERS: buffers, UPDATES: updates}

    def first_non_finite(self, side: Contender) -> str:
        """Among the tensors that eager changes, and that began finite."""
        tensors = self.tensors(side)
        for name in self._changing or ():
            if name in tensors and _is_finite(self._initial[name]) > _is_finite(tensors[name]):
                return name
        return ""

    def _with_borrowed(self, own: dict[str, Any], borrowed: dict[str, Any]) -> dict[str, Any]:
        mark = "the user's " if self._originals else ""
        return {**own, **{mark + name: tensor for name, tensor in borrowed.items()}}


def _gradient(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor.grad if learns(tensor) else None


def _is_finite(tensor: torch.Tensor) -> bool:
    return bool(tensor.isfinite().all())
