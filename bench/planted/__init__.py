"""Comparisons with a known mistake in them, each in several forms, and clean ones.

A case is a generator that sets things up, yields `compare`'s arguments, and then tidies up.
"""

import contextlib
from collections import defaultdict

CLEAN = "clean"
CASES = defaultdict(dict)


def case(code):
    def register(function):
        CASES[code][function.__name__] = contextlib.contextmanager(function)
        return function

    return register


def sides(baseline, candidate, **keywords):
    return {"baseline": baseline, "candidate": candidate, **keywords}
