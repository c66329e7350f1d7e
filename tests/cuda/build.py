"""Builds the doubles, and the extension under AddressSanitizer and UndefinedBehaviorSanitizer."""

import hashlib
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pybind11

from tools import nvidia

CSRC, DOUBLE = nvidia.ROOT / "csrc", Path(__file__).with_name("double")
OUT = nvidia.ROOT / "build" / f"double-{sys.implementation.cache_tag}-numpy{np.__version__}"
CXX = os.environ.get("CXX", "g++")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

# What each release of a library does not export.
DRIVERS = {
    "13.0": [],
    "12.0": ["cuEventElapsedTime_v2", "cuCtxWaitEvent"],
    "11.2": ["cuDeviceGetUuid_v2"],
}
NVMLS = {"580": [], "525": ["nvmlDeviceGetCurrentClocksEventReasons"]}


def build():
    """Returns the folder. Only what has changed is compiled again."""
    OUT.mkdir(parents=True, exist_ok=True)
    # As one file, which parses pybind11 once.
    portable = sorted(path for path in CSRC.rglob("*.cpp") if not path.name.startswith("os_"))
    whole = OUT / "whole.cpp"
    whole.write_text("".join(f'#include "{path}"\n' for path in portable))
    sources = [whole, *CSRC.glob("os_*.cpp"), *DOUBLE.glob("*.cpp")]
    flags = _flags()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = dict(zip(sources, pool.map(lambda s: _compile(s, flags), sources), strict=True))

    def double(*names):
        return [built[DOUBLE / f"{name}.cpp"] for name in names]

    machine = _link(OUT / "libmachine.so", double("machine", "kernels", "controls"))
    for version, hidden in DRIVERS.items():
        parts = [*double("driver_contexts", "driver_work"), machine]
        _link(OUT / f"cuda-{version}" / "libcuda.so.1", parts, hidden)
    for version, hidden in NVMLS.items():
        _link(OUT / f"nvml-{version}" / "libnvidia-ml.so.1", [*double("nvml"), machine], hidden)

    core = built[whole]
    _link(OUT / "real-clock" / "_core.so", [core, built[CSRC / "os_linux.cpp"]])
    virtual = [*double("virtual_clock"), "-Wl,--wrap=_ZNSt6chrono3_V212steady_clock3nowEv", machine]
    _link(OUT / "virtual-clock" / "_core.so", [core, built[CSRC / "os_generic.cpp"], *virtual])
    return OUT


def sanitizer_environment():
    # The runtime must find libstdc++ at start-up, or the first C++ exception aborts.
    preloads = [_output(f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    # Python itself frees little at exit. The double counts the handles that matter.
    # Each fork copies the tables of the quarantine's pages, which are 256 MB by default.
    options = "detect_leaks=0:quarantine_size_mb=16:malloc_context_size=8"
    return {"LD_PRELOAD": " ".join(preloads), "ASAN_OPTIONS": options}


def _flags():
    headers = [
        sysconfig.get_path("include"),
        np.get_include(),
        pybind11.get_include(),
        nvidia.find(nvidia.NEWEST_HEADERS, "cuda.h").parent,
        nvidia.find(nvidia.NVML_HEADERS, "nvml.h").parent,
    ]
    options = ["-std=c++17", "-g1", "-fPIC", *SANITIZE, *os.environ.get("CXXFLAGS", "").split()]
    return [*options, f"-I{CSRC}", *(f"-isystem{folder}" for folder in headers)]


def _compile(source, flags):
    # The machine runs at every reading of the clock. The extension is slow to optimise.
    flags = [*flags, "-O1"] if source.parent == DOUBLE else [*flags, "-fvisibility=hidden"]
    # The doubles need only catch our misuse of memory, but kernels.cpp holds the shipped kernels.
    if source.parent == DOUBLE and source.name != "kernels.cpp":
        flags.append("-fno-sanitize=undefined")
    digest = hashlib.sha256((_output(*flags, "-E", source) + str(flags)).encode()).hexdigest()
    target = OUT / f"{source.stem}-{digest[:16]}.o"
    if not target.exists():
        subprocess.run([CXX, *flags, "-c", source, "-o", target], check=True)
    return target


def _link(target, parts, hidden=()):
    target.parent.mkdir(exist_ok=True)
    options = [*SANITIZE, *os.environ.get("CXXFLAGS", "").split(), f"-Wl,-rpath,{OUT}"]
    if hidden:
        script = target.with_name("hidden.map")
        script.write_text(f"{{ local: {'; '.join(hidden)}; }};")
        options.append(f"-Wl,--version-script={script}")
    command = [CXX, "-shared", *options, f"-Wl,-soname,{target.name}", *parts, "-o", target]
    subprocess.run(command, check=True)
    return target


def _output(*arguments):
    return subprocess.check_output([CXX, *arguments], text=True).strip()
