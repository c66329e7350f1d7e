"""A side asked torch.compile for CUDA graphs, and its calls do not simply replay any."""

from collections.abc import Iterator

from ptiming.data.finding import Finding
from ptiming.data.summary import Summary

CODE = "cudagraphs-skipped"

_RECORDS = (
    "Keep input shapes and parameters' addresses fixed, and do not keep outputs that await a "
    "backward pass. TORCH_LOGS=cudagraphs shows each recording."
)
_SKIPS = (
    "Put every tensor on one GPU, and do not change inputs in place. TORCH_LOGS=cudagraphs gives "
    "the reason when it compiles."
)


def in_any(summary: Summary) -> Iterator[Finding]:
    for side, timing in summary.sides.items():
        graphs = timing.cuda_graphs
        if graphs is None or (graphs.replays and not graphs.recordings):
            continue
        if graphs.recordings:
            evidence = f"was still recording them in its call {graphs.calls}"
        else:
            evidence = "replays none" + (f": {graphs.skip_reason}" if graphs.skip_reason else "")
        yield Finding(
            CODE,
            side=side,
            message=f"{timing.name} asks for CUDA graphs, but {evidence}.",
            remedy=_RECORDS if graphs.recordings else _SKIPS,
            confirmed=False,
            effect=None,
        )
