"""At what size does compiling start to pay? Writes sweep.png, and needs matplotlib.

Each call has a Dynamo of its own, so no number of shapes meets the recompile limit.
"""

import torch

import ptiming


def gelu(x: torch.Tensor) -> torch.Tensor:
    return 0.5 * x * (1 + (0.7979 * (x + 0.0447 * x * x * x)).tanh())


sizes = [round(2 ** (2 + step * 0.9)) for step in range(20)]
results = []
for size in sizes:
    result = ptiming.compare_compile(gelu, torch.randn(size), budget=0.5)["inductor"]
    results.append(result)
    print(f"{size:>9,} elements: {result.speedup:5.2f}x, {result.verdict}")

from matplotlib.figure import Figure  # noqa: E402 - an import can disturb what is timed after it

figure = Figure(figsize=(6, 3.5), layout="constrained")
axes = figure.subplots()
axes.fill_between(sizes, *zip(*(result.interval for result in results), strict=True), alpha=0.3)
axes.plot(sizes, [result.speedup for result in results], marker=".")
axes.axhline(1, color="gray", linestyle="--")
axes.set(xscale="log", xlabel="elements", ylabel="speedup", title="GELU, Inductor against eager")
figure.savefig("sweep.png")
