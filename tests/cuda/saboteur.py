"""Fails one call into the driver in each run, until every place that makes one has had its turn."""

import ctypes
import itertools
import sys


class Saboteur:
    """A place is a native stack and a Python one. A loop's later turns would fail as its first."""

    def __init__(self, double):
        self.failed = set()
        self._double = double
        self._has_struck = False
        self._callback = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_size_t)(self._should_fail)

    def runs(self):
        for number in itertools.count():
            self._has_struck = False
            yield number
            if not self._has_struck:
                return

    def __enter__(self):
        self._outermost = sys._getframe(1)
        self._double.set(saboteur=ctypes.cast(self._callback, ctypes.c_void_p).value)

    def __exit__(self, *_):
        self._double.set(saboteur=0)

    def _should_fail(self, native_stack):
        if self._has_struck:
            return False
        place, frame = [native_stack], sys._getframe(1)
        while frame not in (None, self._outermost):
            place += frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back
        self._has_struck = tuple(place) not in self.failed
        self.failed.add(tuple(place))
        return self._has_struck
