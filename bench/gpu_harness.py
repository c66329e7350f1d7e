"""Eager AlexNet after gc.collect() and after unrelated imports, with the allocator's misses."""

import gc
import importlib.util

import torch

import ptiming
from bench.workloads import alexnet

SUSPECTS = ("torch._dynamo", "sklearn", "scipy.stats", "pandas")


def at_batch(size):
    model, x = alexnet()
    return model.cuda(), x.cuda().repeat(size, 1, 1, 1)


def main():
    # It has been seen only at small batches, where the host sets the pace.
    for size in 1, 16, 128:
        model, x = at_batch(size)
        print(f"Batch {size}:", ptiming.diagnose(model, args=x, between=gc.collect, budget=7))
    model, x = at_batch(1)
    torch.cuda.empty_cache()
    imports = [name for name in SUSPECTS if importlib.util.find_spec(name.partition(".")[0])]
    print("Batch 1:", ptiming.diagnose(model, None, gc.collect, imports, args=x, budget=70))
