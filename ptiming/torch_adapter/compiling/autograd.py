"""Compiled autograd round a side's calls, with a count of the backward passes that it ran.

torch's own switch covers only a backward() inside the compiled function.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from ptiming.torch_adapter.compiling import UnavailableError, counter, torch_part
from ptiming.torch_adapter.compiling.dynamo import compile_with, untraced


class CompiledBackward:
    # The autograd engine has one cache for the process, keyed on the graph alone. So what it keeps
    # of ours must ask who is running, or a second variant would get the first one's code.
    _running: ClassVar["CompiledBackward | None"] = None
    _captures: ClassVar[int] = 0

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self.passes = 0
        self._keywords = keywords
        self._programs: dict[object, Callable[..., object]] = {}
        self._enable = torch_part("_dynamo.compiled_autograd", "_enable")

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        CompiledBackward._running = self
        try:
            with self._enable(self._capture, dynamic=bool(self._keywords.get("dynamic"))):
                yield
        finally:
            CompiledBackward._running = None

    def close(self) -> None:
        """The cache can be emptied only whole, so not if it may hold something of the user's."""
        self._programs.clear()
        with contextlib.suppress(UnavailableError):
            if counter("compiled_autograd", "captures") == CompiledBackward._captures:
                torch_part("_C", "_dynamo.compiled_autograd.clear_cache")()

    @classmethod
    def _capture(cls, graph: Any) -> Callable[..., object]:
        cls._captures += 1
        unowned = cls({})

        def run(*inputs: object) -> object:
            return (cls._running or unowned)._run(graph, inputs)

        return untraced(run)  # A backward() in compiled code would have Dynamo trace it.

    def _run(self, graph: Any, inputs: tuple[object, ...]) -> object:
        if graph not in self._programs:
            self._programs[graph] = compile_with(graph, self._keywords)
        self.passes += 1
        return self._programs[graph](*inputs)
