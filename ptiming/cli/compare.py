"""ptiming compare FILE.py:NAME"""

import argparse
from pathlib import Path
from typing import get_args

from ptiming.api.entry_points import compare
from ptiming.cli.output import show_and_save, writable
from ptiming.data.errors import UsageError
from ptiming.data.settings import AUTOMATIC_BUDGET, LONGEST_AUTOMATIC_BUDGET, ClockName, Settings
from ptiming.isolation.targets import call_factory
from ptiming.timers.workload import raised_by_user

_NUMBERS = {
    "budget": (
        f"seconds for settling and sampling (default: {AUTOMATIC_BUDGET}, "
        f"or up to {LONGEST_AUTOMATIC_BUDGET} for slow calls)"
    ),
    "precision": f"stop at this relative half-width; 0 never does (default: {Settings.precision})",
    "margin": f"the largest change that counts as none (default: {Settings.margin})",
    "confidence": f"the level of the interval (default: {Settings.confidence})",
}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        metavar="FILE.py:NAME",
        help="a function that returns (baseline, candidate) or (baseline, candidate, args)",
    )
    parser.add_argument("--json", metavar="OUT", type=Path, help="save the result for ptiming.load")
    for name, meaning in _NUMBERS.items():
        parser.add_argument(f"--{name}", type=float, metavar="X", help=meaning)
    parser.add_argument(
        "--clock",
        choices=get_args(ClockName),
        default="wall",
        help="device: judge by CUDA device time, without launch gaps (default: wall)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # What can be refused is refused now, not after minutes of compiling.
    numbers = {name: value for name in _NUMBERS if (value := getattr(options, name)) is not None}
    try:
        Settings(**numbers)
    except ValueError as error:
        raise UsageError(error) from None
    out = None if options.json is None else writable(options.json)

    (baseline, candidate), args = call_factory(options.target, [2])
    try:
        result = compare(baseline, candidate, args=args, clock=options.clock, **numbers)
    except (TypeError, ValueError) as error:
        if raised_by_user(error):
            raise
        raise UsageError(f"{options.target}: {error}") from None

    show_and_save(result, out)
