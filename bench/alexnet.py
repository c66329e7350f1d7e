"""Eager against Inductor, at batch 1: three ways to read the speedup, taking turns."""

import statistics
import time

import torch

import ptiming
from bench.loads import LOADS
from bench.resnet import resnet18
from bench.tables import header, row
from bench.workloads import alexnet

ROUNDS = 5
SECONDS = 10


def in_blocks(sides, x, length):
    """Each side's median, over the second half of every block."""
    times, end = ([], []), time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        for side, record in zip(sides, times, strict=True):
            for place in range(length):
                start = time.perf_counter()
                side(x)
                if place >= length // 2:
                    record.append(time.perf_counter() - start)
    return statistics.median(times[0]) / statistics.median(times[1])


def summary(speedups):
    return f"{statistics.median(speedups):.2f}x ({min(speedups):.2f} to {max(speedups):.2f})"


def main():
    network, x = alexnet()
    models = {"AlexNet": network, "ResNet-18": resnet18().eval().requires_grad_(False)}
    header("Model", "Load", "Blocks of 30 calls", "ptiming", "Alternation", "`carry-over`")
    for name, model in models.items():
        sides = model, torch.compile(model)
        for side in sides * 3:
            side(x)
        for load, running in LOADS.items():
            steady, results, alternating = [], [], []
            with running():
                for _ in range(ROUNDS):
                    steady.append(in_blocks(sides, x, 30))
                    results.append(ptiming.compare(*sides, args=x, budget=SECONDS, progress=False))
                    alternating.append(in_blocks(sides, x, 1))
            raised = sum(any(f.code == "carry-over" for f in r.findings) for r in results)
            ours = summary([result.speedup for result in results])
            row(name, load, summary(steady), ours, summary(alternating), f"{raised} of {ROUNDS}")
