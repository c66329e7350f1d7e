"""`ptiming run`: from the flags to the finished files."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

from ptiming.data.errors import UsageError
from ptiming.data.units import counted, listed, printable
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Job, Outcome, Places, Row, expanded
from ptiming.suite.journal import Journal, exclusive
from ptiming.suite.lists import Speedups
from ptiming.suite.options import adds_rows, csv_path, notes, settle
from ptiming.suite.outputs import KEPT, Outputs, refuse_to_spoil
from ptiming.suite.selection import Selection
from ptiming.suite.slurm import Cluster, cancel_tasks, check_slurm
from ptiming.suite.workplace import Workplace

_MOST_NAMED = 3


@dataclass(frozen=True)
class Finished:
    rows: list[Row]
    outcomes: list[Outcome]


def run_suite(options: Options, say: Callable[[str], None]) -> Finished:
    """`say` gets each line for stdout."""
    settle(options)
    selection = Selection(options)
    speedups = Speedups(expanded(options.baseline)) if options.baseline else None
    if options.slurm:
        check_slurm()
    with contextlib.ExitStack() as held:
        places = _places(options, held)
        refuse_to_spoil(options, places)
        held.enter_context(exclusive(places))
        _check_further_files(options, places)
        first = held.enter_context(contextlib.closing(Workplace(options)))
        survey = first.survey(selection.needs_the_suite)
        options.devices = survey.devices
        for note in notes(options):
            _note(note)
        jobs = selection.choose(survey.listing, _note)
        if absent := [job.model.name for job in jobs if speedups and not speedups.of(job)]:
            _note(f"{options.baseline} has no speedup for {listed(absent[:10])}")

        journal = Journal.of(options, places, survey.torch_version, jobs)
        _take_over(journal, options)
        return _Run(options, places, journal, jobs, speedups, say).complete(first)


def _take_over(journal: Journal, options: Options) -> None:
    """The files are about to change under any other unfinished run."""
    for other in journal.others():
        _note("an unfinished run of another command is not resumed by this one")
        cancel_tasks(other)
        other.forget(KEPT)
    if options.restart:
        cancel_tasks(journal)
        journal.forget("model-*")
    journal.folder.mkdir(exist_ok=True)


def _check_further_files(options: Options, places: Places) -> None:
    if (saved := options.compare_model_outputs_with) and not os.access(saved, os.R_OK):
        raise UsageError(f"--compare-model-outputs-with: cannot read {saved}")
    traces = options.export_profiler_trace and options.profiler_trace_name
    for file in filter(None, [options.save_model_outputs_to, traces]):
        folder = (places.csv.parent / expanded(file)).parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from None


class _Run:
    def __init__(
        self,
        options: Options,
        places: Places,
        journal: Journal,
        jobs: list[Job],
        speedups: Speedups | None,
        say: Callable[[str], None],
    ) -> None:
        self._options, self._places, self._journal, self._jobs = options, places, journal, jobs
        self._speedups, self._say = speedups, say
        self._outputs = Outputs(options, places, journal, jobs)
        self._outcomes: dict[Job, Outcome] = {}
        self._shown: list[Job] = []

    def complete(self, first: Workplace) -> Finished:
        for job in self._jobs:
            if (outcome := self._journal.outcome(job)) is not None:
                self._add(job, outcome)
        left = [job for job in self._jobs if job not in self._outcomes]
        if self._outcomes:
            _note(f"resuming, with {len(left):,} of {len(self._jobs):,} left; --restart would not")
        self._began, self._resumed = time.monotonic(), len(self._outcomes)
        self._outputs.write(is_last=False)
        try:
            with contextlib.closing(self._measured(left, first)) as measured:
                for job, outcome in measured:
                    self._add(job, outcome)
                    self._outputs.write(is_last=False)
                    self._print(job, outcome)
        finally:
            self._outputs.write(is_last=True)
        if lost := self._options.slurm and sum(not self._journal.outcome(job) for job in left):
            _note(f"run the same command again to repeat the {counted(lost, 'lost task')}")
        else:
            superseded = [] if adds_rows(self._options) else self._journal.others()
            for journal in self._journal, *superseded:
                journal.finish()
        rows = [self._outputs.rows[job] for job in self._jobs]
        return Finished(rows, list(self._outcomes.values()))

    def _measured(
        self, jobs: list[Job], first: Workplace
    ) -> Generator[tuple[Job, Outcome], None, None]:
        if self._options.slurm:
            first.close()
            cluster = Cluster(self._options, self._places, self._journal)
            yield from cluster.outcomes(jobs, self._show_progress)
            return
        for index, job in enumerate(jobs):
            self._show_progress([job])
            with contextlib.closing(Workplace(self._options) if index else first) as workplace:
                outcome = workplace.measure(job, self._places)
                self._journal.record(job, outcome)
            yield job, outcome

    def _add(self, job: Job, outcome: Outcome) -> None:
        self._outcomes[job] = outcome
        self._outputs.add(job, outcome, self._speedups)

    def _show_progress(self, running: list[Job]) -> None:
        if running == self._shown or not running:
            return
        self._shown, done, total = running, len(self._outcomes), len(self._jobs)
        if self._options.progress:
            self._say(f"Running model {done + 1}/{total}")
        names = [job.model.name for job in running[:_MOST_NAMED]]
        names += [f"{len(running) - _MOST_NAMED:,} more"] * (len(running) > _MOST_NAMED)
        line = (
            f"[{done:,}/{total:,}] running {listed(names)}; {total - done - len(running):,} to come"
        )
        if done > self._resumed:
            seconds = (time.monotonic() - self._began) / (done - self._resumed) * (total - done)
            line += f", about {max(1, round(seconds / 60)):,} min more"
        if not self._options.quiet:
            print(printable(line), file=sys.stderr, flush=True)

    def _print(self, job: Job, outcome: Outcome) -> None:
        """The first two lines are those of PyTorch's harness, which scripts may read."""
        options, row = self._options, self._outputs.rows[job]
        phase = "train" if options.training else "eval"
        answer = outcome.status
        if speedup := row.get("speedup"):
            answer = f"{speedup:.3f}x"
            if earlier := row.get("baseline"):
                answer = f"{earlier:.3f}x -> {answer} [{row['speedup_vs_baseline']:.3f}x]"
        heading = f"{job.device:4} {phase:5} {job.model.name:34} {options.tag or ''}".rstrip()
        for line in heading, answer, *filter(None, [outcome.reason]), *outcome.printed:
            self._say(printable(line))


def _places(options: Options, held: contextlib.ExitStack) -> Places:
    path = csv_path(options)
    if path.suffix.lower() in (".py", ".json") or not path.name:
        raise UsageError(f"--output takes the CSV to write, as in out.csv, not {path.name!r}")
    for flag in "model_list", "batch_size_file", "baseline":
        if (given := getattr(options, flag)) and Path(
            given
        ).expanduser().resolve() == path.resolve():
            raise UsageError(f"the output would replace {given}; choose another --output")
    if options.disable_output:
        path = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="ptiming-")), path.name)
    return Places(path)


def _note(text: str) -> None:
    print(f"ptiming: note: {printable(text)}", file=sys.stderr, flush=True)
