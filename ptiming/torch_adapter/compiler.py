"""What Dynamo has compiled. Where a private name has moved, the answer is "nothing seen"."""

import sys


def compile_count() -> int:
    """A number that rises whenever anything is compiled."""
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    # Indexing these default dictionaries would add keys to them.
    frames = counters.get("frames", {}).get("total", 0)
    graphs = counters.get("stats", {}).get("unique_graphs", 0)
    return int(frames + graphs)


def compiled_from(callable_: object) -> object | None:
    """The module or function that torch.compile made `callable_` from."""
    # Not getattr: a proxy or a mock has every attribute.
    attributes = getattr(callable_, "__dict__", {})
    submodules = attributes.get("_modules")
    if isinstance(submodules, dict) and "_orig_mod" in submodules:
        module: object = submodules["_orig_mod"]
        return module
    return attributes.get("_torchdynamo_orig_callable")
