"""python -m bench [NAME ...]: the figures of docs/figures.md. Run nothing else meanwhile."""

import argparse
import importlib

NAMES = (
    "error",
    "sensitivity",
    "coverage",
    "floor",
    "scaling",
    "alexnet",
    "harness",
    "hosts",
    "findings",
)
ON_A_GPU = ("gpu", "gpu_harness")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES + ON_A_GPU))
names = parser.parse_args().names or NAMES
if unknown := set(names) - {*NAMES, *ON_A_GPU}:
    parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
# `findings` comes last, since its tracers and compiles leave the process changed.
for name in names:
    module = importlib.import_module(f"bench.{name}")
    print(f"\n## {name}\n\n{module.__doc__}\n", flush=True)
    module.main()
