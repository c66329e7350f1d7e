"""Factories: finding one by "file.py:name", and reading what it returns."""

import importlib.machinery
import importlib.util
import inspect
import reprlib
import sys
from collections.abc import Callable, Container
from pathlib import Path
from types import ModuleType
from typing import Any

from ptiming.data.errors import UsageError, nearest

_SHAPES = {
    1: "one callable or (callable, args)",
    2: "(baseline, candidate) or (baseline, candidate, args)",
}


def split_target(target: str) -> tuple[Path, str]:
    """Refuses what can be refused without running the file."""
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"the target must be FILE.py:NAME, as in bench.py:sides, not {target!r}")
    if not (path := Path(file).expanduser()).is_file():
        raise UsageError(f"there is no file {path}")
    return path, name


def find_target(target: str) -> Callable[[], object]:
    path, name = split_target(target)
    module = _run_file(path.resolve())
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise UsageError(f"{path} defines no {name}{nearest(name, functions)}")
    factory: Callable[[], object] = getattr(module, name)
    if not takes_arguments(factory, 0):
        raise UsageError(f"{target} must be a function of no arguments that returns the callables")
    return factory


def takes_arguments(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # A builtin with no signature: calling it will tell.
        pass
    return True


def unpack(made: Any, origin: str, counts: Container[int]) -> tuple[tuple[Any, ...], object]:
    """What a factory returned, as so many callables and their arguments."""
    parts = tuple(made) if isinstance(made, tuple | list) else (made,)
    # A callable in second place is far more likely a candidate than a maker of arguments.
    count = 2 if 1 not in counts or any(map(callable, parts[1:2])) else 1
    if count in counts and len(parts) in (count, count + 1):
        return parts[:count], parts[count] if len(parts) > count else ()
    shapes = " or ".join(shape for count, shape in _SHAPES.items() if count in counts)
    raise UsageError(f"{origin} must return {shapes}, not {reprlib.repr(made)}")


def _run_file(path: Path) -> ModuleType:
    """As an import would, so that a __main__ block stays out and Dynamo can find the module."""
    # A file called torch.py or random.py must not take the real module's place.
    taken = path.stem in sys.modules or not path.stem.isidentifier()
    name = "_ptiming_target" if taken else path.stem
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    try:
        code = loader.source_to_code(path.read_bytes(), str(path))
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"cannot read {path} as Python: {error}") from None

    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader, origin=str(path))
    )
    module.__file__ = str(path)
    sys.modules[name] = module
    # As under `python FILE`: it finds its neighbours, and its own parser sees none of our flags.
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    exec(code, vars(module))
    return module
