"""Timers, behind one protocol."""

from ptiming.timers.host import HostTimer
from ptiming.timers.protocol import Timer
from ptiming.timers.workload import Workload


def open_timer(workload: Workload, device: object, clock: object) -> Timer:
    if clock == "device":
        raise ValueError(
            'clock="device" needs CUDA event timers, which this version lacks. With clock="wall", '
            "an accelerator's work is timed between synchronisations"
        )
    if clock != "wall":
        raise ValueError(f'clock must be "wall" or "device", not {clock!r}')
    return HostTimer(workload, device)
