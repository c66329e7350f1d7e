"""Writing a file so that a reader sees all of the old one or all of the new one."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    if (descriptor := stream_at(path)) is None:
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
        return
    # Replacing the file behind a stream, or opening it afresh, would lose what is in it.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        (sys.stdout if descriptor == 1 else sys.stderr).flush()
    with _naming(path), open(descriptor, "w", encoding="utf-8", closefd=False) as file:
        file.writelines(pieces)


def stream_at(path: Path) -> int | None:
    """1 or 2, if `path` is where this process's stdout or stderr goes, as /dev/stdout is."""
    for descriptor in 1, 2:
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` if the block ends well."""
    with _naming(path):
        if (target := replaced_by_writing(path)) is None:
            yield path
            return
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        if mode is not None and not os.access(target, os.W_OK):  # Renaming would not ask.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        scratch = target.with_name(f".ptiming-{os.urandom(6).hex()}.tmp")
        try:
            scratch.touch(0o666 if mode is None else 0o600, exist_ok=False)
            yield scratch
            with scratch.open("ab") as file:
                os.fsync(file.fileno())
            if mode is not None:
                scratch.chmod(mode)
            scratch.replace(target)
        finally:
            with contextlib.suppress(OSError):
                scratch.unlink()


def replaced_by_writing(path: Path) -> Path | None:
    """The file behind any links. None for what can only be written in place, such as a pipe."""
    target = Path(os.path.realpath(path))
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return target
    return target if stat.S_ISREG(mode) and target.exists() else None


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error would name the scratch file, or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
