"""Each model as a task of a Slurm job array. The tasks report through the journal."""

import contextlib
import importlib.util
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ptiming.data.errors import UsageError
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Job, Outcome, Places
from ptiming.suite.journal import Journal, entry_name
from ptiming.suite.options import assignments
from ptiming.suite.workplace import Workplace

_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize is 1001.
_QUICKEST_POLL, _SLOWEST_POLL = 0.5, 30.0
_SPARE_MINUTES, _SIZES_TRIED = 10, 11
_POLLS_FOR_A_LATE_FILE = 3  # A shared file system may show a task's entry only after it has ended.


def check_slurm() -> None:
    if importlib.util.find_spec("submitit") is None:
        raise UsageError("--slurm needs submitit; install it with the extra: ptiming[slurm]")
    if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise UsageError(f"--slurm needs {missing[0]}, which is not on this machine's PATH")


def cancel_tasks(journal: Journal) -> None:
    """Those of a run that was killed, which would go on writing."""
    _cancel((journal.read("tasks") or {}).values())
    journal.forget("tasks")


def _cancel(tasks: Iterable[str]) -> None:
    if (names := list(tasks)) and shutil.which("scancel"):
        subprocess.run(["scancel", *names], capture_output=True, check=False)


class Cluster:
    """It asks squeue, since sacct needs an accounting database that a cluster may lack."""

    def __init__(self, options: Options, places: Places, journal: Journal) -> None:
        self._options, self._places, self._journal = options, places, journal
        self._tasks: dict[Job, str] = {}
        self._is_silent = False

    def outcomes(
        self, jobs: list[Job], tell: Callable[[list[Job]], None]
    ) -> Iterator[tuple[Job, Outcome]]:
        """As they come. `tell` gets the jobs that are running. A lost one is not in the journal."""
        try:
            self._submit(jobs)
            yield from self._collect(tell)
        finally:
            _cancel(self._tasks.values())

    def _submit(self, jobs: list[Job]) -> None:
        """Those of a run that was killed may still be in the queue."""
        known: dict[str, str] = self._journal.read("tasks") or {}
        queue = self._queue() if known else {}
        for job in jobs:
            task = known.get(entry_name(job))
            if task and (queue is None or task in queue or self._journal.outcome(job)):
                self._tasks[job] = task
        for device in dict.fromkeys(job.device for job in jobs):
            fresh = [job for job in jobs if job.device == device and job not in self._tasks]
            for start in range(0, len(fresh), _LARGEST_ARRAY):
                array = fresh[start : start + _LARGEST_ARRAY]
                self._tasks.update(zip(array, self._submit_array(array), strict=True))
                self._journal.write("tasks", {entry_name(j): id_ for j, id_ in self._tasks.items()})

    def _submit_array(self, jobs: list[Job]) -> list[str]:
        submitit: Any = importlib.import_module("submitit")
        logs = str(self._places.folder / "slurm")
        if "%" in logs:
            raise UsageError("Slurm reads a % in the output's path as a pattern; choose another")
        executor = submitit.SlurmExecutor(logs)
        executor.update_parameters(**_parameters(self._options, jobs[0].device))
        try:
            tasks = executor.map_array(
                partial(_work, self._options, self._places, self._journal), jobs
            )
        except RuntimeError as error:
            raise UsageError(f"Slurm refused the job: {str(error).strip()}") from None
        return [task.job_id for task in tasks]

    def _collect(self, tell: Callable[[list[Job]], None]) -> Iterator[tuple[Job, Outcome]]:
        began, absences = time.monotonic(), dict.fromkeys(self._tasks, 0)
        while self._tasks:
            time.sleep(min(max((time.monotonic() - began) / 20, _QUICKEST_POLL), _SLOWEST_POLL))
            queue = self._queue()
            with contextlib.suppress(OSError):
                os.listdir(self._journal.folder)  # noqa: PTH208 - it refreshes NFS's cache
            for job, task in list(self._tasks.items()):
                absences[job] += queue is not None and task not in queue
                outcome = self._journal.outcome(job)
                if outcome is None and absences[job] > _POLLS_FOR_A_LATE_FILE:
                    outcome = self._lost(task)
                if outcome is not None:
                    del self._tasks[job]
                    yield job, outcome
            tell([job for job, task in self._tasks.items() if (queue or {}).get(task) == "RUNNING"])

    def _queue(self) -> dict[str, str] | None:
        """The state of each of the user's tasks, or None if the controller does not answer."""
        command = ["squeue", "--noheader", "--array", f"--user={os.getuid()}", "--format=%i %T"]
        # A user's own SQUEUE_STATES or SQUEUE_PARTITION would hide some.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        done = subprocess.run([*command, "--all"], capture_output=True, text=True, env=variables)
        if done.returncode and not self._is_silent:
            print(f"ptiming: note: waiting for squeue: {done.stderr.strip()}", file=sys.stderr)
        self._is_silent = bool(done.returncode)
        pairs = (line.split() for line in done.stdout.splitlines())
        return None if done.returncode else {one[0]: one[1] for one in pairs if len(one) == 2}

    def _lost(self, task: str) -> Outcome:
        said = ""
        with contextlib.suppress(OSError):
            log = (self._places.folder / "slurm" / f"{task}_0_log.err").read_text(errors="replace")
            lines = log.strip().splitlines()
            said = "".join(([line for line in lines if "***" in line] or lines)[-1:])[-300:]
        why = f"Slurm's task {task} was cancelled or lost" + (said and f": {said}")
        return Outcome("fail_to_run", why, has_died=True)


def _parameters(options: Options, device: str) -> dict[str, object]:
    """A CPU measurement has its node to itself, and any other its GPUs."""
    processes = (1 + options.warm_start_latency) * (_SIZES_TRIED if options.find_batch_sizes else 1)
    wanted: dict[str, object] = {
        "time": math.ceil(processes * options.timeout / 60) + _SPARE_MINUTES,
        "wckey": None,
    }
    if device == "cpu":
        wanted["exclusive"] = True
    else:
        wanted |= {"gres": f"gpu:{options.ranks or 1}", "cpus_per_task": options.threads or 4}
    own = {k.replace("-", "_"): v or True for k, v in assignments(options, "slurm_option").items()}
    if any(key.startswith("gpus") for key in own):
        wanted.pop("gres", None)
    return {
        "job_name": "ptiming",
        "array_parallelism": options.slurm_jobs,
        "additional_parameters": own,
        **wanted,
    }


def _work(options: Options, places: Places, journal: Journal, job: Job) -> None:
    # submitit ignores it, which would record the death of a cancelled model as its result.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with contextlib.closing(Workplace(options)) as workplace:
        outcome = workplace.measure(job, places)
    if outcome.has_died:
        time.sleep(2)  # If Slurm killed it, this process is next.
    journal.record(job, outcome)
