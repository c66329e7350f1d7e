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
    "variants",
    "runner",
    "findings",
)
# These need a GPU, or further packages.
ON_REQUEST = ("gpu", "gpu_harness", "every_variant")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES + ON_REQUEST))
names = parser.parse_args().names or NAMES
if unknown := set(names) - {*NAMES, *ON_REQUEST}:
    parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
# `findings` comes last, since its tracers and compiles leave the process changed.
for name in names:
    module = importlib.import_module(f"bench.{name}")
    print(f"\n## {name}\n\n{module.__doc__}\n", flush=True)
    module.main()
