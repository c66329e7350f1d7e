"""ptiming in the place of Triton's do_bench, and its results in torch's table and in pandas."""

import torch
from torch.utils import benchmark

import ptiming
from ptiming import do_bench  # In the place of `from triton.testing import do_bench`.

x = torch.randn(256, 256, device=torch.accelerator.current_accelerator(check_available=True))
median, low, high = do_bench(lambda: x @ x, quantiles=[0.5, 0.2, 0.8])
print(f"{median:.3f} ms, mostly {low:.3f} to {high:.3f}")


def by_hand(x):
    return x * torch.sigmoid(x)


rows = []
for size in 1_000, 100_000:
    result = ptiming.compare(by_hand, torch.nn.functional.silu, args=torch.randn(size), budget=0.5)
    rows += result.to_torch("SiLU", f"{size:,} floats")
benchmark.Compare(rows).print()
print(result.to_pandas().groupby("name").seconds.describe())
