"""python -m tools.ptx: compiles csrc/cuda/kernels.cu into the PTX that the extension embeds.

By NVRTC 12.0. A newer compiler writes a newer version of PTX, which older drivers refuse.
"""

import ctypes

from tools import nvidia

SOURCE = nvidia.ROOT / "csrc" / "cuda" / "kernels.cu"
EMBEDDED = SOURCE.with_name("kernels.ptx.inc")
OPTIONS = ["--gpu-architecture=compute_60", "--std=c++17", f"--include-path={SOURCE.parent}"]


def compile_ptx() -> str:
    library = nvidia.find(nvidia.NVRTC, "libnvrtc.so.12")
    ctypes.CDLL(str(library.with_name("libnvrtc-builtins.so.12.0")))
    nvrtc, program = ctypes.CDLL(str(library)), ctypes.c_void_p()

    def read(part: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, text)
        return text.value.decode()

    name = SOURCE.name.encode()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.read_bytes(), name, 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*map(str.encode, OPTIONS))
    if nvrtc.nvrtcCompileProgram(program, len(options), options) != 0:
        raise RuntimeError(read("ProgramLog"))
    return read("PTX").rstrip() + "\n"


if __name__ == "__main__":
    EMBEDDED.write_text(f'// Made from {SOURCE.name} by `make ptx`.\nR"ptx({compile_ptx()})ptx"\n')
