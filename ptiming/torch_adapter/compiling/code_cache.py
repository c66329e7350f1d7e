"""A Dynamo of one's own: compiled entries, recompile counts and the history of shapes.

Dynamo hangs all that it knows of a function on the code object, for every torch.compile to share.
`isolate_recompiles` is missing from 2.11, hides entries from run-only mode, and leaves them behind.
A copied entry function is not enough, since a graph break compiles the user's own functions.
So all of it is swapped out of the code objects, and ours swapped in.
"""

import contextlib
import gc
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType, FunctionType
from typing import Any

from ptiming._native import core
from ptiming.torch_adapter.compiling import UnavailableError, counter, torch_part

# What caching_precompile has yet to save. It is keyed on a function's source alone.
_UNSAVED = {"_backend_artifacts_by_key", "_dynamo_cache_entries"}


class CodeCache:
    """Empty at first. While it is entered, what the process compiled outside it is out of sight."""

    def __init__(self, shares_precompiled: bool = False) -> None:
        # All are looked up now, since a swap must not stop half-way.
        self._tracker = torch_part("_dynamo.convert_frame", "input_codes")
        torch_part("_dynamo.convert_frame", "input_codes.seen")
        torch_part("_dynamo.pgo", "_CODE_STATE")
        shapes: Any = defaultdict(torch_part("_dynamo.pgo", "CodeState"))
        self._tables: dict[tuple[object, str], Any] = {
            (torch_part("_dynamo.pgo"), "_CODE_STATE"): shapes
        }
        with contextlib.suppress(UnavailableError):
            unsaved = torch_part("_dynamo.precompile_context", "PrecompileContext")
            for name in () if shares_precompiled else _UNSAVED & vars(unsaved).keys():
                self._tables[unsaved, name] = {}
        self._codes: list[CodeType] = []
        self._holders: list[CodeType] = []
        self._newest: object = None
        with contextlib.suppress(UnavailableError):
            self._adopt(_precompiled_codes())

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def clear(self) -> None:
        """Frees all that it holds. It must not be entered."""
        self._holders = []  # First: what they hold points to the codes, and does not own them.
        self._codes, self._newest = [], None
        for table in filter(None, self._tables.values()):  # A reset of Dynamo leaves None.
            table.clear()

    def _swap(self) -> None:
        if self._tracker.seen and self._tracker.seen[-1] is not self._newest:
            self._adopt(reference() for reference in self._tracker.seen)
            self._newest = self._tracker.seen[-1]
        core.swap_code_extras(self._codes, self._holders)
        for (owner, name), table in self._tables.items():
            self._tables[owner, name] = getattr(owner, name)
            setattr(owner, name, table)

    def _adopt(self, codes: Iterable[CodeType | None]) -> None:
        """Whoever was in force when Dynamo met one owns its state. The other side has none."""
        known = set(map(id, self._codes))
        for code in codes:
            if code is not None and id(code) not in known:
                known.add(id(code))
                self._codes.append(code)
                self._holders.append(_blank.__code__.replace())


def _precompiled_codes() -> list[CodeType]:
    """Before 2.14, Dynamo keeps no list of those that it has loaded from disk."""
    if not counter("dynamo_cache", "dynamo_cache_hit"):
        return []
    entries_of = torch_part("_C", "_dynamo.eval_frame._debug_get_precompile_entries")
    codes = (one.__code__ for one in gc.get_objects() if type(one) is FunctionType)
    return list(filter(entries_of, codes))


def _blank() -> None:
    pass
