"""A side's first calls: it is built, warmed and judged before any side is timed."""

import re
from dataclasses import dataclass, field, replace

import torch

from ptiming.compile.arena import Arena, Called
from ptiming.compile.contender import Contender
from ptiming.compile.copies import tensors_of
from ptiming.compile.referee import CALLS_TO_WARM, Referee, Ruling
from ptiming.data.build import Build
from ptiming.data.trace import OutputCheck, Side
from ptiming.torch_adapter.compiling import UnavailableError
from ptiming.torch_adapter.compiling.memory import bytes_held, cpu_peak, cuda_peak

_LONGEST_REASON = 400
_UNCHECKED = Ruling(OutputCheck("not checked"))


@dataclass
class Entry:
    """A side, and all that is known of it apart from its samples."""

    side: Contender
    first_call_ns: int = 0
    warm_call_ns: int = 0
    compiling_ns: list[int] = field(default_factory=list)  # Of each call that compiled.
    outputs: OutputCheck = _UNCHECKED.outputs
    build: Build = field(default_factory=Build)

    def added_to(self, sampled: Side) -> Side:
        side = sampled.with_compile(len(self.compiling_ns), sum(self.compiling_ns))
        return replace(
            side, first_call_ns=self.first_call_ns, outputs=self.outputs, build=self.build
        )

    def note(self, **facts: object) -> None:
        self.build = replace(self.build, **facts)  # type: ignore[arg-type]


def rehearse(arena: Arena, side: Contender, referee: Referee | None, weighs: bool) -> Entry:
    if side.recipe.is_for_inference and arena.trains:
        raise UnavailableError("it is for inference only")
    entry = Entry(side, build=Build(is_eager=side.recipe.build is None))
    for index in range(CALLS_TO_WARM + 1):
        if index == CALLS_TO_WARM:
            side.finish_warming()
        gpu = arena.gpu_of(side) if weighs and index == 1 else None
        called = arena.call(side) if gpu is None else _weighed_on_gpu(arena, entry, gpu)
        entry.first_call_ns = entry.first_call_ns or called.elapsed_ns
        if called.compiled or (index == 0 and side.recipe.build is not None):
            entry.compiling_ns.append(called.elapsed_ns)
        if referee is not None and side is arena.eager:
            referee.see_eager(called)
        if index < CALLS_TO_WARM:
            del called  # Under CUDA graphs, a live output makes the next call record again.
    ruling = _UNCHECKED if referee is None else referee.rule_on(side, called)
    entry.outputs, entry.warm_call_ns = ruling.outputs, called.elapsed_ns
    entry.note(accuracy=ruling.accuracy)
    return entry


def weigh_on_cpu(arena: Arena, entry: Entry) -> None:
    arena.clear_gradients(entry.side)
    with arena.ready(entry.side) as call:
        entry.note(peak_memory=cpu_peak(call) + _weights(arena, entry.side))


def _weighed_on_gpu(arena: Arena, entry: Entry, gpu: torch.device) -> Called:
    """The second call: the first tunes kernels, and a CUDA graph's replays allocate nothing."""
    calls: list[Called] = []
    arena.clear_gradients(entry.side)
    peak = cuda_peak(lambda: calls.append(arena.call(entry.side)), gpu)
    entry.note(peak_memory=peak + _weights(arena, entry.side))
    return calls[0]


def _weights(arena: Arena, side: Contender) -> int:
    return bytes_held((tensors_of(side.owner) or arena.tensors(side)).values())


def reason_for(error: BaseException) -> str:
    """On one line. The compiler's errors run to pages, and their cause is wrapped."""
    while isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        error = inner
    if isinstance(error, UnavailableError):
        return str(error)
    lines = str(error).strip().splitlines()
    told = [line for line in lines if re.search(r"\berror: ", line)][:1] or lines
    text = " ".join(re.split(r"\n\s*(?:\n|Hint:)", "\n".join(told))[0].split())
    if len(text) > _LONGEST_REASON:
        text = f"{text[:_LONGEST_REASON]}..."
    return f"{type(error).__name__}: {text}".removesuffix(": ")
