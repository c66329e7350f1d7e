"""What one call of a model does, as a task for compare_compile's machinery."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ptiming.compile.task import Task
from ptiming.data.inspection import Graphs
from ptiming.data.places import place
from ptiming.suite.flags import Options, uses_dynamo
from ptiming.suite.models import Loaded
from ptiming.torch_adapter.compiling.dynamo import tensors_in
from ptiming.torch_adapter.compiling.harness import step_helpers

_LEARNING_RATE = 0.01


class Forward(torch.nn.Module):
    """Under autocast if that is asked for, and in training as far as the loss."""

    def __init__(self, loaded: Loaded, device: str, options: Options) -> None:
        super().__init__()
        self.model = loaded.module
        self._loss = loaded.loss if options.training else None
        dtype = options.amp_dtype and getattr(torch, options.amp_dtype)
        self._autocast: Any = contextlib.nullcontext
        if options.amp:
            self._autocast = partial(torch.autocast, device, dtype)
        self._wrapped: list[Any] = []  # Not a submodule, so that the weights keep their names.
        self.optimizer: Any = None
        if options.training:
            self.clone_inputs, self.collect_results = step_helpers()
        self.collects = options.collect_outputs or not options.performance

    def equip(self, device: str, options: Options) -> None:
        """With what cannot be copied."""
        if options.ddp:
            wrap = torch.nn.parallel.DistributedDataParallel
            self._wrapped.append(wrap(self.model, find_unused_parameters=True))
        if options.fsdp:
            from torch.distributed.fsdp import FullyShardedDataParallel

            place = next(self.model.parameters()).device
            self._wrapped.append(
                FullyShardedDataParallel(self.model, use_orig_params=True, device_id=place)
            )
        if options.training and device == "cuda":
            weights = self.model.parameters()
            self.optimizer = torch.optim.Adam(
                weights, _LEARNING_RATE, foreach=True, capturable=True
            )

    def forward(self, *args: object, **kwargs: object) -> Any:
        model = self._wrapped[0] if self._wrapped else self.model
        with self._autocast():
            output = model(*args, **kwargs)
            return output if self._loss is None else self._loss(output)

    def clear_gradients(self) -> None:
        (self.optimizer or self.model).zero_grad(True)

    def update(self) -> None:
        if self.optimizer is not None:
            self.optimizer.step()


class WholeStep(Forward):
    """Compiled whole, as in PyTorch's harness. Users' expected counts hold its breaks."""

    def forward(self, *args: object, **kwargs: object) -> Any:
        return _train(self, super().forward, args, kwargs)


def breaks_only_here(graphs: Graphs | None) -> bool:
    """Whether the model itself has no graph break."""
    places = graphs.break_places if graphs else ()
    here = place(__file__, 0).removesuffix("0")
    return bool(places) and all(one.startswith(here) for one in places)


def _train(step: Forward, loss_of: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    inputs = step.clone_inputs(kwargs or args)
    step.clear_gradients()
    loss = loss_of(**inputs) if kwargs else loss_of(*inputs)
    loss.backward()
    step.update()
    return step.collect_results(step.model, None, loss, inputs) if step.collects else loss


def task_for(loaded: Loaded, device: str, options: Options, calls: int) -> Task:
    """`calls` are made in each, and the last one's output is returned."""
    setup = partial(_randomise, loaded) if options.randomize_input and options.performance else None
    task = Task(loaded.module, loaded.args, loaded.kwargs, setup, options.training, None, device)
    if options.inference and calls == 1 and not options.fsdp:
        return replace(task, model=Forward(loaded, device, options)) if options.amp else task
    # backward() breaks the graph, which --nopython forbids and an exported program cannot do.
    is_split = options.nopython or options.compiled_autograd or not uses_dynamo(options)
    is_whole = options.training and not is_split
    model = (WholeStep if is_whole else Forward)(loaded, device, options)

    def workload(step: Any) -> Callable[..., object]:
        step.equip(device, options)

        def call(*args: object, **kwargs: object) -> object:
            for _ in range(calls):
                if is_whole or options.inference:
                    output = step(*args, **kwargs)
                else:
                    output = _train(step, step, args, kwargs)
            return output

        return call

    return replace(task, model=model, workload=workload)


def _randomise(loaded: Loaded) -> None:
    with torch.no_grad():
        for tensor in tensors_in(loaded.args, loaded.kwargs):
            if tensor.is_floating_point():
                tensor.normal_()
