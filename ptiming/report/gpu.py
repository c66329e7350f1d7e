"""What a report adds for work on a GPU, as plain text."""

from collections.abc import Iterator, Sequence

from ptiming.data.summary import Conditions, Timing
from ptiming.data.units import duration


def headers(conditions: Conditions) -> tuple[str, ...]:
    """For the two times that the verdict is not on."""
    if conditions.gpu is None:
        return ()
    return ("wall", "enqueue") if conditions.settings.clock == "device" else ("enqueue", "device")


def cells(conditions: Conditions, timing: Timing) -> list[str]:
    times = [getattr(timing.gpu, name) for name in headers(conditions)]
    return ["-" if seconds is None else duration(seconds) for seconds in times]


def gating_notes(timings: Sequence[Timing]) -> Iterator[str]:
    """Which device times include launch gaps, and why."""
    gapped, culprits = [], []
    for timing in timings:
        if (gpu := timing.gpu) is None or gpu.ungated_samples == 0:
            continue
        if gpu.ungated_samples < gpu.device_samples / 2:
            yield (
                f"{gpu.ungated_samples:,} of the {gpu.device_samples:,} device times of "
                f"{timing.name} are ungated, and include launch gaps."
            )
            continue
        gapped.append(timing.name)
        culprits += [timing.name] * (gpu.timeouts > 0)
    if gapped:
        yield f"Device time is ungated for {_listed(gapped)}, and so includes launch gaps." + (
            f" The gate timed out for {_listed(culprits)}, as it does when work waits for the "
            "GPU, loads kernels or fills the launch queue."
            if culprits
            else ""
        )


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
