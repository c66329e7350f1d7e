"""Changes to the whole process that outlast a step, and so may overlap in any order."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Shared(Generic[_T]):
    """A context that its first user enters, and its last one leaves.

    If each had its own, the last to end would put back what the first had changed.
    """

    def __init__(self, make: Callable[[], contextlib.AbstractContextManager[_T]]) -> None:
        self._make = make
        self._held = contextlib.ExitStack()
        self._users: set[object] = set()

    @contextlib.contextmanager
    def use(self) -> Iterator[_T]:
        user = object()
        try:
            if not self._users:
                self._value = self._held.enter_context(self._make())
            self._users.add(user)
            yield self._value
        finally:
            self._users.discard(user)
            if not self._users:
                self._held.close()
