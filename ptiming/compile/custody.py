"""While the sides run, much of the user's is swapped out. This sees that it all comes back."""

import contextlib
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

_T = TypeVar("_T")

_keeper: dict[str, object] = {}


class _Shield(threading.local):
    """Inside it, a first Ctrl-C waits. Quick sides spend much of a run on being swapped."""

    is_up = was_hit = False

    def __call__(self, action: Callable[[], object]) -> None:
        was_up = self.is_up
        try:
            self.is_up = True
            action()
        finally:
            self.is_up = was_up
            if self.was_hit and not was_up:
                self.was_hit = False
                signal.raise_signal(signal.SIGINT)


shielded = _Shield()


def in_custody(course: Callable[[contextlib.ExitStack], _T]) -> _T:
    """All that `course` puts on the stack is undone. No `with`, whose exit has gaps of its own."""
    with contextlib.ExitStack() as held:  # In case Ctrl-C comes just before the shield is up.
        try:
            _watch_interrupts(held)
            held.callback(_resign, held)
            if _keeper.setdefault("stack", held) is not held:
                raise RuntimeError(
                    "compare_compile is already running, round this call. "
                    "It swaps Dynamo's caches, so a process can run only one at a time"
                )
            return course(held)
        finally:
            shielded(held.close)


def _resign(held: contextlib.ExitStack) -> None:
    if _keeper.get("stack") is held:
        _keeper.clear()


def _watch_interrupts(held: contextlib.ExitStack) -> None:
    earlier = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        return

    def handle(number: int, frame: FrameType | None) -> None:
        shielded.was_hit = shielded.is_up and not shielded.was_hit
        if not shielded.was_hit:  # A second one goes through, since a user's context may hang.
            earlier(number, frame)

    def restore() -> None:
        if signal.getsignal(signal.SIGINT) is handle:  # Or a workload has set its own.
            signal.signal(signal.SIGINT, earlier)

    held.callback(restore)
    signal.signal(signal.SIGINT, handle)
