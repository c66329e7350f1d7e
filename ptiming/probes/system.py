"""What Linux says of the CPUs and the allocator. Elsewhere, the answers are None or empty."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ptiming.data.checkup import Load

ROOT = Path("/")

_LOAD_SECONDS = 0.5
_TICK_NS = 10_000_000
_IDLE, _IO_WAIT, _STEAL = 3, 4, 7  # Columns of /proc/stat.


def usable_cpus() -> set[int]:
    affinity = getattr(os, "sched_getaffinity", None)
    return set(affinity(0) if affinity else range(os.cpu_count() or 1))


def quota_cores() -> float | None:
    """The tightest limit on CPU time, of this process's cgroup and those above it."""
    quotas = []
    for folder in _cgroup_folders():
        version_1 = f"{_read(f'{folder}/cpu.cfs_quota_us')} {_read(f'{folder}/cpu.cfs_period_us')}"
        if limit := re.fullmatch(r"(\d+) ([1-9]\d*)", _read(f"{folder}/cpu.max") or version_1):
            quotas.append(int(limit[1]) / int(limit[2]))
    return min(quotas, default=None)


def load() -> Load | None:
    """Over the next half second. The load average is a minute old, and counts every core."""
    before = _cpu_ticks()
    time.sleep(_LOAD_SECONDS)
    after = _cpu_ticks()
    cpus = before.keys() & after.keys() & usable_cpus()
    ticks = [sum(after[cpu][i] - before[cpu][i] for cpu in cpus) for i in range(_STEAL + 1)]
    if (total := sum(ticks)) <= 0:
        return None
    busy = total - ticks[_IDLE] - ticks[_IO_WAIT] - ticks[_STEAL]
    return Load(busy / total * len(cpus), ticks[_STEAL] / total)


def cpus_by_idleness() -> list[int]:
    """The usable ones, idlest first, over the next half second."""
    before = _cpu_ticks()
    time.sleep(_LOAD_SECONDS)
    after = _cpu_ticks()
    cpus = before.keys() & after.keys() & usable_cpus()
    return sorted(cpus, key=lambda cpu: before[cpu][_IDLE] - after[cpu][_IDLE])


def busy_ns() -> int | None:
    """A running total of the time of our CPUs that anyone has used, the hypervisor included."""
    usable = usable_cpus()
    rows = [ticks for cpu, ticks in _cpu_ticks().items() if cpu in usable]
    busy = sum(sum(ticks[: _STEAL + 1]) - ticks[_IDLE] - ticks[_IO_WAIT] for ticks in rows)
    return busy * _TICK_NS if busy else None


def quota_throttles() -> int:
    """How often a cgroup has paused this process."""
    counts = (re.search(r"nr_throttled (\d+)", _read(f"{f}/cpu.stat")) for f in _cgroup_folders())
    return sum(int(count[1]) for count in counts if count)


def thread_times() -> dict[int, tuple[int, int]]:
    """For each thread, the nanoseconds that it has run, and waited for a core."""
    times = {}
    with contextlib.suppress(OSError):
        for folder in (ROOT / "proc/self/task").iterdir():
            if fields := re.match(
                r"([1-9]\d*) (\d+)", _read(f"proc/self/task/{folder.name}/schedstat")
            ):
                times[int(folder.name)] = int(fields[1]), int(fields[2])
    return times


def openmp_libraries() -> tuple[str, ...]:
    found = (path for path in libraries() if re.search(r"/lib(gomp|iomp5|omp)[-.][^/]*$", path))
    return tuple(sorted(path.rpartition("site-packages/")[2] for path in found))


def governors() -> tuple[str, ...]:
    folders = (f"sys/devices/system/cpu/cpu{cpu}/cpufreq" for cpu in usable_cpus())
    return tuple(sorted({_read(f"{folder}/scaling_governor") for folder in folders} - {""}))


def allocator() -> str | None:
    paths = " ".join(libraries())
    if replacement := re.search(r"/lib(jemalloc|tcmalloc|mimalloc)[^/\s]*\.so", paths):
        return replacement[1]
    return "glibc" if re.search(r"/libc(\.so\.6|-2\.\d+\.so)", paths) else None


def allocator_is_tuned() -> bool:
    """Whether glibc's thresholds are fixed, and so do not move with what the process frees."""
    settings = os.environ.get("GLIBC_TUNABLES", "")
    return "MALLOC_MMAP_THRESHOLD_" in os.environ or "glibc.malloc.mmap_threshold" in settings


def libraries() -> set[str]:
    """Line by line: freeing the whole text would raise malloc's thresholds."""
    try:
        with (ROOT / "proc/self/maps").open(errors="replace") as lines:
            return {line[line.find("/") :].rstrip() for line in lines if ".so" in line}
    except OSError:
        return set()


def _cgroup_folders() -> Iterator[str]:
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "cpu" in controllers.split(","):
            # A container sees its own group at the root, whatever the path says.
            for group in PurePosixPath(path), *PurePosixPath(path).parents:
                yield f"sys/fs/cgroup/{controllers}{group}"


def _cpu_ticks() -> dict[int, list[int]]:
    lines = re.findall(r"^cpu(\d+)((?: +\d+){8,})", _read("proc/stat"), re.MULTILINE)
    return {int(cpu): [int(ticks) for ticks in columns.split()] for cpu, columns in lines}


def _read(path: str) -> str:
    try:
        return (ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""
