"""Runs tests/cuda on the doubles of the driver and of NVML, under the sanitizers."""

import ctypes.util
import platform
import subprocess
import sys

import pytest

import ptiming
from ptiming._native import core
from tests.cuda.build import build
from tests.cuda.session import run_on_double
from tests.helpers import run_python

needs_doubles = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="NVIDIA's wheels are for x86"
)
needs_no_driver = pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="there is one")


@pytest.fixture(scope="module")
def built():
    return build()


@pytest.mark.slow
@needs_doubles
@pytest.mark.parametrize(
    ("extension", "arguments"),
    [
        ("virtual-clock", ["tests/cuda"]),
        ("real-clock", ["tests/test_native.py"]),
        (None, ["tests/cuda/test_conformance.py", "-k", "ratio or capture or fork"]),
    ],
    ids=["the CUDA tests", "the loop's tests", "the installed extension"],
)
def test_under_the_sanitizers(built, extension, arguments):
    done = run_on_double(
        built, ["-q", *arguments], extension, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, done.stdout
    assert " passed" in done.stdout


@needs_no_driver
def test_without_a_driver_each_tool_says_so():
    assert ptiming.cuda.is_capturing() is False
    timer, warm = ptiming.cuda.EventTimer(), lambda: ptiming.cuda.warm_allocator(pytest.fail)
    for tool in timer.__enter__, ptiming.cuda.clocks, ptiming.cuda.flush_l2, warm:
        with pytest.raises(RuntimeError, match=r"there is no NVIDIA driver \(libcuda\.so\.1"):
            tool()
    with pytest.raises(ValueError, match="there is no NVIDIA driver"):
        ptiming.measure(pytest.fail, device="cuda")


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF and /proc")
def test_nothing_of_cudas_is_linked_or_imported():
    needed = subprocess.check_output(["ldd", core.__file__], text=True)
    assert not [name for name in ("libcu", "libnv", "torch", "libc10") if name in needed]
    source = """
        import sys, ptiming
        ptiming.compare(int, int, budget=0.01)
        print("pynvml" in sys.modules, "libcuda" in open("/proc/self/maps").read())
    """
    assert run_python(source) == "False False"
