"""The course of one audit: a run to look, a run to experiment, and more for the imports."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ptiming.analysis.causes.harness_gap import CODE as HARNESS_GAP
from ptiming.data.diagnosis import IMPORT_SLOWDOWN, Inquiry, Trial
from ptiming.data.errors import UsageError
from ptiming.data.finding import Finding, size_of
from ptiming.data.units import counted, duration
from ptiming.isolation.audit.experiments import try_harness
from ptiming.isolation.audit.harness_rules import judge_harness
from ptiming.isolation.audit.idle import idle_imports
from ptiming.isolation.audit.inside.scout import scout
from ptiming.isolation.audit.inside.stage import perform
from ptiming.isolation.audit.layout import Timed, harness_of, lay_out
from ptiming.isolation.audit.method_rules import Repeats, has_too_few, in_blocks, judge_method
from ptiming.isolation.audit.records import Casting, Plan, Scouting, Script, Survey, Work
from ptiming.isolation.audit.script_rival import ScriptRival
from ptiming.isolation.audit.source import quoted, where
from ptiming.isolation.audit.visit import Visit, arrive, plan_with
from ptiming.isolation.casebook import Casebook
from ptiming.isolation.children.child import ChildError
from ptiming.isolation.children.nursery import Nursery
from ptiming.isolation.imports.arena import Arena, Suspect
from ptiming.isolation.imports.hunt import LOADED_ANYWAY, Hunt
from ptiming.isolation.imports.sentences import enter_charges
from ptiming.isolation.turn import Gauge

AUTOMATIC_SECONDS = 170

_SECONDS_FOR_LOOPS, _PASSES_FOR_A_LOOP, _LONGEST_FOR_LOOPS = 12, 60, 600
_MOST_SERIES, _MOST_LISTED = 12, 6
_STEADY_SECONDS, _STEADY_PASSES = 0.1, 4
_WANDER_SECONDS, _WANDER_PASSES = 1.5, 8
# If the script breaks with statements off, the next run leaves more of them on.
_CAUTIONS: tuple[Callable[[Work], bool], ...] = (
    lambda work: True,
    lambda work: not (work.prepares_inputs or work.may_be_workload),
    lambda work: False,
)
_NO_REGION = (
    "{} has no timed region. The audit looks for two readings of a clock in `time` that are "
    "subtracted, for timeit, and for CUDA events, in the main thread of the script and its helper "
    "files. If it needs arguments to reach its benchmark, put them after its name; if it has no "
    "harness of its own, call ptiming.compare"
)


class Auditor:
    def __init__(self, script: Script, casebook: Casebook, timeout: float | None) -> None:
        self._script = script
        self._name = Path(script.path).name
        self._casebook = casebook
        self._nursery = Nursery(casebook.coin, timeout)
        self._repeats: dict[int, Repeats] = {}
        self._first_loop: tuple[list[int], bool] | None = None  # Its series; whether it has gaps.

    def run(self) -> Inquiry:
        scouting = self._scout()
        self._timed = timed = lay_out(scouting, self._script.path)
        series = tuple(one.series for one in timed[:_MOST_SERIES])
        units = frozenset(one.unit for one in timed[:_MOST_SERIES] if one.unit)
        casting = Casting(self._script, series, units, harness_of(timed))
        for is_safe in _CAUTIONS if units else ():
            with self._nursery.surviving():
                self._experiment(casting, is_safe)
                break
        self._enter(judge_method(timed, self._repeats))
        self._enter(self._untried())
        self._try_imports(casting, scouting)
        failures, processes = self._nursery.failures, self._nursery.started
        return self._casebook.close(self._name, _overview(timed), failures, processes)

    def _scout(self) -> Scouting:
        self._casebook.announce(f"running {self._name}")
        began = self._casebook.allowance.now()
        with self._nursery.child(self._name) as child:
            scouting = child.call(scout, self._script)
            failure = child.failure(
                f"exited with status {scouting.status}", scouting.status, scouting.error
            )
        if not scouting.windows:
            raise (
                ChildError(failure)
                if scouting.status
                else UsageError(_NO_REGION.format(self._name))
            )
        self._nursery.failures += [failure] if scouting.status else []
        self._casebook.refund(self._casebook.allowance.now() - began)
        return scouting

    def _experiment(self, casting: Casting, is_safe: Callable[[Work], bool]) -> None:
        wanted = {index for index, one in enumerate(self._timed[:_MOST_SERIES]) if one.unit}
        done = set(self._repeats)
        self._casebook.announce(f"running {self._name} again")
        with self._nursery.child(f"a later run of {self._name}") as child:
            visit: Visit | None = arrive(child, child.call(perform, casting))
            while visit is not None:
                survey = visit.survey()
                survey = replace(survey, works=list(filter(is_safe, survey.works)))
                if not done.issuperset(visit.first):
                    self._visit(visit, survey, share=len(visit.first) / len(wanted - done))
                done.update(visit.first)
                if done >= wanted or self._casebook.allowance.left <= 0:
                    return
                slow = [work for work in survey.works if not (work.kind or work.prepares_inputs)]
                visit = visit.leave(plan_with((), slow))

    def _visit(self, visit: Visit, survey: Survey, share: float) -> None:
        casebook, timed = self._casebook, self._timed
        casebook.announce(f"experimenting on {where(timed[min(visit.first)].loop_line)}")
        shows_wander = any(
            has_too_few(timed[series]) or series in (in_blocks(timed) or ())
            for series in visit.first
        )
        began = casebook.allowance.now()
        length = (
            (_WANDER_SECONDS, _WANDER_PASSES) if shows_wander else (_STEADY_SECONDS, _STEADY_PASSES)
        )
        later = visit.repeat(Plan(), *length)
        pass_seconds = (casebook.allowance.now() - began) / (1 + len(later[min(visit.first)]))

        seconds = max(
            share * _SECONDS_FOR_LOOPS,
            min(_PASSES_FOR_A_LOOP * pass_seconds * share, _LONGEST_FOR_LOOPS),
        )
        casebook.stretch(seconds)
        is_automatic = casebook.settings.budget is None
        allowance = casebook.allowance.part(*((1, seconds) if is_automatic else (share / 2,)))
        arms = try_harness(visit, survey, casebook.settings, allowance, casebook.coin)
        self._enter(judge_harness(arms, timed, casebook.settings))
        for series, first in visit.first.items():
            self._repeats[series] = Repeats(first, later[series], survey.timed_line)
        has_gaps = (
            arms.all_gaps is not None and arms.all_gaps.worst(casebook.settings)[1].is_confirmed
        )
        self._first_loop = self._first_loop or (sorted(visit.first), has_gaps)

    def _untried(self) -> Iterable[Trial]:
        left = [one for index, one in enumerate(self._timed) if index not in self._repeats]
        if left:
            what = f"the harness of {left[0].name}" + (
                f" and {len(left) - 1:,} more" * (len(left) > 1)
            )
            why = f"no later run could repeat it, in the budget and among the first {_MOST_SERIES}"
            yield Trial(HARNESS_GAP, None, what, "untested", note=why)

    def _try_imports(self, casting: Casting, scouting: Scouting) -> None:
        casebook, timed = self._casebook, self._timed
        idle = idle_imports(scouting, timed, self._script.path)
        tried = {one.line for one in idle}
        self._enter(
            _leftover(where(line), module, thing)
            for line, module, thing in scouting.leftovers
            if line not in tried and not any(line in scouting.imports[one][0] for one in tried)
        )
        if not idle or self._first_loop is None:
            return
        sides, has_gaps = self._first_loop
        suspects = {Suspect(one.module, where(one.line)): one for one in idle}
        casting = replace(casting, idle_imports=tuple(idle))
        launcher = partial(ScriptRival, self._nursery, casting, suspects, has_gaps)
        gauges = [Gauge(side, step) for step in {False, has_gaps} for side in sides]
        arena = Arena(launcher, self._nursery, casebook)
        is_hasty = casebook.settings.budget is None
        hunt = Hunt(
            arena, gauges, casebook.settings, casebook.allowance, casebook.announce, is_hasty
        )
        # One that is loaded anyway is not idle.
        charges = [
            charge for charge in hunt.run(list(suspects)) if charge.untested != LOADED_ANYWAY
        ]
        names = {side: timed[side].name for side in sides}
        enter_charges(casebook, charges, names, dict.fromkeys(sides), "the steps between samples")

    def _enter(self, entries: Iterable[Finding | Trial]) -> None:
        """A statement that several series share gets one finding: the largest."""
        findings = self._casebook.findings
        for entry in entries:
            if isinstance(entry, Trial):
                self._casebook.trials.append(entry)
                continue
            twins = [one for one in findings if (one.code, one.place) == (entry.code, entry.place)]
            findings[:] = [one for one in findings if one not in twins]
            findings.append(max([entry, *twins], key=size_of))


def _leftover(place: str, module: str, thing: str) -> Finding:
    return Finding(
        IMPORT_SLOWDOWN,
        side=None,
        message=(
            f"importing {module} leaves behind {thing}. The script needs this import, and so was "
            "not timed without it."
        ),
        remedy=f'Test it with ptiming.diagnose(fn, imports=["{module}"]).',
        confirmed=False,
        effect=None,
        place=place,
    )


def _overview(timed: Sequence[Timed]) -> list[str]:
    lines = []
    for one in timed[:_MOST_LISTED]:
        seconds = [window.seconds for window in one.windows if not window.hurried]
        typical = duration(statistics.median(seconds or [one.windows[0].seconds]))
        samples = f"{counted(len(one.windows), 'sample')} of {typical}"
        lines.append(f"{one.name}: {samples} by {one.series.region.clock}, in {quoted(one.line)}")
    return lines + [f"and {len(timed) - _MOST_LISTED:,} more"] * (len(timed) > _MOST_LISTED)
