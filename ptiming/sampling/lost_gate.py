"""Device times with launch gaps and without are two things, and a verdict takes only one."""

import numpy as np

from ptiming._native import off_heap
from ptiming.data.samples import Role
from ptiming.sampling.run import Run

_LATEST_RESTART = 0.6


@off_heap
def turns_before_a_change(run: Run) -> int | None:
    """How many whole turns were timed as the first was, if later ones were not."""
    if run.settings.clock != "device":
        return None
    methods = run.samples["method"][run.samples["role"] == int(Role.PAIRED)]
    changed = np.flatnonzero(methods != methods[0])
    return int(changed[0]) // len(run.sides) if len(changed) else None


@off_heap
def keep_one_kind(run: Run, turns: int) -> bool:
    """Sets pairs aside, and returns whether those left will do. Late in a run, the first must."""
    kept = turns if run.budget.share_spent > _LATEST_RESTART else 0
    roles = run.samples["role"]
    timed = np.flatnonzero(roles == int(Role.PAIRED))
    roles[timed[kept * len(run.sides)] if kept else 0 :] = int(Role.WARM_UP)
    return kept > 0
