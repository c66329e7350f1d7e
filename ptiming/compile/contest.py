"""The course of compare_compile. A variant can drop out at any stage, and the others go on."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ptiming.api.guard import guarded
from ptiming.api.running import trace_of
from ptiming.compile.arena import Arena
from ptiming.compile.compile_time import CompileTimer, compile_timer
from ptiming.compile.custody import in_custody
from ptiming.compile.recipe import UNCOMPILED, Recipe
from ptiming.compile.referee import Referee
from ptiming.compile.rehearsal import Entry, reason_for, rehearse, weigh_on_cpu
from ptiming.compile.task import Task
from ptiming.data.build import WRONG
from ptiming.data.failure import ChildError
from ptiming.data.settings import Settings
from ptiming.data.trace import Trace, Unavailable
from ptiming.probes.outputs.judges import FunctionJudge
from ptiming.report.progress import progress_bar
from ptiming.timers.workload import add_blame, raised_by_user

_LONE_SECONDS = 1.0
_NO_GRAD = "; it runs under no_grad, unless you pass training=True or a workload"


@dataclass(frozen=True)
class Wishes:
    check: bool | FunctionJudge = True
    compile_time: bool = False
    memory: bool = False
    progress: bool | None = None
    tolerance: float | None = None  # For the accuracy rule.
    times_wrong_ones: bool = False
    spares_float64: bool = False  # Until a side is not close to eager.


@guarded
def contest(task: Task, recipes: dict[str, Recipe], settings: Settings, wishes: Wishes) -> Trace:
    """The first of the `recipes` is the baseline."""

    def course(held: contextlib.ExitStack) -> Trace:
        timer = held.enter_context(compile_timer(task, recipes)) if wishes.compile_time else None
        running = Contest(task, recipes, wishes, held)
        running.rehearse_eager()
        running.rehearse_variants()
        trace = running.time_all(settings)
        return running.complete(trace, timer)

    return in_custody(course)


class Contest:
    def __init__(
        self, task: Task, recipes: dict[str, Recipe], wishes: Wishes, held: contextlib.ExitStack
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.failures: dict[str, str] = {}
        self._recipes, self._wishes = recipes, wishes
        self._baseline = next(iter(recipes))
        self._is_against_eager = recipes[self._baseline] is UNCOMPILED
        self._unavailable: Unavailable = {}
        self.arena = Arena(task, self._baseline if self._is_against_eager else "eager", held)
        own_check = wishes.check if isinstance(wishes.check, FunctionJudge) else None
        # A workload of the user's is not called once more than it must be.
        is_sparing = wishes.spares_float64 or task.workload is not None
        self.referee: Referee | None = None
        if wishes.check:
            self.referee = Referee(self.arena, own_check, wishes.tolerance, is_sparing)

    def rehearse_eager(self) -> None:
        try:
            entry = rehearse(self.arena, self.arena.eager, self.referee, self._wishes.memory)
        except Exception as error:
            if not raised_by_user(error):
                lacks_grad = self.arena.task.is_plain_inference and "grad" in str(error)
                add_blame(error, "the model itself, with nothing compiled" + _NO_GRAD * lacks_grad)
            raise
        if self._is_against_eager:
            self.entries[self._baseline] = entry

    def rehearse_variants(self) -> None:
        with progress_bar(self._wishes.progress) as observer:
            for name, recipe in list(self._recipes.items())[self._is_against_eager :]:
                observer(f"compiling {name}", 0.0)
                with self._surviving(name):
                    side = self.arena.contender(name, recipe)
                    self.entries[name] = Entry(side)  # So that a failure closes it.
                    self.entries[name] = rehearse(
                        self.arena, side, self.referee, self._wishes.memory
                    )
                    self._drop_if_wrong(self.entries[name])
        for name in self.failures.keys() & self.entries.keys():
            self.entries.pop(name).side.close()

    def time_all(self, settings: Settings) -> Trace:
        """If a variant raises, the rest begin again without it."""
        task = self.arena.task
        while True:
            for entry in self.entries.values():
                self.arena.reset(entry.side)
                if entry.side.backward is not None:
                    entry.side.backward.passes = 0
            workload = task.workload_of(*(entry.side.subject for entry in self.entries.values()))
            own = settings if len(self.entries) > 1 else _brief(settings)
            try:
                return trace_of(workload, own, task.device, False, self._wishes.progress)
            except Exception as error:
                if not workload.failed_side:
                    raise
                name = list(self.entries)[workload.failed_side]
                self.failures[name] = f"while it was timed, {reason_for(error)}"
                self.entries.pop(name).side.close()

    def complete(self, trace: Trace, timer: CompileTimer | None) -> Trace:
        with progress_bar(self._wishes.progress) as observer:
            for name, entry in self.entries.items():
                observer(f"checking {name}", 1.0)
                with self._surviving(name):
                    self._look_back(entry)
            for name, entry in self.entries.items():
                if timer is not None and entry.compiling_ns and name not in self.failures:
                    observer(f"compiling {name} in fresh processes", 1.0)
                    self._time_compiling(timer, entry)
        pairs = zip(self.entries.values(), trace.sides, strict=True)
        unavailable = self._unavailable | (self.referee.unavailable if self.referee else {})
        return replace(
            trace,
            sides=tuple(entry.added_to(side) for entry, side in pairs),
            unavailable=trace.unavailable | unavailable,
            failures={name: self.failures[name] for name in self._recipes if name in self.failures},
        )

    def _look_back(self, entry: Entry) -> None:
        """Has the run changed it?"""
        side, arena = entry.side, self.arena
        if side.backward is not None:
            entry.note(compiled_backwards=side.backward.passes)
        entry.note(diverged=arena.first_non_finite(side))
        # A workload may have state that moved on in the timing, which only eager can show.
        may_judge = self._is_against_eager or arena.task.workload is None
        if self.referee is not None and self.referee.can_judge_any_call and may_judge:
            self._judge_again(self.referee, entry)
        if self._wishes.memory and arena.gpu_of(side) is None:
            try:
                weigh_on_cpu(arena, entry)
            except Exception as error:
                self._unavailable["peak memory"] = reason_for(error)

    def _judge_again(self, referee: Referee, entry: Entry) -> None:
        called = self.arena.call(entry.side)
        if entry.side is self.arena.eager:
            referee.see_eager(called)
        elif (now := referee.rule_on(entry.side, called).outputs).status == "differ":
            if entry.outputs.status != "differ":
                entry.outputs = replace(now, detail=f"after the timing, {now.detail}")
            self._drop_if_wrong(entry)

    def _time_compiling(self, timer: CompileTimer, entry: Entry) -> None:
        name = entry.side.name
        try:
            entry.note(compile_time=timer.time(name, entry.first_call_ns))
        except (ChildError, OSError, TypeError, ValueError) as error:
            lines = str(error).splitlines() or [type(error).__name__]
            why = " ".join(dict.fromkeys([lines[0], lines[-1].strip()]))
            self._unavailable[f"the compile time of {name}"] = why.rstrip(".")

    def _drop_if_wrong(self, entry: Entry) -> None:
        if entry.outputs.status == "differ" and not self._wishes.times_wrong_ones:
            self._fail(entry.side.name, WRONG + entry.outputs.detail)

    @contextlib.contextmanager
    def _surviving(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_the_models_own = self._is_against_eager and name == self._baseline
            if is_the_models_own or isinstance(error, _BaselineError):
                raise
            self._fail(name, reason_for(error))

    def _fail(self, name: str, reason: str) -> None:
        if name == self._baseline:
            raise _BaselineError(f"the baseline, {name}, failed: {reason}")
        self.failures[name] = reason


class _BaselineError(RuntimeError):
    pass


def _brief(settings: Settings) -> Settings:
    """A baseline whose variants all failed needs only a time to show, but that a warm one."""
    given = _LONE_SECONDS if settings.budget is None else settings.budget
    return replace(settings, budget=min(given, _LONE_SECONDS))
