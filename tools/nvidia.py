"""NVIDIA's headers and compilers, from its own wheels. Only the checks need them, and no GPU.

Each goes in a folder of its own under build/, since torch pins other versions of the same wheels.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

# The oldest that ptiming supports. What these make, every later driver loads.
NVRTC = "nvidia-cuda-nvrtc-cu12==12.0.140"
PTXAS = "nvidia-cuda-nvcc-cu12==12.0.140"
OLDEST_HEADERS = "nvidia-cuda-runtime-cu12==12.0.146"
NEWEST_HEADERS = "nvidia-cuda-runtime==13.5.76"
NVML_HEADERS = "nvidia-nvml-dev==13.5.79"


def find(requirement: str, name: str) -> Path:
    """The file `name` of a wheel, which is installed if need be."""
    folder = ROOT / "build" / "nvidia" / requirement.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place when whole, so that an interrupted download is tried again.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            target = Path(scratch, "wheel")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", target, requirement], check=True, stdout=sys.stderr)
            target.rename(folder)
    return next(folder.rglob(name))


if __name__ == "__main__":
    print("-isystem", find(NEWEST_HEADERS, "cuda.h").parent)
    print("-isystem", find(NVML_HEADERS, "nvml.h").parent)
