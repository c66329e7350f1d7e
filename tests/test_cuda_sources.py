"""Our own declarations and PTX, against NVIDIA's headers and compilers."""

import re
import shutil
import subprocess

import pytest

from ptiming._native import core
from ptiming.data.gpu import throttle_names
from tests.cuda.build import CXX
from tests.helpers import run_python
from tests.test_cuda import needs_doubles
from tools import nvidia

pytestmark = [pytest.mark.slow, needs_doubles]

API = nvidia.ROOT / "csrc" / "cuda" / "api.hpp"

# We write int for an enumeration, and an array for the UUID.
SAME_ABI = """
    #include <string_view>
    #include <type_traits>
    #define QUOTED(name) #name
    #define EXPANDED(name) QUOTED(name)
    template <class T, class = void> struct Abi { using type = T; };
    template <class T> struct Abi<T, std::enable_if_t<std::is_enum_v<T>>> {
      static_assert(sizeof(T) == sizeof(int));
      using type = int;
    };
    template <class T> struct Abi<T*> { using type = typename Abi<T>::type*; };
    template <> struct Abi<CUuuid> { using type = ptiming::cuda::Uuid; };
    static_assert(sizeof(CUuuid) == sizeof(ptiming::cuda::Uuid));
    template <class... Parameters>
    ptiming::cuda::Function<typename Abi<Parameters>::type...> as_ours(CUresult (*)(Parameters...));
"""


@pytest.mark.parametrize("headers", [nvidia.OLDEST_HEADERS, nvidia.NEWEST_HEADERS])
def test_every_prototype_and_constant_is_cuda_hs(headers):
    text = API.read_text()
    functions = re.findall(r'(\w+)\{\s*library,\s*((?:"\w+"(?:,\s*)?)+)\}', text)
    constants = re.findall(r"constexpr \w+ (k\w+) = \d+; +// (\w+)", text)
    assert len(functions) == len(re.findall(r"\n  (Function|Optional)<", text)) > 30
    assert len(constants) == text.count("constexpr") > 30

    lines = ["#include <cuda.h>", f'#include "{API}"', SAME_ABI, "using namespace ptiming::cuda;"]
    for member, quoted in functions:
        *newer, name = re.findall(r"\w+", quoted)
        ours, theirs = f"decltype(Api::{member})", f"decltype(as_ours(&{name}))"
        if re.search(rf"Optional<.*> {member}", text):
            if headers == nvidia.OLDEST_HEADERS:
                continue
            ours += "::value_type"
        lines.append(f"static_assert(std::is_same_v<{ours}, {theirs}>);")
        if not newer:  # A name that the header redirects is exported with an older meaning.
            lines.append(f'static_assert(std::string_view(EXPANDED({name})) == "{name}");')
    lines += [f"static_assert({ours} == {theirs});" for ours, theirs in constants]

    include = f"-I{nvidia.find(headers, 'cuda.h').parent}"
    command = [CXX, "-std=c++17", "-fsyntax-only", include, "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_throttle_bits_are_nvml_hs():
    text = nvidia.find(nvidia.NVML_HEADERS, "nvml.h").read_text()
    bits = re.findall(r"#define nvmlClocks(?:Event|Throttle)Reason(\w+) +(0x\w+)LL", text)
    assert {name: names for name, bit in bits if (names := throttle_names(int(bit, 16)))} == {
        "SwPowerCap": ("power cap",),
        "HwSlowdown": ("hardware slowdown",),
        "SyncBoost": ("sync boost",),
        "SwThermalSlowdown": ("software thermal slowdown",),
        "HwThermalSlowdown": ("hardware thermal slowdown",),
        "HwPowerBrakeSlowdown": ("power brake",),
        "BoardLimit": ("board limit",),
    }


def test_the_shipped_ptx_is_that_of_its_source():
    # In a process of its own: NVRTC resets the locale.
    fresh = run_python("from tools.ptx import compile_ptx; print(compile_ptx())", cwd=nvidia.ROOT)
    assert fresh == core.PTX.strip(), "run `make ptx`, and build again"
    assert ".version 8.0\n.target sm_60\n" in core.PTX


def test_the_kernels_take_what_is_passed():
    entries = re.findall(r"\.entry (\w+)\(([^)]*)\)", core.PTX)
    assert {name: re.findall(r"\.param \.(\w+)", types) for name, types in entries} == {
        "hold_stream": ["u64"] * 3,
        "count_cycles": ["u64"] * 2,
        "read_through": ["u64"] * 2,
    }


@pytest.mark.parametrize("target", ["sm_60", "sm_75", "sm_80", "sm_90", "newest"])
def test_the_shipped_ptx_assembles(tmp_path, target):
    assembler = nvidia.find(nvidia.PTXAS, "ptxas")
    if target == "newest":
        if (assembler := shutil.which("ptxas")) is None:
            pytest.skip("no toolkit is installed")
        usage = subprocess.check_output([assembler, "--help"], text=True)
        target = f"sm_{max(map(int, re.findall(r'sm_([0-9]+)', usage)))}"
    (tmp_path / "k.ptx").write_text(core.PTX)
    subprocess.run(
        [assembler, f"-arch={target}", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True
    )
    assert b"hold_stream" in (tmp_path / "k.cubin").read_bytes()
