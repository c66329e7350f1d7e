"""Steers the simulated machine of double/. Its knobs are listed in machine.cpp."""

import ctypes
from pathlib import Path


class Double:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._machine = ctypes.CDLL(str(self._folder / "libmachine.so"))
        self._machine.double_knob.restype = ctypes.POINTER(ctypes.c_int64)
        self._machine.double_now.restype = ctypes.c_int64
        self._machine.double_violations.restype = ctypes.c_char_p
        self._driver = None
        self._born_ns = self._machine.double_now()

    def __getitem__(self, knob):
        return self._machine.double_knob(knob.encode())[0]

    def set(self, **knobs):
        for knob, value in knobs.items():
            self._machine.double_knob(knob.encode())[0] = int(value)

    # Once a library is in the process, dlopen finds it by name.

    def load_driver(self, version):
        ctypes.CDLL(str(self._folder / f"cuda-{version}" / "libcuda.so.1"))
        major, minor = map(int, version.split("."))
        self.set(version=1000 * major + 10 * minor)

    def load_nvml(self, version="580"):
        ctypes.CDLL(str(self._folder / f"nvml-{version}" / "libnvidia-ml.so.1"))

    @property
    def seconds(self):
        return (self._machine.double_now() - self._born_ns) * 1e-9

    def violations(self):
        return self._machine.double_violations().decode()

    def held_streams(self):
        return self._machine.double_held_streams()

    def context_depth(self):
        return self._machine.double_context_depth()

    def enter_foreign_context(self):
        self._machine.double_enter_foreign_context()

    def host(self, seconds):
        self._machine.double_spend(ctypes.c_int64(round(seconds * 1e9)))

    def launch(self, seconds, stream=0, lazy=False):
        """Queues a kernel, which costs the host 4 µs."""
        self._driver = self._driver or ctypes.CDLL("libcuda.so.1")
        ns = ctypes.c_int64(round(seconds * 1e9))
        assert self._driver.double_launch(ctypes.c_void_p(stream), ns, lazy) == 0

    def model(self, kernels, seconds, host=0.0, stream=0):
        """A callable that queues equal kernels, with `host` seconds of Python before each."""

        def call(*args):
            for _ in range(kernels):
                self.host(host)
                self.launch(seconds, stream)

        call.__name__ = "<model>"
        return call
