"""Where in the user's code something is."""

import contextlib
from pathlib import Path

_TORCH_PARTS = ("/torch/_dynamo/", "/torch/nn/modules/", "/torch/utils/_contextlib")


def place(filename: str, line: int | None) -> str:
    """Empty for torch's own wrappers, which tell a user nothing."""
    if any(part in filename.replace("\\", "/") for part in _TORCH_PARTS):
        return ""
    path = Path(filename.rpartition("site-packages/")[2])
    with contextlib.suppress(OSError, ValueError):
        path = path.relative_to(Path.cwd())
    return f"{path}:{line}"
