"""The suites. Each is a module with `listing`, `load` and the few numbers of `Suite`."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import torch

from ptiming.data.errors import UsageError
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Listing, Model

_PACKAGES = {"torchvision": "torchvision", "timm": "timm", "huggingface": "transformers"}


def mean_of(output: Any) -> Any:
    """The usual loss: the mean of each part's mean."""
    if isinstance(output, torch.Tensor):
        return output.sum() / output.numel()
    if getattr(output, "logits", None) is not None:
        return mean_of(output.logits)
    if isinstance(output, torch.distributions.Distribution):
        return output.mean.sum()
    parts = [
        one for one in (output.values() if isinstance(output, dict) else output) if one is not None
    ]
    return sum(map(mean_of, parts)) / len(parts)


@dataclass(frozen=True)
class Loaded:
    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    batch_size: int | None = None
    loss: Callable[[Any], Any] = mean_of


class Suite(Protocol):
    ACCURACY_BATCH_SIZE: int | None
    CHECKS_IN_EVAL: bool  # Whether --accuracy turns dropout and batch statistics off in training.

    def listing(self, options: Options) -> Listing: ...

    def load(self, model: Model, device: str, options: Options) -> Loaded: ...

    def tolerance(self, name: str, device: str, options: Options) -> float: ...


def suite_named(name: str) -> Suite:
    if (package := _PACKAGES.get(name)) and importlib.util.find_spec(package) is None:
        raise UsageError(f"--suite {name} needs the package: pip install {package}")
    return cast(Suite, importlib.import_module(f"{__name__}.{name}"))


def usual_tolerance(name: str, device: str, options: Options) -> float:
    is_loose = options.float16 or options.amp or (options.training and device != "cpu")
    return 1e-3 if is_loose else 1e-4
