"""Turns "file.py:name" into the callables to compare."""

import difflib
import importlib.machinery
import importlib.util
import inspect
import reprlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ptiming.cli.errors import UsageError

_SHAPES = "(baseline, candidate) or (baseline, candidate, args)"


def call_target(target: str) -> tuple[Any, Any, object]:
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"the target must be FILE.py:NAME, as in bench.py:sides, not {target!r}")
    factory = _find(_run_file(Path(file).expanduser()), name, file)
    made = factory()
    if not isinstance(made, tuple | list) or len(made) not in (2, 3):
        raise UsageError(f"{target} must return {_SHAPES}, not {reprlib.repr(made)}")
    return made[0], made[1], made[2] if len(made) == 3 else ()


def _run_file(path: Path) -> ModuleType:
    """As an import would, so that a __main__ block stays out and Dynamo can find the module."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    path = path.resolve()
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


def _find(module: ModuleType, name: str, file: str) -> Any:
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if callable(value)]
        nearest = difflib.get_close_matches(name, functions, n=1)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise UsageError(f"{file} defines no {name}{hint}")
    factory = getattr(module, name)
    wanted = f"{file}:{name} must be a function of no arguments that returns {_SHAPES}"
    if not callable(factory):
        raise UsageError(wanted)
    try:
        inspect.signature(factory).bind()
    except TypeError:
        raise UsageError(wanted) from None
    except ValueError:  # A builtin with no signature: calling it will tell.
        pass
    return factory
