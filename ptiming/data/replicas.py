"""One comparison, made in several fresh processes."""

from dataclasses import dataclass

from ptiming.data.failure import Failure
from ptiming.data.trace import Trace

MOST_PROCESSES = 1000


@dataclass(frozen=True, eq=False)
class Replicas:
    traces: tuple[Trace, ...]  # Of two sides each. With environments, a pair of processes made it.
    failures: tuple[Failure, ...]
    environments: tuple[str, ...]  # How each side's differs, or none.
    seed: int
