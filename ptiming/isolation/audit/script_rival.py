"""A run of the script with some of its idle imports, as one of the rivals in a race."""

import contextlib
import statistics
from collections.abc import Mapping, Sequence

from ptiming.data.imports import Event
from ptiming.isolation.audit.inside.stage import perform
from ptiming.isolation.audit.records import Casting, Import, Plan
from ptiming.isolation.audit.visit import arrive, plan_with
from ptiming.isolation.children.nursery import Nursery
from ptiming.isolation.imports.arena import Suspect, process_name
from ptiming.isolation.turn import Gauge, Turn

_TURN_SECONDS = 0.025


class ScriptRival:
    def __init__(
        self,
        nursery: Nursery,
        casting: Casting,
        idle: Mapping[Suspect, Import],
        has_gaps: bool,
        suspects: Sequence[Suspect],
        last: Event | None,
        held: contextlib.ExitStack,
    ) -> None:
        self.child = held.enter_context(nursery.child(process_name(suspects, last)))
        self.child.tell(perform, casting, [idle[suspect] for suspect in suspects], last)
        self._has_gaps = has_gaps

    def settle(self) -> None:
        self._visit = arrive(self.child, self.child.wait())
        self._plans = {True: Plan(), False: Plan()}
        if self._has_gaps:
            gaps = [work for work in self._visit.survey().works if not work.kind]
            self._plans[False] = plan_with((), gaps)

    def turns(self, gauges: Sequence[Gauge]) -> Mapping[Gauge, Turn]:
        readings = {
            after_step: self._visit.repeat(self._plans[after_step], _TURN_SECONDS)
            for after_step in {gauge.after_step for gauge in gauges}
        }
        return {
            gauge: Turn(statistics.fmean(readings[gauge.after_step][gauge.side]))
            for gauge in gauges
        }
