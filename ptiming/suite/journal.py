"""What a run has finished so far, kept so that it can go on after any kind of end."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ptiming.data.atomic import write_atomically
from ptiming.data.errors import UsageError
from ptiming.suite.flags import NEEDLESS, Options
from ptiming.suite.jobs import Job, Outcome, Places
from ptiming.suite.options import adds_rows

_VERSION = 1
# These change which models run, or where, or what is printed; not what a model gives.
_INCIDENTAL = (
    *("only", "model_list", "filter", "exclude", "exclude_exact", "no_skip", "fast", "devices"),
    *("total_partitions", "partition_id", "batch_size_file", "baseline", "timeout", "restart"),
    *("output", "output_directory", "retain_output", "slurm", "slurm_option", "slurm_jobs"),
    *("quiet", "verbose", "progress", "print_dataframe_summary"),
    *(flag.name for flag in NEEDLESS),
)
_TELLING_VARIABLES = ("TORCHINDUCTOR_", "TORCHDYNAMO_", "TORCH_COMPILE", "OMP_", "MKL_")


@dataclass(frozen=True)
class Journal:
    """It exists only while its run is unfinished. Each entry is one file, written atomically."""

    folder: Path

    @classmethod
    def of(cls, options: Options, places: Places, torch_version: str, jobs: list[Job]) -> "Journal":
        """Each command has its own, so that trying one model in between costs a run nothing."""
        flags = {name: value for name, value in vars(options).items() if name not in _INCIDENTAL}
        variables = {k: v for k, v in os.environ.items() if k.startswith(_TELLING_VARIABLES)}
        variables.pop("TORCHINDUCTOR_CACHE_DIR", None)
        added = [job.key for job in jobs] if adds_rows(options) else None
        run = _digest([_VERSION, torch_version, flags, variables, added])
        return cls(places.folder / f"unfinished-{run}")

    def others(self) -> list["Journal"]:
        folders = self.folder.parent.glob("unfinished-*")
        return [Journal(folder) for folder in folders if folder != self.folder]

    def forget(self, pattern: str) -> None:
        for entry in self.folder.glob(f"{pattern}.json"):
            entry.unlink()

    def finish(self) -> None:
        with contextlib.suppress(OSError):  # In one step, since a remnant would be resumed.
            shutil.rmtree(self.folder.rename(self.folder.with_name(f".{os.urandom(6).hex()}")))

    def record(self, job: Job, outcome: Outcome) -> None:
        self.write(entry_name(job), asdict(outcome))

    def outcome(self, job: Job) -> Outcome | None:
        try:
            return Outcome(**self.read(entry_name(job)))
        except TypeError:  # It is missing or damaged, so the model runs again.
            return None

    def write(self, name: str, value: object) -> None:
        write_atomically(self.folder / f"{name}.json", [json.dumps(value)])

    def read(self, name: str) -> Any:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            return json.loads((self.folder / f"{name}.json").read_bytes())
        return None


def entry_name(job: Job) -> str:
    """Another batch size, or an edit of the model's file, makes another job."""
    edited = 0
    with contextlib.suppress(OSError):
        edited = Path(job.model.file).stat().st_mtime_ns if job.model.file else 0
    return f"model-{job.key}-{_digest([asdict(job), edited])}"


@contextlib.contextmanager
def exclusive(places: Places) -> Iterator[None]:
    """Raises UsageError unless all of the run's files can be written, by this process alone."""
    with contextlib.ExitStack() as held:
        try:
            for path in places.csv, places.beside(".json"):
                if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
                    raise UsageError(f"cannot write {path}: it is a folder, or read-only")
            places.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(probe := places.beside(".ptiming-probe"), ["?"])
            probe.unlink()
            lock = held.enter_context((places.folder / "lock").open("w"))
        except OSError as error:
            raise UsageError(f"cannot write {places.csv}: {error.strerror}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"another run is writing {places.csv}; choose another --output"
            ) from None
        except OSError:  # Some file systems of clusters have no locks.
            pass
        yield


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
