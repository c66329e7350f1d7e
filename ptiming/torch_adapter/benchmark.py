"""torch.utils.benchmark's kind of result."""

import importlib
from typing import Any


def torch_measurement(
    seconds: list[float], batch: int, name: str, label: str, sub_label: str | None, threads: int
) -> Any:
    """`Compare` makes a table for each label, a row for each sub-label, and a column for a name."""
    benchmark = importlib.import_module("torch.utils.benchmark")
    task = benchmark.TaskSpec(
        stmt=label,
        setup="",
        label=label,
        sub_label=sub_label,
        description=name,
        num_threads=threads,
    )
    return benchmark.Measurement(batch, [one * batch for one in seconds], task)
