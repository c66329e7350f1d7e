"""Power or heat held the GPU's clock down during some samples."""

from collections.abc import Iterator

from ptiming.data.finding import Finding
from ptiming.data.gpu import throttle_names
from ptiming.data.summary import Summary, Throttling
from ptiming.data.units import factor, megahertz

CODE = "gpu-throttled"

_PLAUSIBLE_SLOWDOWN = 2  # A hardware slowdown halves the clock.


def in_any(summary: Summary) -> Iterator[Finding]:
    gpu = summary.conditions.gpu
    if gpu is None or (throttling := gpu.throttling) is None:
        return
    share = throttling.samples / throttling.among
    if share * (_slowdown(throttling) - 1) > summary.conditions.settings.margin:
        yield Finding(
            CODE,
            side=None,
            message=_evidence(throttling),
            remedy=(
                "Those samples are kept, and pairing gives each side its share of them. A power "
                "cap is usual under large matrix products, and a long run meets it too. For heat, "
                "check the cooling."
            ),
            confirmed=False,
            effect=throttling.slowdown,
        )


def _slowdown(throttling: Throttling) -> float:
    signs = [] if throttling.slowdown is None else [throttling.slowdown]
    if throttling.throttled_mhz and throttling.free_mhz:
        signs.append(throttling.free_mhz / throttling.throttled_mhz)
    return max(signs, default=_PLAUSIBLE_SLOWDOWN)


def _evidence(throttling: Throttling) -> str:
    reasons = ", ".join(throttle_names(throttling.reasons))
    text = f"the GPU was throttled ({reasons}) in {throttling.samples:,} of {throttling.among:,} "
    text += "samples"
    if throttling.throttled_mhz and throttling.free_mhz:
        text += f", to {megahertz(throttling.throttled_mhz)} from {megahertz(throttling.free_mhz)}"
    if throttling.slowdown is not None:
        text += f". They took up to {factor(throttling.slowdown)} as long as the others"
    return text + "."
