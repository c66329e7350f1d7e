"""Work on another stream outlasts the stop event, so that the device time misses it."""

from collections.abc import Iterator

from ptiming.data.finding import Finding
from ptiming.data.summary import Summary
from ptiming.data.units import duration

CODE = "escaped-work"

_SMALLEST_SECONDS = 10e-6  # The host's own waits scatter by a few microseconds.


def in_any(summary: Summary) -> Iterator[Finding]:
    settings = summary.conditions.settings
    for side, timing in summary.sides.items():
        gpu = timing.gpu
        if gpu is None or gpu.escaped is None or gpu.device is None:
            continue
        if gpu.escaped > max(_SMALLEST_SECONDS, settings.margin * gpu.device):
            wall = 'Or use clock="wall".' if settings.clock == "device" else "Wall time has it all."
            yield Finding(
                CODE,
                side=side,
                message=(
                    f"{timing.name} leaves at least {duration(gpu.escaped)} of work on another "
                    f"stream or GPU, which its device time of {duration(gpu.device)} misses."
                ),
                remedy=(
                    "End each call with torch.cuda.current_stream().wait_stream(other), or name "
                    f'the GPU that works, as in device="cuda:1". {wall}'
                ),
                confirmed=False,
                effect=gpu.device / (gpu.device + gpu.escaped) or None,
            )
