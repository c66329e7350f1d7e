"""A side changes its arguments, so that later calls get other inputs."""

from collections.abc import Iterator

from ptiming.data.finding import Finding
from ptiming.data.summary import Summary
from ptiming.data.units import counted, duration

CODE = "inputs-mutated"


def in_any(summary: Summary) -> Iterator[Finding]:
    preparer = summary.conditions.inputs.preparer
    for side, timing in summary.sides.items():
        if not (paths := timing.side.mutated):
            continue
        more = f" and {counted(len(paths) - 1, 'more part')}" if len(paths) > 1 else ""
        cure = f"Have {preparer} put it back" if preparer else "Pass args=lambda: (fresh copies,)"
        yield Finding(
            CODE,
            side=side,
            message=(
                f"{timing.name} changes {paths[0]}{more} in place. Its first call took "
                f"{duration(timing.first_call)}, and those on the changed inputs "
                f"{duration(timing.median)}."
            ),
            remedy=f"{cure}. If it is only an output buffer, bind it in a lambda instead.",
            confirmed=False,
            effect=None,
        )
