"""Writing a file so that a reader sees all of the old one or all of the new one."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(pieces)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` if the block ends well."""
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device cannot be replaced; a directory gets open's own error.
        return

    target = path.resolve()  # Write through a link, not over it.
    scratch = target.with_name(f".ptiming-{os.urandom(6).hex()}.tmp")
    try:
        scratch.touch(exist_ok=False)
        yield scratch
        with scratch.open("ab") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        scratch.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # Not the scratch name.
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
