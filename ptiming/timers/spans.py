"""What `with recorder.sample(name):` enters: a native span, or one for an accelerator."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ptiming._native import core, off_heap
from ptiming.data.marks import MARK
from ptiming.data.samples import MAX_SAMPLES, Samples
from ptiming.probes.gpu import streams

_PIECE = 2**16
# A stream queues about a thousand launches, so events that are older than this have happened.
_MOST_PENDING = 4096
_UNKNOWN_NS = -1

# Kept for the life of the process, so that no memory is ever freed inside someone's capture.
shared_gpu = functools.cache(core.Gpu)


class Reel(core.Reel):
    """All of a recorder's marks. Native spans write into the last piece."""

    def __init__(self) -> None:
        self._pieces: list[Samples] = []
        self._piece: Samples = np.zeros(0, MARK)
        self._total = 0
        self._pending: deque[tuple[Samples, core.EventPair]] = deque()

    def make_ready(self) -> None:
        self.refuse_nesting()
        if self.count == len(self._piece):
            self._cut(_blank(min(_PIECE, self._room_for(1))))

    def refuse_nesting(self) -> None:
        if self.is_open:
            raise RuntimeError(
                "a sample is already running: samples of one Recorder cannot be nested, or overlap "
                "in threads. Use a Recorder for each level"
            )

    def append(self, marks: Samples) -> None:
        room = self._room_for(len(marks)) - len(marks)
        self._cut(self._piece[self.count :][:room], marks)

    def append_one(
        self, name: int, elapsed_ns: int, events: "core.EventPair | None" = None
    ) -> None:
        mark = np.array([(name, core.clock().now_ns(), elapsed_ns)], MARK)
        self.append(mark)
        if events is not None:
            self._pending.append((mark, events))
            self._read_events(keep=_MOST_PENDING)

    @off_heap
    def marks(self) -> Samples:
        """Waits for the device, if it has events to reach."""
        if self._pending:
            streams.refuse_capture()
            self._read_events(keep=0)
        self._cut(self._piece[self.count :])
        self._pieces = [np.concatenate([self._piece[:0], *self._pieces])]
        return self._pieces[0]

    def _room_for(self, count: int) -> int:
        if (room := MAX_SAMPLES - self._total - self.count) < count:
            raise ValueError(f"a Recorder holds {MAX_SAMPLES:,} samples at most")
        return room

    def _cut(self, rest: Samples, *more: Samples) -> None:
        pieces = [piece for piece in (self._piece[: self.count], *more) if len(piece)]
        self._pieces += pieces
        self._piece, self._total = rest, self._total + sum(map(len, pieces))
        self.load(rest.view(np.uint8).data)

    def _read_events(self, keep: int) -> None:
        while len(self._pending) > keep:
            mark, events = self._pending.popleft()
            mark["elapsed_ns"] = events.wait_for_ns()


class EventSpan:
    """It waits for nothing. Inside a capture, where work does not run, it does nothing at all."""

    def __init__(self, reel: Reel, name: int, gpu: int | None) -> None:
        self._reel, self._name, self._gpu = reel, name, gpu
        self._events: core.EventPair | None = None

    def __enter__(self) -> None:
        self._reel.refuse_nesting()
        if not streams.is_capturing():
            index, stream = streams.gpu_and_stream(self._gpu)
            self._events = core.EventPair(shared_gpu(index), stream)
        self._reel.is_open = True

    def __exit__(self, error_type: object, *_: object) -> None:
        events, self._events, self._reel.is_open = self._events, None, False
        if events is not None and error_type is None and not streams.is_capturing():
            events.stop()
            self._reel.append_one(self._name, _UNKNOWN_NS, events)


class WaitingSpan:
    """For an accelerator without our events, which must not be timed unsynchronised."""

    def __init__(self, span: Any, synchronize: Callable[[], object]) -> None:
        self._span, self._synchronize = span, synchronize

    def __enter__(self) -> None:
        self._wait()
        self._span.__enter__()

    def __exit__(self, *error: object) -> None:
        try:
            self._wait()
        finally:
            self._span.__exit__(*error)

    def _wait(self) -> None:
        if not streams.is_capturing():
            self._synchronize()


@off_heap
def _blank(count: int) -> Samples:
    return np.zeros(count, MARK)
