"""compare_compile: its controls, its own cost, planted memory, and compile time by phase."""

import time
from collections import Counter

import torch

import ptiming
from bench.tables import header, row
from bench.workloads import mlp_and_input

RUNS = 10
TEN = [
    *("nothing", "eager", "aot_eager", "inductor", "fullgraph", "dynamic", "freezing"),
    *("run-only", "export", "jit-trace"),
]


def controls():
    model, x = mlp_and_input()
    model = model[:2]
    idle_flag = {"config": {"skip_fwd_side_effects_in_bwd_under_checkpoint": True}}
    header("Control", "Call", "Speedups", "Verdicts")
    for name, baseline, variant in (
        ("`nothing`", "eager", "nothing"),
        ("An idle flag", "inductor", idle_flag),
    ):
        results = [
            ptiming.compare_compile(model, x, baseline=baseline, variants={"it": variant})["it"]
            for _ in range(RUNS)
        ]
        speedups = [result.speedup for result in results]
        verdicts = Counter(result.verdict for result in results)
        row(
            name,
            f"{results[0].baseline.median * 1e6:.0f} µs",
            f"{min(speedups):.3f}-{max(speedups):.3f}",
            ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
        )


def own_cost():
    header("Ten variants", "Their first calls", "Sampling", "In all", "Limit")
    for attempt in "First call in a process", "Again, with warm caches":
        began = time.perf_counter()
        result = ptiming.compare_compile(*mlp_and_input(), variants=TEN)
        seconds = time.perf_counter() - began
        assert not result.failures
        compiling = sum(one.candidate.first_call for one in result.values())
        trace = result._recording
        limit = 1.2 * compiling + trace.budget_ns * 1e-9
        row(
            attempt, *(f"{one:.1f} s" for one in (compiling, trace.spent_ns * 1e-9, seconds, limit))
        )


def costs():
    def hungry(model, args, kwargs):
        return lambda x: model(x) + torch.zeros(25_000_000)[0]

    model, x = mlp_and_input()
    planted = ptiming.compare_compile(
        model, x, variants={"it": ptiming.Variant(hungry)}, memory=True, budget=0
    )
    extra = planted["it"].candidate.peak_memory - planted["it"].baseline.peak_memory
    print(f"A planted 100 MB reads {extra / 1e6:.2f} MB.\n")
    result = ptiming.compare_compile(model.requires_grad_(), x, training=True, compile_time=True)
    print(result, result["inductor"].candidate.compile_time, sep="\n")


def main():
    for part in own_cost, controls, costs:
        part()
        print()
