"""The workload of training=True: forward, a default loss and backward."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from ptiming.compile.copies import modules_in
from ptiming.probes.outputs.nesting import walk


def training_step(model: Any, original: object) -> Callable[..., object]:
    """`original` is what `model` stands in for."""
    weights = [weight for module in modules_in(original) for weight in module.parameters()]

    def step(*args: object, **kwargs: object) -> object:
        for weight in weights:
            weight.grad = None
        output = model(*args, **kwargs)
        default_loss(output).backward()
        return output

    return step


def default_loss(output: Any) -> Any:
    """The model's own, or the mean square. A plain mean has no gradient through a softmax."""
    own = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", output)
    if isinstance(own, torch.Tensor) and own.requires_grad:
        return _mean_square(own) if own is output and own.ndim else own.mean()
    parts = (part for _, part, _ in walk(output, "") if isinstance(part, torch.Tensor))
    losses = [_mean_square(part) for part in parts if part.requires_grad]
    if not losses:
        raise ValueError(
            "training=True needs an output that requires a gradient, and the model returned none"
        )
    return sum(losses[1:], losses[0])


def _mean_square(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.abs() if tensor.is_complex() else tensor).square().mean()
