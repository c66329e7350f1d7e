"""Is torch._dynamo.run as fast as torch.compile, and as safe?"""

import torch

import ptiming


def gelu(x: torch.Tensor) -> torch.Tensor:
    return 0.5 * x * (1 + (0.7979 * (x + 0.0447 * x * x * x)).tanh())


x = torch.randn(100_000)

# As fast: it checks the same guards, and runs the same kernels.
variants = ["run-only", "eager-on-recompile", "skip-guards"]
print(
    ptiming.compare_compile(gelu, x, baseline="inductor", variants=variants, budget=3), end="\n\n"
)

# Not as safe. Given another shape, torch.compile would compile again; this runs eager, silently.
torch.compile(gelu)(x)
run_only = torch._dynamo.run(gelu)
print(ptiming.compare(gelu, run_only, args=x[:-1], budget=1))
