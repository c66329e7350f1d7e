"""Standard streams that can no longer be written."""

import os
from pathlib import Path
from typing import TextIO


def abandon(stream: TextIO) -> None:
    """Python would flush into it again at exit, and fail."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
