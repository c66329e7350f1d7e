from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

MAPPED_ALLOCATOR: object

@final
class Clock:
    def now_ns(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def resolution_ns(self) -> float: ...
    @property
    def floor_ns(self) -> float: ...

@final
class Loop:
    def __init__(
        self,
        callables: tuple[Callable[..., object], ...],
        arguments: tuple[object, ...],
        keywords: tuple[str, ...],
        prepare: Callable[[], tuple[object, ...]] | None,
        synchronize: Callable[[], object] | None,
    ) -> None: ...
    def run(self, samples: NDArray[np.void], deadline_ns: int) -> None: ...
    @property
    def finished(self) -> int: ...

def clock() -> Clock: ...
def working_counters() -> list[str]: ...
def swap_array_allocator(allocator: object) -> object: ...
