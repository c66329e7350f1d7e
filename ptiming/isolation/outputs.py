"""The output check between two environments, whose outputs never meet in one process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from ptiming.data.trace import OutputCheck
from ptiming.probes.outputs.judges import Repeater, ToleranceJudge
from ptiming.probes.outputs.snapshot import Leaf, Numbers, Opaque, Plain, Snapshot

Kept: TypeAlias = Snapshot | OutputCheck

_MOST_BYTES = 2**28
_PORTABLE = (str, bytes, type(None), range)


class FirstOutput(ToleranceJudge):
    """Keeps it in a form that the parent can open without the child's modules."""

    def __init__(self) -> None:
        super().__init__(bool)
        self.kept: Kept = OutputCheck("not checked")

    def keep(self, output: object) -> Kept:
        self.kept = super().keep(output)
        if not isinstance(self.kept, OutputCheck):
            self.kept = {path: _portable(leaf) for path, leaf in self.kept.items()}
            arrays = [leaf.values for leaf in self.kept.values() if isinstance(leaf, Numbers)]
            if sum(array.nbytes for array in arrays) > _MOST_BYTES:
                self.kept = OutputCheck("not checked", "too large to send between processes")
        return self.kept


def compare_outputs(pairs: Sequence[Sequence[Kept]]) -> OutputCheck:
    """The later pairs tell a side that differs from itself, as unseeded weights do."""
    if len(pairs) < 2:
        return OutputCheck("not checked")

    def again(side: int) -> Repeater[Kept]:
        def repeat(will_do: Callable[[Kept], bool]) -> None:
            any(will_do(pair[side]) for pair in pairs[1:])

        return repeat

    check = ToleranceJudge(bool).compare(pairs[0][0], pairs[0][1], again(0), again(1))
    seeding = "from process to process; seed the factory"
    return replace(check, detail=check.detail.replace("from call to call", seeding))


def _portable(leaf: Leaf) -> Leaf:
    if isinstance(leaf, Plain) and type(leaf.value) not in _PORTABLE and leaf.value != ():
        return Opaque(type(leaf.value).__name__)
    return leaf
