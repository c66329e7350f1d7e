"""A Trace as the members of a JSON object, and back."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np

from ptiming._native import off_heap
from ptiming.data.gpu import GpuRecord
from ptiming.data.inspection import Change, HostRecord, Inputs, Ranks
from ptiming.data.marks import Order
from ptiming.data.records import read_record, read_value
from ptiming.data.samples import (
    COUNTER_COLUMNS,
    ESSENTIAL_COLUMNS,
    MAX_SAMPLES,
    NEVER_NS,
    SAMPLE,
    Method,
    Role,
    Samples,
)
from ptiming.data.settings import Settings
from ptiming.data.trace import Machine, Side, Trace, Unavailable

_VALUES_PER_PIECE = 2048  # Keeps each string far below malloc's mmap threshold.


def trace_pieces(trace: Trace) -> Iterator[str]:
    header = {
        "settings": asdict(trace.settings),
        "machine": asdict(trace.machine),
        "sides": [asdict(side) for side in trace.sides],
        "budget_ns": trace.budget_ns,
        "spent_ns": trace.spent_ns,
        "unavailable": trace.unavailable,
        "inputs": asdict(trace.inputs),
        "changes": [asdict(change) for change in trace.changes],
        "host": trace.host and asdict(trace.host),
        "order": trace.order,
        "ranks": trace.ranks and asdict(trace.ranks),
        "failures": trace.failures,
        "gpu": trace.gpu and asdict(trace.gpu),
    }
    yield members(header)
    if trace.gpu is not None:
        yield from _table_pieces("extra_samples", trace.extra_samples, trace.machine)
    yield from _table_pieces("samples", trace.samples, trace.machine)


def members(values: Mapping[str, object]) -> str:
    pairs = (f'"{key}": {json.dumps(value, allow_nan=False)}' for key, value in values.items())
    return ",\n ".join(pairs)


def _table_pieces(key: str, samples: Samples, machine: Machine) -> Iterator[str]:
    yield f',\n "{key}": {{'
    for index, name in enumerate(_columns(machine)):
        yield f'{"," if index else ""}\n  "{name}": ['
        column = samples[name]
        for start in range(0, len(column), _VALUES_PER_PIECE):
            values = column[start : start + _VALUES_PER_PIECE].tolist()
            yield ("," if start else "") + ",".join(map(str, values))
        yield "]"
    yield "}"


def _columns(machine: Machine) -> list[str]:
    return [*ESSENTIAL_COLUMNS, *(name for name in COUNTER_COLUMNS if name in machine.counters)]


def read_trace(document: Mapping[str, Any]) -> Trace:
    machine = read_record(Machine, document.get("machine"), "machine")
    sides = read_value(tuple[Side, ...], document.get("sides"), "sides")
    trace = Trace(
        settings=read_record(Settings, document.get("settings"), "settings"),
        machine=machine,
        sides=sides,
        samples=_read_samples(document, "samples", machine),
        budget_ns=read_value(int, document.get("budget_ns"), "budget_ns"),
        spent_ns=read_value(int, document.get("spent_ns"), "spent_ns"),
        unavailable=read_value(Unavailable, document.get("unavailable"), "unavailable"),
        inputs=read_record(Inputs, document.get("inputs"), "inputs"),
        changes=read_value(tuple[Change, ...], document.get("changes"), "changes"),
        host=read_value(HostRecord | None, document.get("host"), "host"),
        order=read_value(Order, document.get("order"), "order"),
        ranks=read_value(Ranks | None, document.get("ranks"), "ranks"),
        failures=read_value(dict[str, str], document.get("failures"), "failures"),
        gpu=read_value(GpuRecord | None, document.get("gpu"), "gpu"),
    )
    if trace.gpu is not None:
        _check_gpu(trace.gpu, len(sides))
        trace = replace(trace, extra_samples=_read_samples(document, "extra_samples", machine))
    if trace.ranks is not None:
        _check_ranks(trace.ranks, len(sides))
    _check_trace(trace)
    _check_inspections(trace)
    return trace


@off_heap
def _read_samples(document: Mapping[str, Any], key: str, machine: Machine) -> Samples:
    columns = document.get(key)
    if not isinstance(columns, dict) or not isinstance(columns.get("calls"), list):
        raise ValueError(f"it has no {key}")
    samples = np.zeros(len(columns["calls"]), SAMPLE)
    for name in _columns(machine):
        values, limits = columns.get(name), np.iinfo(SAMPLE[name])
        if not isinstance(values, list) or len(values) != len(samples):
            raise ValueError(f"{key}.{name} is missing, or not as long as {key}.calls")
        if values and (
            set(map(type, values)) != {int} or min(values) < limits.min or max(values) > limits.max
        ):
            raise ValueError(f"{key}.{name} must hold integers that fit {limits.dtype}")
        samples[name] = values
    return samples


@off_heap
def _check_trace(trace: Trace) -> None:
    """All that the analysis takes for granted."""
    samples, sides = trace.samples, trace.sides
    counts = [trace.budget_ns, trace.spent_ns]
    for side in sides:
        counts += [side.first_call_ns, side.compiling_calls, side.compiling_ns]
    lead_ins_fit = all(0 <= side.lead_in <= MAX_SAMPLES for side in sides)
    if not (lead_ins_fit and all(0 <= count < NEVER_NS for count in counts)):
        raise ValueError("a time or a count is out of range")
    if trace.machine.resolution_ns < 1e-3 or trace.machine.floor_ns < 0:
        raise ValueError("the clock's resolution or floor is out of range")
    for table in samples, trace.extra_samples:
        if (table["side"] >= len(sides)).any() or (table["role"] > max(Role)).any():
            raise ValueError("a sample has an unknown side or role")
        if (table["calls"] == 0).any() or (table["method"] > max(Method)).any():
            raise ValueError("a sample has no calls, or an unknown method")
    timed = np.bincount(samples["side"][samples["role"] == int(Role.PAIRED)], minlength=len(sides))
    if not sides or timed.min() == 0 or timed.max() - timed.min() > 1:
        raise ValueError("the sides' timed samples do not pair up")


def _check_inspections(trace: Trace) -> None:
    records = [trace.host, *(one for side in trace.sides for one in (side.graphs, side.denormals))]
    numbers = [
        value for one in records if one for value in astuple(one) if type(value) in (int, float)
    ]
    edges = [row for span in (trace.host.throttled_rounds if trace.host else ()) for row in span]
    if min(numbers, default=0) < 0 or not all(0 <= row <= 2 * MAX_SAMPLES for row in edges):
        raise ValueError("a reading of the host or of a side's graphs is out of range")


def _check_ranks(ranks: Ranks, sides: int) -> None:
    for table in ranks.own_ns, ranks.cpu_ns:
        fits = all(
            len(row) in (0, len(ranks.members)) and min(row, default=0) >= 0 for row in table
        )
        if len(table) != sides or not fits:
            raise ValueError("the ranks' times do not match the sides and the members")


def _check_gpu(gpu: GpuRecord, sides: int) -> None:
    rows = [reading.row for reading in gpu.readings]
    if rows != sorted(rows) or len(gpu.allocator_trips) != sides:
        raise ValueError("the GPU's readings are out of order, or do not match the sides")
    values = [value for reading in gpu.readings for value in astuple(reading)]
    values += [gpu.max_sm_mhz, gpu.event_floor_ns, gpu.escape_floor_ns, *gpu.allocator_trips]
    clocks_run = all((reading.sm_mhz or 1) >= 1 for reading in gpu.readings)
    if not (clocks_run and all(0 <= (value or 0) < 2**64 for value in values)):
        raise ValueError("a reading of the GPU is out of range")
