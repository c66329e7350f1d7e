"""A user's CUDA program, on the driver's own interface. It runs on the double and on a real GPU."""

import contextlib
import ctypes
import time
from ctypes import byref, c_longlong, c_size_t, c_void_p

from ptiming._native import core

BLOCKING, NON_BLOCKING = 0, 1
GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2


class Program:
    def __init__(self, index=0, double=None):
        self._double = double
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.context = self.make("cuDevicePrimaryCtxRetain", index)
        self.select(self.context)
        self._spin = None

    def call(self, function, *arguments):
        result = getattr(self.driver, function)(*arguments)
        assert result == 0, f"{function} gave {result}"

    def make(self, function, *arguments):
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle.value or 0

    def select(self, context):
        self.call("cuCtxSetCurrent", c_void_p(context))

    def current_context(self):
        return self.make("cuCtxGetCurrent")

    def stream(self, flags=NON_BLOCKING):
        return self.make("cuStreamCreate", flags)

    def synchronize(self):
        self.call("cuCtxSynchronize")

    def dawdle(self, seconds):
        """Keeps the host busy."""
        if self._double is not None:
            self._double.host(seconds)
            return
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass

    def spin(self, seconds, stream=0, fault=False):
        """Queues a kernel of known length. ptiming's own clock probe is one."""
        if self._spin is None:
            module = self.make("cuModuleLoadDataEx", core.PTX.encode(), 0, None, None)
            self._spin = self.make("cuModuleGetFunction", c_void_p(module), b"count_cycles")
            self._words = self.make("cuMemAlloc_v2", c_size_t(16))
        values = c_void_p(8 if fault else self._words), c_longlong(round(seconds * 1e9))
        arguments = (c_void_p * 2)(*map(ctypes.addressof, values))
        grid = [1, 1, 1, 1, 1, 1, 0]
        self.call("cuLaunchKernel", c_void_p(self._spin), *grid, c_void_p(stream), arguments, None)

    def joiner(self, waiting, working):
        """A function that makes one stream wait for what the other has queued."""
        event = c_void_p(self.make("cuEventCreate", 0))

        def join():
            self.call("cuEventRecord", event, c_void_p(working))
            self.call("cuStreamWaitEvent", c_void_p(waiting), event, 0)

        return join

    @contextlib.contextmanager
    def capturing(self, stream, mode=GLOBAL):
        """Fails at its end unless the capture has survived."""
        self.call("cuStreamBeginCapture_v2", c_void_p(stream), mode)
        yield
        self.call("cuStreamEndCapture", c_void_p(stream), byref(c_void_p()))
