"""Delivers a KeyboardInterrupt at each place that a run reaches, one run for each."""

import contextlib
import sys
from pathlib import Path

import ptiming
from tests.helpers import run_traced

_OURS = str(Path(ptiming.__file__).parent)


def places_in(run, events=("call",), wanted=lambda file: True):
    """Python looks for Ctrl-C on entering a function. With "line", it is every line too."""
    found = {}
    _traced(run, events, lambda place: found.setdefault(place))
    return [place for place in found if wanted(place[0].removeprefix(_OURS + "/"))]


def interrupt(run, target, events=("call",)):
    """Returns the interrupt with its traceback, as a notebook keeps it, if the place came up."""
    delivered = []

    def visit(place):
        if place == target:
            delivered.append(True)
            raise KeyboardInterrupt

    try:
        _traced(run, events, visit)
    except KeyboardInterrupt as error:
        return error
    assert not delivered, f"the interrupt at {target} was swallowed"
    return None


def _traced(run, events, visit):
    def trace(frame, event, _):
        if (place := _place(frame)) is None:
            return None
        if event in events:
            visit((*place, event))
        return trace if "line" in events else None

    run_traced(run, trace)


def _place(frame):
    """contextlib's code counts anew for each line of ours that uses it."""
    if sys.exc_info()[0] is GeneratorExit:
        return None  # Python itself drops what a finaliser raises.
    ours = frame
    while ours.f_code.co_filename == contextlib.__file__:
        ours = ours.f_back
    if not ours.f_code.co_filename.startswith(_OURS):
        return None
    is_generator = frame.f_code.co_flags & 0x20 and frame.f_back.f_code.co_name != "__exit__"
    if is_generator and frame.f_back.f_code.co_name != "__enter__":
        return None  # It may be resumed only to be dropped, which is the same.
    return ours.f_code.co_filename, ours.f_lineno, frame.f_code.co_name, frame.f_lineno
